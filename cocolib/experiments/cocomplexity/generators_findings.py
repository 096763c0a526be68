"""The findings of the chapter ``cocomplexity/generators``."""

import numpy as np
import pandas as pd

from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

FIGURE_3 = {"correlation": {"10": 0.982, "100": 0.976}, "gap": [0.006, 0.089]}
"""From Figure 3 of "Co-complexity": the correlation for each m, and the least and largest gap."""
PUBLISHED = {"figure-3": FIGURE_3}


def trends(run: Run) -> pd.DataFrame:
    """For each setting of Figure 3: the gap's correlation with sqrt(H), and its rise."""
    keys, rows = ["balanced", "fit", "dimension", "m"], []
    for key, series in run.table.groupby(keys):
        first, last = series.iloc[0], series.iloc[-1]
        varies = series.value.nunique() > 1
        rise, error = last.value - first.value, np.hypot(*series.stderr.astype(float).iloc[[0, -1]])
        correlation = series.value.corr(series.width**0.5) if varies else np.nan
        found = {"correlation": correlation, "rise": rise, "rises": bool(rise > 1.96 * error)}
        rows.append(dict(zip(keys, key, strict=True), first=first.value, last=last.value) | found)
    return pd.DataFrame(rows)


@claim(
    "figure-3",
    title="Figure 3",
    says="the gap grows as the square root of the generator's width",
    expected="reproduced (the direction)",
)
def judge_figure_3(found: Verdict) -> Status:
    rows = trends(whole_record("generators"))
    plain, control = rows[~rows.balanced], rows[rows.balanced]
    found["Settings in which the gap rises"] = f"{plain.rises.sum()} of {len(plain)}"
    found["Its correlation with the root of the width, by setting"] = span(plain.correlation, ".2f")
    rising = f"{control.rises.sum()} of {len(control)}"
    found["Settings in which it still rises with the classes held at one half each"] = rising
    if plain.rises.all():
        found["Share of the total rise that this control removes"] = (
            f"{1 - control.rise.sum() / plain.rise.sum():.0%}"
        )
        found.qualifier = "the direction"
    return verdicts.reproduced(int(plain.rises.sum()), len(plain))
