"""The findings of the chapter ``theory/labels``."""

from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict


@claim(
    "figure-1",
    title="Figure 1",
    says="one fit generalizes better when the generator is known to be simple",
    expected="undecided (a sketch, with no data to check)",
)
def judge_figure_1(found: Verdict) -> Status:
    found.qualifier = "a sketch, with no data to check"
    return Status.UNDECIDED
