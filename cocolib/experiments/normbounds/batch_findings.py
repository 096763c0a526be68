"""The findings of the chapter ``normbounds/batch``."""

import numpy as np

from cocolib.experiments.normbounds.shared import summaries
from cocolib.experiments.normbounds.shared.judging import judge_values, largest, norm_ratios
from cocolib.experiments.normbounds.shared.summaries import labelled, setting
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict


def _by_batch(found: Verdict, needs: str, column: str, lower: int) -> Status:
    rows = largest("batch", f"batch_size != 64 and {needs}")[1]
    wide = rows.pivot_table(column, ["random_labels", "decay"], "batch_size")
    what, form = ("Linear layer's norm", ".2f") if column == "norm_4" else ("Bound", ",.0f")
    for (share, decay), pair in wide.iterrows():
        found[f"{what} on {setting(share, decay)}"] = labelled(pair, form, "at batch size {}")
    worst = rows.groupby(["random_labels", "decay", "batch_size"]).train_error.mean().max()
    if worst > CLOSE:  # the claims presume memorising, and not fitting lowers ρ by itself
        found.qualifier = f"mean training errors reach {worst:.2f}"
        return Status.UNDECIDED
    return verdicts.reproduced(int((wide.idxmin(axis=1) == lower).sum()), len(wide))


@claim(
    "batch-values",
    title="Figures 5 and 6",
    says="the final bound and norms at each batch size match the published ones",
    expected="mixed (8 more runs are not recorded)",
)
def judge_batch_values(found: Verdict) -> Status:
    return judge_values(found, experiment="batch", columns=["plotted_gap", *summaries.NORMS])


@claim(
    "batch-without-decay",
    title="Figure 5",
    says="on true labels with no decay, the larger batch has the lower bound",
    expected="reproduced at this size",
)
def judge_batch_without_decay(found: Verdict) -> Status:
    return _by_batch(
        found, needs="random_labels == 0 and decay == 0", column="plotted_gap", lower=128
    )


@claim(
    "batch-with-decay",
    title="Figure 5",
    says="on true labels with decay, the smaller batch has the lower bound",
    expected="reproduced at this size",
)
def judge_batch_with_decay(found: Verdict) -> Status:
    return _by_batch(
        found, needs="random_labels == 0 and decay > 0", column="plotted_gap", lower=32
    )


@claim(
    "batch-on-noise",
    title="Figure 5",
    says="on random labels, the larger batch always has the lower bound",
    expected="undecided at this size (mean training errors reach 0.12)",
)
def judge_batch_on_noise(found: Verdict) -> Status:
    return _by_batch(found, needs="random_labels == 1", column="plotted_gap", lower=128)


@claim(
    "batch-last-layer",
    title="Figure 6",
    says="the larger batch always gives the linear layer a lower norm",
    expected="undecided at this size (mean training errors reach 0.12)",
)
def judge_batch_last_layer(found: Verdict) -> Status:
    return _by_batch(found, needs="decay >= 0", column="norm_4", lower=128)


@claim(
    "batch-convolutions",
    title="Section 4.3",
    says=(
        "on true labels the batch changes mainly the linear layer, and with decay "
        "the convolutions move the other way"
    ),
    expected="reproduced at this size",
)
def judge_batch_convolutions(found: Verdict) -> Status:
    rows = largest("batch", "batch_size != 64 and random_labels == 0")[1]
    norms, parts = rows.groupby(["decay", "batch_size"]).mean(numeric_only=True), []
    for decay in (0, 1e-4):
        convolutions, head = norm_ratios(norms.loc[decay, 32], norms.loc[decay, 128])
        label = f"Norm at batch size 128 divided by that at 32, {setting(0, decay)}"
        found[label] = f"convolutions together {convolutions:.2f}; linear layer {head:.2f}"
        parts.append(
            convolutions > 1 > head if decay else abs(np.log(convolutions)) < -np.log(head)
        )
    return verdicts.reproduced(sum(parts), 2)
