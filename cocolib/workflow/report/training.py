"""The rules that judge the figures of "Rethought Generalization", from the tables in `trained`.

A claim is judged at the published size where the runs that it needs are recorded, and otherwise on
the reduced record. Values are held to the published ones only at the published size.
"""

import numpy as np
import pandas as pd

from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.tables import published
from cocolib.workflow.report.trained import labelled, labels, setting
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, rule, span, whole_record
from cocolib.workflow.results import records
from cocolib.workflow.results.records import Run

WITHIN = 0.1
"""A bound or a norm is reproduced within this share. The paper's figures differ by 13%."""

_ENDS = "fraction in [0.1, 1] and not equal_steps"
_AT_DECAY = "at decay {:g}"


def largest(experiment: str, needs: str = "seed >= 0") -> tuple[Run, pd.DataFrame]:
    """The largest record that lacks none of the runs that a query `needs`, and those runs."""
    run = records.load(experiment, paper=True)
    usable = run and not (run.missing and len(pd.DataFrame(run.missing).query(needs)))
    run = verdicts.relied_on(run, "paper") if run and usable else whole_record(experiment)
    return run, trained.finals(run).query(needs)


def published_size(experiment: str) -> Run:
    if not (run := records.load(experiment, paper=True)):
        raise verdicts.NotRun(f"`{experiment}` has no record at the published size.")
    return verdicts.relied_on(run, "paper")


@rule("noise-values", "noise", ["plotted_gap"])
@rule("layer-values", "noise", list(trained.NORMS))
@rule("size-values", "size", ["rho"])
@rule("decay-values", "decay", ["plotted_gap"])
@rule("batch-values", "batch", ["plotted_gap", *trained.NORMS])
def _as_published(found: Verdict, experiment: str, columns: list[str]) -> Status:
    rows = trained.finals(run := published_size(experiment))
    ratios = pd.concat([rows[name] / rows[f"published_{name}"] for name in columns]).dropna()
    near = int(((ratios - 1).abs() <= WITHIN).sum())
    found[f"Values within {WITHIN:.0%} of the published ones"] = f"{near} of {len(ratios)}"
    found["Our value divided by the published one"] = span(ratios, ".2f")
    found.qualifier = f"{len(run.missing)} more runs are not recorded" if run.missing else ""
    return verdicts.reproduced(near, len(ratios))


@rule("decay-lowers")
def _decay_lowers(found: Verdict) -> Status:
    wide = largest("decay")[1].pivot_table("plotted_gap", "decay", "random_labels")
    falls = (wide.diff().iloc[1:] <= 1e-3).all()  # a collapsed network sits on the bound's floor
    for share in wide:
        found[f"Bound on {labels(share)}"] = labelled(wide[share], ",.4g", _AT_DECAY)
    return verdicts.reproduced(int(falls.sum()), len(falls))


@rule("decay-stops-memorising")
def _decay_stops_memorising(found: Verdict) -> Status:
    run, rows = largest("decay", "random_labels == 1")
    by_decay = rows.groupby("decay")[["train_accuracy", "published_train_accuracy"]].mean()
    errors = 1 - by_decay.train_accuracy  # over the last epoch, as the figure has it
    parts = errors[errors.index <= 1e-4].max() <= CLOSE, errors[errors.index > 5e-4].min() >= 0.8
    found["Training accuracy on random labels"] = labelled(1 - errors, ".2f", _AT_DECAY)
    found["Published"] = labelled(by_decay.published_train_accuracy, ".2f", _AT_DECAY)
    # A reduced run rescales the decay, so it cannot test the decay's values.
    return Status.UNDECIDED if run.reduced else verdicts.reproduced(sum(parts), 2)


@rule("bound-of-1")
def _bound_of_1(found: Verdict) -> Status:
    run, rows = largest("tight")
    row = rows.iloc[0]
    total = row.margin_error + trained.sharper_gap(row)
    found[f"The bound as plotted, at width {row.width}"] = f"{row.plotted_gap:.2f}"
    found["Published"] = f"{row.published_plotted_gap:.2f}"
    found["With the margin error, the pixels that the network sees and Theorem H"] = f"{total:.0f}"
    found.qualifier = "vacuous" if total > 0.9 else ""
    near = abs(row.plotted_gap / row.published_plotted_gap - 1) <= WITHIN
    return Status.UNDECIDED if run.reduced else verdicts.reproduced(near)


@rule("noise-raises")
def _noise_raises(found: Verdict) -> Status:
    bounds = largest("noise")[1].groupby("random_labels").plotted_gap.mean()
    found["Final bound"] = labelled(bounds, ",.0f")
    return verdicts.reproduced(bounds.is_monotonic_increasing)


