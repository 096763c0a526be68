"""How well each measure ranks the gaps of many networks, and the verdicts that follow."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cocolib.experiments.beyond.measures import AXES
from cocolib.generalization.diagnosis import MEASURES
from cocolib.workflow.report.verdicts import Status, Verdict, rule, whole_record
from cocolib.workflow.results.records import DATA_NAMES, Run

CANDIDATES = {
    "labelled": "baseline: spare images, with labels",
    "combined": "baseline + consistency",
    "consistency": "consistency, on spare images",
    "co_complexity": "invariance co-complexity",
    "dissociation": "dissociation",
    "published_gap": "norm bound, as printed",
    "sharper_gap": "norm bound, ours",
} | {name: name for name in MEASURES}
"""Each measure that is ranked, and its name as the book prints it."""
UNTRAINED = "co_complexity", "dissociation", "parameters"
"""Training leaves these as they are, so they are judged along architecture and width alone."""

WEAK, SLIGHT = 0.2, 0.05  # a τ, and a gain in τ, that are too small to matter
_RESAMPLES, _FEWEST_SETTINGS = 2000, 20


def candidates(run: Run) -> pd.DataFrame:
    """The runs that count, with every candidate signed so that higher is to mean a larger gap."""
    rows = run.table.query("not diverged")
    rows = rows.astype({name: float for name in CANDIDATES if name in rows})
    return rows.assign(combined=rows.labelled + rows.consistency, margin=-rows.margin)


def pairs(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The pairs of one data set's runs that have the measure, one seed, and all but one setting.

    ``agrees`` is 1 if the measure orders a pair as the gap does, -1 if not, and 0 for a tie.
    ``weight`` is Dziugaite et al.'s, which is 0 for gaps that the test set cannot tell apart.
    """
    rows = rows.assign(setting=rows.groupby(list(AXES)).ngroup(), value=rows[measure])
    rows = rows[[*AXES, "seed", "setting", "value", "gap", "test_images"]].dropna()
    found = []
    for axis in AXES[:2] if measure in UNTRAINED else AXES:
        others = [name for name in AXES if name != axis]
        both = rows.merge(rows, on=[*others, "seed", "test_images"], suffixes=("", "_other"))
        both = both[both.setting < both.setting_other]
        found.append(both.assign(axis=axis, group_size=both.groupby(others).gap.transform("size")))
    both = pd.concat(found, ignore_index=True)
    apart = both.gap - both.gap_other
    sure = (1 - 2 * np.exp(-both.test_images * apart**2 / 2)).clip(lower=0) ** 2
    agrees = np.sign(apart) * np.sign(both.value - both.value_other)
    return both.assign(agrees=agrees, weight=(sure - 0.5).clip(lower=0))


def _draws(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The statistics in the first row, and in the others on resamples of the settings.

    A pair counts as often as the product of how often its two settings are drawn. Every measure
    gets the same resamples.
    """
    found, n = pairs(rows, measure), rows.groupby(list(AXES)).ngroups
    drawn = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES)
    drawn = np.vstack([np.ones(n), drawn])
    counts = drawn[:, found.setting] * drawn[:, found.setting_other]

    def mean(values: pd.Series, weights: pd.Series) -> pd.Series:
        return pd.Series(counts @ (values * weights)) / pd.Series(counts @ weights)

    along = {axis: mean(found.agrees, (found.axis == axis) / found.group_size) for axis in AXES}
    table = pd.DataFrame(along, dtype=float)
    wrong = mean((1 - found.agrees) / 2, found.weight)
    table = table.assign(tau=table.mean(axis=1), sign_error=wrong.astype(float))
    return table if n >= _FEWEST_SETTINGS else table.head(1)


def _interval(name: str, draws: pd.Series) -> dict[str, float]:
    low, high = draws.iloc[1:].quantile([0.025, 0.975])
    return {name: draws.iloc[0], f"{name}_low": low, f"{name}_high": high}


def ranking(run: Run, measures: Sequence[str] = tuple(CANDIDATES)) -> pd.DataFrame:
    """For each data set and measure: granulated τ, sign error, and τ along each axis."""
    found = []
    for dataset, rows in candidates(run).groupby("dataset"):
        for measure in measures:
            draws = _draws(rows, measure)
            row = {"dataset": dataset, "measure": measure, "runs": rows[measure].count()}
            row |= _interval("tau", draws.tau) | _interval("sign_error", draws.sign_error)
            found.append(row | draws.iloc[0][list(AXES)].to_dict())
    table = pd.DataFrame(found)
    return table.assign(predicts=(table.tau_low > 0) & (table.sign_error_high < 0.5))


def _written(row: pd.Series, name: str) -> str:
    return f"{row[name]:.2f} ({row[f'{name}_low']:.2f} to {row[f'{name}_high']:.2f})"


def _judged(found: Verdict, run: Run, yes: pd.Series, no: pd.Series) -> Status:
    if not ranking(run, ["labelled"]).predicts.all():
        found.qualifier = "the positive control fails"
        return Status.UNDECIDED
    if yes.all() or no.all():
        return Status.HOLDS if yes.all() else Status.FALSE
    return Status.MIXED if yes.any() and no.any() else Status.UNDECIDED


@rule("consistency-ranks", "consistency")
@rule("co-complexity-ranks", "co_complexity")
@rule("norm-bound-ranks", "published_gap")
def _ranks(found: Verdict, measure: str) -> Status:
    table = ranking(run := whole_record("measures"), [measure])
    for _, row in table.iterrows():
        name = DATA_NAMES.get(row.dataset, row.dataset)
        found[f"Granulated τ on {name} (95% interval)"] = _written(row, "tau")
        found[f"Sign error on {name} (95% interval)"] = _written(row, "sign_error")
    return _judged(found, run, table.predicts, (table.tau_high < WEAK) & ~table.predicts)


@rule("consistency-adds")
def _adds(found: Verdict) -> Status:
    run, gains = whole_record("measures"), []
    for dataset, rows in candidates(run).groupby("dataset"):
        gains.append(_interval("gain", _draws(rows, "combined").tau - _draws(rows, "labelled").tau))
        name = DATA_NAMES.get(str(dataset), dataset)
        label = f"Gain in τ over the baseline alone, on {name} (95% interval)"
        found[label] = _written(pd.Series(gains[-1]), "gain")
    table = pd.DataFrame(gains)
    return _judged(found, run, yes := table.gain_low > 0, (table.gain_high < SLIGHT) & ~yes)
