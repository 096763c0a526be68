"""Figures drawn straight from a tidy table, which is then their CSV.

A tidy table has a row for each number, and a column for each setting. The number is in ``value``,
and its interval in ``low`` and ``high`` if it has one. Rows whose ``source`` is ``published`` are
drawn as marks. Such a row may leave a setting empty, and then stands in every panel.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cocolib.workflow.report import figures
from cocolib.workflow.report.shown import Origin

Words = Mapping[str, Mapping[Any, str] | Callable[[Any], str]]
"""For a column, the words for its values: a mapping, or a function of the value."""

_DASHES = "-", "--", ":", "-."
_MARKERS = "os^DvPX*<"
_SLOT = 0.7  # of the distance between two categories, for the series at one of them
_WIDEST_STEP = 0.16  # between two such series
_PUBLISHED_DASH = {"marker": "_", "markersize": 9, "markeredgewidth": 2, "zorder": 1}


def _published(rows: pd.DataFrame) -> pd.Series:
    """Whether each row is a published one."""
    return rows.reindex(columns=["source"]).source == Origin.PUBLISHED


def _columns(setting: str | Sequence[str] | None) -> list[str]:
    return [setting] if isinstance(setting, str) else list(setting or ())


@dataclass(frozen=True)
class _Table:
    """A tidy table, with the words and looks that its values have in every panel."""

    rows: pd.DataFrame
    words: Words

    def values(self, column: str) -> list[Any]:
        """The column's values, in the order of the rows."""
        return self.rows[column].dropna().unique().tolist()

    def name(self, column: str, value: Any) -> str:
        """A value in words, for a legend or a panel's title."""
        if column in self.words:
            words = self.words[column]
            return words(value) if callable(words) else words[value]
        if column == "random_labels":
            return figures.noise(value)["label"]
        if isinstance(value, str):
            return figures.NAMES[value]
        setting = column.replace("_", " ")
        if pd.api.types.is_bool(value):
            return setting if value else f"not {setting}"
        return f"{setting} = {value:g}"

    def tick(self, column: str, value: Any) -> str:
        """A value in words, on an axis whose label names the column."""
        is_number = pd.api.types.is_number(value) and not pd.api.types.is_bool(value)
        return f"{value:g}" if is_number and column not in self.words else self.name(column, value)

    def look(self, column: str | None, value: Any) -> dict[str, Any]:
        """A series' colour, marker and label."""
        if column is None:
            return {"color": figures.BLUE, "marker": "o", "label": ""}
        index = self.values(column).index(value)
        look = {
            "color": figures.PALETTE[index % len(figures.PALETTE)],
            "marker": _MARKERS[index % len(_MARKERS)],
        }
        if column == "architecture":
            look |= figures.style(value)
        elif column == "random_labels":
            look |= figures.noise(value)
        return look | {"label": self.name(column, value)}

    def panels(
        self, by: list[str], onto: Axes | None, layout: Mapping[str, Any]
    ) -> tuple[Figure, dict[Axes, pd.DataFrame]]:
        """A figure with a titled panel for each combination of these settings, and its rows."""
        if onto is not None:
            if by or layout:
                raise ValueError("`onto` is one panel, so it takes no `panel` and no layout.")
            picture: Any = onto.figure
            return picture, {onto: self.rows}
        keys = self.rows[by].dropna().drop_duplicates().to_dict("records") or [{}]
        picture, axes = figures.panels(len(keys), **layout)
        parts = {}
        for panel, key in zip(axes, keys, strict=True):
            part = self.rows
            for column, value in key.items():
                part = part[part[column].isna() | (part[column] == value)]
            names = [self.name(column, value) for column, value in key.items()]
            panel.set_title(", ".join(filter(None, names)))
            parts[panel] = part
        return picture, parts


