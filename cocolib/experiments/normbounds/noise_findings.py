"""The findings of the chapter ``normbounds/noise``."""

import numpy as np
import pandas as pd

from cocolib.experiments.normbounds.shared import summaries
from cocolib.experiments.normbounds.shared.judging import (
    WITHIN,
    judge_values,
    largest,
    norm_ratios,
    published_size,
)
from cocolib.experiments.normbounds.shared.published import RUNS
from cocolib.experiments.normbounds.shared.summaries import labelled
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

FIGURE_2 = {
    "peak": 410,
    "dip": 305,
    "epochs": [60, 100, 200],
    "bounds": [[0, 95, 90, 86], [0.5, 800, 965, 1035], [1, 1130, 1335, 1415]],
}
"""The plotted bound, read off Figure 2 of "Rethought Generalization" to about 2%.

The peak is on true labels, near epoch 3, and the dip on 100% random labels, near epoch 4. A row of
``bounds`` has a share of random labels, and then the bound at each of the ``epochs``.
"""
PUBLISHED = {"figure-2": FIGURE_2, "training": {"runs": RUNS}}


def halfway(runs: list[Run]) -> pd.Series:
    """For each share of noise, the first epoch in which half of the wrong labels are fitted."""
    accuracy = pd.concat([trained.curves(run, "train_accuracy") for run in runs], axis=1)
    accuracy = accuracy.drop(columns=0, errors="ignore").sort_index(axis=1)
    reached = accuracy >= 1 - 0.45 * accuracy.columns.to_numpy()
    return reached.idxmax().where(reached.any(), np.inf)


@claim(
    "noise-values",
    title="Figure 2",
    says=(
        "the bound ends at 86 on true labels, 1,035 on 50% random ones and 1,415 on"
        " 100% random ones"
    ),
    expected="reproduced",
    story="norms",
    headline="The report's values of that bound, on true and random labels",
)
def judge_noise_values(found: Verdict) -> Status:
    return judge_values(found, experiment="noise", columns=["plotted_gap"])


@claim(
    "noise-raises",
    title="Figure 2",
    says="the bound rises with the share of random labels",
    expected="reproduced",
    story="norms",
    headline="In ordinary training, the bound rises as more labels are made random",
)
def judge_noise_raises(found: Verdict) -> Status:
    bounds = largest("noise")[1].groupby("random_labels").plotted_gap.mean()
    found["Final bound"] = labelled(bounds, ",.0f")
    return verdicts.reproduced(bounds.is_monotonic_increasing)


@claim(
    "early-course",
    title="Figure 2",
    says="at first the bound rises on true labels, and falls on 100% random ones",
    expected="reproduced",
)
def judge_early_course(found: Verdict) -> Status:
    if (run := published_size("noise")).missing:
        raise verdicts.NotRun("The record of `noise` at the published size is incomplete.")
    bounds, printed = trained.curves(run, "plotted_gap"), FIGURE_2
    peak, dip = bounds[0].max(), bounds[1].min()
    near = [abs(x / printed[name] - 1) <= WITHIN for name, x in (("peak", peak), ("dip", dip))]
    turns = peak > bounds[0].iloc[[0, -1]].max(), dip < bounds[1].iloc[[0, -1]].min()
    found["Peak on true labels"] = f"{peak:.0f}, in epoch {bounds[0].idxmax()}"
    found["Dip on 100% random labels"] = f"{dip:.0f}, in epoch {bounds[1].idxmin()}"
    found["Published"] = f"a peak of {printed['peak']} and a dip of {printed['dip']}"
    return verdicts.reproduced(int((np.array(near) & turns).sum()), 2)


