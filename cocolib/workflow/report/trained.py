"""Tables made from a record of training runs."""

import numpy as np
import pandas as pd

from cocolib.generalization.normbound.capacity import Capacity
from cocolib.workflow.report.tables import published
from cocolib.workflow.results.records import Run


def finals(run: Run) -> pd.DataFrame:
    """A row for each run that did not diverge, with the published values where there are any."""
    rows = run.table.query("not diverged")
    printed = pd.DataFrame(published()["training"]["runs"]).astype(float)
    keys = ["random_labels", "fraction", "batch_size", "decay"]
    printed = printed.set_index(keys).add_prefix("published_")
    return rows.astype(dict.fromkeys(keys, float)).join(printed, keys).astype({"batch_size": int})


def sharper_gap(row: pd.Series) -> float:
    """Theorem H's gap for a run, at γ = 1. Its ``repaired_gap`` gives away the data term V."""
    none, unit = (Capacity(row.images, 10, (4, 4, 4), 0, v).gap_repaired(row.rho) for v in (0, 1))
    energy = ((row.repaired_gap - none) / (unit - none)) ** 2
    return Capacity(row.images, 10, (4, 4, 4), 0, energy).gap_sharper(row.rho)


def curves(run: Run, column: str) -> pd.DataFrame:
    """The mean over seeds, with a row for each epoch and a column for each share of noise."""
    return run.log.pivot_table(column, "epoch", "random_labels")


def laws(rows: pd.DataFrame) -> pd.DataFrame:
    """Figure 4's laws for ρ, by least squares: ``a b^f`` on true labels, else ``a (1 + b f)``."""
    found = {}
    for share, group in rows[~rows.equal_steps].groupby("random_labels"):
        if group.fraction.nunique() > 1:
            slope, start = np.polyfit(group.fraction, group.rho if share else np.log(group.rho), 1)
            found[share] = (start, slope / start) if share else (np.exp(start), np.exp(slope))
    return pd.DataFrame(list(found.values()), list(found), ["a", "b"])
