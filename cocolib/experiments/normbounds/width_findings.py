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
    rows = largest("width")[1]
    rho, error = (rows.pivot_table(c, "width", "random_labels") for c in ("rho", "test_error"))
    growth = rho.iloc[-1] / rho.iloc[0]
    found[f"ρ at width {rho.index[-1]} divided by ρ at {rho.index[0]}"] = labelled(growth, ".1f")
    found["Test error on true labels"] = labelled(error[0].iloc[[0, -1]], ".3f", "at width {}")
    return verdicts.holds(int((growth <= 1 + WITHIN).sum()), len(growth))
