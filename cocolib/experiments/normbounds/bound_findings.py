"""The constant of the norm paper's one-line bound, as printed and by its own formula."""

import math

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
    """Holds if the formula's constant, for the paper's network, rounds to the printed one."""
    one_example = Capacity(m=1, classes=10, degrees=(4, 4, 4), path_energy=4**3)
    ours = math.sqrt(8) * one_example.rademacher_printed(1)
    printed = SECTION_3["constant"]
    found["The constant in the text"] = printed
    found["By the norm paper's own formula"] = f"{ours:.1f}"
    agrees = round(ours) == printed
    if not agrees:
        found.qualifier = "a slip in the text"
    return verdicts.holds(agrees)
