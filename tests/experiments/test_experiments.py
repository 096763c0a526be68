import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import optimize

from cocolib.experiments.cocomplexity.firmness import expected_maximum
from cocolib.experiments.cocomplexity.generators import Series, fit_linear
from cocolib.experiments.normbounds.shared import runs
from cocolib.training import Protocol
from cocolib.workflow.results import runner, store
from cocolib.workflow.results.parameters import resolve


def units(experiment, preset="smoke", **given):
    return resolve(experiment, preset, given).units()


def test_replicates_draw_new_classes_that_all_architectures_share():
    cells = units("invariance", replicates=44, transforms="shear")
    pairs = {(cell.replicate, cell.classes) for cell in cells}
    assert len(pairs) == len({classes for _, classes in pairs}) == 44
    assert (6, 9) not in dict(pairs).values()
    assert len({(cell.replicate, cell.sampling()["seed"]) for cell in cells}) == 44
    assert {cell.classes for cell in units("invariance", replicates=3, classes="7,3")} == {(3, 7)}


@pytest.fixture
def own(tmp_path):
    """The name of an architecture with ten outputs, whose large biases make it constant."""
    source = """
from torch import nn

def make():
    head = nn.Linear(784, 10)
    nn.init.normal_(head.bias, std=1000)
    return nn.Sequential(nn.Flatten(), head)
"""
    (tmp_path / "net.py").write_text(source)
    return f"{tmp_path / 'net.py'}:make"


def test_the_users_architecture_is_balanced_unless_they_say_otherwise(own):
    given = {"architectures": own, "transforms": "rotation", "outputs": "3,7"}
    (by_default,) = units("invariance", **given)[0].run("cpu")
    (as_drawn,) = units("invariance", balanced=False, **given)[0].run("cpu")
    assert as_drawn["value"] == 0
    assert by_default["value"] > 0.3


def test_a_built_in_architecture_beside_the_users_is_balanced_alike(own):
    cell = units("invariance", architectures=["cnn", own], outputs="3,7")[0]
    signs = cell.space("cpu").signs(cell.pool().images)
    assert cell.architecture == "cnn"
    assert signs.mean(1).abs().max() < 0.25


def test_outputs_are_compared_on_their_own_classes(own):
    cells = units("invariance", architectures=own, outputs="7,3", replicates=3)
    assert {cell.classes for cell in cells} == {(3, 7)}


def test_outputs_that_are_no_classes_need_the_classes_named(own):
    with pytest.raises(ValueError, match="with `classes`"):
        units("invariance", architectures=own, outputs="3,70")


def test_classes_may_be_given_by_name(tmp_path):
    images = np.zeros((3, 28, 28), np.uint8)
    np.savez(tmp_path / "pets.npz", images=images, labels=["cat", "dog", "owl"])
    cells = units("invariance", dataset=tmp_path / "pets.npz", classes="owl,cat")
    assert {cell.classes for cell in cells} == {(0, 2)}


def test_only_the_named_data_sets_get_the_papers_fill():
    cell = units("invariance")[0]
    assert replace(cell, dataset="stl10").transform_named("rotation").fill == 0
    assert cell.transform_named("rotation(0, 30, fill=1)").fill == 1
    assert replace(cell, dataset="photos.npz").transform_named("rotation").fill is None


def test_the_full_preset_has_each_published_cell_at_the_published_size():
    cells = units("invariance", "full", dataset="mnist-sample")
    sizes = [(cell.n_networks, cell.m, cell.batches) for cell in cells]
    assert sizes.count((1000, 1000, 100)) == 12 and len(cells) == 16


def test_blanks_complete_the_grid_for_default_networks_and_move_no_unit():
    given = {"dataset": "mnist-sample", "replicates": 1}
    whole, published = (units("orderings", "full", blanks=flag, **given) for flag in (True, False))
    assert set(published) < set(whole)
    for balanced, count in (False, 16), (True, 12):
        cells = [(u.architecture, t) for u in whole if u.balanced == balanced for t in u.transforms]
        assert len(cells) == len(set(cells)) == count


def test_firmness_and_table_1_agree_on_the_maximum():
    given = {"architectures": "mlp", "transforms": "scale", "balanced": True, "n_networks": 9}
    (cell,) = units("invariance", **given)[0].run("cpu")
    rows = units("firmness", **given)[0].run("cpu")
    (top,) = [row for row in rows if (row["statistic"], row["at"]) == ("maximum", 9)]
    assert top["value"] == pytest.approx(cell["value"])


def test_the_exact_networks_curve_is_zero_at_quarter_turns():
    given = {"architectures": "re-cnn-exact", "transforms": "rotation", "balanced": True}
    values = {row["amount"]: row["value"] for row in units("curves", **given)[0].run("cpu")}
    assert max(values[90], values[180]) < 0.02 and min(values[45], values[135]) > 0.2


@pytest.mark.parametrize("n", [1, 3, 6])
def test_the_expected_maximum_is_the_mean_over_subsets(n):
    values = np.random.default_rng(0).random((4, 6))
    subsets = [values[:, subset].max(1) for subset in itertools.combinations(range(6), n)]
    assert expected_maximum(values, n) == pytest.approx(np.mean(subsets))


@pytest.mark.parametrize("method", ["logistic", "least-squares"])
@pytest.mark.parametrize("noise", [0, 1])
def test_linear_fits_reach_the_least_loss(method, noise):
    x = torch.randn(30, 3).double()
    y = (x[:, 0] + noise * torch.randn(30)).sign()

    def loss(w):
        margins = y.numpy() * (x.numpy() @ w)
        terms = np.logaddexp(0, -margins) if method == "logistic" else (1 - margins) ** 2 / 2
        return terms.sum() + 1e-3 * w @ w / 2

    ours = fit_linear(x[None], y[None], method).numpy().ravel()
    assert loss(ours) <= optimize.minimize(loss, np.zeros(3)).fun + 1e-8


def test_the_control_holds_the_classes_at_one_half():
    plain, control = (Series(2, "logistic", flag, 10, (2, 32), 50, 0) for flag in (False, True))
    assert all(row["minority"] < 0.35 for row in plain.run("cpu"))
    assert all(row["minority"] > 0.49 for row in control.run("cpu"))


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
