"""Figure 3 and its verdict: the chapter ``cocomplexity/generators``."""

from typing import Any

import numpy as np
import pandas as pd

from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

FIGURE_3: dict[str, Any] = {"correlation": {"10": 0.982, "100": 0.976}, "gap": [0.006, 0.089]}
"""From appendix B.3 of "Co-complexity": the correlation at each m, and the range of the gaps."""
PUBLISHED = {"figure-3": FIGURE_3}

_PUBLISHED_WIDTHS = {2, 4, 8, 16, 32}
_PUBLISHED_SIZES = {10, 100}
_CHOICES = ["balanced", "fit", "dimension"]  # those that we make where the paper is silent
_NORMAL_QUANTILE = 1.96  # of a 95% interval


def _trend(series: pd.DataFrame) -> dict[str, float | bool]:
    """How the gap changes along one series, whose rows are in the order of their widths."""
    gaps = series.value
    errors = series.stderr.astype(float)
    rise = gaps.iloc[-1] - gaps.iloc[0]
    error_of_rise = np.hypot(errors.iloc[0], errors.iloc[-1])
    correlation = gaps.corr(series.width**0.5) if gaps.nunique() > 1 else np.nan
    return {
        "correlation": correlation,
        "rise": rise,
        "rises": bool(rise > _NORMAL_QUANTILE * error_of_rise),
    }


def trends(run: Run) -> pd.DataFrame:
    """A row for each setting, with the gap's ``correlation`` with sqrt(H) and its ``rise``.

    The rise is the gap at the largest H less that at the least. The gap ``rises`` if that exceeds
    1.96 standard errors.
    """
    settings = [*_CHOICES, "m"]
    rows = []
    for key, series in run.table.groupby(settings):
        rows.append(dict(zip(settings, key, strict=True)) | _trend(series))
    return pd.DataFrame(rows)


def side_effects(run: Run) -> pd.DataFrame:
    """The share of the smaller class and the training error, at the largest m and the first fit."""
    rows = run.table
    is_shown = (rows.m == rows.m.max()) & (rows.fit == run.parameters["fits"][0])
    columns = [*_CHOICES, "m", "width", "minority", "train_error"]
    return rows.loc[is_shown, columns].reset_index(drop=True)


def _our_rows(run: Run) -> pd.DataFrame:
    """The mean gap at each point, and the three summaries of those that the paper prints."""
    gaps = run.table[[*_CHOICES, "m", "width", "value", "stderr", "low", "high"]]
    correlations = trends(run).rename(columns={"correlation": "value"})
    by_choice = gaps.groupby(_CHOICES, as_index=False).value
    parts = [
        gaps.assign(quantity="gap"),
        correlations[[*_CHOICES, "m", "value"]].assign(quantity="correlation"),
        by_choice.min().assign(quantity="least_gap"),
        by_choice.max().assign(quantity="largest_gap"),
    ]
    return pd.concat(parts, ignore_index=True).astype({"m": "Int64", "width": "Int64"})


def _published_rows() -> pd.DataFrame:
    """The paper's summaries. It has no control, and gives neither its fit nor its dimension."""
    least, largest = FIGURE_3["gap"]
    rows = [("correlation", int(m), value) for m, value in FIGURE_3["correlation"].items()]
    extremes = [("least_gap", None, least), ("largest_gap", None, largest)]
    table = pd.DataFrame([*rows, *extremes], columns=["quantity", "m", "value"])
    return table.astype({"m": "Int64"}).assign(balanced=False)


def _has_published_grid(run: Run) -> bool:
    """Whether a run has the widths and the sizes that the paper's summaries are taken over."""
    has_widths = set(run.parameters["widths"]) == _PUBLISHED_WIDTHS
    return has_widths and set(run.parameters["m"]) == _PUBLISHED_SIZES


FIGURE_3_ITEM = Item(
    name="cocomplexity-figure-3",
    shows="the gap of a linear classifier, against the width of the network that makes the labels",
    claims=["figure-3"],
    settings=["quantity", *_CHOICES, "m", "width"],
    ours=_our_rows,
    published=_published_rows,
    comparable=_has_published_grid,
)


@claim(
    "figure-3",
    title="Figure 3",
    says="the gap rises with the generator's width",
    expected="reproduced (equal classes remove 81% of the rise)",
)
def judge_figure_3(found: Verdict) -> Status:
    """The gap must rise in every setting, with the labels as drawn. The control is evidence."""
    rows = trends(whole_record("generators"))
    plain = rows[~rows.balanced]
    control = rows[rows.balanced]
    found["Settings in which the gap rises"] = f"{plain.rises.sum()} of {len(plain)}"
    found["Its correlation with the root of the width, by setting"] = span(plain.correlation, ".2f")
    still_rising = f"{control.rises.sum()} of {len(control)}"
    found["Settings in which it still rises with the classes held at one half each"] = still_rising
    if plain.rises.all():
        removed = 1 - control.rise.sum() / plain.rise.sum()
        found["Share of the total rise that this control removes"] = f"{removed:.0%}"
        found.qualifier = f"equal classes remove {removed:.0%} of the rise"
    return verdicts.reproduced(int(plain.rises.sum()), len(plain))
