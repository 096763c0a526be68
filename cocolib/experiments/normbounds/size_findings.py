"""The findings of the chapter ``normbounds/size``."""

import numpy as np

from cocolib.experiments.normbounds.shared import summaries
from cocolib.experiments.normbounds.shared.judging import judge_values, largest
from cocolib.experiments.normbounds.shared.summaries import labelled, labels
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record

SECTION_4_2 = {"laws": [0.16, 0.5, 1]}
"""The constants of the laws for Figure 4, in the text of "Rethought Generalization"."""
PUBLISHED = {"figure-4": SECTION_4_2}

_ENDS = "fraction in [0.1, 1] and not equal_steps"


@claim(
    "size-values",
    title="Figure 4",
    says="ρ at each size of the training set matches the published value",
    expected="reproduced (2 more runs are not recorded)",
)
def judge_size_values(found: Verdict) -> Status:
    return judge_values(found, experiment="size", columns=["rho"])


@claim(
    "size-directions",
    title="Figure 4",
    says="ρ falls with more true labels, and rises with more random ones",
    expected="reproduced",
)
def judge_size_directions(found: Verdict) -> Status:
    wide = largest("size", _ENDS)[1].pivot_table("rho", "fraction", "random_labels")
    change = wide.iloc[-1] / wide.iloc[0]
    found["ρ on all the images divided by ρ on a tenth"] = labelled(change, ".2f")
    return verdicts.reproduced(int(((change > 1) == (change.index > 0)).sum()), len(change))


@claim(
    "size-laws",
    title="Section 4.2",
    says=("ρ goes as 0.16 to the power f, 1 + f/2 and 1 + f, for a fraction f of the data"),
    expected="reproduced",
)
def judge_size_laws(found: Verdict) -> Status:
    rows = trained.finals(largest("size", _ENDS)[0])
    ours, printed = trained.laws(rows).b, np.array(SECTION_4_2["laws"])
    points = rows.groupby("random_labels").fraction.nunique()
    for (share, b), theirs in zip(ours.items(), printed, strict=False):
        found[f"Constant on {labels(share)}"] = (
            f"{b:.2f}, fitted to {points[share]} fractions (published: {theirs:g})"
        )
    found["Tolerance, as the published ones are rounded"] = "25%"
    if points.min() < 3:  # two points fix a law's constants, and do not test it
        return Status.UNDECIDED
    return verdicts.reproduced(int((abs(ours / printed - 1) <= 0.25).sum()), 3)


@claim(
    "rates",
    title="Section 5",
    says="the bound is o(1/√m) on true labels, and ω(1/√m) on random ones",
    expected="mixed (within the data, but not in the limit)",
)
def judge_rates(found: Verdict) -> Status:
    """Theorem I and the formula's ρ + 1 rule both rates out in the limit."""
    rows = largest("size", "fraction in [0.1, 1] and not equal_steps")[1]
    logs = np.log(rows.pivot_table("plotted_gap", "fraction", "random_labels"))
    powers = (logs.loc[1] - logs.loc[0.1]) / np.log(10)
    found["Power of m that the bound follows (-0.5 for 1/√m)"] = labelled(powers, ".2f")
    within = ((powers < -0.5) == (powers.index == 0)).all()
    found.qualifier = "within the data, but not in the limit" if within else ""
    return Status.MIXED if within else Status.FALSE


@claim(
    "equal-steps",
    title="Ours",
    says="ρ falls with more true labels",
    expected="mixed at this size (only with more steps)",
)
def judge_equal_steps(found: Verdict) -> Status:
    rows, falls = trained.finals(whole_record("size")).query("random_labels == 0"), []
    for label, part in (
        ("epochs", rows[~rows.equal_steps]),
        ("steps", summaries.with_equal_steps(rows)),
    ):
        few, many = part.groupby("fraction").rho.mean().iloc[[0, -1]]
        found[f"ρ at equal {label}"] = f"{few:.1f} on a tenth of the images; {many:.1f} on all"
        falls.append(many < few)
    found.qualifier = "only with more steps" if falls == [True, False] else ""
    return verdicts.holds(sum(falls), 2)
