"""Table 1 beside the published one, and its verdict: the chapter ``cocomplexity/invariance``."""

import pandas as pd

from cocolib.experiments.cocomplexity.shared.published import judge_values, with_published
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.tables import over_replicates
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record
from cocolib.workflow.results.records import Run

TABLE_1 = {
    "mnist": {
        "rotation": {"mlp": 0.424, "cnn": 0.3875, "re-cnn": 0.357},
        "scale": {"mlp": 0.2585, "cnn": 0.2435, "se-cnn": 0.1845},
        "shear": {"mlp": 0.409, "cnn": 0.3885, "se-cnn": 0.385, "re-cnn": 0.3385},
        "translation": {"mlp": 0.425, "cnn": 0.365},
    },
    "stl10": {
        "rotation": {"mlp": 0.393, "cnn": 0.375, "re-cnn": 0.3455},
        "scale": {"mlp": 0.2545, "cnn": 0.2205, "se-cnn": 0.1905},
        "shear": {"mlp": 0.386, "cnn": 0.3725, "se-cnn": 0.3535, "re-cnn": 0.3545},
        "translation": {"mlp": 0.2565, "cnn": 0.213},
    },
}
"""Invariance co-complexity by data set, transform and architecture: Table 1 of "Co-complexity"."""
PUBLISHED = {"table-1": TABLE_1}

_SETTINGS = ["dataset", "balanced", "transform", "architecture", "batches"]


def estimates(run: Run) -> pd.DataFrame:
    """A row for each of a run's cells: its value, its standard error and its 95% interval."""
    return over_replicates(run.table, _SETTINGS, rate=True)


def published_cells() -> pd.DataFrame:
    """A row for each of the paper's cells. It takes its networks as drawn, and so balances none."""
    rows = []
    for dataset, by_transform in TABLE_1.items():
        for transform, by_architecture in by_transform.items():
            for architecture, value in by_architecture.items():
                rows.append([dataset, False, transform, architecture, value])
    return pd.DataFrame(rows, columns=["dataset", "balanced", "transform", "architecture", "value"])


def beside_published(run: Run) -> pd.DataFrame:
    """A run's `estimates`, with the column ``published`` for the cells that the paper has."""
    return with_published(estimates(run), published_cells())


TABLE_1_ITEM = Item(
    name="cocomplexity-table-1",
    shows="invariance co-complexity, for each architecture and transform",
    claims=["table-1"],
    settings=_SETTINGS,
    ours=estimates,
    published=published_cells,
)
"""What the chapter draws and exports: our rows and the paper's, in one tidy table."""


@claim(
    "table-1",
    title="Table 1",
    says="its values of invariance co-complexity",
    expected="not reproduced",
    story="invariance",
    headline="The paper's table of how invariant four architectures are",
)
def judge_table_1(found: Verdict) -> Status:
    """Table 1 is reproduced if each published cell is within 0.03 of the recorded one."""
    cells = beside_published(whole_record("invariance"))
    return judge_values(found, cells)
