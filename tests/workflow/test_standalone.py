"""The runner that needs no Jupyter, and the command that turns its folder into records."""

import itertools
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

import cocolib as cc
from cocolib.experiments.normbounds.shared import runs
from cocolib.training import metrics, standardise
from cocolib.workflow import cli
from cocolib.workflow.results import recording, records, standalone, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import SOURCE

SMOKE = ["--preset", "smoke", "-p", "device", "cpu"]


def rows(folder):
    return {path.name: json.loads(path.read_text())["rows"] for path in folder.glob("*.json")}


LONGER = ["noise", "tight", *SMOKE, "-p", "epochs", "12"]  # four units


@pytest.fixture
def one_thread():
    """Another number of threads would change the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_no_unit_starts_once_the_time_is_up(tmp_path, capsys):
    assert standalone.main([*LONGER, "--minutes", "1e-9", "--out", str(tmp_path)]) == 0
    assert "Time is up, with 4 units left" in capsys.readouterr().err


def test_two_jobs_that_resume_a_stopped_run_give_a_serial_runs_numbers(
    tmp_path, monkeypatch, one_thread
):
    unit = resolve("noise", "smoke", {"epochs": 12}).units()[1]
    cache = store.Cache(tmp_path / "resumed")
    with monkeypatch.context() as patch:  # a clock that runs out in the middle of the run
        patch.setattr(standalone, "time", SimpleNamespace(time=itertools.count().__next__))
        standalone.side_by_side([unit], "cpu", cache, jobs=1, deadline=8)
    assert 0 < len(torch.load(cache.checkpoint(unit))["log"]) < 12
    assert not rows(cache.folder)

    command = [sys.executable, "-m", "cocolib.experiments", *LONGER, "--jobs", "2"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([*command, "--out", cache.folder], env=environment, check=True)
    assert standalone.main([*LONGER, "--out", str(tmp_path / "serial")]) == 0

    assert len(rows(cache.folder)) == 4
    assert rows(cache.folder) == rows(tmp_path / "serial")


def test_shared_runs_are_trained_once_and_the_ends_of_a_grid_go_first():
    grids = [resolve(name, "smoke", {"replicates": 2}).units() for name in ("decay", "batch")]
    units = standalone.most_informative_first(grids)
    assert len(units) == len(set(units)) == 2 * (10 + 12 - 4)
    assert [unit.seed for unit in units] == [0] * 18 + [1] * 18
    assert {unit.decay for unit in units[:4]} == {0, 3e-3}
    assert [unit.batch_size for unit in units[:18]] == [32] * 10 + [128] * 4 + [64] * 4


def test_a_folder_becomes_records_that_share_their_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path / "results"))
    first, second = (str(tmp_path / name) for name in ("first", "second"))
    assert cli.main(["record", "ranking", "--from", first, *SMOKE]) == 1
    assert "has no unit of ranking" in capsys.readouterr().err
    assert standalone.main(["noise", "--out", first, *SMOKE]) == 0
    assert cli.main(["record", "ranking", "--from", first, *SMOKE]) == 0
    part = records.load("ranking")
    assert (len(part.units), len(part.missing), len(part.checks), part.sealed) == (3, 3, 1, True)
    assert standalone.main(["ranking", "--missing", "--out", second, *SMOKE]) == 0
    assert len(rows(tmp_path / "second")) == 3
    assert cli.main(["record", "ranking", "noise", "--from", second, *SMOKE]) == 0
    assert len(records.load("ranking").units) == 6
    assert records.load("noise").units == part.units


def test_a_folder_whose_numbers_do_not_come_out_again_is_refused_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path / "results"))
    assert standalone.main(["tight", "--out", str(tmp_path), *SMOKE]) == 0
    (path,) = tmp_path.glob("*.json")
    content = json.loads(path.read_text())
    content["rows"][0]["rho"] *= 1.1
    path.write_text(json.dumps(content))
    assert cli.main(["record", "tight", "--from", str(tmp_path), *SMOKE]) == 1
    assert records.load("tight") is None
    assert path.exists()


def test_units_that_would_join_a_fresh_record_are_checked_too(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path / "results"))
    tiny = ["generators", *SMOKE, "-p", "dimensions", "2", "-p", "fits", "logistic"]
    first, second = tmp_path / "first", tmp_path / "second"
    assert standalone.main([*tiny, "-p", "m", "10", "--out", str(first)]) == 0
    assert cli.main(["record", *tiny, "--from", str(first)]) == 0
    before = records.load("generators")
    assert standalone.main([*tiny, "--missing", "--out", str(second)]) == 0
    for path in second.glob("*.json"):
        content = json.loads(path.read_text())
        content["rows"][0]["value"] += 0.05
        path.write_text(json.dumps(content))

    assert cli.main(["record", *tiny, "--from", str(second)]) == 1
    assert records.load("generators") == before


def test_the_manuals_command_asks_for_the_runs_that_the_records_list_as_missing(monkeypatch):
    assert "size batch --preset paper" in (SOURCE / "book/manual/cluster.ipynb").read_text("utf-8")
    size, batch = (records.load(name, paper=True) for name in ("size", "batch"))
    sample = cc.load_dataset()
    monkeypatch.setattr(runs, "dataset", lambda _: sample)  # these three stand in for MNIST
    monkeypatch.setattr(runs, "training_set", lambda *_, seed: None)
    monkeypatch.setattr(runs.TrainingRun, "data", lambda _: size.units[0]["data"])
    units = [unit for name in ("size", "batch") for unit in resolve(name, "paper", {}).units()]

    asked = [store.fields(unit) for unit in recording.unrecorded(units)]

    assert asked == size.missing + batch.missing


def test_a_run_of_the_paper_preset_keeps_weights_that_can_be_certified(tmp_path):
    tiny = {"dataset": "mnist-sample", "size": "32", "width": "1", "device": "cpu"}
    options = [word for pair in tiny.items() for word in ("-p", *pair)]
    assert standalone.main(["tight", "--preset", "paper", *options, "--out", str(tmp_path)]) == 0
    (path,) = tmp_path.glob("*.json")

    model = cc.models.SparseCNN(width=1)
    model.load_state_dict(torch.load(path.with_suffix(".network.pt"))["model"])
    test = cc.load_dataset(split="test")
    held = cc.holdout_bound(model, standardise(test.images), test.labels)

    (row,) = json.loads(path.read_text())["rows"]
    assert held.errors / held.n == pytest.approx(row["test_error"], abs=0.002)
    norms = metrics.operator_norms(model)
    assert norms == pytest.approx({name: row[name] for name in norms}, rel=1e-3)


def test_a_short_run_keeps_no_weights(tmp_path):
    assert standalone.main(["tight", *SMOKE, "--out", str(tmp_path)]) == 0
    assert [path.suffix for path in tmp_path.iterdir()] == [".json"]


@pytest.mark.parametrize("option", ["--jobs 0", "--minutes 0", "--minutes nan"])
def test_a_bad_option_is_named(option, tmp_path, capsys):
    assert standalone.main(["noise", "--out", str(tmp_path), *option.split()]) == 1
    assert option.split()[0] in capsys.readouterr().err


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_runs_that_share_a_gpu_give_what_they_give_alone(tmp_path):
    for jobs in "13":
        size = ["-p", "size", "1000", "-p", "width", "8", "-p", "device", "cuda"]
        out = ["--out", str(tmp_path / jobs), "--jobs", jobs]
        assert standalone.main(["noise", "--preset", "smoke", *size, *out]) == 0
    alone, shared = (rows(tmp_path / jobs) for jobs in "13")
    assert [run[0]["log"] for _, run in sorted(alone.items())] == [
        run[0]["log"] for _, run in sorted(shared.items())
    ]
