"""Figures that compare measures, with a row for each."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cocolib.workflow.report import figures

_MARKERS = "os^D"
_SLOT = 0.55  # of the distance between two measures, for the series of one of them
_COLOUR_LIMIT = 1.5  # beyond any τ, so that every cell stays light enough for its text


def intervals(panel: Axes, rows: pd.DataFrame, names: Mapping[str, str], series: pd.Series) -> None:
    """Draw each ``value`` on a horizontal line from ``low`` to ``high``.

    Args:
        panel: Where to draw.
        rows: A tidy table, whose values of ``measure`` go down the panel in their order.
        names: The words for each measure.
        series: For each row, the words for its series in the legend.
    """
    measures = rows.measure.unique().tolist()
    groups = rows.groupby(series, sort=False)
    for index, (label, group) in enumerate(groups):
        shift = _SLOT * (index - (len(groups) - 1) / 2) / len(groups)
        heights = group.measure.map(measures.index) + shift
        colour = figures.PALETTE[index % len(figures.PALETTE)]
        marker = _MARKERS[index % len(_MARKERS)]
        panel.hlines(heights, group.low, group.high, color=colour)
        panel.plot(group.value, heights, marker, color=colour, label=label)
    panel.set_yticks(range(len(measures)), [names[measure] for measure in measures])
    panel.set_ylim(len(measures) - 0.5, -0.5)


def tau_table(rows: pd.DataFrame, names: Mapping[str, str], axes: Mapping[str, str]) -> Figure:
    """Draw values of τ as a coloured table, in which a missing value is a dash.

    Args:
        rows: A tidy table, with a ``value`` for each ``measure`` and ``axis``.
        names: The words for each measure.
        axes: The words for each axis. Any other keeps its name.
    """
    taus = rows.pivot(index="measure", columns="axis", values="value")
    taus = taus.loc[rows.measure.unique().tolist(), rows.axis.unique().tolist()]
    values = taus.to_numpy(float)

    picture, (panel,) = figures.panels(height=2.7)
    shades = np.nan_to_num(values)
    panel.imshow(shades, cmap="RdBu", vmin=-_COLOUR_LIMIT, vmax=_COLOUR_LIMIT, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else f"{value:z.2f}"
        panel.text(column, row, text, ha="center", va="center", color=figures.DARK)

    headings = [axes.get(axis, axis).replace(" ", "\n") for axis in taus.columns]
    panel.set_xticks(range(len(headings)), headings, fontsize="small")
    panel.set_yticks(range(len(taus)), [names[measure] for measure in taus.index])
    panel.xaxis.tick_top()
    panel.spines[:].set_visible(False)
    return picture
