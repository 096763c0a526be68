"""One Matplotlib figure as a reader needs it: as a file, for a phone, in the dark, as numbers."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.ticker import ScalarFormatter

from cocolib.workflow.report import figures

_PHONE_INCHES = 4.6
_MOST_STACKED = 4  # more panels in a row than this make a grid, which a phone shows as it is
_NIGHT_INK = 0xE0  # the grey that black becomes on a dark page
_NIGHT_PAPER = 0x16  # and the one that white becomes
_NIGHT_BLUE = "#3d9fdb"  # the palette's own is too dark there


def file(picture: Figure, kind: str) -> bytes:
    """The figure as an ``svg`` or a ``pdf`` file. The same figure gives the same bytes."""
    engine = picture.get_layout_engine()
    if engine:  # lay it out once, and not by a trial drawing for each file
        figures.restyle(picture)
        engine.execute(picture)
        picture.set_layout_engine(None)
    buffer = io.BytesIO()
    undated = {"Date" if kind == "svg" else "CreationDate": None}
    with matplotlib.rc_context({"svg.hashsalt": "cocolib", "pdf.fonttype": 42}):
        figures.save(picture, buffer, format=kind, dpi=200, metadata=undated)
    return buffer.getvalue()


def _at_night(colour: str) -> str | None:
    """What a colour of six hex digits becomes on a dark page, or None if it stays as it is."""
    if f"#{colour}" == figures.BLUE.lower():
        return _NIGHT_BLUE
    red, green, blue = bytes.fromhex(colour)
    if not red == green == blue:
        return None
    grey = round(np.interp(red, (0, 255), (_NIGHT_INK, _NIGHT_PAPER)))
    return "#" + bytes([grey] * 3).hex()


def themed(svg: bytes) -> bytes:
    """An SVG whose greys are reversed on a dark page. Colours and bitmaps stay as they are."""
    night = {"000000": _at_night("000000")}  # text is black without saying so

    def as_variable(match: re.Match[str]) -> str:
        attribute, colour = match.groups()
        replacement = _at_night(colour)
        if replacement is None:
            return match[0]
        night[colour] = replacement
        return f"{attribute}: var(--c{colour}, #{colour})"

    text = re.sub(r"(fill|stroke): #([0-9a-f]{6})", as_variable, svg.decode())
    values = "".join(f"--c{day}: {dark}; " for day, dark in night.items())
    rule = f"@media (prefers-color-scheme: dark) {{svg {{{values}fill: var(--c000000)}}}}"
    return text.replace("</style>", f"{rule}</style>", 1).encode()


def narrowed(picture: Figure) -> bool:
    """Lay the figure out for a phone, one panel below another.

    Returns:
        Whether it was changed. A grid of images is left alone.
    """
    specs = {axes: axes.get_subplotspec() for axes in picture.axes}
    places = {axes: place for axes, place in specs.items() if place is not None}
    if not places:
        return False
    rows, columns = next(iter(places.values())).get_gridspec().get_geometry()
    has_images = not all(axes.axison for axes in places)
    if columns > _MOST_STACKED or (columns > 1 and has_images):
        return False

    height = picture.get_figheight()
    if columns > 1:
        stacked = _stack(picture, places)
        height *= 0.85 * stacked / rows
    height += 0.2 * _narrow_legends(picture)
    picture.set_size_inches(_PHONE_INCHES, height)
    picture.set_layout_engine("constrained")
    return True


def _stack(picture: Figure, places: Mapping[Axes, SubplotSpec]) -> int:
    """Put the panels in one column, each with its own labels. Returns how many rows that takes."""
    cells = list(dict.fromkeys(places.values()))  # twin axes share a cell
    column = picture.add_gridspec(len(cells), 1)
    for axes, place in places.items():
        axes.set_subplotspec(column[cells.index(place)])
        if axes.yaxis.get_ticks_position() != "right":
            axes.tick_params(labelleft=True, labelbottom=True)
        axes.set_ylabel(_label(axes, "y"))
    return len(cells)


def _narrow_legends(picture: Figure) -> int:
    """Redraw the legends in as many columns as a phone has room for. Returns their full rows."""
    rows = 0
    for legend in list(picture.legends):
        legend.remove()
        names = [text.get_text() for text in legend.get_texts()]
        characters = 6 + max(map(len, names), default=0)  # a mark is as wide as six
        columns = max(1, min(3, 48 // characters))
        marks = dict(zip(names, legend.legend_handles, strict=True)) | figures.labelled(picture)
        figures.key_above(picture, {name: marks[name] for name in names}, columns)
        rows += len(names) // columns
    return rows


def _label(axes: Axes, which: str) -> str:
    """The axis's label, or that of a panel which shares the axis."""
    if which == "x":
        labels = [each.get_xlabel() for each in axes.get_shared_x_axes().get_siblings(axes)]
        own = axes.get_xlabel()
    else:
        labels = [each.get_ylabel() for each in axes.get_shared_y_axes().get_siblings(axes)]
        own = axes.get_ylabel()
    return own or next(filter(None, labels), "")


