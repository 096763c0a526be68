"""The findings of the chapter ``cocomplexity/dissociation``."""

import numpy as np
import pandas as pd

from cocolib.cocomplexity import bounds
from cocolib.experiments.cocomplexity.shared.comparisons import judge_values, spreads
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.tables import over_replicates
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

TABLE_2 = {
    "mnist": {"mlp": 0.4415, "cnn": 0.44, "se-cnn": 0.438, "re-cnn": 0.438},
    "stl10": {"mlp": 0.4295, "cnn": 0.436, "se-cnn": 0.4375, "re-cnn": 0.43},
}
"""Dissociation by data set and architecture: Table 2 of "Co-complexity"."""
TABLE_3 = {
    "mnist": {"mlp": 0.4492, "cnn": 0.4589, "se-cnn": 0.4479, "re-cnn": 0.4472},
    "stl10": {"mlp": 0.4352, "cnn": 0.4465, "se-cnn": 0.4405, "re-cnn": 0.457},
}
"""Anchored dissociation by data set and architecture: Table 3 of "Co-complexity"."""
PUBLISHED = {"table-2": TABLE_2, "table-3": TABLE_3}


def tables_2_and_3(run: Run, *, controls: bool = False) -> pd.DataFrame:
    """Dissociation at the run's own m, plain and anchored, beside the published values.

    The `controls` are the rows that ``balanced_images`` adds.
    """
    rows = run.table.query("pairs == m")
    rows = rows if controls or "images" not in rows else rows[rows.images.isna()]
    cells = over_replicates(rows, ["dataset", "balanced", "anchored", "architecture"])
    cells["published"] = [
        (TABLE_3 if flag else TABLE_2).get(d.removesuffix("-sample"), {}).get(a, np.nan)
        for flag, d, a in zip(cells.anchored, cells.dataset, cells.architecture, strict=True)
    ]
    return cells


def _dissociation(found: Verdict, anchored: bool) -> Status:
    cells = tables_2_and_3(run := whole_record("dissociation"))
    status = judge_values(found, cells[cells.anchored == anchored])
    ceiling = bounds.proposition_1(run.parameters["n_networks"], m=run.parameters["m"])
    found["The most that so many networks, drawn in advance, can give"] = f"{ceiling:.3f}"
    found.qualifier = "impossible at the stated size" if cells.published.min() > ceiling else ""
    return status


@claim(
    "table-2",
    title="Table 2",
    says="its values of dissociation",
    expected="not reproduced (impossible at the stated size)",
)
def judge_table_2(found: Verdict) -> Status:
    return _dissociation(found, anchored=False)


@claim(
    "table-3",
    title="Table 3",
    says="its values of anchored dissociation",
    expected="not reproduced (impossible at the stated size)",
)
def judge_table_3(found: Verdict) -> Status:
    return _dissociation(found, anchored=True)


@claim(
    "dissociation-alike",
    title="Tables 2 and 3",
    says="all architectures have about the same dissociation",
    expected="mixed (it depends on the initialisation)",
)
def judge_dissociation_alike(found: Verdict) -> Status:
    cells, alike = tables_2_and_3(whole_record("dissociation"), controls=True), []
    if not cells.balanced.any():
        raise verdicts.NotRun("The record of `dissociation` has no balanced networks.")
    for kind, flag in ("default", False), ("balanced", True):
        rows = spreads(cells, "anchored", balanced=flag)
        share = span(rows.spread / rows.level, ".0%")
        found[f"Range over the architectures, with {kind} networks"] = f"{share} of their mean"
        alike.append(rows.spread <= 0.1 * rows.level)
    found["The published range"] = "at most 5% of the mean"
    found["The range that we call alike"] = "at most 10% of the mean"
    if alike[0].sum() != alike[1].sum():
        found.qualifier = "it depends on the initialisation"
    return verdicts.reproduced(int(pd.concat(alike).sum()), sum(map(len, alike)))
