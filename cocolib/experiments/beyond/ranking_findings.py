"""The findings of the chapter ``beyond/ranking``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from cocolib.experiments.beyond.shared.correlation import Interval, with_interval
from cocolib.experiments.normbounds.shared import summaries
from cocolib.experiments.normbounds.shared.runs import AXES
from cocolib.workflow.report.beyond import tau
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record
from cocolib.workflow.results.records import Run

MEASURES = {
    "published_gap": "printed bound",
    "repaired_gap": "repaired bound",
    "rho_over_margin": "ρ / margin",
    "operator_norms": "operator norms",
    "path_norm": "path norm",
    "distance": "distance moved",
    "parameters": "parameter count",
}
"""Each measure that is compared with the gap, and its name as the book prints it."""

AXIS_NAMES = {
    "random_labels": "label noise",
    "fraction": "size",
    "batch_size": "batch",
    "decay": "decay",
    "width": "width",
}
"""Each setting along which runs are compared, and its name as the book prints it."""

RESOLVED = 0.01
"""Gaps closer than this are not compared: twice the largest standard error on 10,000 images."""

TRAINING_RECORDS = "ranking", "noise", "decay", "size", "batch", "width"
"""The experiments whose reduced records are pooled."""


def pooled(runs: Sequence[Run]) -> pd.DataFrame:
    """The training runs of these records, each once, with the gap and the derived measures.

    The margin is the 10th percentile over the training set.
    """
    rows = summaries.pooled(runs)
    return rows.assign(
        gap=rows.noisy_test_error - rows.train_error,
        fitted=rows.train_error <= summaries.FITTED,
        rho_over_margin=(rows.rho / rows.margin_10).where(rows.margin_10 > 0, np.inf),
        operator_norms=rows.filter(like="operator_norm_").prod(axis="columns"),
    )


def _other_than(axis: str) -> list[str]:
    return [name for name in AXES if name != axis]


def along(rows: pd.DataFrame, measure: str, axis: str) -> float:
    """The mean of τ over the groups of runs that differ along one axis alone.

    It is NaN if there is no group in which both the measure and the gap vary.
    """
    groups = rows.groupby([*_other_than(axis), "seed"])
    taus = [tau(group[measure], group.gap) for _, group in groups]
    return pd.Series(taus, dtype=float).mean()


def by_axis(rows: pd.DataFrame, axes: Sequence[str] = tuple(AXIS_NAMES)) -> pd.DataFrame:
    """Each measure's τ with the gap as a tidy table: ``overall``, and along each of the axes."""
    found = []
    for measure in MEASURES:
        taus = {"overall": tau(rows[measure], rows.gap)}
        taus |= {axis: along(rows, measure, axis) for axis in axes}
        found += [{"measure": measure, "axis": axis, "value": taus[axis]} for axis in taus]
    return pd.DataFrame(found)


def bound_and_gap(rows: pd.DataFrame) -> pd.DataFrame:
    """The printed bound and the gap of each run, with its settings."""
    return rows[[*AXES, "seed", "fitted", "published_gap", "gap"]].reset_index(drop=True)


def _clopper_pearson(successes: float, trials: int) -> tuple[float, float]:
    """The 95% interval of a share. SciPy's own takes only a whole number of successes."""
    failures = trials - successes
    low = stats.beta.ppf(0.025, successes, failures + 1) if successes > 0 else 0
    high = stats.beta.ppf(0.975, successes + 1, failures) if failures > 0 else 1
    return low, high


def resolved(rows: pd.DataFrame, measure: str, axis: str) -> Interval:
    """τ over the pairs of runs that differ along one axis alone, and in their gaps by `RESOLVED`.

    A setting of the other axes counts once, however many seeds it has. The interval is Clopper and
    Pearson's for the share of settings that agree, so it keeps its width when all of them do.

    Returns:
        The value and its interval, and the number of ``settings`` that have such a pair.
    """
    others = _other_than(axis)
    rows = rows[[*AXES, "seed", "gap", measure]]
    pairs = rows.merge(rows, on=[*others, "seed"], suffixes=("", "_other"))
    pairs = pairs[pairs.gap - pairs.gap_other > RESOLVED]
    pairs = pairs.assign(agrees=pairs[measure] > pairs[f"{measure}_other"])
    shares = pairs.groupby(others).agrees.mean()
    low, high = _clopper_pearson(shares.sum(), len(shares))
    agreeing = {"value": shares.mean(), "low": low, "high": high}
    on_scale_of_tau = {name: 2 * share - 1 for name, share in agreeing.items()}
    return on_scale_of_tau | {"settings": len(shares)}


def resolved_by_axis(rows: pd.DataFrame) -> pd.DataFrame:
    """The printed bound's `resolved` τ along each axis, without and with the equal-steps runs."""
    protocols = {False: rows[~rows.equal_steps], True: rows}
    return pd.DataFrame(
        {"with_equal_steps": included, "axis": axis, **resolved(runs, "published_gap", axis)}
        for included, runs in protocols.items()
        for axis in AXIS_NAMES
    )


def _note_first_rule(found: Verdict, rows: pd.DataFrame) -> None:
    """Add what the rule that was fixed in advance gives. It asks for τ above 0 along every axis."""
    protocols = {
        "the norm paper's protocol": rows[~rows.equal_steps],
        "with our equal-steps runs": rows,
    }
    for name, runs in protocols.items():
        positive = sum(along(runs, "published_gap", axis) > 0 for axis in AXIS_NAMES)
        found[f"First rule, axes with τ above 0 ({name})"] = f"{positive} of {len(AXIS_NAMES)}"


@claim(
    "good-measure",
    title="Section 5",
    says="the norm bound is “a great measure for the quality of generalization”",
    expected="undecided at this size (shown only along label noise)",
)
def judge_good_measure(found: Verdict) -> Status:
    """Judge the printed bound on the fitted runs of the paper's own protocol.

    An axis counts once its `resolved` interval excludes 0. The claim holds if every axis counts
    for it. If any counts against it, it is false, or mixed if another counts for it.
    """
    runs = pooled([whole_record(name) for name in TRAINING_RECORDS])
    fitted = runs[runs.fitted]
    _note_first_rule(found, fitted)

    taus = resolved_by_axis(fitted).query("not with_equal_steps")
    for _, row in taus.iterrows():
        text = with_interval(row.to_dict()) if row.settings else "no pair of runs can be told apart"
        found[f"τ along {AXIS_NAMES[row.axis]}, with its 95% interval"] = text

    supporting = [AXIS_NAMES[axis] for axis in taus.axis[taus.low > 0]]
    if (taus.high < 0).any():
        return Status.MIXED if supporting else Status.FALSE
    if len(supporting) == len(AXIS_NAMES):
        return Status.HOLDS
    if supporting:
        found.qualifier = f"shown only along {' and '.join(supporting)}"
    return Status.UNDECIDED