@claim(
    "pattern-first",
    title="Section 4.1",
    says="on 50% random labels test accuracy reaches 0.97, then falls",
    expected="reproduced",
)
def judge_pattern_first(found: Verdict) -> Status:
    accuracy = trained.curves(largest("noise")[0], "test_accuracy")[0.5]
    peak, last = accuracy.max(), accuracy.iloc[-1]
    found["Best test accuracy"] = f"{peak:.2f}, in epoch {accuracy.idxmax()}"
    found["Test accuracy at the end"] = f"{last:.2f}"
    return verdicts.reproduced(abs(peak - 0.97) <= CLOSE and last < peak - 0.2)


@claim(
    "noise-fits-sooner",
    title="Section 4.1",
    says="100% random labels are fitted slightly sooner than 50%",
    expected="reproduced",
)
def judge_noise_fits_sooner(found: Verdict) -> Status:
    reached = trained.curves(largest("noise")[0], "train_accuracy")[[1, 0.5]] >= 0.99
    first = reached.idxmax().where(reached.any(), np.inf)
    found["First epoch with a training accuracy of 0.99"] = labelled(first, ".0f")
    return verdicts.reproduced(first[1] < first[0.5])


@claim(
    "memorising-window",
    title="Section 4.1",
    says=(
        "on both kinds of random labels, accuracy goes from 50% to 100% between epochs 25 and 60"
    ),
    expected="mixed",
)
def judge_memorising_window(found: Verdict) -> Status:
    run = largest("noise")[0]
    accuracy = trained.curves(run, "train_accuracy")[[0.5, 1]]
    start, end = (accuracy.iloc[len(accuracy) * n // 200 - 1] for n in (25, 60))
    found["Training accuracy in epoch 25"] = labelled(start, ".2f")
    found["In epoch 60"] = labelled(end, ".2f")
    parts = (abs(start - 0.5) <= 0.1).all(), (end >= 0.9).all()  # the paper's figures are round
    return verdicts.reproduced(sum(parts), 2)


@claim(
    "more-shares",
    title="Section 4.1",
    says="other shares of random labels would be memorised in the same epochs",
    expected="holds at this size",
)
def judge_more_shares(found: Verdict) -> Status:
    epochs = halfway([whole_record("noise"), whole_record("ranking")])
    found["Epoch in which half of the wrong labels are fitted"] = labelled(epochs, ".0f")
    return verdicts.holds(epochs.max() / epochs.min() <= 60 / 25)


@claim(
    "layer-values",
    title="Figure 3",
    says="each layer's final norm matches the published one",
    expected="reproduced",
)
def judge_layer_values(found: Verdict) -> Status:
    return judge_values(found, experiment="noise", columns=list(summaries.NORMS))


@claim(
    "layers-move",
    title="Figure 3",
    says="the convolutions' norms fall, and the linear layer's rises",
    expected="reproduced",
)
def judge_layers_move(found: Verdict) -> Status:
    norms = (
        largest("noise")[0].log.groupby(["epoch", "random_labels"])[list(summaries.NORMS)].mean()
    )
    change = norms.loc[norms.index[-1][0]] / norms.loc[1]
    convolutions, head = change.drop(columns="norm_4").stack(), change.norm_4
    found["A convolution's last norm divided by its first"] = span(convolutions, ".2f")
    found["The same for the linear layer"] = span(head, ".2f")
    return verdicts.reproduced(int((convolutions < 1).all()) + int((head > 1).all()), 2)


@claim(
    "head-carries",
    title="Figure 3",
    says="random labels show mostly in the linear layer",
    expected="mixed (more than any one convolution, not all three)",
)
def judge_head_carries(found: Verdict) -> Status:
    norms = largest("noise")[1].groupby("random_labels").mean(numeric_only=True)
    convolutions, head = norm_ratios(norms.loc[0], norms.loc[1])
    found["Growth of the linear layer's norm, from true to random labels"] = f"{head:.1f} times"
    found["Of the product of the three convolutions' norms"] = f"{convolutions:.1f} times"
    found.qualifier = "" if head > convolutions else "more than any one convolution, not all three"
    return verdicts.reproduced(int(head > convolutions ** (1 / 3)) + int(head > convolutions), 2)
