"""The findings of the chapter ``normbounds/noise``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cocolib.experiments.normbounds.shared import published, summaries, tidy
from cocolib.experiments.normbounds.shared.judging import (
    WITHIN,
    judge_values,
    largest,
    norm_ratios,
    published_size,
)
from cocolib.experiments.normbounds.shared.summaries import labelled
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

EARLY_COURSE = {"peak": 410, "dip": 305}
"""The bound in the first epochs, read off Figure 2 of "Rethought Generalization" to about 2%.

The peak is on true labels, near epoch 3, and the dip on 100% random labels, near epoch 4.
"""
BEST_TEST_ACCURACY = 0.97
"""The test accuracy that the run on 50% random labels reaches, in the paper's section 4.1."""
MEMORISING_EPOCHS = 25, 60
"""The epochs between which that section says that training accuracy goes from 50% to 100%."""

PUBLISHED = {
    "figure-2": EARLY_COURSE | {"runs": published.FIGURE_2, "midway": published.FIGURE_2_MIDWAY},
    "figure-3": {"runs": published.FIGURE_3},
    "training": {"runs": published.RUNS},
}

_AT_THE_END = {"epoch": published.EPOCHS, "epochs": published.EPOCHS}

FIGURE_2_ITEM = tidy.item(
    name="rethought-figure-2",
    shows="the norm bound and the accuracies over training, on true and on random labels",
    claims=[
        "noise-values",
        "noise-raises",
        "early-course",
        "pattern-first",
        "noise-fits-sooner",
        "memorising-window",
    ],
    quantities=["plotted_gap", "repaired_bound", "train_accuracy", "test_accuracy"],
    by_epoch=True,
    published_runs=[_AT_THE_END | run for run in published.FIGURE_2_MIDWAY + published.FIGURE_2],
)

FIGURE_3_ITEM = tidy.item(
    name="rethought-figure-3",
    shows="each layer's norm over training, on true and on random labels",
    claims=["layer-values", "layers-move", "head-carries"],
    quantities=list(summaries.NORMS),
    by_epoch=True,
    published_runs=[_AT_THE_END | run for run in published.FIGURE_3],
)


def _first_epoch(reached: pd.DataFrame) -> pd.Series:
    """For each column, the first epoch in which it is true, or infinity if there is none."""
    return reached.idxmax().where(reached.any(), np.inf)