def _categories(axis: Axis) -> dict[int, str]:
    """The names on an axis whose ticks are 0, 1, 2 and so on."""
    ticks = list(axis.get_majorticklocs())
    if isinstance(axis.get_major_formatter(), ScalarFormatter) or ticks != list(range(len(ticks))):
        return {}
    return dict(enumerate(axis.get_major_formatter().format_ticks(ticks)))


@dataclass(frozen=True)
class _Mark:
    """A line, a set of points or bars, or the outline of an interval."""

    kind: str
    colour: Any
    label: Any
    points: Any
    dashes: str = ""

    @property
    def name(self) -> str:
        """Its words in the legend. Matplotlib starts the label of an unnamed mark with _."""
        return "" if str(self.label).startswith("_") else str(self.label or "")


def _marks(axes: Axes) -> Iterator[_Mark]:
    """Each thing that is drawn at data coordinates."""
    owners: dict[Any, Any] = {}
    for group in axes.containers:
        if isinstance(group, BarContainer) and len(group):
            points = np.array([bar.get_center() for bar in group], float)
            points[:, int(group.orientation == "vertical")] = group.datavalues
            yield _Mark("bar", group[0].get_facecolor(), group.get_label(), points)
        else:
            owners |= dict.fromkeys(group.get_children(), group.get_label())
    for line in axes.lines:
        if line.get_transform() == axes.transData:
            label = owners.get(line, line.get_label())
            dashes = f"{line.get_marker()}{line.get_linestyle()}".replace("None", "")
            yield _Mark("line", line.get_color(), label, line.get_xydata(), dashes)
    for each in axes.collections:
        colour = [*each.get_facecolor(), *each.get_edgecolor(), "none"][0]
        label = owners.get(each, each.get_label())
        if isinstance(each, PathCollection):
            yield _Mark("point", colour, label, each.get_offsets())
        elif isinstance(each, LineCollection | PolyCollection):
            for path in each.get_paths():
                yield _Mark("end of interval", colour, label, np.unique(path.vertices, axis=0))


def numbers(picture: Figure) -> pd.DataFrame:
    """What the figure draws, a row for each point. An unnamed mark is named as the legend would."""
    marks = [(axes, mark) for axes in picture.axes for mark in _marks(axes)]
    named = [mark for _, mark in reversed(marks) if mark.name]
    by_colour = {to_hex(mark.colour): mark.name for mark in named}
    by_dashes = {mark.dashes: mark.name for mark in named if mark.dashes and not len(mark.points)}
    rows = []
    for axes, mark in marks:
        guesses = by_colour.get(to_hex(mark.colour)), by_dashes.get(mark.dashes)
        row = {
            "panel": axes.get_title() or picture.axes.index(axes) + 1,
            "series": mark.name or "; ".join(dict.fromkeys(filter(None, guesses))),
            "mark": f"{mark.kind} {mark.dashes}".strip(),
            "x_axis": _label(axes, "x"),
            "y_axis": _label(axes, "y"),
        }
        across, up = _categories(axes.xaxis), _categories(axes.yaxis)
        for x, y in np.asarray(mark.points, float).reshape(-1, 2):
            if np.isfinite([x, y]).all():
                rows.append(row | {"x": across.get(round(x), x), "y": up.get(round(y), y)})
    return pd.DataFrame(rows)
