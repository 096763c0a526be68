"""The findings of the chapter ``normbounds/tight``."""

from cocolib.experiments.normbounds.shared.judging import WITHIN, largest
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict


@claim(
    "bound-of-1",
    title="Section 4",
    says="a decay of 0.003 gives a bound of around 1",
    expected="reproduced (vacuous)",
)
def judge_bound_of_1(found: Verdict) -> Status:
    run, rows = largest("tight")
    row = rows.iloc[0]
    total = row.margin_error + trained.sharper_gap(row)
    found[f"The bound as plotted, at width {row.width}"] = f"{row.plotted_gap:.2f}"
    found["Published"] = f"{row.published_plotted_gap:.2f}"
    found["With the margin error, the pixels that the network sees and Theorem H"] = f"{total:.0f}"
    found.qualifier = "vacuous" if total > 0.9 else ""
    near = abs(row.plotted_gap / row.published_plotted_gap - 1) <= WITHIN
    return Status.UNDECIDED if run.reduced else verdicts.reproduced(near)
