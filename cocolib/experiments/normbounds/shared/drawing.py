"""The figures and tables that the chapters on training share, all drawn from tidy tables."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cocolib.experiments.normbounds.shared import summaries, tidy
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.report import figures, plots, show, trained
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.shown import Origin, Results, Shown

_OWN_FINALS = {
    "train_error": "training error",
    "test_error": "test error",
    "gap": "gap, on labels as noisy",
    "sharper_gap": "guaranteed gap",
    "margin": "margin",
    "log_frobenius_product": "log Frobenius product",
    "log_spectral_product": "log spectral product",
    "path_norm": "path norm, without biases",
    "distance": "distance moved",
    "parameter_distance": "parameter distance",
    "flatness": "flatness, 1/σ²",
    "pac_bayes": "PAC-Bayes score",
    "mixup": "error on midpoints",
    "augmentation": "changed by a turn",
}
"""The final values that are drawn for a user's own training, with their names."""
_OWN_LOGGED = "train_accuracy", "test_accuracy", "log_frobenius_product"
_OWN_SETTINGS = "random_labels", "decay", "equal_steps"

QUANTITIES = {
    **_OWN_FINALS,
    **summaries.NORMS,
    "rho": "ρ",
    "plotted_gap": "the paper's bound",
    "published_gap": "printed gap, on the pixels seen",
    "repaired_gap": "repaired gap",
    "repaired_bound": "margin error + repaired gap",
    "sharper_bound": "margin error + Theorem H",
    "margin_error": "margin error",
    "train_accuracy": "training accuracy",
    "test_accuracy": "test accuracy",
    "active_clean": "share active, on clean images",
    "active_noisy": "share active, on noisy images",
}
"""The words for each quantity of a tidy table."""

WORDS: dict[str, Callable[[Any], str]] = {
    "quantity": QUANTITIES.__getitem__,
    "random_labels": summaries.labels,
    "decay": summaries.weight_decay,
    "equal_steps": lambda equal: "equal steps" if equal else "equal epochs",
    "fraction": "f = {:g}".format,
    "batch_size": "batch {:g}".format,
    "width": "width {:g}".format,
    "input_noise": "noise {:g}".format,
    "epoch": "epoch {:g}".format,
    "run": str,
}
"""For each setting, the words for one of its values."""

_RUN_NAMES = "published", "ours", "ours, reduced", "this run"


def by_quantity(
    rows: pd.DataFrame, x: str, xlabel: str, *, log: Collection[str] = (), **options: Any
) -> tuple[Figure, dict[str, Axes]]:
    """Draw a panel for each quantity, with a line for each share of random labels.

    Args:
        rows: A tidy table.
        x: The setting for the x axis.
        xlabel: Its label.
        log: The quantities that get a logarithmic scale. The others' scales start at 0.
        options: Further options of `plots.lines`.

    Returns:
        The figure, and the panel of each quantity.
    """
    picture, axes = plots.lines(
        rows, x, colour="random_labels", panel="quantity", words=WORDS, **options
    )
    panels = dict(zip(rows.quantity.unique(), axes, strict=True))
    for quantity, panel in panels.items():
        if quantity in log:
            panel.set_yscale("log")
        else:
            panel.set_ylim(bottom=0)
        panel.set_xlabel(xlabel)
    legend(picture)
    return picture, panels


def legend(picture: Figure) -> None:
    """Put a legend of everything that has a label above the panels, in place of any earlier one."""
    for earlier in list(picture.legends):
        earlier.remove()
    figures.legend(picture, columns=4)


def legend_of_dashes(picture: Figure) -> None:
    """Put up a legend of the kinds of line alone, where the panels' titles name the colours."""
    marks = figures.labelled(picture)
    # The entries for the kinds of line are the ones drawn in grey.
    dashes = {name: mark for name, mark in marks.items() if mark.get_color() == figures.GREY}
    if dashes:
        figures.key_above(picture, dashes, columns=3)


def log_x(axes: Collection[Axes], ticks: pd.Series) -> None:
    """Give these panels a logarithmic x axis, with a tick at each of the values in `ticks`."""
    places = sorted(ticks.unique())
    for panel in axes:
        panel.set_xscale("log")
        panel.set_xticks(places, [f"{place:g}" for place in places])
        panel.set_xticks([], minor=True)


def _rank(column: pd.Series) -> pd.Series:
    """What to sort a setting by. Quantities keep their order, and runs take that of their names."""
    if column.name == "quantity":
        return column.map(list(column.unique()).index)
    if column.name == "run":
        return column.map(_RUN_NAMES.index)
    return column


def wide(rows: pd.DataFrame, down: Sequence[str], across: str) -> pd.DataFrame:
    """A tidy table as text, with the settings `down` at its side and `across` at its top.

    >>> rows = pd.DataFrame({"quantity": "rho", "width": [16, 8], "value": [1234.5, 0.12345]})
    >>> wide(rows, ["quantity"], "width").to_dict("index")
    {'ρ': {'width 8': '0.123', 'width 16': '1,234'}}
    """
    lines: dict[str, dict[str, str]] = {}
    for row in rows.sort_values([*down, across], key=_rank).to_dict("records"):
        side = ", ".join(WORDS[name](row[name]) for name in down)
        heading = WORDS[across](row[across])
        lines.setdefault(side, {})[heading] = summaries.rounded(row["value"])
    headings = rows[across].sort_values(key=_rank).map(WORDS[across]).unique()
    return pd.DataFrame(list(lines.values()), index=list(lines), columns=headings)


