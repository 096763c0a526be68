"""The findings of the chapter ``normbounds/unbiased``."""

from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record


@claim(
    "guarantee",
    title="Ours",
    says="without biases, a valid bound beats guessing",
    expected="false at this size",
    story="norms",
    headline="A corrected bound is small enough to beat guessing",
)
def judge_guarantee(found: Verdict) -> Status:
    rows = trained.finals(whole_record("unbiased")).query("random_labels == 0")
    totals = rows.margin_error + rows.apply(trained.sharper_gap, axis=1)
    found["Test error on true labels"] = span(rows.test_error)
    found["Error that Theorem H guarantees, where guessing has 0.9"] = span(totals, ".0f")
    return verdicts.holds(totals.min() < 0.9)
