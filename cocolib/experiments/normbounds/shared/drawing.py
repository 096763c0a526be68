"""Which runs a chapter on training draws where, and what it draws for the user's own training."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cocolib.experiments.normbounds.shared import summaries
from cocolib.training import Protocol
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.report import figures, plots, show, trained
from cocolib.workflow.report.shown import Origin, Results, Shown
from cocolib.workflow.results.records import Run

TITLES = {
    "train_error": "training error",
    "test_error": "test error",
    "gap": "gap, on labels as noisy",
    "sharper_gap": "guaranteed gap",
    "margin": "margin",
    "log_frobenius_product": "log Frobenius product",
    "log_spectral_product": "log spectral product",
    "path_norm": "path norm, without biases",
    "distance": "distance moved",
    "parameter_distance": "distance of all parameters",
    "flatness": "flatness, 1/σ²",
    "pac_bayes": "PAC-Bayes score",
    "mixup": "error on midpoints",
    "augmentation": "changed by a turn",
}
_LOGGED = {
    "train_accuracy": "training accuracy",
    "test_accuracy": "test accuracy",
    "log_frobenius_product": TITLES["log_frobenius_product"],
}
_SETTINGS = "random_labels", "decay", "equal_steps"
_DESCRIPTIONS: dict[str, Any] = {
    "decay": "decay {:g}".format,
    "equal_steps": {False: "equal epochs", True: "equal steps"},
}


def _tidy(rows: pd.DataFrame, quantities: Iterable[str], settings: list[str]) -> pd.DataFrame:
    """Each quantity that has values, at each setting: its mean and its range over the seeds."""
    present = [name for name in quantities if name in rows and rows[name].notna().any()]
    means = [
        summaries.mean(rows.astype({name: float}), name, settings).assign(quantity=name)
        for name in present
    ]
    return pd.concat(means, ignore_index=True)


def _panels(rows: pd.DataFrame, titles: dict[str, str], axis: str, varied: list[str]) -> Figure:
    """A panel for each quantity of a tidy table, against `axis`, with a line for each setting."""
    others = [name for name in varied if name != "random_labels"]
    if others:  # which share the kinds of line
        described = [rows[name].map(_DESCRIPTIONS[name]) for name in others]
        rows = rows.assign(setting=[", ".join(parts) for parts in zip(*described, strict=True)])
    picture, _ = plots.lines(
        rows,
        axis,
        colour="random_labels" if "random_labels" in varied else None,
        dashes="setting" if others else None,
        panel="quantity",
        markers=axis != "epoch",
        evenly=axis != "epoch",
        words={"quantity": titles},
        columns=3,
        height=1.9,
    )
    for panel in picture.axes:
        panel.tick_params(axis="x", labelsize="small")
    picture.supxlabel(axis.replace("_", " "), fontsize="medium")
    figures.legend(picture, columns=4)
    return picture


def missing(rows: pd.DataFrame, run: show.Runs = ()) -> None:
    """Say which measures do not apply, and why."""
    lines = dict.fromkeys(line for text in rows.missing for line in text.splitlines())
    if lines:
        reasons = [line.split(": ", 1) for line in lines]
        show.table(pd.DataFrame(reasons, columns=["missing", "because"]), run=run)


def _draw(own: Shown, axis: str) -> None:
    """Show the errors and measures of the user's own training against the setting `axis`."""
    rows = trained.finals(own.run)
    if axis == "fraction" and rows.equal_steps.any():  # the run on all the images is on both lines
        rows = pd.concat([rows, rows[rows.fraction == 1].assign(equal_steps=True)])
    first = rows.iloc[0]
    names = first.get("model", "the book's network"), first.optimiser, first.criterion
    recipe = ", ".join(figures.NAMES[name] for name in names)
    notes = summaries.spread(own.run) + summaries.unfitted(own.run)

    if axis == "random_labels":
        course = _tidy(own.run.log, _LOGGED, [axis, "epoch"])
        picture = _panels(course, _LOGGED, "epoch", [axis])
        caption = f"The course of training, with {recipe}.{notes}"
        alt = "Accuracies and norms over the epochs, with a line for each share of random labels."
        show.figure(picture, caption, alt=alt, data=course, run=own)

    varied = [name for name in _SETTINGS if name != axis and rows[name].nunique() > 1]
    ends = _tidy(rows, TITLES, [*varied, axis])
    picture = _panels(ends, TITLES, axis, varied)
    caption = f"The end of training, with {recipe}.{notes}"
    alt = f"A panel for each error and measure, against {axis.replace('_', ' ')}."
    show.figure(picture, caption, alt=alt, data=ends, run=own)
    missing(rows, own)


def results(chapter: Chapter, axis: str) -> Results:
    """`show.results`, for a chapter on training.

    A run of the user's own network, optimiser or loss has none of the paper's figures. It is drawn
    here, against the setting `axis`, and left out of the results.
    """
    found = show.results(chapter)
    if found.own is None or found.own.run.units[0]["kind"] != "OwnRun":
        return found
    _draw(found.own, axis)
    if found.records:
        show.text("The rest of this chapter is about the published network, in its recorded runs.")
    return dataclasses.replace(found, own=None)


# UNCONVERTED: runs, reduced and this_run.
def runs(run: Run, axis: str) -> list[tuple[str, Run]]:
    """The runs to show. The user's own training is drawn here, against `axis`, and left out."""
    shown = list(show.runs(run))
    if run.units[0]["kind"] == "OwnRun" and shown and shown[-1][1] is run:
        _draw(Shown(shown.pop()[1], Origin.THIS_RUN), axis)
        show.text("The rest of this chapter is about the published network, in its recorded runs.")
    return shown


def reduced(shown: Sequence[tuple[str, Run]]) -> tuple[str, Run]:
    """The smallest of the recorded runs in `shown`, or this run if there is none."""
    recorded = [(label, run) for label, run in shown if label.startswith("Recorded")]
    return recorded[-1] if recorded else shown[-1]


def this_run(shown: Sequence[tuple[str, Run]], draw: Callable[[str, Run], None]) -> None:
    """Draw this run, unless the top of the chapter has it."""
    label, run = shown[-1]
    if label.startswith("This run") and all(run is not top for _, top in show.opening(shown)):
        draw(label, run)
    else:
        show.text("*This run is at the top of the chapter, under its parameters.*")


def shortness(run: Run) -> str:
    """A sentence for a caption, if decay has much less time to act than in the paper's runs."""
    given = run.parameters
    paper = Protocol()
    ours = given["lr"] * given["decay_factor"] * given["epochs"] * given["size"]
    share = ours / (paper.lr * paper.epochs * summaries.IMAGES)
    if share > 0.5:
        return ""
    return f" Decay acts little: rate × decay × steps is {100 * share:.2g}% of the report's."
