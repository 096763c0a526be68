"""Whole sweeps of a real chapter, on a model of the user's in a folder with an awkward name."""

import errno
import json
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

import cocolib as cc
from cocolib.workflow.cli import main
from cocolib.workflow.jupyter import jobs, notebooks
from cocolib.workflow.sweep import excerpt, slurm, sweepfile, sweepfolder

MODEL = """
import os, pathlib, sys, time
from torch import nn

def make():
    trap = pathlib.Path(__file__).with_name("trap")
    if "ipykernel_launcher" in sys.argv[0] and trap.exists():  # only inside a chapter's kernel
        if trap.read_text() == "hang":
            trap.with_name("hanging").write_text(str(os.getpid()))
            time.sleep(600)
        trap.unlink()
        raise RuntimeError("out of luck")
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 2))
"""
AS_IN_A_TERMINAL = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
runpy.run_module("cocolib", run_name="__main__")
"""
SWEEP = """
chapter: cocomplexity/invariance
preset: smoke
fixed: {architectures: [mlp, "<b>$x^$.py:make"], transforms: rotation, device: cpu}
grid: {m: [%s]}
slurm: {partition: main, time: 10, max_parallel: 2}
"""


class Project:
    """A user's model and sweep file, and the commands that run them."""

    def __init__(self, root):
        self.root = root / "my {work}; $(x)"
        self.root.mkdir()
        self.model = self.root / "<b>$x^$.py"
        self.file = self.root / "sweep.yaml"
        self.out = self.root / "out"
        self.trap = self.root / "trap"  # makes the model "hang" or "raise"
        self.hanging = self.root / "hanging"  # then holds the number of the kernel that hangs
        self.model.write_text(MODEL)
        self.arguments = ["sweep", str(self.file), "--out", str(self.out)]
        self.grid("20, 30")

    def grid(self, values):
        self.file.write_text(SWEEP % values)

    def run(self, *options):
        return main([*self.arguments, *options])

    def start(self, *options):
        command = [sys.executable, "-c", AS_IN_A_TERMINAL, *self.arguments, *options]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    def finished(self):
        return {path: path.stat().st_mtime_ns for path in self.out.glob("points/*/result.json")}

    def numbers(self):
        table = pd.read_csv(self.out / "results.csv")
        return sorted(zip(table.m, table.architecture == "mlp", table.value, strict=True))


def has_ended(process):
    return subprocess.getoutput(f"ps -o stat= -p {process}")[:1] in ("", "Z")


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(slurm, "_POLL_SECONDS", 0.5)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("serial"))
    assert project.run() == 0
    return project


def test_a_sweep_keeps_notebooks_logs_a_table_and_a_plot(serial):
    table = cc.load_sweep(serial.out)
    assert len(table) == 4
    assert {"seed", "n_networks", "commit", "hardware", "code"} <= set(table)
    assert (serial.out / "overview.png").read_bytes().startswith(b"\x89PNG")
    assert (serial.out / "overview.pdf").read_bytes().startswith(b"%PDF")
    for point, rows in table.groupby("point"):
        here = serial.out / "points" / point
        assert "2 units done" in (here / "log.txt").read_text()
        page = (here / "notebook.ipynb").read_text("utf-8")
        assert f"{rows.value.iloc[0]:.3f}" in page
        assert "&lt;b&gt;" in page


def test_a_point_leaves_out_what_is_the_same_at_every_point():
    sources = [
        ("preset = None", ["parameters"]),
        ("results = show.results(chapter)", []),
        ("demonstration()", []),
        ("for each in results: draw(each)", []),
        ("for each in results.largest: draw(each)", []),
        ("assert results.own", ["check"]),
        ("print('a change in results')  # for each in results", []),
        ("compare(results.largest, list(results))", []),
    ]
    code = [new_code_cell(source, metadata={"tags": tags}) for source, tags in sources]
    heading, *kept = excerpt.cells([new_markdown_cell("# Title\n\nThe record says."), *code])
    assert heading.source.startswith("# Title")
    assert "record" not in heading.source
    assert kept == [code[0], code[1], code[3], code[7]]


def test_a_dry_run_lists_the_points_and_writes_nothing(project, capsys):
    assert project.run("--dry-run") == 0
    assert not project.out.exists()
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["m=20", "m=30"]


