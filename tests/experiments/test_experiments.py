from dataclasses import replace

import pytest
import torch

from cocolib.experiments.normbounds.shared import runs
from cocolib.training import Protocol
from cocolib.workflow.results import runner, store
from cocolib.workflow.results.parameters import resolve


def units(experiment, preset="smoke", **given):
    return resolve(experiment, preset, given).units()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name, column", [("supremum", "value"), ("prediction", "test_error")])
def test_searching_and_fitting_on_cuda_are_like_the_cpu(name, column):
    unit = units(name, "canary")[0]
    ours, theirs = ([row[column] for row in unit.run(device)] for device in ("cuda", "cpu"))
    assert ours == pytest.approx(theirs, abs=0.05)


def test_the_paper_preset_is_the_published_grid_and_shares_its_runs(monkeypatch):
    monkeypatch.setattr(runs, "training_set", lambda *_, seed: None)
    grids = [units(n, "paper", dataset="mnist-sample") for n in ("decay", "noise", "size", "batch")]
    assert [len(grid) for grid in grids] == [10, 3, 15, 12]
    assert len({str(store.identity(u)) for grid in grids for u in grid}) == 31
    assert grids[1][0].protocol() == Protocol(size=60_000, half=True)


def test_the_full_preset_keeps_the_papers_total_decay():
    def total(protocol):
        return protocol.decay * protocol.size * sum(map(protocol.rate, range(protocol.epochs)))

    ours = units("noise", "full", dataset="mnist-sample")[0].protocol()
    assert total(ours) == pytest.approx(total(Protocol(size=60_000)))


def test_a_killed_run_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    def interrupt(share):
        if share == 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(runs, "_CHECKPOINT_SECONDS", 0)
    (unit,), cache, shares = units("tight"), store.Cache(tmp_path), []
    with pytest.raises(KeyboardInterrupt):
        unit.resume("cpu", cache.checkpoint(unit), interrupt)
    assert unit.resume("cpu", cache.checkpoint(unit), shares.append) == unit.run("cpu")
    assert shares == [0.75, 1]
    list(runner.run([unit], "cpu", cache))
    assert [path.suffix for path in tmp_path.iterdir()] == [".json"]


def test_a_diverged_run_has_no_final_values():
    (row,) = replace(units("tight")[0], lr=1e6).run("cpu")
    assert row["diverged"] and "rho" not in row
