"""The findings of the chapter ``normbounds/size``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cocolib.experiments.normbounds.shared import published, summaries, tidy
from cocolib.experiments.normbounds.shared.judging import judge_values, largest
from cocolib.experiments.normbounds.shared.summaries import labelled, labels
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.shown import Origin, Shown
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record

SECTION_4_2 = {"laws": [0.16, 0.5, 1]}
"""The constants of the curves fitted to Figure 4, in the text of "Rethought Generalization".

They are for true labels, for 50% random ones and for 100% random ones.
"""
PUBLISHED = {"figure-4": SECTION_4_2 | {"runs": published.FIGURE_4}}

FIGURE_4_ITEM = tidy.item(
    name="rethought-figure-4",
    shows="ρ and the norm bound at each size of the training set",
    claims=["size-values", "size-directions", "size-laws", "rates"],
    quantities=["rho", "plotted_gap", "repaired_bound"],
    by_epoch=False,
    published_runs=[run | {"epochs": published.EPOCHS} for run in published.FIGURE_4],
)

_ENDS = "fraction in [0.1, 1] and not equal_steps"
_CONSTANTS_WITHIN = 0.25  # since the published ones are rounded
_FEWEST_FRACTIONS = 3  # two points fix a curve's constants, and do not test it


def fits(runs: Sequence[Shown]) -> pd.DataFrame:
    """The constants ``a`` and ``b`` of each fitted curve, for Figure 4's values and for these runs.

    The curve is ``a b^f`` on true labels, and ``a (1 + b f)`` on the others.
    """
    figure_4 = pd.DataFrame(published.FIGURE_4).assign(equal_steps=False)
    tables = [trained.laws(figure_4).assign(source=Origin.PUBLISHED.value, size=summaries.IMAGES)]
    for shown in runs:
        constants = trained.laws(trained.finals(shown.run))
        tables.append(
            constants.assign(source=shown.origin.value, size=shown.run.parameters["size"])
        )
    table = pd.concat(tables).reset_index(names="random_labels")
    return table[["source", "size", "random_labels", "a", "b"]]


def extrapolated(constants: pd.DataFrame) -> pd.DataFrame:
    """The tidy table of each curve of `fits` over √f, up to four times the data."""
    fractions = pd.DataFrame({"fraction": np.linspace(0.1, 4, 79).round(2)})
    rows = constants.merge(fractions, how="cross")
    exponential = rows.a * rows.b.where(rows.random_labels == 0) ** rows.fraction
    linear = rows.a * (1 + rows.b * rows.fraction)
    rho = exponential.where(rows.random_labels == 0, linear)
    return rows.drop(columns=["a", "b"]).assign(value=rho / np.sqrt(rows.fraction))


@claim(
    "size-values",
    title="Figure 4",
    says="ρ at each size of the training set matches the published value",
    expected="reproduced (13 of 13 values match; 2 runs missing)",
)
def judge_size_values(found: Verdict) -> Status:
    """Every final ρ must be within 10% of the published one."""
    return judge_values(found, experiment="size", columns=["rho"])


@claim(
    "size-directions",
    title="Figure 4",
    says="ρ falls with more true labels, and rises with more random ones",
    expected="reproduced",
)
def judge_size_directions(found: Verdict) -> Status:
    """From a tenth of the images to all, ρ must rise exactly where some labels are random."""
    _, rows = largest("size", _ENDS)
    rho = rows.pivot_table("rho", "fraction", "random_labels")
    change = rho.iloc[-1] / rho.iloc[0]
    found["ρ on all the images divided by ρ on a tenth"] = labelled(change, ".2f")
    as_claimed = (change > 1) == (change.index > 0)
    return verdicts.reproduced(int(as_claimed.sum()), len(as_claimed))


@claim(
    "size-laws",
    title="Section 4.2",
    says="ρ goes as 0.16 to the power f, 1 + f/2 and 1 + f, for a fraction f of the data",
    expected="reproduced",
)
def judge_size_laws(found: Verdict) -> Status:
    """Each fitted constant must be within 25% of the published one."""
    run, _ = largest("size", _ENDS)
    rows = trained.finals(run)
    ours = trained.laws(rows).b
    printed = np.array(SECTION_4_2["laws"])
    points = rows.groupby("random_labels").fraction.nunique()
    for (share, b), theirs in zip(ours.items(), printed, strict=False):
        found[f"Constant on {labels(share)}"] = (
            f"{b:.2f}, fitted to {points[share]} fractions (published: {theirs:g})"
        )
    found["Tolerance, as the published ones are rounded"] = f"{_CONSTANTS_WITHIN:.0%}"
    if points.min() < _FEWEST_FRACTIONS:
        return Status.UNDECIDED
    near = abs(ours / printed - 1) <= _CONSTANTS_WITHIN
    return verdicts.reproduced(int(near.sum()), len(printed))


@claim(
    "rates",
    title="Section 5",
    says="the bound is o(1/√m) on true labels, and ω(1/√m) on random ones",
    expected="mixed (within the data, but not in the limit)",
)
def judge_rates(found: Verdict) -> Status:
    """Within the data, the bound must fall faster than 1/√m on true labels, and only on those.

    Theorem I and the formula's ρ + 1 rule both rates out in the limit, so at best this is mixed.
    """
    _, rows = largest("size", _ENDS)
    logs = np.log(rows.pivot_table("plotted_gap", "fraction", "random_labels"))
    powers = (logs.loc[1] - logs.loc[0.1]) / np.log(10)
    found["Power of m that the bound follows (-0.5 for 1/√m)"] = labelled(powers, ".2f")
    as_claimed = (powers < -0.5) == (powers.index == 0)
    if not as_claimed.all():
        return Status.FALSE
    found.qualifier = "within the data, but not in the limit"
    return Status.MIXED


@claim(
    "equal-steps",
    title="Ours",
    says="ρ falls with more true labels",
    expected="mixed at this size (only with more steps)",
)
def judge_equal_steps(found: Verdict) -> Status:
    """ρ must be lower on all the images than on a tenth, at equal epochs and at equal steps."""
    rows = trained.finals(whole_record("size")).query("random_labels == 0")
    schedules = {"epochs": rows[~rows.equal_steps], "steps": summaries.with_equal_steps(rows)}
    falls = {}
    for schedule, part in schedules.items():
        few, many = part.groupby("fraction").rho.mean().iloc[[0, -1]]
        found[f"ρ at equal {schedule}"] = f"{few:.1f} on a tenth of the images; {many:.1f} on all"
        falls[schedule] = many < few
    if falls["epochs"] and not falls["steps"]:
        found.qualifier = "only with more steps"
    return verdicts.holds(sum(falls.values()), len(falls))
