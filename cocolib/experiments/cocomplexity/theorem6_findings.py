"""The terms of Theorem 6 for real networks: the chapter ``cocomplexity/theorem6``.

It has no experiment of its own, and reads the runs of Table 1 and of Tables 2 and 3.
"""

import numpy as np
import pandas as pd

from cocolib.experiments.cocomplexity import dissociation_findings, invariance_findings
from cocolib.experiments.cocomplexity.shared import comparisons
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

_SETTINGS = ["dataset", "balanced", "architecture"]


def terms(invariance: Run, dissociation: Run, transform: str) -> pd.DataFrame:
    """A row for each architecture: its ``invariance``, ``dissociation`` and ``anchored`` one.

    Args:
        invariance: A run of Table 1. Only its first data set is used.
        dissociation: A run of Tables 2 and 3, on that data set and with the same m.
        transform: The transform under which to take the invariance.
    """
    dataset = invariance.parameters["dataset"][0]
    table_1 = invariance_findings.estimates(invariance)
    table_1 = table_1[(table_1.dataset == dataset) & (table_1["transform"] == transform)]
    within_orbits = table_1[[*_SETTINGS, "transform"]].assign(
        m=invariance.parameters["m"], invariance=table_1.value
    )
    tables_2_and_3 = dissociation_findings.estimates(dissociation)
    between_orbits = tables_2_and_3.pivot_table("value", _SETTINGS, "anchored")
    between_orbits = between_orbits.rename(columns={False: "dissociation", True: "anchored"})
    return within_orbits.merge(between_orbits.reset_index(), on=_SETTINGS)


def parts(rows: pd.DataFrame, alpha: float, beta: float, delta: float) -> pd.DataFrame:
    """The four parts that add up to the formula of Theorem 6, for each row of `terms`."""
    return pd.DataFrame(
        {
            "training": (1 - beta) * (0.5 - rows.anchored),
            "invariance_gap": alpha * rows.invariance,
            "dissociation_gap": (1 - alpha) * rows.dissociation,
            "luck": np.sqrt(2 * np.log(1 / delta) / rows.m),
        }
    )


def _formula(rows: pd.DataFrame, alpha: float, beta: float, delta: float) -> pd.Series:
    return parts(rows, alpha, beta, delta).sum(axis="columns")


def with_extremes(rows: pd.DataFrame, delta: float) -> pd.DataFrame:
    """The `terms`, with the ``least`` and the ``largest`` value of the formula over α and β."""
    corners = [_formula(rows, alpha, beta, delta) for alpha in (0, 1) for beta in (0, 1)]
    return rows.assign(delta=delta, least=np.min(corners, 0), largest=np.max(corners, 0))


def boundary(rows: pd.DataFrame, delta: float) -> pd.DataFrame:
    """For each row of `terms` and ``alpha``, the ``beta`` above which the formula is below 1/2.

    Where that exceeds 1, no weight will do.
    """
    training_at_beta_0 = (0.5 - rows.anchored).clip(lower=1e-9)  # it is divided by
    tables = []
    for alpha in np.linspace(0, 1, 101):
        left_for_training = 0.5 - _formula(rows, alpha, 1, delta)
        beta = 1 - left_for_training / training_at_beta_0
        settings = rows[[*_SETTINGS, "transform", "m"]]
        tables.append(settings.assign(delta=delta, alpha=alpha, beta=beta))
    return pd.concat(tables, ignore_index=True)


def invariance_ranges(run: Run) -> pd.Series:
    """The range of invariance over the paper's cells of Table 1, by data set and transform."""
    cells = invariance_findings.beside_published(run).dropna(subset="published")
    return comparisons.ranges(cells, ["dataset", "transform"])


def dissociation_range(run: Run) -> float:
    """The ranges of the two dissociation terms, added, on the data set where that is largest."""
    cells = dissociation_findings.estimates(run).query("not balanced")
    cells = cells[cells.architecture.isin(dissociation_findings.TABLE_2["mnist"])]
    ranges = comparisons.ranges(cells, ["dataset", "anchored"])
    return float(ranges.groupby("dataset").sum().max())


@claim(
    "invariance-decides",
    title="Section 4.2",
    says="invariance is what separates the architectures in Theorem 6's formula",
    expected="mixed",
)
def judge_invariance_decides(found: Verdict) -> Status:
    """In every setting, invariance must vary more over the architectures than dissociation does."""
    ranges = invariance_ranges(whole_record("invariance"))
    to_exceed = dissociation_range(whole_record("dissociation"))
    larger = int((ranges > to_exceed).sum())
    found["Range of invariance over the architectures, by data set and transform"] = span(ranges)
    found["The ranges of the two dissociation terms, added"] = f"at most {to_exceed:.3f}"
    found["Settings in which invariance varies more"] = f"{larger} of {len(ranges)}"
    return verdicts.reproduced(larger, len(ranges))