def _series(rows: pd.DataFrame, column: str | None) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Each value of the column with its rows, or with no column all the rows."""
    if column is not None:
        yield from rows.groupby(column, sort=False, dropna=False)
    elif len(rows):
        yield None, rows


def _check_one_value_each(rows: pd.DataFrame, x: str) -> None:
    """Refuse to draw as one series what is really several."""
    repeated = rows[rows.duplicated(x, keep=False)]
    if len(repeated):
        same_x = repeated[repeated[x] == repeated[x].iloc[0]]
        differing = [name for name in same_x if same_x[name].astype(str).nunique() > 1]
        raise ValueError(
            f"One series has several rows at the same {x}, which differ in {differing}. "
            "Give each setting to `colour`, `dashes` or `panel`, or average over it."
        )


def _places(rows: pd.DataFrame, x: str, ticks: list[Any] | None) -> pd.Series:
    """Where the rows stand on the x axis: at their values, or at their places among `ticks`."""
    return rows[x].astype(object).map(ticks.index) if ticks else rows[x].astype(float)


def _set_ticks(panel: Axes, table: _Table, x: str, ticks: list[Any]) -> None:
    names = [table.tick(x, value) for value in ticks]
    panel.set_xticks(range(len(ticks)), names, parse_math=False)


def _line(panel: Axes, rows: pd.DataFrame, y: str, places: pd.Series, look: dict[str, Any]) -> None:
    """A line through the column `y`, in a band if that is ``value`` and has an interval."""
    if y == "value" and "low" in rows:
        figures.band(panel, places.tolist(), rows, **look)
    else:
        panel.plot(places, rows[y].astype(float), **look)


def lines(
    rows: pd.DataFrame,
    x: str,
    y: str = "value",
    *,
    colour: str | None = None,
    dashes: str | None = None,
    panel: str | Sequence[str] | None = None,
    markers: bool = False,
    evenly: bool = False,
    words: Words | None = None,
    onto: Axes | None = None,
    **layout: Any,
) -> tuple[Figure, list[Axes]]:
    """Draw lines with their bands, and published values as crosses of the same colours.

    Args:
        rows: A tidy table.
        x: The column for the x axis.
        y: The column of the numbers. Only ``value`` gets a band.
        colour: The setting that the colours show. An architecture or a share of random labels has
            the colour that it has throughout the book.
        dashes: The setting that the kinds of line show.
        panel: The settings that get a panel for each of their values.
        markers: Whether to mark the points of each line.
        evenly: Whether to space the values of `x` evenly, as suits 0, 0.0001 and 0.003.
        words: For any of those settings, the words for its values.
        onto: A panel to draw on, in place of a new figure.
        layout: Options of `figures.panels`, such as ``columns``, ``height`` and ``sharey``.

    Returns:
        The figure and its panels. Add to them, label the axes, and call `figures.legend`.
    """
    table = _Table(rows.dropna(subset=y), words or {})
    ticks = sorted(table.values(x)) if evenly else None
    picture, parts = table.panels(_columns(panel), onto, layout)
    for axes, part in parts.items():
        for value, series in _series(part[~_published(part)], colour):
            look = table.look(colour, value)
            if not markers:
                look["marker"] = ""
            for kind, line in _series(series.sort_values(x, kind="stable"), dashes):
                _check_one_value_each(line, x)
                if dashes:
                    look["linestyle"] = _DASHES[table.values(dashes).index(kind) % len(_DASHES)]
                _line(axes, line, y, _places(line, x, ticks), look | {"label": ""})
        for value, marks in _series(part[_published(part)], colour):
            shade = "black" if pd.isna(value) else table.look(colour, value)["color"]
            cross: dict[str, Any] = figures.PUBLISHED | {"color": shade, "label": ""}
            axes.plot(_places(marks, x, ticks), marks[y].astype(float), **cross)
        if ticks:
            _set_ticks(axes, table, x, ticks)
    _name_the_lines(next(iter(parts)), table, colour, dashes, markers=markers)
    return picture, list(parts)


def _name_the_lines(
    panel: Axes, table: _Table, colour: str | None, dashes: str | None, *, markers: bool
) -> None:
    """Give the legend an entry for each colour, each kind of line, and the published values."""
    is_published = _published(table.rows)
    for value in table.values(colour) if colour else ():
        look = table.look(colour, value)
        panel.plot([], **(look if markers else look | {"marker": ""}))
    if dashes and table.rows[~is_published][dashes].nunique() > 1:
        for kind in table.rows[~is_published][dashes].unique():
            style = _DASHES[table.values(dashes).index(kind) % len(_DASHES)]
            panel.plot([], linestyle=style, color=figures.GREY, label=table.name(dashes, kind))
    if is_published.any():
        if colour is None:
            panel.plot([], color=figures.BLUE, label="ours")
        cross: dict[str, Any] = figures.PUBLISHED
        panel.plot([], **cross)


def points(
    rows: pd.DataFrame,
    x: str,
    y: str = "value",
    *,
    colour: str | None = None,
    panel: str | Sequence[str] | None = None,
    words: Words | None = None,
    onto: Axes | None = None,
    **layout: Any,
) -> tuple[Figure, list[Axes]]:
    """Draw points with their intervals, side by side at each value of the setting `x`.

    A published value is a black dash, joined to our point. The arguments are those of `lines`.
    """
    table = _Table(rows.dropna(subset=y), words or {})
    ticks = table.values(x)
    order = table.values(colour) if colour else [None]
    step = min(_WIDEST_STEP, _SLOT / len(order))
    picture, parts = table.panels(_columns(panel), onto, layout)
    for axes, part in parts.items():
        for value, series in _series(part, colour):
            shift = step * (order.index(value) - (len(order) - 1) / 2) if value in order else 0
            placed = series.assign(place=_places(series, x, ticks) + shift)
            ours = placed[~_published(placed)]
            if len(ours):
                _check_one_value_each(ours, x)
                _points(axes, ours, y, table.look(colour, value))
            _published_dashes(axes, placed[_published(placed)], ours, y)
        _set_ticks(axes, table, x, ticks)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    if _published(table.rows).any():
        dash: dict[str, Any] = figures.PUBLISHED | _PUBLISHED_DASH
        list(parts)[-1].plot([], **dash)
    return picture, list(parts)


def _points(panel: Axes, rows: pd.DataFrame, y: str, look: dict[str, Any]) -> None:
    if y == "value" and "low" in rows:
        ends = rows[["low", "high"]].astype(float)
        panel.vlines(rows.place, ends.low, ends.high, color=look["color"])
    panel.plot(rows.place, rows[y].astype(float), linestyle="", **look)


def _published_dashes(panel: Axes, theirs: pd.DataFrame, ours: pd.DataFrame, y: str) -> None:
    if theirs.empty:
        return
    pairs = theirs[["place", y]].merge(ours[["place", y]], on="place").to_numpy(float)
    places, published, measured = pairs.T
    panel.vlines(places, published, measured, color="#ccc", zorder=0)
    dash: dict[str, Any] = figures.PUBLISHED | _PUBLISHED_DASH | {"label": ""}
    panel.plot(theirs.place, theirs[y].astype(float), **dash)
