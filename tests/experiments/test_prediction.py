"""The rank correlation over architectures, on made-up data with a planted effect and with none."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cocolib.experiments.beyond import prediction_findings
from cocolib.experiments.beyond.shared.correlation import mean_tau
from cocolib.workflow.results.records import Run


def test_the_interval_is_scipys_bootstrap_of_scipys_tau():
    x, y = np.random.default_rng(0).integers(6, size=(2, 12))
    low, high = stats.bootstrap(
        (x, y),
        lambda a, b: stats.kendalltau(a, b).statistic,
        paired=True,
        vectorized=False,
        n_resamples=2000,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    expected = {"value": stats.kendalltau(x, y).statistic, "low": low, "high": high}
    assert mean_tau(x[None], y[None]) == pytest.approx(expected)


def test_a_task_with_a_constant_gap_is_left_out_of_the_mean():
    measure = np.array([[1, 2, 3], [1, 2, 3]])
    gap = np.array([[3, 2, 1], [5, 5, 5]])
    assert mean_tau(measure, gap)["value"] == pytest.approx(-1)


def detections(effect):
    """In how many of 20 experiments on 17 architectures the interval lies above 0."""
    rng = np.random.default_rng(0)
    count = 0
    for _ in range(20):
        measure = rng.normal(size=(2, 17))
        gap = effect * measure + rng.normal(size=(2, 17))
        count += mean_tau(measure, gap)["low"] > 0
    return count


def test_a_strong_effect_is_always_found():
    assert detections(effect=3) == 20


def test_noise_is_rarely_taken_for_an_effect():
    assert detections(effect=0) <= 2


def test_a_measure_passes_only_with_and_without_the_mlps():
    taus = pd.DataFrame(
        {"measure": ["mean", "mean", "trained", "trained"], "low": [0.5, 0.01, 0.5, 0.2]}
    )
    assert prediction_findings.passing(taus.assign(invariant=True)) == ["trained"]


def test_sample_sizes_do_not_narrow_a_standard_error():
    maxima = [0.2, 0.4, 0.9]
    units = []
    for (replicate, maximum), size in itertools.product(enumerate(maxima), (50, 200)):
        unit = {"dataset": "mnist", "architecture": "cnn", "replicate": replicate}
        row = {"task": "scale", "size": size, "maximum": maximum, "gap": 1 / size}
        units.append({"kind": "Candidate", "unit": unit, "rows": [row]})
    (found,) = prediction_findings.measure_and_gap(Run("prediction", {}, units)).itertuples()
    assert found.maximum_stderr == pytest.approx(stats.sem(maxima))
