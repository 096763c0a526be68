"""How well each measure ranks the gaps in a table of trained networks.

Both scores compare pairs of networks that have one seed and differ along one axis. They are the
granulated τ of Jiang et al., and the sign error of Dziugaite et al.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cocolib.workflow.report.verdicts import clearly_above, clearly_below
from cocolib.workflow.results.records import Run

AXES = ("architecture", "width", "decay", "shift", "size")
"""The columns in which the settings of a table of trained networks differ."""

DIAGNOSED = (
    "parameters",
    "margin",
    "log_frobenius_product",
    "log_spectral_product",
    "path_norm",
    "distance",
    "flatness",
    "pac_bayes",
    "mixup",
    "augmentation",
)
"""The measures of `diagnose` that are ranked. `candidates` gives each its sign."""

CANDIDATES = {
    "labelled": "baseline: spare images, with labels",
    "combined": "baseline + consistency",
    "consistency": "consistency, on spare images",
    "co_complexity": "invariance co-complexity",
    "dissociation": "dissociation",
    "published_gap": "norm bound, as printed",
    "sharper_gap": "norm bound, ours",
} | {name: name for name in DIAGNOSED}
"""Each measure that is ranked, and its name as the book prints it."""

UNTRAINED = "co_complexity", "dissociation", "parameters"
"""Training leaves these as they are, so they are judged along architecture and width alone."""

WEAK = 0.2
"""A τ that is too small to matter."""

FEWEST_OBSERVATIONS = 20
"""The fewest observations that a bootstrap interval may rest on."""

_RESAMPLES = 2000
_UNTRAINED_AXES = "architecture", "width"


def _other_than(axis: str) -> list[str]:
    return [name for name in AXES if name != axis]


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


def _pairs_along(rows: pd.DataFrame, axis: str) -> pd.DataFrame:
    """Each pair of runs that differ along this axis alone, once.

    The second run's columns end in ``_other``. A group is the pairs that share the other axes.
    """
    others = _other_than(axis)
    both = rows.merge(rows, on=[*others, "seed", "test_images"], suffixes=("", "_other"))
    both = both[both.setting < both.setting_other]
    return both.assign(axis=axis, group_size=both.groupby(others).gap.transform("size"))


def _weights(differences: pd.Series, test_images: pd.Series) -> pd.Series:
    """Dziugaite et al.'s weight of each pair: 0 if the test set cannot tell its gaps apart."""
    chance_of_straying = 2 * np.exp(-test_images * differences**2 / 2)  # by Hoeffding's inequality
    confidence = (1 - chance_of_straying).clip(lower=0) ** 2
    return (confidence - 0.5).clip(lower=0)


