"""The rank statistics, on made-up data with a planted effect and with none."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cocolib.experiments.beyond import ranking_findings, supremum_findings
from cocolib.workflow.report import beyond, trained


def test_the_interval_is_scipys_bootstrap_of_scipys_tau():
    x, y = np.random.default_rng(0).integers(6, size=(2, 12))
    expected = stats.bootstrap(
        (x, y),
        lambda a, b: stats.kendalltau(a, b).statistic,
        paired=True,
        vectorized=False,
        n_resamples=2000,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    found = beyond.mean_tau(x[None], y[None])
    assert list(found.values()) == pytest.approx([stats.kendalltau(x, y).statistic, *expected])


@pytest.mark.parametrize("effect, least, most", [(3, 20, 20), (0, 0, 2)])
def test_a_planted_effect_is_found_and_none_is_not(effect, least, most):
    rng, passed = np.random.default_rng(0), 0
    for _ in range(20):
        measure = rng.normal(size=(2, 17))
        passed += beyond.mean_tau(measure, effect * measure + rng.normal(size=(2, 17)))["low"] > 0
    assert least <= passed <= most


def test_one_axis_cannot_carry_another():
    rng, names = np.random.default_rng(0), ["random_labels", "decay", "width", "seed"]
    grid = pd.DataFrame(itertools.product(range(4), range(3), range(3), range(3)), columns=names)
    rows = grid.assign(fraction=1, equal_steps=False, batch_size=32)
    rows["gap"] = 100 * rows.random_labels + 10 * rows.decay + rng.random(len(rows))
    rows["measure"] = 100 * rows.random_labels - 10 * rows.decay + rows.width
    found = {
        axis: ranking_findings.along(rows, "measure", axis) for axis in ranking_findings.AXIS_NAMES
    }
    assert beyond.tau(rows.measure, rows.gap) > 0.5
    assert [found[axis]["value"] for axis in names[:2]] == pytest.approx([1, -1])
    assert found["width"]["low"] < 0 < found["width"]["high"] and not found["fraction"]["groups"]


def test_orderings_are_kept_tied_or_reversed():
    cells = pd.DataFrame({"sampled": [1, 2, 3], "searched": [0.5, 0.9, 0.49], "transform": "t"})
    assert supremum_findings.orderings(cells, 0.03).to_dict() == {
        "kept": 1,
        "tied": 1,
        "reversed": 1,
    }


def test_planted_laws_are_recovered():
    f = np.array([0.1, 0.5, 1])
    rho = np.append(7 * 0.2**f, 3 * (1 + 0.4 * f))
    rows = {"random_labels": np.repeat([0, 1], 3), "fraction": np.tile(f, 2), "rho": rho}
    found = trained.laws(pd.DataFrame(rows).assign(equal_steps=False))
    assert found.to_numpy() == pytest.approx(np.array([[7, 0.2], [3, 0.4]]))
