"""The findings of the chapter ``normbounds/width``."""

from cocolib.experiments.normbounds.shared.judging import WITHIN, largest
from cocolib.experiments.normbounds.shared.summaries import labelled
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict


@claim(
    "wider-networks",
    title="Ours",
    says="the trained bound is free of the width, as its formula is",
    expected="false at this size",
)
def judge_wider_networks(found: Verdict) -> Status:
    """On each kind of label, ρ must grow by at most 10% from the least width to the largest."""
    _, rows = largest("width")
    rho = rows.pivot_table("rho", "width", "random_labels")
    error = rows.pivot_table("test_error", "width", "random_labels")
    growth = rho.iloc[-1] / rho.iloc[0]
    found[f"ρ at width {rho.index[-1]} divided by ρ at {rho.index[0]}"] = labelled(growth, ".1f")
    found["Test error on true labels"] = labelled(error[0].iloc[[0, -1]], ".3f", "at width {}")
    return verdicts.holds(int((growth <= 1 + WITHIN).sum()), len(growth))
