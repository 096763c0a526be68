"""The findings of the chapter ``beyond/ranking``."""

import numpy as np
import pandas as pd
from scipy import stats

from cocolib.experiments.normbounds.shared import summaries
from cocolib.experiments.normbounds.shared.runs import AXES
from cocolib.experiments.normbounds.shared.summaries import FITTED
from cocolib.workflow.report.beyond import Interval, bootstrap_interval, tau, with_interval
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record

MEASURES = {
    "published_gap": "printed bound",
    "repaired_gap": "repaired bound",
    "rho_over_margin": "ρ / margin",
    "operator_norms": "operator norms",
    "path_norm": "path norm",
    "distance": "distance moved",
    "parameters": "parameter count",
}
AXIS_NAMES = {"random_labels": "label noise", "fraction": "size", "batch_size": "batch"}
AXIS_NAMES |= {"decay": "decay", "width": "width"}
RESOLVED = 0.01
"""Gaps closer than this are not compared: twice the largest standard error on 10,000 images."""
TRAINING_RECORDS = "ranking", "noise", "decay", "size", "batch", "width"


def with_measures(rows: pd.DataFrame) -> pd.DataFrame:
    """Training runs, with the gap and the derived measures. The margin is the 10th percentile."""
    return rows.assign(
        gap=rows.noisy_test_error - rows.train_error,
        fitted=rows.train_error <= FITTED,
        rho_over_margin=(rows.rho / rows.margin_10).where(rows.margin_10 > 0, np.inf),
        operator_norms=rows.filter(like="operator_norm_").prod(axis=1),
    )


def along(rows: pd.DataFrame, measure: str, axis: str) -> Interval:
    """τ within each group of runs that differ along one axis alone, averaged over the groups."""
    groups = rows.groupby([name for name in (*AXES, "seed") if name != axis])
    taus = np.array([tau(group[measure], group.gap) for _, group in groups])
    if not len(taus := taus[~np.isnan(taus)]):
        return {"value": np.nan, "low": np.nan, "high": np.nan, "groups": 0}
    interval = bootstrap_interval(len(taus), lambda picks: taus[picks].mean(-1))
    return {"value": float(taus.mean()), **interval, "groups": len(taus)}


def by_axis(rows: pd.DataFrame) -> pd.DataFrame:
    """Each measure's τ with the gap: over all runs, and along each axis."""
    overall = {name: tau(rows[name], rows.gap) for name in MEASURES}
    axes = {a: {name: along(rows, name, a)["value"] for name in MEASURES} for a in AXIS_NAMES}
    return pd.DataFrame({"overall": overall} | axes)


def resolved(rows: pd.DataFrame, measure: str, axis: str) -> Interval:
    """τ over the pairs of runs that differ along one axis alone, and in their gaps by `RESOLVED`.

    A setting of the other axes counts once, however many seeds it has. The interval is Clopper and
    Pearson's for the share of settings that agree, so it keeps its width when all of them do.
    """
    others = [name for name in AXES if name != axis]
    rows = rows[[*AXES, "seed", "gap", measure]]
    pairs = rows.merge(rows, on=[*others, "seed"], suffixes=("", "_other"))
    pairs = pairs[pairs.gap - pairs.gap_other > RESOLVED]
    pairs = pairs.assign(agrees=pairs[measure] > pairs[f"{measure}_other"])
    shares = pairs.groupby(others).agrees.mean()
    n, k = len(shares), shares.sum()
    low = stats.beta.ppf(0.025, k, n - k + 1) if k > 0 else 0
    high = stats.beta.ppf(0.975, k + 1, n - k) if k < n else 1
    return {"value": 2 * shares.mean() - 1, "low": 2 * low - 1, "high": 2 * high - 1, "settings": n}


def protocols(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {"the report's protocol": rows[~rows.equal_steps], "with our equal-steps runs": rows}


@claim(
    "good-measure",
    title="Section 5",
    says="the norm bound is “a great measure for the quality of generalization”",
    expected="undecided at this size (shown only along label noise)",
)
def judge_good_measure(found: Verdict) -> Status:
    """On the report's protocol. As for `predicts`, an axis counts once its interval excludes 0."""
    runs = with_measures(summaries.pooled(list(map(whole_record, TRAINING_RECORDS)))).query(
        "fitted"
    )
    for name, rows in protocols(runs).items():
        positive = sum(along(rows, "published_gap", axis)["value"] > 0 for axis in AXIS_NAMES)
        found[f"First rule, axes with τ above 0 ({name})"] = f"{positive} of {len(AXIS_NAMES)}"
    rows = runs[~runs.equal_steps]
    axes = {name: resolved(rows, "published_gap", axis) for axis, name in AXIS_NAMES.items()}
    for name, row in axes.items():
        text = with_interval(row) if row["settings"] else "no pair of runs can be told apart"
        found[f"τ along {name}, with its 95% interval"] = text
    shown = [name for name, row in axes.items() if row["low"] > 0]
    if any(row["high"] < 0 for row in axes.values()):
        return Status.MIXED if shown else Status.FALSE
    found.qualifier = (
        f"shown only along {' and '.join(shown)}" if 0 < len(shown) < len(axes) else ""
    )
    return Status.HOLDS if len(shown) == len(axes) else Status.UNDECIDED