def pairs(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The pairs of one data set's runs that have the measure, one seed, and all but one setting.

    ``agrees`` is 1 if the measure orders a pair as the gap does, -1 if not, and 0 for a tie.
    ``weight`` is what the pair counts for in the sign error.
    """
    runs = rows[[*AXES, "seed", "gap", "test_images"]].assign(
        setting=rows.groupby(list(AXES)).ngroup(),
        observation=_observations(rows, measure),
        value=rows[measure],
    )
    measured = runs.dropna()
    axes = _UNTRAINED_AXES if measure in UNTRAINED else AXES
    both = pd.concat([_pairs_along(measured, axis) for axis in axes], ignore_index=True)
    differences = both.gap - both.gap_other
    agrees = np.sign(differences) * np.sign(both.value - both.value_other)
    return both.assign(agrees=agrees, weight=_weights(differences, both.test_images))


def _counts_of_pairs(compared: pd.DataFrame, observations: int) -> np.ndarray:
    """How often each pair counts: in the first row once, and in each other row in a resample.

    A pair counts as often as the product of how often its two observations are drawn. There are
    no resamples if the observations are too few.
    """
    resamples = _RESAMPLES if observations >= FEWEST_OBSERVATIONS else 0
    uniform = np.full(observations, 1 / observations)
    drawn = np.random.default_rng(0).multinomial(observations, uniform, resamples)
    by_observation = np.ascontiguousarray(np.vstack([np.ones(observations), drawn]).T)
    counts = by_observation[compared.observation]
    are_two = (compared.observation != compared.observation_other).to_numpy()[:, None]
    np.multiply(counts, by_observation[compared.observation_other], out=counts, where=are_two)
    return counts.T


def _weighted_means(values: pd.Series, weights: pd.Series, counts: np.ndarray) -> pd.Series:
    """The weighted mean over the pairs, for each row of `counts`. It is NaN if none has weight."""
    totals = pd.Series(counts @ (values * weights))
    total_weights = pd.Series(counts @ weights)
    return (totals / total_weights).astype(float)


def resampled(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A measure's scores: in the first row on the runs, and in the others on resamples of them.

    Measures with the same observations get the same resamples, so their rows can be subtracted.

    Returns:
        A column of τ for each axis, their mean ``tau``, and ``sign_error``. Settings repeat each
        contrast between two architectures many times over. So where settings are the observations,
        ``tau_within`` and ``sign_error_within`` leave those contrasts out.
    """
    compared = pairs(rows, measure)
    counts = _counts_of_pairs(compared, _observations(rows, measure).nunique())
    wrong = (1 - compared.agrees) / 2  # a tie counts as half

    scores = pd.DataFrame()
    for axis in AXES:
        each_group_alike = (compared.axis == axis) / compared.group_size
        scores[axis] = _weighted_means(compared.agrees, each_group_alike, counts)
    scores["tau"] = scores[list(AXES)].mean(axis="columns")
    scores["sign_error"] = _weighted_means(wrong, compared.weight, counts)

    if measure not in UNTRAINED:
        weights_within = compared.weight * (compared.axis != "architecture")
        scores["tau_within"] = scores[_other_than("architecture")].mean(axis="columns")
        scores["sign_error_within"] = _weighted_means(wrong, weights_within, counts)
    return scores


def intervals(scores: pd.DataFrame) -> dict[str, float]:
    """Each `resampled` score, and its 95% interval as ``NAME_low`` and ``NAME_high``."""
    found = {}
    for name in scores.columns:
        low, high = scores[name].iloc[1:].quantile([0.025, 0.975])
        found[name] = scores[name].iloc[0]
        found[f"{name}_low"] = low
        found[f"{name}_high"] = high
    return found


def deciding_ends(table: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series]:
    """The ends of the least interval that covers a score's, and that of any ``_within`` form."""
    low = table.filter([f"{name}_low", f"{name}_within_low"]).min(axis="columns")
    high = table.filter([f"{name}_high", f"{name}_within_high"]).max(axis="columns")
    return low, high


def _summary(rows: pd.DataFrame, measure: str) -> dict[str, float]:
    """A measure's scores on one data set with their intervals, and its τ along each axis."""
    scores = resampled(rows, measure)
    along_axes = {axis: scores[axis].iloc[0] for axis in AXES}
    overall = intervals(scores.drop(columns=list(AXES)))
    return {"runs": rows[measure].count(), **overall, **along_axes}


def ranking(run: Run, measures: Sequence[str] = tuple(CANDIDATES)) -> pd.DataFrame:
    """For each data set and measure: granulated τ, sign error, and τ along each axis.

    The columns ``predicts`` and ``fails`` say what the intervals establish, if anything.
    """
    table = pd.DataFrame(
        {"dataset": dataset, "measure": measure, **_summary(rows, measure)}
        for dataset, rows in candidates(run).groupby("dataset")
        for measure in measures
    )
    tau_low, tau_high = deciding_ends(table, "tau")
    _, sign_error_high = deciding_ends(table, "sign_error")
    predicts = clearly_above(tau_low, 0) & clearly_below(sign_error_high, 0.5)
    fails = clearly_below(tau_high, WEAK) & ~predicts
    return table.assign(predicts=predicts, fails=fails)
