"""The findings of the chapter ``normbounds/inputs``."""

from cocolib.experiments.normbounds.shared.summaries import labelled
from cocolib.workflow.report import trained
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record


def _input_noise(found: Verdict, column: str, label: str) -> Status:
    values = trained.finals(whole_record("inputs")).query("random_labels == 0")
    values = values.groupby("input_noise")[column]
    found[f"{label}, on true labels"] = labelled(values.mean(), ".3g", "at noise {:g}")
    if values.max().iloc[-1] < values.min().iloc[0]:
        return Status.HOLDS
    return Status.FALSE if values.min().iloc[-1] > values.max().iloc[0] else Status.UNDECIDED


@claim(
    "noise-makes-sparse",
    title="Section 5",
    says="noise in the inputs makes activations sparse",
    expected="holds at this size",
)
def judge_noise_makes_sparse(found: Verdict) -> Status:
    return _input_noise(found, column="active_clean", label="Share of active units")


@claim(
    "noise-lowers-rho",
    title="Ours",
    says="noise in the inputs lowers the bound",
    expected="holds at this size",
)
def judge_noise_lowers_rho(found: Verdict) -> Status:
    return _input_noise(found, column="rho", label="ρ")
