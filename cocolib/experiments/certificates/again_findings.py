"""The findings of the chapter ``certificates/again``."""

from cocolib.experiments.certificates.shared.judging import CHANCE
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, holds, span, whole_record

_AXES = {  # the labels of a certificate at one value, and of the steps between values
    "random_labels": (
        "Certificate with {:.0%} random labels, mean over sample sizes",
        "Steps to more random labels that raise it",
    ),
    "size": ("Certificate with {:,} examples", "Steps to a larger sample that lower it"),
}


def _monotone(found: Verdict, axis: str, sign: int) -> Status:
    rows = whole_record("again").table
    rows = rows[rows.random_labels == 0] if axis == "size" else rows
    bounds = rows.set_index(["size", "random_labels", "seed"]).bound.unstack(axis)
    steps = sign * bounds.diff(axis=1).iloc[:, 1:] > 0
    setting, step = _AXES[axis]
    for value, bound in bounds.mean().items():
        found[setting.format(value)] = f"{bound:.1%}"
    found[step] = f"{steps.sum().sum()} of {steps.size}"
    return holds(int(steps.sum().sum()), steps.size)


@claim(
    "certificate-rises",
    title="Ours",
    says=("the certificate of the norm paper's layers rises with the share of random labels"),
    expected="holds at this size",
    story="certificates",
    headline="The certificate tells true labels from random ones",
)
def judge_certificate_rises(found: Verdict) -> Status:
    return _monotone(found, axis="random_labels", sign=1)


@claim(
    "certificate-falls",
    title="Ours",
    says="on true labels the certificate falls as the sample grows",
    expected="holds at this size",
)
def judge_certificate_falls(found: Verdict) -> Status:
    return _monotone(found, axis="size", sign=-1)


@claim(
    "only-certificate-bites",
    title="Ours",
    says=(
        "on true labels the certificate beats chance, where the same network's norm"
        " bound is above 1"
    ),
    expected="holds at this size",
)
def judge_only_certificate_bites(found: Verdict) -> Status:
    rows = whole_record("again").table.query("random_labels == 0")
    found[f"Certificates on true labels, where guessing errs on {CHANCE:.0%}"] = span(
        rows.bound, ".1%"
    )
    found["Norm bounds of the same networks, where 1 is 100%"] = span(rows.norm, ",.0f")
    return holds(int(((rows.bound < CHANCE) & (rows.norm > 1)).sum()), len(rows))
