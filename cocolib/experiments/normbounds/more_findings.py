"""The findings of the chapter ``normbounds/more``."""

import pandas as pd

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
    rows = rows[(rows["size"] != run.parameters["size"]) == whole]
    return rows[(rows.fraction <= 1) | ((rows.kind == "DeformedRun") == deformed)]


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
    rows = grown(whole_record("more")).query("not equal_steps")
    bounds, errors = (
        rows.pivot_table(c, "fraction", "random_labels") for c in ("plotted_gap", "train_error")
    )
    parts = []
    for share, curve in bounds.items():
        found[f"Bound on {labels(share)}"] = labelled(curve, ".3g", "at f = {:g}")
    for share, least in PREDICTED_MINIMA.items():
        if errors[share].loc[least:].iloc[:2].max() <= CLOSE:
            parts.append(bounds[share].idxmin() == least)
    parts.append(bounds[0].is_monotonic_decreasing)
    if len(parts) < 3 and len(set(parts)) == 1:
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
    row = grown(whole_record("more"), whole=True).sort_values("plotted_gap").iloc[0]
    total = row.margin_error + row.plotted_gap
    where = f"on {row.images:,} images at equal {'steps' if row.equal_steps else 'epochs'}"
    found[f"Least bound as plotted, {where}"] = f"{row.plotted_gap:.2f}"
    found["With its margin error"] = f"{total:.2f}"
    found["With the pixels that the network sees and Theorem H too"] = (
        f"{row.margin_error + trained.sharper_gap(row):.1f}"
    )
    found["Size"] = f"{row['size']:,} real images, {row.epochs} epochs, width {row.width}, reduced"
    return verdicts.reproduced(total < 0.9)
