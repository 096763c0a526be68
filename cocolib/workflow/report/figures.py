"""The book's look: one colour, marker and name for each architecture, and common plots."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, MaxNLocator, NullLocator

from cocolib.workflow.report.names import NAMES

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PINK = "#CC79A7"
GREY = "#666"
PALETTE = BLUE, ORANGE, GREEN, RED, PINK, GREY

# For marks on a colour or a bitmap. True greys are reversed on a dark page, and these are not.
DARK = "#000001"
LIGHT = "#fffffe"

PUBLISHED = {"color": "black", "marker": "x", "linestyle": "", "label": "published", "zorder": 3}

# Black and grey are left out, since they mark published values.
_BOOKS_COLOURS = {"mlp": BLUE, "cnn": ORANGE, "se-cnn": GREEN, "re-cnn": RED, "re-cnn-exact": PINK}
_OTHER_COLOURS = "#8A5CD6", "#56B4E9", "#999933", "#B0356B", "#A6761D", "#44AA99"
_ARCHITECTURE_MARKERS = "os^DvPX*<"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


# In the order of their markers. Any other architecture joins when it is first drawn.
_drawn = list(_BOOKS_COLOURS)


def style(architecture: str) -> dict[str, Any]:
    """Keywords that draw an architecture as it appears throughout the book.

    Any but the book's five gets a colour that none of them has.
    """
    if architecture not in _drawn:
        _drawn.append(architecture)
    index = _drawn.index(architecture)
    other_colour = _OTHER_COLOURS[(index - len(_BOOKS_COLOURS)) % len(_OTHER_COLOURS)]
    return {
        "color": _BOOKS_COLOURS.get(architecture, other_colour),
        "marker": _ARCHITECTURE_MARKERS[index % len(_ARCHITECTURE_MARKERS)],
        "label": NAMES[architecture],
    }


def noise(share: float) -> dict[str, Any]:
    """Keywords that draw a share of random labels as it appears throughout the book."""
    colour = {0.0: BLUE, 0.25: GREEN, 0.5: ORANGE, 0.75: PINK, 1: RED}.get(share, GREY)
    return {"color": colour, "label": f"{share:.0%} random" if share else "true labels"}


def panels(
    count: int = 1, *, columns: int = 2, height: float = 2.7, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, with `count` axes in rows of `height` inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(7.2, rows * height + 0.4), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    for panel in axes[:count]:
        panel.set_prop_cycle(color=PALETTE)
        panel.spines[["top", "right"]].set_visible(False)
        panel.title.set_parse_math(False)  # titles and legends may hold the user's names
    return figure, axes[:count]


def _plain_number(value: float, _: float) -> str:
    """A tick's label: the number in full, or as a power of ten if it is long."""
    if 1e-4 <= value < 1e6:
        return f"{value:,g}"
    factor, _times, power = f"{value:.2e}".partition("e")
    exponent = str(int(power)).translate(_SUPERSCRIPTS)
    return f"{float(factor):g}×10{exponent}".removeprefix("1×")


def _plain_ticks(axis: Axis) -> None:
    """On a log scale, 0.01 and 1,000 read more easily than powers, and draw much faster."""
    if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
        low, high = sorted(axis.get_view_interval())
        if high < 4 * low:
            axis.set_major_locator(MaxNLocator(4))
        elif high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 20 * low else (1, 3)))
        axis.set_major_formatter(_plain_number)
        axis.set_minor_locator(NullLocator())


def restyle(figure: Figure) -> None:
    """Put the book's titles, ticks, marks and legends in place of Matplotlib's."""
    legends = list(figure.legends)
    lines: list[Any] = []
    for axes in figure.axes:
        axes.title.set_fontsize("medium")
        _plain_ticks(axes.xaxis)
        _plain_ticks(axes.yaxis)
        legends += filter(None, [axes.get_legend()])
        lines += axes.lines
    for key in legends:
        key.set_frame_on(False)
        lines += key.get_lines()
    for line in lines:
        if line.get_marker() != "_":  # a dash has to be wider than a dot
            line.set_markersize(min(line.get_markersize(), 4.5))


def save(figure: Figure, file: Any, **options: Any) -> None:
    """Write a figure in the book's style. The options are those of ``savefig``."""
    restyle(figure)
    figure.savefig(file, facecolor="white", **options)


def labelled(figure: Figure) -> dict[str, Any]:
    """Each label once, with the first mark that has it."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        for label, handle in zip(labels, handles, strict=True):
            entries.setdefault(label, handle)
    return entries


def legend(figure: Figure, *, columns: int = 5) -> None:
    """One legend above the panels, naming each label once. With no label there is no legend."""
    entries = labelled(figure)
    if entries:
        key_above(figure, entries, columns)


def key_above(figure: Figure, entries: Mapping[str, Any], columns: int) -> None:
    """A legend above the panels, from a mark for each label."""
    place: dict[str, Any] = {"loc": "outside upper center", "ncols": columns}
    key = figure.legend(list(entries.values()), list(entries), **place)
    for text in key.get_texts():
        text.set_parse_math(False)


def band(axes: Axes, x: Sequence[float], rows: Any, **options: Any) -> None:
    """A line through ``rows.value``, shaded from ``rows.low`` to ``rows.high``."""
    (line,) = axes.plot(x, rows["value"], **options)
    low = rows["low"].astype(float)
    high = rows["high"].astype(float)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
