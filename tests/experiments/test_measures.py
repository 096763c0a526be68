"""The ranking of measures, on tables whose answer is planted."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from cocolib.experiments.beyond import measures_findings
from cocolib.workflow.report import claims, measures
from cocolib.workflow.report.measures import AXES
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import resolve

FULL = store.fields(resolve("measures", "full", {}))
TEST_IMAGES = 8000


# Planted measures. Each gives its value from a network's settings, its gap and a generator.
def perfect(settings, gap, rng):
    return 9 * gap


def opposite(settings, gap, rng):
    return -gap


def close(settings, gap, rng):
    return gap + rng.normal(0, 0.03)


def rough(settings, gap, rng):
    return gap + rng.normal(0, 0.1)


def noise(settings, gap, rng):
    return rng.random()


def right_on_one_data_set(settings, gap, rng):
    return gap if settings["dataset"] == "stl10" else -gap


def missing_for_one_architecture(settings, gap, rng):
    return None if settings["architecture"] == "residual" else gap


def place_of_architecture(settings, gap, rng):
    return FULL["architectures"].index(settings["architecture"])


def network(settings, gap, value, **others):
    """A finished unit, all of whose measures have this value unless they are among the `others`."""
    row = dict.fromkeys(measures.CANDIDATES, value)
    row |= {"gap": gap, "test_images": TEST_IMAGES, "diverged": False, **others}
    return {"kind": "Network", "unit": settings, "rows": [row]}


def planted(measure, baseline=close, seed=0):
    """A run of the full grid, with random gaps."""
    rng = np.random.default_rng(seed)
    lists = "dataset", "architectures", "widths", "decays", "shifts", "sizes"
    units = []
    for values in itertools.product(*(FULL[name] for name in lists), (0, 1)):
        settings = dict(zip(("dataset", *AXES, "seed"), values, strict=True))
        gap = rng.random() / 5
        value = measure(settings, gap, rng)
        units.append(network(settings, gap, value, labelled=baseline(settings, gap, rng)))
    return records.Run("measures", FULL, units)


@pytest.fixture(scope="module")
def rough_run():
    return planted(rough)


@pytest.fixture(scope="module")
def rough_scores(rough_run):
    return measures.ranking(rough_run, ["mixup"]).set_index("dataset").loc["stl10"]


def groups_along(run, axis):
    """The groups of STL-10's networks that differ along this axis alone."""
    others = [name for name in (*AXES, "seed") if name != axis]
    return [group for _, group in run.table.query("dataset == 'stl10'").groupby(others)]


@pytest.mark.parametrize("axis", AXES)
def test_tau_along_an_axis_is_the_mean_of_scipys(rough_run, rough_scores, axis):
    groups = groups_along(rough_run, axis)
    taus = [stats.kendalltau(group.mixup, group.gap).statistic for group in groups]
    assert rough_scores[axis] == pytest.approx(np.mean(taus))


def test_granulated_tau_is_the_mean_over_the_axes(rough_scores):
    assert rough_scores.tau == pytest.approx(rough_scores[list(AXES)].mean())


def test_granulated_tau_is_inside_its_interval(rough_scores):
    assert rough_scores.tau_low < rough_scores.tau < rough_scores.tau_high


def test_the_sign_error_is_the_weighted_share_of_wrong_pairs(rough_run, rough_scores):
    groups = [group for axis in AXES for group in groups_along(rough_run, axis)]
    wrong = []
    weights = []
    for group in groups:
        for a, b in itertools.combinations(group.itertuples(), 2):
            chi = max(0, 1 - 2 * math.exp(-TEST_IMAGES * (a.gap - b.gap) ** 2 / 2)) ** 2
            weights.append(max(0, chi - 0.5))
            wrong.append((a.gap > b.gap) != (a.mixup > b.mixup))
    assert rough_scores.sign_error == pytest.approx(np.average(wrong, weights=weights))


def test_the_intervals_of_noise_cover_zero():
    covering = 0
    for seed in range(10):  # of two data sets each
        table = measures.ranking(planted(noise, seed=seed), ["mixup"])
        covering += ((table.tau_low < 0) & (table.tau_high > 0)).sum()
    assert covering >= 19


def test_the_margin_is_negated():
    assert measures.ranking(planted(perfect), ["margin"]).tau.tolist() == pytest.approx([-1, -1])


def test_a_missing_value_drops_only_its_own_pairs():
    table = measures.ranking(planted(missing_for_one_architecture), ["published_gap"])
    assert table.runs.tolist() == [96, 96]
    assert table.tau.tolist() == pytest.approx([1, 1])


def test_an_untrained_measure_is_judged_along_architecture_and_width_alone():
    table = measures.ranking(planted(perfect), ["co_complexity"])
    assert table[list(AXES)].dropna(axis="columns").columns.tolist() == ["architecture", "width"]


def test_the_tidy_scores_put_the_best_measure_first():
    ranking = measures.ranking(planted(perfect), ["margin", "mixup"])
    assert measures_findings.scores(ranking).measure.unique().tolist() == ["mixup", "margin"]


@pytest.mark.parametrize(
    "measure, baseline, status",
    [
        (perfect, close, "holds"),
        (opposite, close, "false"),
        (right_on_one_data_set, close, "mixed"),
        (perfect, noise, "undecided"),
    ],
)
def test_the_verdicts_follow_a_planted_record(measure, baseline, status, tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    records.save(planted(measure, baseline))
    ours = claims.of_chapter("beyond/measures")
    assert {claim.name: claim.judge().data.status for claim in ours} == {
        "consistency-ranks": status,
        "consistency-adds": status,
        "co-complexity-ranks": "undecided",  # whatever three architectures show
        "norm-bound-ranks": status,
    }


def with_architectures(count, sign):
    """So many architectures with gaps in their order, which every measure follows or opposes."""
    units = []
    for place, width, size in itertools.product(range(count), (6, 12), range(72 // count)):
        settings = {"dataset": "stl10", "architecture": f"net-{place}", "width": width}
        settings |= {"size": size, "decay": 0, "shift": 0, "seed": 0}
        gap = 0.04 * place + width / 100
        units.append(network(settings, gap, sign * gap))
    return records.Run("measures", FULL, units)


@pytest.mark.parametrize(
    "count, sign, predicts, fails",
    [(3, 1, False, False), (3, -1, False, False), (20, 1, True, False), (20, -1, False, True)],
)
def test_an_untrained_measure_counts_each_architecture_once(count, sign, predicts, fails):
    (row,) = measures.ranking(with_architectures(count, sign), ["co_complexity"]).itertuples()
    assert (row.predicts, row.fails) == (predicts, fails)


def test_contrasts_between_architectures_cannot_carry_a_trained_measure():
    run = planted(place_of_architecture)
    for unit in run.units:
        (row,) = unit["rows"]
        row["gap"] = row["gap"] / 4 + row["mixup"] / 4
    table = measures.ranking(run, ["mixup"])
    assert (table.tau_low > 0.1).all()
    assert (table.sign_error_high < 0.3).all()
    assert not table.predicts.any()


@pytest.fixture(scope="module")
def full_grid():
    return resolve("measures", "full", {"dataset": "mnist-sample"}).units()


def test_the_full_grid_has_288_networks(full_grid):
    assert len(full_grid) * len(FULL["dataset"]) == 288


def test_the_spare_images_are_never_trained_on(full_grid):
    sample, spare = max(full_grid, key=lambda unit: unit.size).images()
    distinct = {image.numpy().tobytes() for image in [*sample.images, *spare.images]}
    assert len(distinct) == 2000 + 500
