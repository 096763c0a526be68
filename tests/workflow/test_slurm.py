"""A site's own habits, on the real one-node cluster. Each job only writes down its environment."""

import os
import sys
from collections import Counter

import pytest

from cocolib.workflow.ownership import InTheWay
from cocolib.workflow.sweep import slurm, sweepfile, sweepfolder

SWEEP = """
chapter: invariance
preset: smoke
grid: {seed: [0, 1, 2]}
slurm:
  partition: main
  options: --constraint='fast|fast' --job-name="a b"
"""


def test_a_small_array_limit_an_outer_job_a_filter_and_a_slow_folder(
    cluster, tmp_path, monkeypatch, capsys
):
    (tmp_path / "s.yaml").write_text(SWEEP)
    plan = sweepfile.load(tmp_path / "s.yaml")
    looks = Counter()
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nenv > "{tmp_path}/env.$SLURM_JOB_ID"')
    python.chmod(0o755)
    outer = {"SLURM_JOB_ID": "99", "SLURM_MEM_PER_CPU": "7", "SLURM_CPU_BIND": "mask_cpu:0x100"}
    habits = {"SQUEUE_STATES": "FAILED", "SBATCH_PARTITION": "absent", "SBATCH_NETWORK": "kept"}
    for name, value in (outer | habits).items():
        monkeypatch.setenv(name, value)

    def finished(folder, point):
        """As on a slow shared folder, a job's result shows only at the fourth look."""
        assert len(list(tmp_path.glob("env.*"))) > point.given["seed"] // 2 * 2
        looks[point.name] += 1
        return looks[point.name] > 3

    monkeypatch.setattr(sweepfolder, "finished", finished)
    monkeypatch.setattr(slurm, "_POLL_SECONDS", 0.2)
    monkeypatch.setattr(sys, "executable", str(python))
    ended = {point.name: fault for point, fault in slurm.run(tmp_path, plan.points, plan.slurm)}
    assert ended == {point.name: "" for point in plan.points}
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == ["2", "1"]
    seen = [path.read_text() for path in tmp_path.glob("env.*")]
    assert len(seen) == 3
    assert (outer | habits).items() <= os.environ.items()
    for text in seen:
        assert "SLURM_JOB_NAME=a b" in text
        assert "=kept" in text
        assert "MEM_PER_CPU" not in text
    script = next(tmp_path.glob("slurm/*/*.sh")).read_text()
    assert "--constraint='fast|fast'" in script
    assert "wckey" not in script


def test_a_point_starts_once_in_a_job_that_has_room_for_two_tasks(cluster, tmp_path, monkeypatch):
    (tmp_path / "s.yaml").write_text(SWEEP)
    points = sweepfile.load(tmp_path / "s.yaml").points[:1]
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho started >> "{tmp_path}/starts"')
    python.chmod(0o755)
    monkeypatch.setattr(sweepfolder, "finished", lambda folder, point: True)
    monkeypatch.setattr(slurm, "_POLL_SECONDS", 0.2)
    monkeypatch.setattr(sys, "executable", str(python))
    list(slurm.run(tmp_path, points, {"options": {"ntasks": "2"}}))
    assert (tmp_path / "starts").read_text().split() == ["started"]


def test_a_strangers_note_of_running_jobs_is_left_alone(tmp_path):
    running = tmp_path / "slurm/running"
    running.parent.mkdir()
    running.write_text("1234")
    with pytest.raises(InTheWay, match="running"):
        list(slurm.run(tmp_path, [], {}))
    assert running.read_text() == "1234"


@pytest.mark.parametrize(
    "site, most",
    [("", 1000), ("MaxArraySize = 0", 1), ("MaxArraySize = 901\nX = a,max_array_tasks=50", 50)],
)
def test_the_sites_array_limit(monkeypatch, site, most):
    monkeypatch.setattr(slurm.subprocess, "getoutput", lambda command: site)
    assert slurm._array_limit() == most
