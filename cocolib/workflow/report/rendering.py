"""One Matplotlib figure as a reader needs it: as a file, for a phone, and in the dark."""

import io
import re
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from cocolib.workflow.report import figures

_PHONE_INCHES = 4.6
_PHONE_GAP = 0.08  # keeps a panel's title apart from the label above it
_MOST_STACKED = 4  # more panels in a row than this make a grid, which a phone shows as it is
# What black, a light grey and white become on a dark page. Thin lines need the light grey lifted.
_NIGHT_GREYS = {0x00: 0xE0, 0xDD: 0x50, 0xFF: 0x16}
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
    grey = round(np.interp(red, list(_NIGHT_GREYS), list(_NIGHT_GREYS.values())))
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
    picture.set_layout_engine("constrained", hspace=_PHONE_GAP)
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
