"""The figure of the book's answer, which its chapter and the first page both show."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cocolib.experiments.certificates import progressive_findings
from cocolib.workflow.report import cells, figures, show
from cocolib.workflow.report.shown import Shown

_BARS = {
    "train_error": ("training error", figures.GREEN),
    "test_error": ("test error", figures.GREY),
    "bound": ("our guarantee", figures.BLUE),
    "norm_bound": ("the norm bound", figures.ORANGE),
}
_THICKNESS = 0.2
_EDGE = 1.12  # where a bar that is longer than the axis is cut


def varied(rows: pd.DataFrame) -> list[str]:
    """Which of the data set and the width take several values in a table of networks."""
    return [name for name in ("dataset", "width") if rows[name].nunique() > 1]


def sized_by_training(shown: Shown) -> Shown:
    """A run of `progressive`, labelled by the size of its networks and not of its simulation."""
    rows = progressive_findings.networks(shown.run)
    words = [
        " and ".join(figures.NAMES[name] for name in rows.dataset.unique()),
        f"{rows['size'].iloc[0]:,} training images",
        "width " + ", ".join(map(str, rows.width.unique())),
    ]
    if shown.run.reduced:
        words.append("reduced")
    return shown.sized(", ".join(words))


def show_errors_and_bounds(shown: Shown) -> None:
    """Show the errors and bounds of the networks in a run of `progressive`, as bars."""
    rows = progressive_findings.networks(shown.run)
    settings = ["dataset", "width", "random_labels"]
    means = rows.groupby(settings, sort=False)[list(_BARS)].mean().reset_index()

    picture, (panel,) = figures.panels(height=0.85 * len(means))
    for index, (column, (label, colour)) in enumerate(_BARS.items()):
        places = means.index + _THICKNESS * (index - (len(_BARS) - 1) / 2)
        _bars(panel, places, means[column], label, colour)
    names = [_row_name(row, varied(means)) for _, row in means.iterrows()]
    panel.set_yticks(means.index, names, parse_math=False)
    panel.set(xlim=(0, 1.4), ylim=(len(means) - 0.5, -0.5), xlabel="error")
    panel.set_xticks([0, 0.25, 0.5, 0.75, 1])
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.spines["bottom"].set_bounds(0, 1)
    figures.legend(picture, columns=4)

    seeds = rows.seed.nunique()
    caption = (
        "The norm paper's network, trained on true and on random labels. Our guarantee is an "
        f"upper bound on its true error, which holds with probability {1 - rows.delta.max():g}. "
        f"Unlike the norm bound, it also uses a reference with {rows.labelled.max():,} true "
        f"labels, and {rows.unlabelled.max():,} unlabelled images. The norm bound is the printed "
        "formula on the pixels that the network sees, and its bars are cut short."
    )
    if seeds > 1:
        caption += f" Bars are means over {seeds} seeds."
    alt = "For each share of random labels, bars for the training and test errors and two bounds."
    show.figure(picture, caption, alt=alt, data=means, run=sized_by_training(shown))


def _bars(panel: Axes, places: pd.Index, values: pd.Series, label: str, colour: str) -> None:
    """Bars with their values at their ends. One that is above 1 ends in an arrow."""
    lengths = values.clip(upper=_EDGE)
    bars = panel.barh(places, lengths, 0.9 * _THICKNESS, color=colour, label=label)
    texts = [f"→ {value:,.0%}" if value > _EDGE else f"{value:.1%}" for value in values]
    panel.bar_label(bars, texts, padding=3, fontsize="small")


def _row_name(row: pd.Series, settings: list[str]) -> str:
    others = [f"{name} {cells.setting(row[name])}" for name in settings]
    return "\n".join([figures.noise(row.random_labels)["label"], *others])
