"""The findings of the chapter ``normbounds/unbiased``."""

import pandas as pd

from cocolib.experiments.normbounds.shared import tidy
from cocolib.experiments.normbounds.shared.judging import GUESSING
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

_SETTINGS = ["random_labels", "decay"]


def course(run: Run) -> pd.DataFrame:
    """The tidy table of Theorem H's gap and of the test accuracy, after each epoch."""
    log = run.log.reset_index(drop=True)
    log["images"] = run.table.images.iloc[0]
    log["sharper_gap"] = log.apply(trained.sharper_gap, axis=1)
    return tidy.over_seeds(log, ["sharper_gap", "test_accuracy"], [*_SETTINGS, "epoch"])


def final_values(run: Run) -> pd.DataFrame:
    """The tidy table of the errors and of both repaired gaps, at the end of training."""
    rows = trained.finals(run)
    rows["sharper_gap"] = rows.apply(trained.sharper_gap, axis=1)
    quantities = "rho", "test_error", "margin_error", "repaired_gap", "sharper_gap"
    return tidy.over_seeds(rows, quantities, _SETTINGS)


@claim(
    "guarantee",
    title="Ours",
    says="without biases, a valid bound beats guessing",
    expected="false at this size",
    story="norms",
    headline="A corrected bound is small enough to beat guessing",
)
def judge_guarantee(found: Verdict) -> Status:
    """On true labels, the margin error plus Theorem H's gap must beat guessing in some run."""
    rows = trained.finals(whole_record("unbiased")).query("random_labels == 0")
    totals = rows.margin_error + rows.apply(trained.sharper_gap, axis=1)
    found["Test error on true labels"] = span(rows.test_error)
    found["Error that Theorem H guarantees, where guessing has 0.9"] = span(totals, ".0f")
    return verdicts.holds(totals.min() < GUESSING)
