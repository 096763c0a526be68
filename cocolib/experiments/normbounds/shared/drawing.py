"""Which runs a chapter on training draws where, and what it draws for the user's own training."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cocolib.experiments.normbounds.shared import summaries
from cocolib.training import Protocol
from cocolib.workflow.report import figures, show, trained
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
_DASHES = "-", "--", ":", "-."


def _line_style(rows: pd.DataFrame, setting: pd.Series, varied: list[str]) -> dict[str, Any]:
    """Keywords for one setting's line: its colour shows the noise, and its dashes the rest."""
    style: dict[str, Any] = {"color": figures.BLUE}
    words = []
    for name in varied:
        if name == "random_labels":
            style |= figures.noise(setting.random_labels)
            words.append(style["label"])
            continue
        rank = sorted(rows[name].unique()).index(setting[name])
        style["linestyle"] = _DASHES[rank % len(_DASHES)]
        if name == "decay":
            words.append(f"decay {setting.decay:g}")
        else:
            words.append("equal steps" if setting.equal_steps else "equal epochs")
    return style | {"label": ", ".join(words)}


def _panels(rows: pd.DataFrame, titles: dict[str, str], axis: str, varied: list[str]) -> Figure:
    """A panel for each column that has values, against `axis`, with a line for each setting."""
    columns = [column for column in titles if column in rows and rows[column].notna().any()]
    picture, axes = figures.panels(len(columns), columns=3, height=1.9)
    ticks = sorted(rows[axis].unique())
    for panel, column in zip(axes, columns, strict=True):
        for _, line in rows.astype({column: float}).groupby(varied or "kind"):
            style = _line_style(rows, line.iloc[0], varied)
            curve = summaries.mean(line, column, [axis])
            if axis == "epoch":
                figures.band(panel, curve[axis], curve, **style)
            else:  # the values of a setting are spaced evenly
                figures.band(panel, curve[axis].map(ticks.index), curve, marker="o", **style)
        if axis != "epoch":
            panel.set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks], fontsize="small")
        panel.set_title(titles[column])
    picture.supxlabel(axis.replace("_", " "), fontsize="medium")
    if varied:
        figures.legend(picture, columns=5 if varied == ["random_labels"] else 2)
    return picture


def missing(rows: pd.DataFrame) -> None:
    """Say which measures do not apply, and why."""
    lines = dict.fromkeys(line for text in rows.missing for line in text.splitlines())
    if lines:
        reasons = [line.split(": ", 1) for line in lines]
        show.table(pd.DataFrame(reasons, columns=["missing", "because"]))


def _draw(label: str, run: Run, axis: str) -> None:
    """Show the errors and measures of the user's own training against the setting `axis`."""
    rows = trained.finals(run)
    if axis == "fraction" and rows.equal_steps.any():  # the run on all the images is on both lines
        rows = pd.concat([rows, rows[rows.fraction == 1].assign(equal_steps=True)])
    first = rows.iloc[0]
    names = first.get("model", "the published network"), first.optimiser, first.criterion
    label = f"{label}, with {', '.join(figures.NAMES[name] for name in names)}."
    notes = summaries.spread(run) + summaries.unfitted(run)

    if axis == "random_labels":
        picture = _panels(run.log, _LOGGED, "epoch", [axis])
        alt = "Accuracies and norms over the epochs, with a line for each share of random labels."
        show.figure(picture, f"{label} The course of training.{notes}", alt=alt)

    settings = "random_labels", "decay", "equal_steps"
    varied = [name for name in settings if name != axis and rows[name].nunique() > 1]
    picture = _panels(rows, TITLES, axis, varied)
    alt = f"A panel for each error and measure, against {axis.replace('_', ' ')}."
    show.figure(picture, f"{label} The end of training.{notes}", alt=alt)
    missing(rows)


def runs(run: Run, axis: str) -> list[tuple[str, Run]]:
    """The runs to show. The user's own training is drawn here, against `axis`, and left out."""
    shown = list(show.runs(run))
    if run.units[0]["kind"] == "OwnRun" and shown and shown[-1][1] is run:
        _draw(*shown.pop(), axis)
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
