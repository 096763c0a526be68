"""How well each measure ranks the gaps in a table of trained networks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cocolib.generalization.diagnosis import MEASURES
from cocolib.workflow.report.verdicts import clearly_above, clearly_below
from cocolib.workflow.results.records import Run

AXES = ("architecture", "width", "decay", "shift", "size")
"""The columns in which the settings of a table of trained networks differ."""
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
WEAK = 0.2
"""A τ that is too small to matter."""
_RESAMPLES = 2000
FEWEST_OBSERVATIONS = 20  # that a bootstrap interval may rest on
_WITHIN_ARCHITECTURE = [axis for axis in AXES if axis != "architecture"]


def candidates(run: Run) -> pd.DataFrame:
    """The runs that count, with every candidate signed so that higher is to mean a larger gap."""
    rows = run.table.query("not diverged")
    rows = rows.astype({name: float for name in CANDIDATES if name in rows})
    return rows.assign(combined=rows.labelled + rows.consistency, margin=-rows.margin)


def _observations(rows: pd.DataFrame, measure: str) -> pd.Series:
    """For each run, the number of the observation of the measure that it belongs to.

    An observation is a setting. For a measure that training cannot change it is an architecture,
    since training that architecture in another way measures nothing new.
    """
    return rows.groupby("architecture" if measure in UNTRAINED else list(AXES)).ngroup()


def pairs(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The pairs of one data set's runs that have the measure, one seed, and all but one setting.

    ``agrees`` is 1 if the measure orders a pair as the gap does, -1 if not, and 0 for a tie.
    ``weight`` is Dziugaite et al.'s, which is 0 for gaps that the test set cannot tell apart.
    """
    rows = rows.assign(
        setting=rows.groupby(list(AXES)).ngroup(),
        observation=_observations(rows, measure),
        value=rows[measure],
    )
    rows = rows[[*AXES, "seed", "setting", "observation", "value", "gap", "test_images"]].dropna()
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


def resampled(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The statistics in the first row, and in the others on resamples of the observations.

    A pair counts as often as the product of how often its observations are drawn. Measures with
    the same observations get the same resamples, and there are none if those are too few.

    Settings repeat each contrast between two architectures many times over. So where they are the
    observations, further columns that end in ``_within`` leave those contrasts out.
    """
    found = pairs(rows, measure)
    n = _observations(rows, measure).nunique()
    resamples = _RESAMPLES if n >= FEWEST_OBSERVATIONS else 0
    drawn = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), resamples)
    drawn = np.vstack([np.ones(n), drawn])
    first, second = drawn[:, found.observation], drawn[:, found.observation_other]
    counts = np.where(found.observation == found.observation_other, first, first * second)

    def mean(values: pd.Series, weights: pd.Series) -> pd.Series:
        return (pd.Series(counts @ (values * weights)) / pd.Series(counts @ weights)).astype(float)

    along = {axis: mean(found.agrees, (found.axis == axis) / found.group_size) for axis in AXES}
    table = pd.DataFrame(along)
    wrong = (1 - found.agrees) / 2
    table = table.assign(tau=table.mean(axis=1), sign_error=mean(wrong, found.weight))
    if measure in UNTRAINED:
        return table
    return table.assign(
        tau_within=table[_WITHIN_ARCHITECTURE].mean(axis=1),
        sign_error_within=mean(wrong, found.weight * (found.axis != "architecture")),
    )


def intervals(draws: pd.DataFrame) -> dict[str, float]:
    """Each column's value in the first row, and the ends of its 95% interval from the others."""
    found: dict[str, float] = {}
    for name in draws:
        low, high = draws[name].iloc[1:].quantile([0.025, 0.975])
        found |= {f"{name}": draws[name].iloc[0], f"{name}_low": low, f"{name}_high": high}
    return found


def deciding_ends(table: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series]:
    """The ends of the least interval that covers a statistic's, and any ``_within`` form's."""
    low = table.filter([f"{name}_low", f"{name}_within_low"]).min(axis=1)
    high = table.filter([f"{name}_high", f"{name}_within_high"]).max(axis=1)
    return low, high


def ranking(run: Run, measures: Sequence[str] = tuple(CANDIDATES)) -> pd.DataFrame:
    """For each data set and measure: granulated τ, sign error, and τ along each axis.

    The columns ``predicts`` and ``fails`` say what the intervals establish, if anything.
    """
    found = []
    for dataset, rows in candidates(run).groupby("dataset"):
        for measure in measures:
            draws = resampled(rows, measure)
            row = {"dataset": dataset, "measure": measure, "runs": rows[measure].count()}
            row |= intervals(draws.drop(columns=list(AXES)))
            found.append(row | draws.iloc[0][list(AXES)].to_dict())
    table = pd.DataFrame(found)
    tau_low, tau_high = deciding_ends(table, "tau")
    _, sign_error_high = deciding_ends(table, "sign_error")
    predicts = clearly_above(tau_low, 0) & clearly_below(sign_error_high, 0.5)
    return table.assign(predicts=predicts, fails=clearly_below(tau_high, WEAK) & ~predicts)
