"""One figure of a sweep: each chapter's main result against what the grid varied."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cocolib.workflow.report import figures, tables
from cocolib.workflow.results.parameters import parameter_class
from cocolib.workflow.sweep import arguments

_SETTINGS = ["architecture", "transform", "amount", "anchored", "balanced", "dataset", "statement"]
_SETTINGS += ["task", "size", "pixels", "shift", "fit", "dimension", "m"]
_SETTINGS += ["random_labels", "width", "fraction", "equal_steps", "batch_size", "decay"]
"""The columns that can vary within one point."""

_SINGULAR = {"architectures": "architecture", "transforms": "transform"}
_ERRORS = ["stderr", "low", "high"]
_ALL = "everything"  # a constant column, to group by when nothing else varies
_MOST_PANELS = 12
_MOST_UPRIGHT_TICKS = 4
_SIDE_STEP = 0.1  # between the series at one category


def _main_result(table: pd.DataFrame, chapter: str) -> tuple[pd.DataFrame, str]:
    """The rows that count, with the main result as ``value`` beside its errors, and its label."""
    column, label, query = parameter_class(chapter.rpartition("/")[2]).main
    if "OwnRun" in set(table.get("kind", [])):  # the paper's bound is for its own network
        column = "gap"
        label = "test error less training error"
    rows = table.query(query) if query else table
    prefix = "" if column == "value" else f"{column}_"
    result = {"value": rows[column].astype(float) if column in rows else float("nan")}
    if f"{prefix}stderr" in rows:
        result |= {name: rows[prefix + name] for name in _ERRORS}
    return rows.drop(columns=_ERRORS, errors="ignore").assign(**result), label


def _each_run_once(rows: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """Replicates take consecutive seeds, so two points may share a run."""
    if "unit_seed" not in rows:
        return rows
    rows = rows.assign(seed=rows.unit_seed.fillna(rows.seed))
    return rows.drop_duplicates([name for name in (*axes, *_SETTINGS, "seed") if name in rows])


def _varying(rows: pd.DataFrame, axes: Sequence[str]) -> list[str]:
    """The settings that differ between rows: the grid's `axes` first, but never the seed."""
    names = []
    for axis in axes:
        if _SINGULAR.get(axis) in rows:
            names.append(_SINGULAR[axis])
        elif axis != "seed":
            names.append(axis)
    candidates = dict.fromkeys([*names, *_SETTINGS])
    return [name for name in candidates if name in rows and rows[name].nunique() > 1]


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "if"


def _horizontal(rows: pd.DataFrame, varying: Sequence[str]) -> str:
    """The setting for the x axis: a number if one varies, and the architecture only if it must."""
    numeric = [name for name in varying if _is_numeric(rows[name])]
    others = [name for name in varying if name != "architecture"]
    return [*numeric, *others, *varying, "kind"][0]


def _style(series: str, value: Any) -> dict[str, Any]:
    if series == "architecture":
        return figures.style(value)
    return {"marker": "o", "label": "" if series == _ALL else f"{series} = {figures.NAMES[value]}"}


def _draw_panel(panel: Axes, cells: pd.DataFrame, x: str, series: str, categories: list) -> None:
    """Draw a line for each value of `series`, or dots if the x axis has `categories`."""
    lines = cells.groupby(series)
    for index, (value, line) in enumerate(lines):
        places = line[x]
        if categories:
            places = places.map(categories.index) + _SIDE_STEP * (index - (len(lines) - 1) / 2)
        bars = line[["low", "high"]].sub(line.value, axis=0).astype(float).abs().fillna(0)
        linestyle = "" if categories else "-"
        panel.errorbar(
            places, line.value, bars.T, linestyle=linestyle, capsize=3, **_style(series, value)
        )
    if categories:
        ticks = [figures.NAMES[category] for category in categories]
        rotation = 90 if len(ticks) > _MOST_UPRIGHT_TICKS else 0
        panel.set_xticks(range(len(ticks)), ticks, rotation=rotation, parse_math=False)
        panel.set_xlim(-0.5, len(ticks) - 0.5)
    elif 0 < 10 * cells[x].min() <= cells[x].max():
        panel.set_xscale("log")


@dataclass(frozen=True)
class Summary:
    """A chapter's main result over a sweep, as a tidy table."""

    rows: pd.DataFrame
    label: str
    """What the column ``value`` is, in words."""
    settings: list[str]
    """The columns that vary. The first suits an x axis."""


def summarise(table: pd.DataFrame, chapter: str, axes: Sequence[str]) -> Summary:
    """A row for each setting of a sweep, with the chapter's main result and its 95% interval.

    That is over seeds and replicates if there are several, and otherwise over batches.

    Args:
        table: The sweep's rows, as `load_sweep` gives them.
        chapter: The chapter's name, such as ``cocomplexity/invariance``.
        axes: The names that the grid varied.
    """
    axes = [axis.partition(".")[0] for axis in axes]
    rows, label = _main_result(table, chapter)
    rows, varied_arguments = arguments.apart(_each_run_once(rows, axes))
    varying = _varying(rows, [*varied_arguments, *axes])
    x = _horizontal(rows, varying)
    others = [name for name in varying if name != x]
    others.sort(key=lambda name: name != "architecture")

    errors = [name for name in _ERRORS if name in rows]
    cells = rows[[x, *others, *errors, "value"]]
    is_rate = label.startswith("invariance")
    cells = tables.over_replicates(cells, [x, *others], rate=is_rate).sort_values(x)
    return Summary(cells, label, [x, *others])


def draw(table: pd.DataFrame, chapter: str, axes: Sequence[str]) -> Figure:
    """Draw what `summarise` gives for these arguments.

    One setting that varies is the x axis, a second gives the lines, and the rest give panels.
    """
    summary = summarise(table, chapter, axes)
    label = summary.label
    x, *others = summary.settings
    series, *across_panels = others or [_ALL]
    cells = summary.rows.assign(**{_ALL: 0})
    categories = [] if _is_numeric(cells[x]) else list(cells[x].unique())

    groups = list(cells.groupby([_ALL, *across_panels]))
    picture, panels = figures.panels(min(len(groups), _MOST_PANELS), height=3, sharey=True)
    for panel, (values, group) in zip(panels, groups, strict=False):
        _draw_panel(panel, group, x, series, categories)
        settings = zip(across_panels, values[1:], strict=True)
        title = ", ".join(f"{name} = {figures.NAMES[value]}" for name, value in settings)
        panel.set(xlabel=x, ylabel=label, title=title)
    if others:
        figures.legend(picture, columns=4)
    caption = f"{chapter}. Bars are 95% intervals."
    if len(groups) > _MOST_PANELS:
        caption += f" {len(groups) - _MOST_PANELS} more panels are left out."
    picture.supxlabel(caption, fontsize="medium")
    return picture
