"""The findings of the chapter ``normbounds/batch``."""

import numpy as np

from cocolib.experiments.normbounds.shared import published, summaries, tidy
from cocolib.experiments.normbounds.shared.judging import (
    judge_values,
    largest,
    norm_ratios,
    published_size,
)
from cocolib.experiments.normbounds.shared.summaries import labelled, setting
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict

PUBLISHED = {"figure-5": {"runs": published.FIGURE_5}, "figure-6": {"runs": published.FIGURE_6}}

FIGURE_5_ITEM = tidy.item(
    name="rethought-figure-5",
    shows="the final norm bound at each batch size",
    claims=["batch-values", "batch-without-decay", "batch-with-decay", "batch-on-noise"],
    quantities=["plotted_gap"],
    by_epoch=False,
    published_runs=published.FIGURE_5,
)

FIGURE_6_ITEM = tidy.item(
    name="rethought-figure-6",
    shows="each layer's final norm at each batch size",
    claims=["batch-values", "batch-last-layer", "batch-convolutions"],
    quantities=list(summaries.NORMS),
    by_epoch=False,
    published_runs=published.FIGURE_6,
)

_NAMES = {"plotted_gap": "Bound", "norm_4": "Linear layer's norm"}
_FORMATS = {"plotted_gap": ",.0f", "norm_4": ".2f"}


def _judge_order(found: Verdict, needs: str, column: str, lower_at: int) -> Status:
    """Judge whether a column is lower at the batch size `lower_at`, of the sizes 32 and 128.

    Each setting that matches the query `needs` is a part. The claims presume memorising, and not
    fitting lowers ρ by itself, so the verdict is undecided if any setting is not fitted.
    """
    _, rows = largest("batch", f"batch_size != 64 and {needs}")
    values = rows.pivot_table(column, ["random_labels", "decay"], "batch_size")
    for (share, decay), pair in values.iterrows():
        label = f"{_NAMES[column]} on {setting(share, decay)}"
        found[label] = labelled(pair, _FORMATS[column], "at batch size {}")
    worst = rows.groupby(["random_labels", "decay", "batch_size"]).train_error.mean().max()
    if worst > CLOSE:
        found.qualifier = f"mean training errors reach {worst:.2f}"
        return Status.UNDECIDED
    as_claimed = values.idxmin(axis=1) == lower_at
    return verdicts.reproduced(int(as_claimed.sum()), len(as_claimed))


@claim(
    "batch-values",
    title="Figures 5 and 6",
    says="the final bound and norms at each batch size match the published ones",
    expected="mixed (19 of 20 values match; 8 runs missing; batch size 32 only)",
)
def judge_batch_values(found: Verdict) -> Status:
    """Every final bound and norm must be within 10% of the published one."""
    status = judge_values(found, experiment="batch", columns=["plotted_gap", *summaries.NORMS])
    sizes = published_size("batch").table.batch_size.unique()
    if found.qualifier and len(sizes) == 1:
        found.qualifier += f"; batch size {sizes[0]} only"
    return status


@claim(
    "batch-without-decay",
    title="Figure 5",
    says="on true labels with no decay, the larger batch has the lower bound",
    expected="reproduced at this size",
)
def judge_batch_without_decay(found: Verdict) -> Status:
    """The bound must be lower at batch size 128 than at 32."""
    return _judge_order(
        found, needs="random_labels == 0 and decay == 0", column="plotted_gap", lower_at=128
    )


@claim(
    "batch-with-decay",
    title="Figure 5",
    says="on true labels with decay, the smaller batch has the lower bound",
    expected="reproduced at this size",
)
def judge_batch_with_decay(found: Verdict) -> Status:
    """The bound must be lower at batch size 32 than at 128."""
    return _judge_order(
        found, needs="random_labels == 0 and decay > 0", column="plotted_gap", lower_at=32
    )


@claim(
    "batch-on-noise",
    title="Figure 5",
    says="on random labels, the larger batch always has the lower bound",
    expected="undecided at this size (mean training errors reach 0.12)",
)
def judge_batch_on_noise(found: Verdict) -> Status:
    """With and without decay, the bound must be lower at batch size 128 than at 32."""
    return _judge_order(found, needs="random_labels == 1", column="plotted_gap", lower_at=128)


@claim(
    "batch-last-layer",
    title="Figure 6",
    says="the larger batch always gives the linear layer a lower norm",
    expected="undecided at this size (mean training errors reach 0.12)",
)
def judge_batch_last_layer(found: Verdict) -> Status:
    """In every setting, the linear layer's norm must be lower at batch size 128 than at 32."""
    return _judge_order(found, needs="decay >= 0", column="norm_4", lower_at=128)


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
    """Each decay is a part, in which the batch goes from 32 to 128.

    With no decay, the linear layer must shrink by a larger factor than the convolutions together
    change by. With decay it must shrink while they grow.
    """
    _, rows = largest("batch", "batch_size != 64 and random_labels == 0")
    norms = rows.groupby(["decay", "batch_size"]).mean(numeric_only=True)
    parts = []
    for decay in (0, 1e-4):
        convolutions, head = norm_ratios(norms.loc[decay, 32], norms.loc[decay, 128])
        label = f"Norm at batch size 128 divided by that at 32, {setting(0, decay)}"
        found[label] = f"convolutions together {convolutions:.2f}; linear layer {head:.2f}"
        if decay:
            parts.append(convolutions > 1 > head)
        else:
            parts.append(abs(np.log(convolutions)) < -np.log(head))
    return verdicts.reproduced(sum(parts), len(parts))