def _window(accuracy: pd.DataFrame) -> list[int]:
    """The paper's `MEMORISING_EPOCHS`, at the same shares of a run of any length."""
    return [max(1, len(accuracy) * epoch // published.EPOCHS) for epoch in MEMORISING_EPOCHS]


def milestones(run: Run) -> pd.DataFrame:
    """A row for each share of random labels, with the turning points of its accuracies."""
    train = trained.curves(run, "train_accuracy")
    test = trained.curves(run, "test_accuracy")
    start, end = _window(train)
    columns = {
        "best_test_accuracy": test.max(),
        "best_test_epoch": test.idxmax(),
        "window_start": start,
        "train_accuracy_at_start": train.loc[start],
        "window_end": end,
        "train_accuracy_at_end": train.loc[end],
        "fitted_epoch": _first_epoch(train >= 0.99).replace(np.inf, np.nan),
    }
    return pd.DataFrame(columns).reset_index()


def memorised(runs: Sequence[Run]) -> pd.DataFrame:
    """The share of the wrong labels that are fitted, for each share of noise and each epoch.

    It counts the right labels as all fitted. Nine in ten random labels are wrong.
    """
    log = pd.concat([run.log for run in runs]).query("random_labels > 0")
    log = log.assign(memorised=1 - (1 - log.train_accuracy) / (0.9 * log.random_labels))
    return tidy.over_seeds(log, ["memorised"], ["random_labels", "epoch"])


def halfway(runs: Sequence[Run]) -> pd.Series:
    """For each share of noise, the first epoch in which half of the wrong labels are fitted."""
    shares = memorised(runs).pivot(index="epoch", columns="random_labels", values="value")
    return _first_epoch(shares >= 0.5)


@claim(
    "noise-values",
    title="Figure 2",
    says=(
        "the published bound ends at 86 on true labels, 1,035 on 50% random ones and 1,415 on"
        " 100% random ones"
    ),
    expected="reproduced",
    story="norms",
    headline="The norm paper's values of the printed bound, on true and random labels",
)
def judge_noise_values(found: Verdict) -> Status:
    """Every final bound must be within 10% of the published one."""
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
    """The final bound must not fall from one share of random labels to the next."""
    _, rows = largest("noise")
    bounds = rows.groupby("random_labels").plotted_gap.mean()
    found["Final bound"] = labelled(bounds, ",.0f")
    return verdicts.reproduced(bounds.is_monotonic_increasing)


@claim(
    "early-course",
    title="Figure 2",
    says="at first the bound rises on true labels, and falls on 100% random ones",
    expected="reproduced",
)
def judge_early_course(found: Verdict) -> Status:
    """The peak and the dip must each lie inside the run, and within 10% of the published one."""
    run = published_size("noise")
    if run.missing:
        raise verdicts.NotRun("The record of `noise` at the published size is incomplete.")
    bounds = trained.curves(run, "plotted_gap")
    on_true = bounds[0]
    on_random = bounds[1]
    peak = on_true.max()
    dip = on_random.min()
    found["Peak on true labels"] = f"{peak:.0f}, in epoch {on_true.idxmax()}"
    found["Dip on 100% random labels"] = f"{dip:.0f}, in epoch {on_random.idxmin()}"
    found["Published"] = f"a peak of {EARLY_COURSE['peak']} and a dip of {EARLY_COURSE['dip']}"

    rises_first = peak > on_true.iloc[[0, -1]].max()
    falls_first = dip < on_random.iloc[[0, -1]].min()
    parts = [
        rises_first and abs(peak / EARLY_COURSE["peak"] - 1) <= WITHIN,
        falls_first and abs(dip / EARLY_COURSE["dip"] - 1) <= WITHIN,
    ]
    return verdicts.reproduced(sum(parts), len(parts))


@claim(
    "pattern-first",
    title="Section 4.1",
    says="on 50% random labels test accuracy reaches 0.97, then falls",
    expected="reproduced",
)
def judge_pattern_first(found: Verdict) -> Status:
    """The best test accuracy must be close to the published one, and the last over 0.2 lower."""
    run, _ = largest("noise")
    accuracy = trained.curves(run, "test_accuracy")[0.5]
    peak = accuracy.max()
    last = accuracy.iloc[-1]
    found["Best test accuracy"] = f"{peak:.2f}, in epoch {accuracy.idxmax()}"
    found["Test accuracy at the end"] = f"{last:.2f}"
    return verdicts.reproduced(abs(peak - BEST_TEST_ACCURACY) <= CLOSE and last < peak - 0.2)


@claim(
    "noise-fits-sooner",
    title="Section 4.1",
    says="100% random labels are fitted slightly sooner than 50%",
    expected="reproduced",
)
def judge_noise_fits_sooner(found: Verdict) -> Status:
    """Training accuracy must reach 0.99 sooner on 100% random labels than on 50%."""
    run, _ = largest("noise")
    accuracy = trained.curves(run, "train_accuracy")[[1, 0.5]]
    first = _first_epoch(accuracy >= 0.99)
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
    """Each end of the window is a part. The paper's numbers are round, so each may be 0.1 off."""
    run, _ = largest("noise")
    accuracy = trained.curves(run, "train_accuracy")[[0.5, 1]]
    start, end = (accuracy.loc[epoch] for epoch in _window(accuracy))
    found["Training accuracy in epoch 25"] = labelled(start, ".2f")
    found["In epoch 60"] = labelled(end, ".2f")
    parts = [(abs(start - 0.5) <= 0.1).all(), (end >= 0.9).all()]
    return verdicts.reproduced(sum(parts), len(parts))


@claim(
    "more-shares",
    title="Section 4.1",
    says="other shares of random labels would be memorised on a like schedule",
    expected="holds at this size",
)
def judge_more_shares(found: Verdict) -> Status:
    """The halfway epochs must differ by no larger a factor than the ends of the paper's window."""
    epochs = halfway([whole_record("noise"), whole_record("ranking")])
    found["Epoch in which half of the wrong labels are fitted"] = labelled(epochs, ".0f")
    start, end = MEMORISING_EPOCHS
    return verdicts.holds(epochs.max() / epochs.min() <= end / start)


@claim(
    "layer-values",
    title="Figure 3",
    says="each layer's final norm matches the published one",
    expected="reproduced",
)
def judge_layer_values(found: Verdict) -> Status:
    """Every layer's final norm must be within 10% of the published one."""
    return judge_values(found, experiment="noise", columns=list(summaries.NORMS))


@claim(
    "layers-move",
    title="Figure 3",
    says="the convolutions' norms fall, and the linear layer's rises",
    expected="reproduced",
)
def judge_layers_move(found: Verdict) -> Status:
    """From the first epoch to the last, every convolution must shrink and every head grow."""
    run, _ = largest("noise")
    log = run.log
    norms = log.groupby(["epoch", "random_labels"])[list(summaries.NORMS)].mean()
    change = norms.loc[log.epoch.max()] / norms.loc[1]
    convolutions = change.drop(columns="norm_4").stack()
    head = change.norm_4
    found["A convolution's last norm divided by its first"] = span(convolutions, ".2f")
    found["The same for the linear layer"] = span(head, ".2f")
    parts = [(convolutions < 1).all(), (head > 1).all()]
    return verdicts.reproduced(sum(parts), len(parts))


@claim(
    "head-carries",
    title="Figure 3",
    says="random labels show mostly in the linear layer",
    expected="mixed (more than any one convolution, not all three)",
)
def judge_head_carries(found: Verdict) -> Status:
    """The head must grow more than a convolution does on average, and more than all three."""
    _, rows = largest("noise")
    norms = rows.groupby("random_labels").mean(numeric_only=True)
    convolutions, head = norm_ratios(norms.loc[0], norms.loc[1])
    found["Growth of the linear layer's norm, from true to random labels"] = f"{head:.1f} times"
    found["Of the product of the three convolutions' norms"] = f"{convolutions:.1f} times"
    beats_one = head > convolutions ** (1 / 3)
    beats_all = head > convolutions
    if not beats_all:
        found.qualifier = "more than any one convolution, not all three"
    return verdicts.reproduced(sum([beats_one, beats_all]), 2)