def test_a_failed_point_stops_no_other_and_an_edit_is_never_cached(project, serial, capsys):
    project.trap.write_text("raise")
    assert project.run() == 1
    assert re.search("m=20: Chapter .*invariance failed: .*out of luck", capsys.readouterr().err)
    assert project.numbers() == serial.numbers()[2:]
    sees_only_the_ink = "nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 2)"
    project.model.write_text(MODEL.replace("nn.Flatten(), nn.Linear(784, 2)", sees_only_the_ink))
    assert project.run("--jobs", "2") == 0
    same = [a == b for a, b in zip(project.numbers(), serial.numbers(), strict=True)]
    assert same == [False, True, False, True]


def test_a_widened_grid_survives_kills_and_a_second_sweep(project, serial, wait_for, capsys):
    project.grid("20")
    assert project.run() == 0
    first = project.finished()

    project.grid("20, 30")
    project.trap.write_text("hang")
    for stop, status in (signal.SIGINT, 130), (signal.SIGKILL, -9):
        process = project.start()
        wait_for(lambda: project.hanging.exists() and project.hanging.read_text())
        process.send_signal(stop)
        assert process.wait(60) == status
        wait_for(lambda: has_ended(project.hanging.read_text()), 30)
        project.hanging.unlink()
    project.trap.unlink()

    with project.start() as other:
        assert any("1 of 2 points to run" in line for line in other.stderr)
        assert project.run() == 0
        assert other.wait(60) == 0
    assert "0 of 2 points to run" in capsys.readouterr().err
    assert first.items() < project.finished().items()
    assert project.numbers() == serial.numbers()


def test_a_full_disk_loses_nothing(project, serial, monkeypatch, capsys):
    project.grid("20")
    write = sweepfolder.Path.write_bytes

    def full(path, content):
        if not content.startswith(b'{"format": 1, "preset"'):  # a point's result
            return write(path, content)
        write(path, content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sweepfolder.Path, "write_bytes", full)
        assert project.run() == 1
        assert "No space left" in capsys.readouterr().err
    assert project.run() == 0
    assert project.numbers() == serial.numbers()[:2]


def test_slurm_reports_a_dead_job_and_then_gives_the_same_numbers(
    cluster, project, serial, wait_for, quick_polls
):
    project.trap.write_text("hang")
    process = project.start("--slurm")
    wait_for(project.hanging.exists)
    subprocess.run(["scancel", "--name", "cocolib"], check=True)
    log = process.communicate()[1]
    assert process.returncode == 1
    assert "2 of 2 points failed" in log
    assert "died" in log
    (script,) = {path.read_text() for path in project.out.glob("slurm/*/*.sh")}
    assert "--array=0-1%2" in script
    assert "--time=10" in script
    assert "<b>" not in script
    project.trap.unlink()
    process = project.start("--slurm")
    wait_for((project.out / "slurm/running").exists)
    process.kill()  # as when the connection drops
    process.communicate()
    assert project.run("--slurm") == 0
    assert project.numbers() == serial.numbers()
    assert len(list(project.out.glob("slurm/*/*_submitted.pkl"))) == 4


def test_slurm_reports_a_job_that_runs_out_of_time(cluster, project, wait_for, quick_polls, capsys):
    project.grid("20")
    project.trap.write_text("hang")
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(project.run, "--slurm")
        wait_for(project.hanging.exists)
        job = (project.out / "slurm/running").read_text()
        # Slurm's shortest limit is a minute, but the end of a running job can be brought forward.
        subprocess.run(["scontrol", "update", f"JobId={job}", "EndTime=now+1"], check=True)
        assert status.result() == 1
    assert "ran out of time" in capsys.readouterr().err


def test_slurm_reports_why_a_chapter_failed(cluster, project, quick_polls, capsys):
    project.grid("20")
    project.trap.write_text("raise")
    assert project.run("--slurm") == 1
    assert re.search("m=20: Chapter .*invariance failed: .*out of luck", capsys.readouterr().err)


@pytest.fixture
def sweep_into(serial, monkeypatch):
    """Run the `serial` project's sweep into another folder, where no chapter may start."""
    monkeypatch.setattr(notebooks, "execute", lambda *_, **__: pytest.fail("work began"))
    return lambda out: main(["sweep", str(serial.file), "--out", str(out)])


