"""The findings of the chapter ``normbounds/bound``."""

from cocolib.generalization.normbound.capacity import Capacity
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict

SECTION_3 = {"constant": 116}
"""The constant of the one-line bound, in section 3 of "Rethought Generalization"."""
PUBLISHED = {"norm-bound": SECTION_3}


@claim(
    "constant",
    title="Section 3",
    says="the one-line bound has the constant 116",
    expected="false (a slip in the text)",
)
def judge_constant(found: Verdict) -> Status:
    ours = 8**0.5 * Capacity(1, 10, (4, 4, 4), 4**3).rademacher_printed(1)
    printed = SECTION_3["constant"]
    found["The constant in the text"], found["By the report's own formula"] = printed, f"{ours:.1f}"
    found.qualifier = "" if round(ours) == printed else "a slip in the text"
    return verdicts.holds(round(ours) == printed)
