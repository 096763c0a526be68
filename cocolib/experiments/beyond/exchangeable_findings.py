"""The findings of the chapter ``beyond/exchangeable``."""

from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record


@claim(
    "estimates-equation-6",
    title="Section 4.1",
    says="its protocol estimates the invariance co-complexity of equation 6",
    expected="false at this size",
)
def judge_estimates_equation_6(found: Verdict) -> Status:
    fresh = whole_record("exchangeable").table.query("score == 'fresh'")
    original, alike = (fresh[fresh.pairs == kind] for kind in ("original", "exchangeable"))
    measured, defined = (verdicts.span(rows.value, ".2f") for rows in (original, alike))
    found["Share of section 4.1's pairs on which a fixed network changes class"] = measured
    found["Share of equation 6's pairs, which cannot exceed 0.5"] = defined
    return Status.FALSE if (original.low > 0.5).any() else Status.UNDECIDED
