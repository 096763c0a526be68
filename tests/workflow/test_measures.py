"""The ranking of measures, on tables whose answer is planted."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from cocolib.workflow.report import claims, measures
from cocolib.workflow.report.measures import AXES
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import resolve

FULL = store.fields(resolve("measures", "full", {}))
LISTS = ["architectures", "widths", "decays", "shifts", "sizes"]


def planted(value, baseline=lambda gap, rng: gap + rng.normal(0, 0.03), seed=0):
    """The full grid, with random gaps. Every measure is ``value(unit, gap, rng)``."""
    rng, units = np.random.default_rng(seed), []
    for point in itertools.product(FULL["dataset"], *(FULL[name] for name in LISTS), (0, 1)):
        unit, gap = dict(zip(("dataset", *AXES, "seed"), point, strict=True)), rng.random() / 5
        row = dict.fromkeys(measures.CANDIDATES, value(unit, gap, rng))
        row |= {"gap": gap, "labelled": baseline(gap, rng), "test_images": 8000, "diverged": False}
        units.append({"kind": "Network", "unit": unit, "rows": [row]})
    return records.Run("measures", FULL, units)


def test_both_statistics_are_the_plain_ones():
    run = planted(lambda unit, gap, rng: gap + rng.normal(0, 0.1))
    found = measures.ranking(run, ["mixup"]).iloc[0]
    rows, taus, wrong, weights = run.table.query("dataset == @found.dataset"), [], [], []
    for axis in AXES:
        groups = [g for _, g in rows.groupby([name for name in (*AXES, "seed") if name != axis])]
        taus.append(np.mean([stats.kendalltau(g.mixup, g.gap).statistic for g in groups]))
        for a, b in (pair for g in groups for pair in itertools.combinations(g.itertuples(), 2)):
            chi = max(0, 1 - 2 * math.exp(-8000 * (a.gap - b.gap) ** 2 / 2)) ** 2
            weights.append(max(0, chi - 0.5))
            wrong.append((a.gap > b.gap) != (a.mixup > b.mixup))
    assert found[list(AXES)].tolist() == pytest.approx(taus)
    assert found.tau_low < found.tau == pytest.approx(np.mean(taus))
    assert found.sign_error == pytest.approx(np.average(wrong, weights=weights))


def test_noise_is_not_found_to_predict():
    runs = (planted(lambda unit, gap, rng: rng.random(), seed=seed) for seed in range(10))
    ends = np.vstack([measures.ranking(run, ["mixup"])[["tau_low", "tau_high"]] for run in runs])
    assert ((ends[:, 0] < 0) & (ends[:, 1] > 0)).sum() >= 19


def test_the_margin_is_negated_and_a_missing_value_drops_only_its_pairs():
    run = planted(lambda unit, gap, rng: None if unit["architecture"] == "residual" else gap)
    table = measures.ranking(run, ["published_gap", "margin", "co_complexity"]).head(3)
    assert table.tau.tolist() == pytest.approx([1, -1, 1]) and set(table.runs) == {96}
    assert table["size"].isna().tolist() == [False, False, True]


def noise(*given):
    return given[-1].random()


@pytest.mark.parametrize(
    "plant, ranks, adds",
    [
        ((lambda unit, gap, rng: 9 * gap,), "holds", "holds"),
        ((lambda unit, gap, rng: -gap,), "false", "false"),
        ((lambda unit, gap, rng: gap if unit["dataset"] == "stl10" else -gap,), "mixed", "mixed"),
        ((lambda unit, gap, rng: gap, noise), "undecided", "undecided"),
    ],
)
def test_the_verdicts_follow_a_planted_record(plant, ranks, adds, tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    records.save(planted(*plant))
    ours = [claim for claim in claims.all_claims() if claim.chapter == "beyond/measures"]
    assert {claim.name: claim.judge().data.status for claim in ours} == {
        "consistency-ranks": ranks,
        "consistency-adds": adds,
        "co-complexity-ranks": "undecided",  # whatever three architectures show
        "norm-bound-ranks": ranks,
    }


def by_architecture(count, sign):
    """So many architectures with gaps in their order, which every measure follows or opposes."""
    units = []
    for place, width, size in itertools.product(range(count), (6, 12), range(72 // count)):
        unit = {"dataset": "stl10", "architecture": f"net-{place}", "width": width, "size": size}
        unit |= {"decay": 0, "shift": 0, "seed": 0}
        gap = 0.04 * place + width / 100
        row = dict.fromkeys(measures.CANDIDATES, sign * gap)
        row |= {"gap": gap, "test_images": 8000, "diverged": False}
        units.append({"kind": "Network", "unit": unit, "rows": [row]})
    return records.Run("measures", FULL, units)


@pytest.mark.parametrize(
    "count, sign, predicts, fails",
    [(3, 1, False, False), (3, -1, False, False), (20, 1, True, False), (20, -1, False, True)],
)
def test_an_untrained_measure_counts_each_architecture_once(count, sign, predicts, fails):
    (row,) = measures.ranking(by_architecture(count, sign), ["co_complexity"]).itertuples()
    assert (row.predicts, row.fails) == (predicts, fails)


def test_contrasts_between_architectures_cannot_carry_a_trained_measure():
    run = planted(lambda unit, gap, rng: FULL["architectures"].index(unit["architecture"]))
    for unit in run.units:
        (row,) = unit["rows"]
        row["gap"] = row["gap"] / 4 + row["mixup"] / 4
    table = measures.ranking(run, ["mixup"])
    assert (table.tau_low > 0.1).all()
    assert (table.sign_error_high < 0.3).all()
    assert not table.predicts.any()


def test_the_full_grid_is_large_and_its_spare_images_are_never_trained_on():
    units = resolve("measures", "full", {"dataset": "mnist-sample"}).units()
    assert len(units) * len(FULL["dataset"]) == 288
    sample, spare = max(units, key=lambda unit: unit.size).images()
    seen, unseen = ({image.numpy().tobytes() for image in d.images} for d in (sample, spare))
    assert (len(seen), len(unseen), len(seen & unseen)) == (2000, 500, 0)
