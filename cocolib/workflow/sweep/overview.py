"""One figure of a sweep: each chapter's main result against what the grid varied."""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cocolib.workflow.base import Parameters
from cocolib.workflow.report import figures, tables
from cocolib.workflow.results.parameters import parameter_class
from cocolib.workflow.sweep import arguments

_ERRORS = ["stderr", "low", "high"]
_ALL = "everything"  # a constant column, to group by when nothing else varies
_MOST_PANELS = 12
_MOST_UPRIGHT_TICKS = 4
_SIDE_STEP = 0.1  # between the series at one category


def _with_value(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows, with this column as ``value`` and its errors, if any, under their plain names."""
    result = {"value": rows[column].astype(float) if column in rows else float("nan")}
    prefix = "" if column == "value" else f"{column}_"
    if f"{prefix}stderr" in rows:
        result |= {name: rows[prefix + name] for name in _ERRORS}
    return rows.drop(columns=_ERRORS, errors="ignore").assign(**result)


def _column_of(parameter: str, rows: pd.DataFrame) -> str:
    """The column that holds a row's own value of a parameter: ``depth`` for ``depths``."""
    singular = parameter.removesuffix("s")
    return singular if singular in rows else parameter


def _settings(rows: pd.DataFrame, experiment: type[Parameters], axes: Sequence[str]) -> list[str]:
    """The columns that can tell one setting from another, with those of the grid's `axes` first."""
    hints = typing.get_type_hints(experiment)
    names = [field.name for field in dataclasses.fields(experiment)]
    lists = [name for name in names if typing.get_origin(hints[name]) is tuple]

    columns = []
    for axis in axes:
        takes_a_list = axis in lists or axis.removesuffix("s") in experiment.also_varied
        columns.append(_column_of(axis, rows) if takes_a_list else axis)
    columns += experiment.also_varied
    columns += [_column_of(name, rows) for name in lists]
    return [name for name in dict.fromkeys(columns) if name in rows and name != "seed"]


def _each_run_once(rows: pd.DataFrame, settings: Sequence[str]) -> pd.DataFrame:
    """Drop the repeats of a run. Replicates take consecutive seeds, so points may share one."""
    if "unit_seed" not in rows:
        return rows
    rows = rows.assign(seed=rows.unit_seed.fillna(rows.seed))
    return rows.drop_duplicates([*settings, "seed"])


def _with_gaps_named(rows: pd.DataFrame, settings: Sequence[str]) -> pd.DataFrame:
    """The rows, with a word where a setting has no value, since grouping would drop those."""
    incomplete = [name for name in settings if rows[name].isna().any()]
    named = {name: rows[name].astype(str).where(rows[name].notna(), "unset") for name in incomplete}
    return rows.assign(**named)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "if"


def _horizontal(rows: pd.DataFrame, varying: Sequence[str]) -> str:
    """The setting for the x axis: a number if one varies, and the architecture only if it must."""
    numeric = [name for name in varying if _is_numeric(rows[name])]
    others = [name for name in varying if name != "architecture"]
    return [*numeric, *others, *varying, "kind"][0]


def _style(series: str, value: Any) -> dict[str, Any]:
    """Keywords that draw the line for one value of the setting `series`."""
    if series == "architecture":
        return figures.style(value)
    label = "" if series == _ALL else f"{series} = {figures.NAMES[value]}"
    return {"marker": "o", "label": label}


def _draw_panel(panel: Axes, cells: pd.DataFrame, x: str, series: str, categories: list) -> None:
    """Draw a line for each value of `series`, or dots if the x axis has `categories`."""
    lines = cells.groupby(series)
    for index, (value, line) in enumerate(lines):
        places = line[x]
        if categories:
            shift = _SIDE_STEP * (index - (len(lines) - 1) / 2)
            places = places.map(categories.index) + shift
        ends = line[["low", "high"]].astype(float)
        bars = ends.sub(line.value, axis=0).abs().fillna(0)
        linestyle = "" if categories else "-"
        panel.errorbar(
            places, line.value, bars.T, linestyle=linestyle, capsize=3, **_style(series, value)
        )
    if categories:
        ticks = [figures.NAMES[category] for category in categories]
        rotation = 90 if len(ticks) > _MOST_UPRIGHT_TICKS else 0
        panel.set_xticks(range(len(ticks)), ticks, rotation=rotation, parse_math=False)
        panel.set_xlim(-0.5, len(ticks) - 0.5)
    elif 0 < 10 * cells[x].min() <= cells[x].max():  # it spans a decade
        panel.set_xscale("log")


@dataclasses.dataclass(frozen=True)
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
    experiment = parameter_class(chapter.rpartition("/")[2])
    column, label, query = experiment.main_for(set(table.get("kind", [])))
    rows = _with_value(table.query(query) if query else table, column)

    settings = _settings(rows, experiment, [axis.partition(".")[0] for axis in axes])
    rows = _each_run_once(rows, settings)
    rows, varied_arguments = arguments.apart(rows)
    rows = _with_gaps_named(rows, settings)
    varying = [name for name in [*varied_arguments, *settings] if rows[name].nunique() > 1]
    x = _horizontal(rows, varying)
    others = [name for name in varying if name != x]
    others.sort(key=lambda name: name != "architecture")

    errors = [name for name in _ERRORS if name in rows]
    cells = rows[[x, *others, *errors, "value"]]
    cells = tables.over_replicates(cells, [x, *others], rate=column in experiment.rates)
    cells = cells.sort_values(x)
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
