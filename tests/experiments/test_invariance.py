"""Table 1, and the experiments that repeat it, look behind it and vary its amounts."""

import collections
import itertools

import numpy as np
import pytest

from cocolib.experiments.cocomplexity.firmness import expected_maximum
from cocolib.workflow.results.parameters import resolve


def units(experiment, preset="smoke", **given):
    return resolve(experiment, preset, given).units()


def test_the_full_preset_has_12_cells_at_the_published_size_and_4_smaller_blanks():
    cells = units("invariance", "full", dataset="mnist-sample")
    sizes = collections.Counter((cell.n_networks, cell.m, cell.batches) for cell in cells)
    assert sizes == {(1000, 1000, 100): 12, (1000, 1000, 10): 4}


def one_replicate(blanks):
    return units("orderings", "full", dataset="mnist-sample", replicates=1, blanks=blanks)


def test_filling_the_blanks_changes_no_other_unit():
    assert set(one_replicate(blanks=False)) < set(one_replicate(blanks=True))


@pytest.mark.parametrize("balanced, count", [(False, 16), (True, 12)])
def test_the_blanks_complete_the_grid_for_default_networks_only(balanced, count):
    rows = [row for row in one_replicate(blanks=True) if row.balanced == balanced]
    cells = collections.Counter((row.architecture, name) for row in rows for name in row.transforms)
    assert list(cells.values()) == [1] * count


def test_balanced_networks_may_have_fewer_replicates():
    rows = units("orderings", replicates=3, balanced_replicates=1)
    found = {(row.balanced, row.replicate) for row in rows}
    assert found == {(False, 0), (False, 1), (False, 2), (True, 0)}


def test_firmness_and_table_1_agree_on_the_maximum():
    given = {"architectures": "mlp", "transforms": "scale", "balanced": True, "n_networks": 9}
    (cell,) = units("invariance", **given)[0].run("cpu")
    rows = units("firmness", **given)[0].run("cpu")
    (top,) = [row for row in rows if (row["statistic"], row["at"]) == ("maximum", 9)]
    assert top["value"] == pytest.approx(cell["value"])


def test_the_exact_networks_curve_is_zero_at_quarter_turns():
    given = {"architectures": "re-cnn-exact", "transforms": "rotation", "balanced": True}
    values = {row["amount"]: row["value"] for row in units("curves", **given)[0].run("cpu")}
    assert max(values[90], values[180]) < 0.02
    assert min(values[45], values[135]) > 0.2


@pytest.mark.parametrize("n", [1, 3, 6])
def test_the_expected_maximum_is_the_mean_over_subsets(n):
    values = np.random.default_rng(0).random((4, 6))
    subsets = [values[:, subset].max(1) for subset in itertools.combinations(range(6), n)]
    assert expected_maximum(values, n) == pytest.approx(np.mean(subsets))
