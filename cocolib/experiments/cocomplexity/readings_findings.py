"""The findings of the chapter ``cocomplexity/readings``."""

import numpy as np
import pandas as pd

from cocolib.experiments.cocomplexity.invariance_findings import TABLE_1
from cocolib.experiments.cocomplexity.readings import CHOICES
from cocolib.experiments.cocomplexity.shared.comparisons import ORDERINGS
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, NotRun, Status, Verdict, whole_record
from cocolib.workflow.results.records import Run

READING = [*CHOICES, "signed", "size"]
"""The columns that make up a reading."""


def cells(run: Run) -> pd.DataFrame:
    """Each reading's cells, with the published value. `again` marks the second run of one."""
    rows, printed = run.table, TABLE_1
    places = zip(rows.dataset, rows["transform"], rows.architecture, strict=True)
    return rows.assign(
        norm=np.where(rows.balanced, "fitted", "unfitted"),
        again=rows.seed != run.parameters["seed"],
        published=[
            printed.get(d.removesuffix("-sample"), {}).get(t, {}).get(a, np.nan)
            for d, t, a in places
        ],
    )


def distances(run: Run) -> pd.DataFrame:
    """For each reading, nearest first: its distance, and whether each published ordering holds."""
    keys, rows = ["again", "dataset", *READING], cells(run)
    table = rows.assign(distance=(rows.value - rows.published).abs()).groupby(keys)[["distance"]]
    wide, table = rows.pivot_table("value", [*keys, "transform"], "architecture"), table.mean()
    orders: dict[str, pd.Series] = {}
    for first, second in ORDERINGS:
        if first in wide and second in wide:
            gaps = (wide[first] - wide[second]).dropna().unstack("transform")
            orders |= {f"{first} < {second}, {name}": gaps[name] < 0 for name in gaps}
    holds = pd.DataFrame(orders, index=table.index)
    table = table.join(holds).assign(hold=holds.sum(axis=1), orderings=len(orders))
    return table.reset_index().sort_values("distance", kind="stable", ignore_index=True)


def describe(reading: pd.Series) -> str:
    words = [reading[name] for name in CHOICES]
    return ", ".join([*words, "signed" if reading.signed else "unsigned", f"m = {reading['size']}"])


def nearest_again(run: Run) -> pd.DataFrame:
    """The second run of the grid's nearest reading, with a row for each data set."""
    table = distances(run)
    return table[table.again].merge(table[~table.again].head(1)[READING])


@claim(
    "another-reading",
    title="Ours",
    says="the nearest of our readings of the paper's open choices gives its Table 1",
    expected="false at this size",
)
def judge_another_reading(found: Verdict) -> Status:
    again = nearest_again(run := whole_record("readings")).set_index("dataset")
    if "stl10" not in again.index:
        raise NotRun("The nearest reading has not been run again on STL-10.")
    grid, test = distances(run).query("not again"), again.loc["stl10"]
    found[f"The nearest of {len(grid)} readings on MNIST"] = describe(grid.iloc[0])
    found["Its mean distance from the published MNIST cells"] = f"{grid.distance.iloc[0]:.3f}"
    found["Its mean distance from those of STL-10, with new networks"] = f"{test.distance:.3f}"
    found["Published orderings that it keeps on STL-10"] = f"{test.hold} of {test.orderings}"
    found["Size"] = f"for the grid, {run.size}"
    return verdicts.holds(int(test.distance <= CLOSE) + int(test.hold == test.orderings), 2)
