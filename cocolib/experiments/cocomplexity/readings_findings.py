"""How near each reading comes to Table 1: the chapter ``cocomplexity/readings``.

The rule is in the docstring of ``readings.py``.
"""

import numpy as np
import pandas as pd

from cocolib.experiments.cocomplexity.invariance_findings import published_cells
from cocolib.experiments.cocomplexity.readings import CHOICES
from cocolib.experiments.cocomplexity.shared.comparisons import ORDERINGS
from cocolib.experiments.cocomplexity.shared.published import with_published
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, NotRun, Status, Verdict, whole_record
from cocolib.workflow.results.records import Run

READING = [*CHOICES, "signed", "size"]
"""The columns that make up a reading."""

_KEYS = ["again", "dataset", *READING]


def cells(run: Run) -> pd.DataFrame:
    """Each reading's cells of Table 1, with the ``published`` value where there is one.

    ``again`` marks the second run of the chosen reading. The sample of MNIST is compared with the
    paper's MNIST.
    """
    rows = run.table
    rows["norm"] = np.where(rows.balanced, "fitted", "unfitted")
    rows["again"] = rows.seed != run.parameters["seed"]
    means = rows.groupby([*_KEYS, "transform", "architecture"], sort=False).value.mean()

    theirs = published_cells().drop(columns="balanced")
    for_the_sample = theirs.query("dataset == 'mnist'").assign(dataset="mnist-sample")
    return with_published(means.reset_index(), pd.concat([theirs, for_the_sample]))


def _orderings(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """For each published ordering, such as "cnn < mlp, shear", whether each reading keeps it."""
    values = rows.pivot_table("value", [*_KEYS, "transform"], "architecture")
    holds = {}
    for first, second in ORDERINGS:
        if first not in values or second not in values:
            continue
        differences = (values[first] - values[second]).dropna().unstack("transform")
        for transform in differences:
            holds[f"{first} < {second}, {transform}"] = differences[transform] < 0
    return holds


def distances(run: Run) -> pd.DataFrame:
    """A row for each reading and data set, the nearest first.

    Its ``distance`` is the mean absolute difference from the published cells. A column for each
    published ordering says whether it holds, and ``hold`` counts those that do, of ``orderings``.
    """
    rows = cells(run)
    rows["distance"] = (rows.value - rows.published).abs()
    table = rows.groupby(_KEYS)[["distance"]].mean()
    holds = pd.DataFrame(_orderings(rows), index=table.index)
    table = table.join(holds)
    table["hold"] = holds.sum(axis="columns")
    table["orderings"] = len(holds.columns)
    return table.reset_index().sort_values("distance", kind="stable", ignore_index=True)


def grid(run: Run) -> pd.DataFrame:
    """The `distances` of the grid alone, for the data sets that the paper has."""
    table = distances(run).query("not again").dropna(subset="distance")
    return table.drop(columns="again").reset_index(drop=True)


def of_the_nearest_again(rows: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Those of the `cells` or `distances` that are from a second run of the nearest reading."""
    nearest = grid(run).head(1)[READING]
    return rows[rows.again].drop(columns="again").merge(nearest)


def describe(reading: pd.Series) -> str:
    """A reading in words: its options, its kind of score and its size of batch."""
    options = [reading[name] for name in CHOICES]
    score = "signed" if reading.signed else "unsigned"
    return ", ".join([*options, score, f"m = {reading['size']}"])


@claim(
    "another-reading",
    title="Ours",
    says="the nearest of our readings of the paper's open choices gives its Table 1",
    expected="false at this size",
)
def judge_another_reading(found: Verdict) -> Status:
    """Run again on STL-10, the nearest reading must be within 0.03 and keep every ordering."""
    run = whole_record("readings")
    again = of_the_nearest_again(distances(run), run).set_index("dataset")
    if "stl10" not in again.index:
        raise NotRun("The nearest reading has not been run again on STL-10.")
    readings = grid(run)
    nearest = readings.iloc[0]
    test = again.loc["stl10"]
    found[f"The nearest of {len(readings)} readings on MNIST"] = describe(nearest)
    found["Its mean distance from the published MNIST cells"] = f"{nearest.distance:.3f}"
    found["Its mean distance from those of STL-10, with new networks"] = f"{test.distance:.3f}"
    found["Published orderings that it keeps on STL-10"] = f"{test.hold} of {test.orderings}"
    found["Size"] = f"for the grid, {run.size}"
    conditions = [test.distance <= CLOSE, test.hold == test.orderings]
    return verdicts.holds(int(sum(conditions)), len(conditions))
