"""Both kinds of pair, and the verdict on section 4.1: the chapter ``beyond/exchangeable``."""

import pandas as pd

from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.tables import over_replicates
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run


def estimates(run: Run) -> pd.DataFrame:
    """The share of pairs that change class, for each kind of pair, cell and score."""
    settings = ["dataset", "balanced", "pairs", "architecture", "transform", "score"]
    return over_replicates(run.table, settings, rate=True)


@claim(
    "estimates-equation-6",
    title="Section 4.1",
    says="its protocol estimates the invariance co-complexity of equation 6",
    expected="false at this size",
)
def judge_estimates_equation_6(found: Verdict) -> Status:
    """It is false if a fixed network clearly changes class on over half of section 4.1's pairs."""
    fresh = whole_record("exchangeable").table.query("score == 'fresh'")
    original = fresh.query("pairs == 'original'")
    exchangeable = fresh.query("pairs == 'exchangeable'")
    label = "Share of section 4.1's pairs on which a fixed network changes class"
    found[label] = span(original.value, ".2f")
    found["Share of equation 6's pairs, which cannot exceed 0.5"] = span(exchangeable.value, ".2f")
    return Status.FALSE if (original.low > 0.5).any() else Status.UNDECIDED
