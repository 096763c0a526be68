"""Pictures that several chapters of theory draw: grids of signs, and bounds beside the truth."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from cocolib.experiments.theory.shared.sizes import TRUTH, side_by_side
from cocolib.workflow.report import figures, plots

# The colours of tiles. A dark page reverses PLAIN, which is a true grey, and keeps the others.
PLUS = "#a9cfe6"
MINUS = "#f6d9a0"
MARKED = "#8fd3bd"
PLAIN = "#e6e6e6"

_TILES = {"+": PLUS, "-": MINUS, "✓": MARKED, "✗": "#f0b091", "±": "#e8c2d8"}


def _tile(panel: Axes, x: int, y: int, text: str, colour: str | None) -> None:
    """Write in one place of a grid, on a tile if it has a colour."""
    if colour:
        panel.add_patch(Rectangle((x - 0.46, y - 0.43), 0.92, 0.86, facecolor=colour))
    ink = "black" if colour in (None, PLAIN) else figures.DARK
    panel.text(x, y, text.replace("-", "−"), color=ink, ha="center", va="center")


def _grid(panel: Axes, rows: Sequence[Any], columns: Sequence[Any], **labels: str) -> None:
    """Make a panel a grid with these names at its side and its foot, and no frame."""
    panel.set_xticks(range(len(columns)), map(str, columns))
    panel.set_yticks(range(len(rows)), map(str, rows))
    panel.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5), **labels)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)


def _symbol(entry: Any) -> str:
    """The sign of a number. A string stands for itself."""
    if isinstance(entry, str):
        return entry
    return "+" if entry > 0 else "-"


def signs(
    panel: Axes,
    rows: Mapping[Any, Sequence[Any]],
    columns: Sequence[Any] | None = None,
    *,
    tiles: Mapping[str, str] | None = None,
    xlabel: str = "point",
    **labels: str,
) -> None:
    """Draw named rows of signs as tiles.

    Args:
        panel: Where to draw.
        rows: For each name, a string such as ``"++--"``, or a list of numbers and strings.
        columns: The names of the columns. By default they are numbered from 0.
        tiles: Colours for more symbols than the signs, ``±``, ``✓`` and ``✗``. Others get no tile.
        xlabel: What a column is.
        labels: The panel's ``title`` and ``ylabel``.
    """
    colours = _TILES | dict(tiles or {})
    for y, row in enumerate(rows.values()):
        for x, symbol in enumerate(map(_symbol, row)):
            _tile(panel, x, y, symbol, colours.get(symbol))
    if columns is None:
        columns = range(max(map(len, rows.values())))
    _grid(panel, list(rows), columns, xlabel=xlabel, **labels)


def round_of_flips(
    panel: Axes, answers: Mapping[str, Any], flips: Any, columns: Sequence[Any], **labels: Any
) -> None:
    """Draw coin flips over each function's answers and its score, with the best one framed."""
    scores = {name: int(row @ flips) for name, row in answers.items()}
    rows = {"coin flips": flips, "": []}
    for name, row in answers.items():
        rows[name] = [*row, f"{scores[name]}/{len(flips)}"]
    signs(panel, rows, [*columns, "score"], **labels)

    best = list(rows).index(max(scores, key=scores.__getitem__))
    frame = Rectangle((-0.5, best - 0.5), len(flips) + 1, 1, fill=False, clip_on=False)
    frame.set(edgecolor=figures.RED, linewidth=2)
    panel.add_patch(frame)


def pairs(panel: Axes, points: Sequence[Any], marked: Any, texts: Any, title: str) -> None:
    """Draw a tile with its text for each pair of points, in colour where it is `marked`."""
    for (y, x), is_marked in np.ndenumerate(marked):
        _tile(panel, x, y, str(texts[y][x]), MARKED if is_marked else PLAIN)
    _grid(panel, points, points, title=title, xlabel="partner z′", aspect="equal")


def orbit_borders(panel: Axes, orbits: Iterable[int]) -> None:
    """Part the columns of a grid by a dashed line wherever the next point is in another orbit."""
    for last in np.flatnonzero(np.diff(list(orbits))):
        panel.axvline(last + 0.5, color=figures.RED, linestyle="--", linewidth=2.5)


def bars_under_bounds(panel: Axes, rows: pd.DataFrame, words: Mapping[str, str]) -> None:
    """Draw the first quantity of `words` as grey bars against m, and the others as lines."""
    bounded, *bounds = words
    bars = rows[rows.quantity == bounded]
    panel.bar(bars.m, bars.value, color="#ccc", label=words[bounded])
    lines = rows[rows.quantity.isin(bounds)]
    plots.lines(lines, "m", colour="quantity", markers=True, words={"quantity": words}, onto=panel)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(xlabel="sample size m", xlim=(bars.m.min() - 0.6, bars.m.max() + 0.6))


def bounds_beside_truth(panel: Axes, rows: pd.DataFrame, words: Mapping[str, str]) -> None:
    """Draw a table of `sizes.bounds_and_truth`, with a cross wherever a bound fails.

    `words` has the legend's words for each bound's name.
    """
    (delta,) = rows.delta.unique()
    meaning = f"the truth: exceeded with probability ≤ {delta:g}"
    bars_under_bounds(panel, rows, {TRUTH: meaning, **words})
    truth = rows.m.map(side_by_side(rows)[TRUTH])
    failing = rows[rows.value < truth]
    if len(failing):
        panel.scatter(failing.m, failing.value, 70, "black", marker="x", zorder=3, label="fails")


def refutation(
    panel: Axes, rows: pd.DataFrame, words: Mapping[str, str], *, x: str = "m", shaded: str = ""
) -> None:
    """Draw a quantity and a claimed bound on it, and shade where the bound is the lower.

    Args:
        panel: Where to draw.
        rows: A tidy table with the columns `x`, ``quantity`` and ``value``.
        words: The legend's words for the quantity that is bounded, and then for the bound.
        x: The column for the x axis.
        shaded: The legend's words for the shading.
    """
    values = side_by_side(rows, x)
    truth_name, bound_name = words
    truth = values[truth_name]
    bound = values[bound_name]
    panel.plot(truth, color="black", label=words[truth_name])
    panel.plot(bound, color=figures.RED, linestyle="--", label=words[bound_name])
    shade: dict[str, Any] = {"color": figures.RED, "alpha": 0.2, "linewidth": 0, "label": shaded}
    panel.fill_between(values.index, truth, bound, where=truth > bound, interpolate=True, **shade)
