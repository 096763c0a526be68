"""The findings of the chapter ``normbounds/more``."""

from collections.abc import Sequence

import pandas as pd

from cocolib.experiments.normbounds.shared import tidy
from cocolib.experiments.normbounds.shared.judging import GUESSING
from cocolib.experiments.normbounds.shared.summaries import labelled, labels
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, whole_record
from cocolib.workflow.results.records import Run

PREDICTED_MINIMA = {0.5: 2, 1: 1}
"""For each share of random labels, the fraction at which the paper expects the least bound."""


def grown(run: Run, *, whole: bool = False, deformed: bool = True) -> pd.DataFrame:
    """The runs from one base, the `whole` data set or not, that grow by copies or by new images."""
    rows = trained.finals(run)
    from_whole_set = rows["size"] != run.parameters["size"]
    on_copies = rows.kind == "DeformedRun"
    not_grown = rows.fraction <= 1
    return rows[(from_whole_set == whole) & (not_grown | (on_copies == deformed))]


def growth(run: Run, quantities: Sequence[str], *, whole: bool = False) -> pd.DataFrame:
    """The tidy table of the curves from one base. ``deformed`` says whether one grows by copies.

    A run that is not grown lies on several curves, and has a row for each.
    """
    copies = tidy.both_schedules(grown(run, whole=whole))
    curves = [copies.assign(deformed=True)]
    new_images = grown(run, whole=whole, deformed=False).query("not equal_steps")
    if (new_images.fraction > 1).any():
        curves.append(new_images.assign(deformed=False))
    settings = ["size", "random_labels", "equal_steps", "deformed", "fraction", "images"]
    return tidy.over_seeds(pd.concat(curves), quantities, settings)


@claim(
    "extrapolation",
    title="Section 4.2",
    says=(
        "with more data the bound falls on true labels, and is least at twice the "
        "data on 50% random ones and at the data itself on 100% random ones"
    ),
    expected="mixed at this size",
)
def judge_extrapolation(found: Verdict) -> Status:
    """Judge the three curves by the rule that the experiment's module states."""
    rows = grown(whole_record("more")).query("not equal_steps")
    bounds = rows.pivot_table("plotted_gap", "fraction", "random_labels")
    errors = rows.pivot_table("train_error", "fraction", "random_labels")
    for share, curve in bounds.items():
        found[f"Bound on {labels(share)}"] = labelled(curve, ".3g", "at f = {:g}")

    parts = [bounds[0].is_monotonic_decreasing]
    for share, least in PREDICTED_MINIMA.items():
        there_and_next = errors[share].loc[least:].iloc[:2]
        if there_and_next.max() <= CLOSE:
            parts.append(bounds[share].idxmin() == least)
    some_unfitted = len(parts) < 1 + len(PREDICTED_MINIMA)
    all_alike = len(set(parts)) == 1
    if some_unfitted and all_alike:
        found.qualifier = "the larger sets of random labels are not fitted"
        return Status.UNDECIDED
    return verdicts.reproduced(sum(parts), len(parts))


@claim(
    "more-is-enough",
    title="Abstract",
    says="more data could give a bound that is not vacuous",
    expected="not reproduced at this size",
)
def judge_more_is_enough(found: Verdict) -> Status:
    """From all of MNIST, the least bound plus its margin error must beat guessing."""
    row = grown(whole_record("more"), whole=True).sort_values("plotted_gap").iloc[0]
    total = row.margin_error + row.plotted_gap
    where = f"on {row.images:,} images at equal {'steps' if row.equal_steps else 'epochs'}"
    found[f"Least value of the paper's bound, {where}"] = f"{row.plotted_gap:.2f}"
    found["With its margin error"] = f"{total:.2f}"
    found["With the pixels that the network sees and Theorem H too"] = (
        f"{row.margin_error + trained.sharper_gap(row):.1f}"
    )
    found["Size"] = f"{row['size']:,} real images, {row.epochs} epochs, width {row.width}, reduced"
    return verdicts.reproduced(total < GUESSING)
