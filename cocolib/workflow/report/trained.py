"""Tables made from a record of the norm paper's training runs."""

import numpy as np
import pandas as pd

from cocolib.generalization.normbound.capacity import Capacity
from cocolib.workflow.report.tables import published
from cocolib.workflow.results.records import Run

_PUBLISHED_SETTINGS = ["random_labels", "fraction", "batch_size", "decay"]
_CLASSES = 10
_DEGREES = (4, 4, 4)  # three convolutions of 2 x 2


def finals(run: Run) -> pd.DataFrame:
    """A row for each run that did not diverge, with the published values where there are any.

    Their columns start with ``published_``. The column ``published_gap`` is not one of them: it is
    the paper's formula on our run.
    """
    theirs = pd.DataFrame(published()["training"]["runs"]).astype(float)
    theirs = theirs.set_index(_PUBLISHED_SETTINGS).add_prefix("published_")
    ours = run.table.query("not diverged").astype(dict.fromkeys(_PUBLISHED_SETTINGS, float))
    both = ours.join(theirs, on=_PUBLISHED_SETTINGS)
    return both.astype({"batch_size": int})


def _capacity(images: int, total_energy: float) -> Capacity:
    """The capacity of the paper's network, for the bounds that do not use the path energy."""
    return Capacity(images, _CLASSES, _DEGREES, path_energy=0, total_energy=total_energy)


def _total_energy(row: pd.Series) -> float:
    """The data term V of a run's training images.

    A record holds neither V nor the images. But its ``repaired_gap`` is ``a + b sqrt(V)``, where a
    and b depend only on ρ and the number of images.
    """
    intercept = _capacity(row.images, total_energy=0).gap_repaired(row.rho)
    slope = _capacity(row.images, total_energy=1).gap_repaired(row.rho) - intercept
    return ((row.repaired_gap - intercept) / slope) ** 2


def sharper_gap(row: pd.Series) -> float:
    """Theorem H's bound on the gap of one run, at a margin γ of 1."""
    return _capacity(row.images, _total_energy(row)).gap_sharper(row.rho)


def curves(run: Run, column: str) -> pd.DataFrame:
    """A column's mean over seeds: a row for each epoch, and a column for each share of noise."""
    return run.log.pivot_table(column, "epoch", "random_labels")


def laws(rows: pd.DataFrame) -> pd.DataFrame:
    """Fit Figure 4's laws for ρ against the fraction f of the training set, by least squares.

    On true labels the law is ``a b^f``, and on noisy ones ``a (1 + b f)``. Runs with equal steps
    are left out.

    Returns:
        The columns ``a`` and ``b``, with a row for each share of random labels that was run at
        more than one fraction.
    """
    constants = {}
    for share, group in rows[~rows.equal_steps].groupby("random_labels"):
        if group.fraction.nunique() < 2:
            continue
        if share == 0:
            slope, intercept = np.polyfit(group.fraction, np.log(group.rho), 1)
            constants[share] = np.exp(intercept), np.exp(slope)
        else:
            slope, intercept = np.polyfit(group.fraction, group.rho, 1)
            constants[share] = intercept, slope / intercept
    return pd.DataFrame(list(constants.values()), index=list(constants), columns=["a", "b"])
