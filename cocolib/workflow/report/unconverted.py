# UNCONVERTED: this whole module, and each line elsewhere that is marked so.
"""The call forms of chapters that give neither a shown run nor a tidy table."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from cocolib.workflow.report import shown
from cocolib.workflow.report.outputs import Facts
from cocolib.workflow.report.rendering import _label
from cocolib.workflow.results import records
from cocolib.workflow.results.records import Run

_ORIGIN = re.compile(r"((?:Recorded run|This run|Published)(?: \(.*?\))?)(?:[.:,] |\.?$)(.*)", re.S)
_ORIGINS = {"Recorded": "recorded", "This": "this run", "Published": "published"}


def titled(facts: Facts) -> Facts:
    """The facts, with the title and the origin that the start of the caption gives."""
    found = _ORIGIN.fullmatch(facts.caption)
    if not found:
        return facts
    title, rest = found.groups()
    if re.match(r"[a-z]{2}", rest):  # a word, where a single letter would be a symbol
        rest = rest[0].upper() + rest[1:]
    return dataclasses.replace(facts, title=title, caption=rest, origin=_ORIGINS[title.split()[0]])


def runs(run: Run) -> Iterator[tuple[str, Run]]:
    """The recorded runs, largest first, and then this one: each with a label, to draw alike."""
    loaded = [records.load(run.experiment, paper=paper) for paper in (True, False)]
    recorded = [each for each in loaded if each is not None]
    for each in recorded:
        yield f"Recorded run ({each.size})", each
    if not recorded:
        display(Markdown("*This experiment has no recorded run.*"))

    diverged = run.table.diverged.sum() if "diverged" in run.table else 0
    if diverged:
        total = len(run.units)
        words = f"**{diverged} of this chapter's {total} runs diverged.** Try a smaller `lr`."
        display(Markdown(words))
        if diverged == total:
            return
    yield f"This run ({run.size})", run


def opening(pairs: Sequence[tuple[str, Run]]) -> list[tuple[str, Run]]:
    """Those of `runs` to draw at the top: the first, and before it this run if it was edited."""
    label, run = pairs[-1]
    if len(pairs) > 1 and label.startswith("This run") and shown.is_edited(run):
        return [pairs[-1], pairs[0]]
    return [pairs[0]]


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


def numbers_of_frames(name: str, frames: Any) -> pd.DataFrame:
    """What each frame of a slider draws."""
    tables = [numbers(picture).assign(**{name: key}) for key, picture in frames.items()]
    return pd.concat(tables, ignore_index=True)
