"""The findings of the chapter ``cocomplexity/invariance``."""

import numpy as np
import pandas as pd

from cocolib.experiments.cocomplexity.shared.comparisons import judge_values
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


def _estimates(run: Run) -> pd.DataFrame:
    """Each cell's estimate, with its standard error and its 95% interval."""
    return over_replicates(run.table, _SETTINGS, rate=True)


def _published_rows() -> pd.DataFrame:
    """The paper's cells. It takes its networks as they are drawn, and so balances none."""
    rows = []
    for dataset, transforms in TABLE_1.items():
        for transform, values in transforms.items():
            setting = {"dataset": dataset, "balanced": False, "transform": transform}
            rows += [setting | {"architecture": name, "value": values[name]} for name in values]
    return pd.DataFrame(rows)


TABLE_1_ITEM = Item(
    name="cocomplexity-table-1",
    shows="invariance co-complexity, for each architecture and transform",
    claims=["table-1"],
    settings=_SETTINGS,
    ours=_estimates,
    published=_published_rows,
)


def table_1(run: Run) -> pd.DataFrame:
    """Each cell's estimate, and the published value if there is one."""
    cells = _estimates(run)
    cells["published"] = [
        TABLE_1.get(d.removesuffix("-sample"), {}).get(t, {}).get(a, np.nan)
        for d, t, a in zip(cells.dataset, cells["transform"], cells.architecture, strict=True)
    ]
    return cells


@claim(
    "table-1",
    title="Table 1",
    says="its values of invariance co-complexity",
    expected="not reproduced",
    story="invariance",
    headline="The paper's table of how invariant four architectures are",
)
def judge_table_1(found: Verdict) -> Status:
    return judge_values(found, table_1(whole_record("invariance")))