@pytest.fixture
def outdate(monkeypatch):
    """Make every finished point look as it does after an upgrade."""
    return lambda: monkeypatch.setattr(sweepfolder, "finished", lambda folder, point: False)


def test_a_strangers_file_under_any_name_is_refused_before_work(
    serial, sweep_into, tmp_path, plant, files_in, capsys
):
    for index, name in enumerate(files_in(serial.out)):
        out = tmp_path / str(index)
        theirs = plant(out, [name])
        assert sweep_into(out) == 1, name
        assert str(out / name) in capsys.readouterr().err
        assert theirs.items() <= files_in(out).items()


def test_a_file_edited_since_is_refused_before_work(
    serial, sweep_into, outdate, tmp_path, files_in, capsys
):
    outdate()
    replaced = r"results\.csv|overview\..*|points/.*/\w.*"
    names = [name for name in files_in(serial.out) if re.fullmatch(replaced, name)]
    assert len(names) == 10
    for index, name in enumerate(names):
        out = shutil.copytree(serial.out, tmp_path / str(index))
        with (out / name).open("ab") as file:
            file.write(b"\n")
        before = files_in(out)
        assert sweep_into(out) == 1, name
        assert str(out / name) in capsys.readouterr().err
        assert files_in(out) == before


def test_other_files_and_a_finished_points_notebook_stop_nothing(
    serial, sweep_into, tmp_path, plant, files_in
):
    out = shutil.copytree(serial.out, tmp_path / "out")
    notebook = next(name for name in files_in(out) if name.endswith(".ipynb"))
    theirs = plant(out, [notebook, "notes.txt", "points/cloud/result.json"])
    assert sweep_into(out) == 0
    assert theirs.items() <= files_in(out).items()


def test_a_folder_with_no_manifest_runs_again_and_loses_nothing(
    serial, tmp_path, without_manifests, files_in, outdate
):
    out = without_manifests(serial.out, tmp_path / "out")
    before = files_in(out)
    outdate()
    assert main(["sweep", str(serial.file), "--out", str(out)]) == 0
    after = files_in(out)
    assert set(before.values()) <= set(after.values())
    notebooks_before = [name for name in before if name.endswith(".ipynb")]
    assert [after[name] != before[name] for name in notebooks_before] == [True, True]


def test_an_edited_table_stays_in_a_folder_with_no_manifest(
    serial, sweep_into, tmp_path, without_manifests
):
    table = without_manifests(serial.out, tmp_path / "out") / "results.csv"
    edited = table.read_text().replace("mlp", "my perceptron")
    table.write_text(edited)
    assert sweep_into(table.parent) == 1
    assert table.read_text() == edited


def test_a_sweep_of_another_chapter_is_refused(project, capsys):
    project.out.mkdir()
    (project.out / "sweep.json").write_text(json.dumps({"format": 1, "chapter": "beyond/ranking"}))
    assert project.run() == 1
    assert "a sweep of beyond/ranking" in capsys.readouterr().err


@pytest.mark.parametrize("key", ["units", "preset", "parameters", "rows", "versions"])
def test_a_result_that_lacks_a_key_is_damaged(serial, tmp_path, key):
    point = sweepfile.load(serial.file).points[0]
    out = shutil.copytree(serial.out, tmp_path / "out")
    path = sweepfolder.place(out, point) / "result.json"
    assert sweepfolder.finished(out, point)
    path.write_text(path.read_text().replace(f'"{key}"', '"lost"'))
    assert not sweepfolder.finished(out, point)
    with pytest.raises(ValueError, match="damaged"):
        cc.load_sweep(out)


def test_text_in_the_table_is_never_a_formula(tmp_path):
    sweepfolder.write_csv(pd.DataFrame({"name": ["=1+1"], "value": [-1.0]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["name,value", "'=1+1,-1.0"]


@pytest.mark.parametrize("count, cores, threads", [(1, 8, [None]), (3, 8, "222"), (8, 2, "11")])
def test_jobs_share_the_cores(count, cores, threads):
    assert [share.get("OMP_NUM_THREADS") for share in jobs.shares(count, cores, [])] == [*threads]