@rule("early-course")
def _early_course(found: Verdict) -> Status:
    if (run := published_size("noise")).missing:
        raise verdicts.NotRun("The record of `noise` at the published size is incomplete.")
    bounds, printed = trained.curves(run, "plotted_gap"), published()["figure-2"]
    peak, dip = bounds[0].max(), bounds[1].min()
    near = [abs(x / printed[name] - 1) <= WITHIN for name, x in (("peak", peak), ("dip", dip))]
    turns = peak > bounds[0].iloc[[0, -1]].max(), dip < bounds[1].iloc[[0, -1]].min()
    found["Peak on true labels"] = f"{peak:.0f}, in epoch {bounds[0].idxmax()}"
    found["Dip on 100% random labels"] = f"{dip:.0f}, in epoch {bounds[1].idxmin()}"
    found["Published"] = f"a peak of {printed['peak']} and a dip of {printed['dip']}"
    return verdicts.reproduced(int((np.array(near) & turns).sum()), 2)


@rule("pattern-first")
def _pattern_first(found: Verdict) -> Status:
    accuracy = trained.curves(largest("noise")[0], "test_accuracy")[0.5]
    peak, last = accuracy.max(), accuracy.iloc[-1]
    found["Best test accuracy"] = f"{peak:.2f}, in epoch {accuracy.idxmax()}"
    found["Test accuracy at the end"] = f"{last:.2f}"
    return verdicts.reproduced(abs(peak - 0.97) <= CLOSE and last < peak - 0.2)


@rule("noise-fits-sooner")
def _noise_fits_sooner(found: Verdict) -> Status:
    reached = trained.curves(largest("noise")[0], "train_accuracy")[[1, 0.5]] >= 0.99
    first = reached.idxmax().where(reached.any(), np.inf)
    found["First epoch with a training accuracy of 0.99"] = labelled(first, ".0f")
    return verdicts.reproduced(first[1] < first[0.5])


@rule("layers-move")
def _layers_move(found: Verdict) -> Status:
    norms = largest("noise")[0].log.groupby(["epoch", "random_labels"])[list(trained.NORMS)].mean()
    change = norms.loc[norms.index[-1][0]] / norms.loc[1]
    convolutions, head = change.drop(columns="norm_4").stack(), change.norm_4
    found["A convolution's last norm divided by its first"] = span(convolutions, ".2f")
    found["The same for the linear layer"] = span(head, ".2f")
    return verdicts.reproduced(int((convolutions < 1).all()) + int((head > 1).all()), 2)


@rule("size-directions")
def _size_directions(found: Verdict) -> Status:
    wide = largest("size", _ENDS)[1].pivot_table("rho", "fraction", "random_labels")
    change = wide.iloc[-1] / wide.iloc[0]
    found["ρ on all the images divided by ρ on a tenth"] = labelled(change, ".2f")
    return verdicts.reproduced(int(((change > 1) == (change.index > 0)).sum()), len(change))


@rule("size-laws")
def _size_laws(found: Verdict) -> Status:
    rows = trained.finals(largest("size", _ENDS)[0])
    ours, printed = trained.laws(rows).b, np.array(published()["figure-4"]["laws"])
    points = rows.groupby("random_labels").fraction.nunique()
    for (share, b), theirs in zip(ours.items(), printed, strict=False):
        found[f"Constant on {labels(share)}"] = (
            f"{b:.2f}, fitted to {points[share]} fractions (published: {theirs:g})"
        )
    found["Tolerance, as the published ones are rounded"] = "25%"
    if points.min() < 3:  # two points fix a law's constants, and do not test it
        return Status.UNDECIDED
    return verdicts.reproduced(int((abs(ours / printed - 1) <= 0.25).sum()), 3)


@rule("equal-steps")
def _equal_steps(found: Verdict) -> Status:
    rows, falls = trained.finals(whole_record("size")).query("random_labels == 0"), []
    for label, part in (
        ("epochs", rows[~rows.equal_steps]),
        ("steps", trained.with_equal_steps(rows)),
    ):
        few, many = part.groupby("fraction").rho.mean().iloc[[0, -1]]
        found[f"ρ at equal {label}"] = f"{few:.1f} on a tenth of the images; {many:.1f} on all"
        falls.append(many < few)
    found.qualifier = "only with more steps" if falls == [True, False] else ""
    return verdicts.holds(sum(falls), 2)


@rule("batch-without-decay", "random_labels == 0 and decay == 0", "plotted_gap", 128)
@rule("batch-with-decay", "random_labels == 0 and decay > 0", "plotted_gap", 32)
@rule("batch-on-noise", "random_labels == 1", "plotted_gap", 128)
@rule("batch-last-layer", "decay >= 0", "norm_4", 128)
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


@rule("wider-networks")
def _width(found: Verdict) -> Status:
    rows = largest("width")[1]
    rho, error = (rows.pivot_table(c, "width", "random_labels") for c in ("rho", "test_error"))
    growth = rho.iloc[-1] / rho.iloc[0]
    found[f"ρ at width {rho.index[-1]} divided by ρ at {rho.index[0]}"] = labelled(growth, ".1f")
    found["Test error on true labels"] = labelled(error[0].iloc[[0, -1]], ".3f", "at width {}")
    return verdicts.holds(int((growth <= 1 + WITHIN).sum()), len(growth))
