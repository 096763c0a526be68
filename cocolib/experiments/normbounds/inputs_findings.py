"""The findings of the chapter ``normbounds/inputs``."""

from cocolib.experiments.normbounds.shared.summaries import labelled
from cocolib.workflow.report import trained
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record


def _judge_fall(found: Verdict, column: str, label: str) -> Status:
    """Judge whether every seed at the largest noise lies below every seed at the least.

    The claim is false if they all lie above, and undecided if the seeds overlap.
    """
    rows = trained.finals(whole_record("inputs")).query("random_labels == 0")
    by_noise = rows.groupby("input_noise")[column]
    found[f"{label}, on true labels"] = labelled(by_noise.mean(), ".3g", "at noise {:g}")
    cleanest = by_noise.get_group(rows.input_noise.min())
    noisiest = by_noise.get_group(rows.input_noise.max())
    if noisiest.max() < cleanest.min():
        return Status.HOLDS
    if noisiest.min() > cleanest.max():
        return Status.FALSE
    return Status.UNDECIDED


@claim(
    "noise-makes-sparse",
    title="Section 5",
    says="noise in the inputs makes activations sparse",
    expected="holds at this size",
)
def judge_noise_makes_sparse(found: Verdict) -> Status:
    """The share of hidden units that are active on clean images must fall with the noise."""
    return _judge_fall(found, column="active_clean", label="Share of active units")


@claim(
    "noise-lowers-rho",
    title="Ours",
    says="noise in the inputs lowers the bound",
    expected="holds at this size",
)
def judge_noise_lowers_rho(found: Verdict) -> Status:
    """The final ρ must fall with the noise."""
    return _judge_fall(found, column="rho", label="ρ")
