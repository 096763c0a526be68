"""Summaries of training runs, and words for them, that both a chapter and a verdict use."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cocolib.experiments.normbounds.shared import published
from cocolib.experiments.normbounds.shared.runs import AXES, OwnRun
from cocolib.workflow.report.trained import finals
from cocolib.workflow.results.records import Run

NORMS = {"norm_1": "conv 1", "norm_2": "conv 2", "norm_3": "conv 3", "norm_4": "linear"}
"""The column of each layer's Frobenius norm, with the layer's name."""
IMAGES = 60_000
"""The size of the paper's training set."""
FITTED = 0.02
"""A run has fitted its training set if its training error is at most this."""

_DECAY_ACTS_LITTLE = 0.5  # as a share of the paper's rate x decay x steps


def labels(share: float) -> str:
    """A share of random labels, in words."""
    return f"{share:.0%} random labels" if share else "true labels"


def weight_decay(decay: float) -> str:
    """A weight decay, in words."""
    return f"decay {decay:g}" if decay else "no decay"


def setting(share: float, decay: float) -> str:
    """A share of random labels and a weight decay, in words."""
    return f"{labels(share)}, {weight_decay(decay)}"


def labelled(values: pd.Series, form: str, where: str = "") -> str:
    """Each value with its index, which is a share of random labels unless `where` formats it.

    >>> labelled(pd.Series({0: 84, 1: 1382}), ",")
    '84 on true labels; 1,382 on 100% random labels'
    >>> labelled(pd.Series({8: 11.2, 16: 15}), ".0f", "at width {}")
    '11 at width 8; 15 at width 16'
    """
    parts = []
    for key, value in values.items():
        place = where.format(key) if where else f"on {labels(key)}"
        parts.append(f"{value:{form}} {place}")
    return "; ".join(parts)


def rounded(value: float) -> str:
    """A number to three digits, or whole if it is large. A missing one is a dash.

    >>> [rounded(value) for value in (1234.5, 2.0, 0.000083333, float("nan"))]
    ['1,234', '2', '0.0000833', '–']
    """
    if pd.isna(value):
        return "–"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def is_own_training(run: Run) -> bool:
    """Whether the run has the user's network, optimiser, loss or kind of image."""
    return any(unit["kind"] == OwnRun.__name__ for unit in run.units)


def at_published_size(run: Run) -> bool:
    """Whether the run's values, and not just their order, can be set beside the paper's."""
    for name, value in (published.SIZE | {"epochs": published.EPOCHS}).items():
        if run.parameters[name] not in (value, [value]):
            return False
    return not is_own_training(run)


def spread(run: Run) -> str:
    """A sentence to append to a caption, on what the bands show. One seed gives none."""
    seeds = run.parameters["replicates"]
    return f" Bands span the {seeds} seeds." if seeds > 1 else ""


def unfitted(run: Run) -> str:
    """A sentence to append to a caption, if any run ends with a training error above `FITTED`."""
    errors = finals(run).train_error
    count = (errors > FITTED).sum()
    if not count:
        return ""
    return (
        f" {count} of the {len(errors)} runs did not fit their data: the worst ends at "
        f"a training error of {errors.max():.2f}. Not fitting lowers the norms by itself."
    )


def shortness(run: Run) -> str:
    """A sentence to append to a caption, if decay has much less time to act than in the paper."""
    given = run.parameters
    ours = given["lr"] * given["decay_factor"] * given["epochs"] * given["size"]
    share = ours / (published.SIZE["lr"] * published.EPOCHS * IMAGES)
    if share > _DECAY_ACTS_LITTLE:
        return ""
    return f" Decay acts little: rate × decay × steps is {100 * share:.2g}% of the norm paper's."


def with_equal_steps(rows: pd.DataFrame) -> pd.DataFrame:
    """The runs that take as many steps as the run on all the images, with that run."""
    return rows[rows.equal_steps | (rows.fraction == 1)]


def initial_rho(width: float) -> float:
    """About the ρ of the paper's network at initialisation, with so many channels.

    PyTorch gives each output channel a squared norm of about 1/3.

    >>> round(initial_rho(200))
    994
    """
    return (width / 3) ** 1.5 * (10 / 3) ** 0.5


def pooled(runs: Sequence[Run]) -> pd.DataFrame:
    """The runs of several records, each once."""
    return pd.concat(map(finals, runs)).drop_duplicates([*AXES, "seed"], ignore_index=True)