def alongside(shown: Shown, results: Results) -> list[Shown]:
    """The runs that share an item's table with this one: all the records, or the own run alone."""
    return [shown] if shown.is_own else list(results.records)


def with_run_names(rows: pd.DataFrame) -> pd.DataFrame:
    """An item's table, with the column ``run``, which says in words whose number each row is."""
    is_recorded = rows.source == Origin.RECORDED
    is_reduced = rows["size"] != summaries.IMAGES
    names = rows.source.copy()
    names[is_recorded] = "ours"
    names[is_recorded & is_reduced] = "ours, reduced"
    return rows.assign(run=names)


def final_values(
    item: Item,
    runs: Sequence[Shown],
    caption: str,
    *,
    down: Sequence[str],
    across: str = "run",
    quantities: Collection[str] = tuple(QUANTITIES),
) -> None:
    """Show an item's values at the end of training, with the published ones beside ours.

    Args:
        item: One of the paper's figures.
        runs: The runs to show, from `alongside`.
        caption: What the numbers are. The key to the table is added.
        down: The settings at the side of the table. One of them, or `across`, must be ``run``,
            which says whose number it is.
        across: The setting at the top.
        quantities: Those to show, if not all.
    """
    rows = item.table(*runs)
    ends = tidy.one_schedule(tidy.last_epoch(rows))
    ends = with_run_names(ends[ends.quantity.isin(quantities)])
    table = wide(ends, down, across)

    if (ends.source == Origin.PUBLISHED).any():
        caption += f" Published values are read off the paper's {item.number}, to about 2%."
        if (ends.run == "ours, reduced").any():
            caption += " Reduced runs can be compared with them in their order, but not in value."
    if ends.low.notna().any():
        caption += " Where there are several seeds, a value is their mean."
    if table.isna().any(axis=None):
        caption += " A dash is a value that we do not have."
    show.table(table, caption, data=rows, run=runs, item=item)


def _show_missing(rows: pd.DataFrame, run: Shown) -> None:
    """Say which measures do not apply, and why."""
    lines = dict.fromkeys(line for text in rows.missing for line in text.splitlines())
    if lines:
        reasons = [line.split(": ", 1) for line in lines]
        table = pd.DataFrame(reasons, columns=["missing", "because"])
        show.table(table, "The measures that do not apply.", run=run)


def _own_panels(rows: pd.DataFrame, axis: str, varied: Sequence[str]) -> Figure:
    """A panel for each quantity of a tidy table, against `axis`, with a line for each setting."""
    dashed = [name for name in varied if name != "random_labels"]
    if dashed:
        described = [rows[name].map(WORDS[name]) for name in dashed]
        rows = rows.assign(setting=[", ".join(parts) for parts in zip(*described, strict=True)])
    picture, axes = plots.lines(
        rows,
        axis,
        colour="random_labels" if "random_labels" in varied else None,
        dashes="setting" if dashed else None,
        panel="quantity",
        markers=axis != "epoch",
        evenly=axis != "epoch",
        words={"quantity": QUANTITIES},
        columns=3,
        height=1.9,
    )
    for panel in axes:
        panel.tick_params(axis="x", labelsize="small")
    picture.supxlabel(axis.replace("_", " "), fontsize="medium")
    figures.legend(picture, columns=4)
    return picture


def _show_own_training(own: Shown, axis: str) -> None:
    """Show the errors and measures of the user's own training against the setting `axis`."""
    rows = trained.finals(own.run)
    if axis == "fraction":
        rows = tidy.both_schedules(rows)
    first = rows.iloc[0]
    names = first.get("model", "the book's network"), first.optimiser, first.criterion
    recipe = ", ".join(figures.NAMES[name] for name in names)
    notes = summaries.spread(own.run) + summaries.unfitted(own.run)

    if axis == "random_labels":
        course = tidy.over_seeds(own.run.log, _OWN_LOGGED, [axis, "epoch"])
        picture = _own_panels(course, "epoch", [axis])
        caption = f"The course of training, with {recipe}.{notes}"
        alt = "Accuracies and norms over the epochs, with a line for each share of random labels."
        show.figure(picture, caption, alt=alt, data=course, run=own)

    varied = [name for name in _OWN_SETTINGS if name != axis and rows[name].nunique() > 1]
    ends = tidy.over_seeds(rows, _OWN_FINALS, [*varied, axis])
    picture = _own_panels(ends, axis, varied)
    caption = f"The end of training, with {recipe}."
    alt = f"A panel for each error and measure, against {axis.replace('_', ' ')}."
    show.figure(picture, caption + notes, alt=alt, data=ends, run=own)
    show.table(wide(ends, ["quantity", *varied], axis), caption, data=ends, run=own)
    _show_missing(rows, own)


def results(chapter: Chapter, axis: str) -> Results:
    """Run a chapter on training, and give the runs to draw the paper's figures from.

    A run of the user's own network, optimiser or loss has none of the paper's figures. It is drawn
    here, against the setting `axis`, and left out of the results.
    """
    found = show.results(chapter)
    if found.own is None or not summaries.is_own_training(found.own.run):
        return found
    _show_own_training(found.own, axis)
    if found.records:
        show.text("The rest of this chapter is about the paper's network, in its recorded runs.")
    return dataclasses.replace(found, own=None)
