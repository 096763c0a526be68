"""Summaries of training runs, and words for them, that both a chapter and a verdict use."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cocolib.experiments.normbounds.shared.runs import AXES
from cocolib.workflow.report.trained import finals
from cocolib.workflow.results.records import Run

NORMS = {"norm_1": "conv 1", "norm_2": "conv 2", "norm_3": "conv 3", "norm_4": "linear"}
IMAGES = 60_000
"""The size of the paper's training set."""
FITTED = 0.02
"""A run has fitted its training set if its training error is at most this."""


def labels(share: float) -> str:
    """A share of random labels, in words."""
    return f"{share:.0%} random labels" if share else "true labels"


def setting(share: float, decay: float) -> str:
    """A share of random labels and a weight decay, in words."""
    return f"{labels(share)}, " + (f"decay {decay:g}" if decay else "no decay")


def labelled(values: pd.Series, form: str, where: str = "") -> str:
    """Each value with its index, which is a share of random labels unless `where` formats it.

    >>> labelled(pd.Series({0: 84, 1: 1382}), ",")
    '84 on true labels; 1,382 on 100% random labels'
    >>> labelled(pd.Series({8: 11.2, 16: 15}), ".0f", "at width {}")
    '11 at width 8; 15 at width 16'
    """
    return "; ".join(
        f"{value:{form}} {where.format(key) if where else f'on {labels(key)}'}"
        for key, value in values.items()
    )


def rounded(value: float) -> str:
    """Three digits, or a large number whole. A missing one is a dash."""
    return "–" if pd.isna(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def at_published_size(run: Run) -> bool:
    """Whether the run's values, and not just their order, can be set beside the paper's."""
    paper = {"dataset": ["mnist"], "size": IMAGES, "epochs": 200, "width": [200], "decay_factor": 1}
    return paper.items() <= run.parameters.items()


def mean(rows: pd.DataFrame, column: str, by: Sequence[str]) -> pd.DataFrame:
    """A column's mean over seeds, with its least and largest value as `low` and `high`."""
    found = rows.groupby(list(by))[column].agg(value="mean", low="min", high="max")
    return found.reset_index()


def spread(run: Run) -> str:
    """A sentence for a caption, on what the bands of `mean` show."""
    seeds = run.parameters["replicates"]
    return f" Bands and bars span the {seeds} seeds." if seeds > 1 else ""


def unfitted(run: Run) -> str:
    """A sentence for a caption, if any run ends with more than `FITTED` of its labels wrong."""
    errors = finals(run).train_error
    if not (count := int((errors > FITTED).sum())):
        return ""
    return (
        f" {count} of the {len(errors)} runs did not fit their data: the worst ends at "
        f"a training error of {errors.max():.2f}. Not fitting lowers the norms by itself."
    )


def with_equal_steps(rows: pd.DataFrame) -> pd.DataFrame:
    """The runs that take as many steps as the run on all the images, with that run."""
    return rows[rows.equal_steps | (rows.fraction == 1)]


def law(share: float, a: float, b: float, fraction: np.ndarray) -> np.ndarray:
    return a * (1 + b * fraction if share else b**fraction)


def pooled(runs: Sequence[Run]) -> pd.DataFrame:
    """The runs of several records, each once."""
    return pd.concat(map(finals, runs)).drop_duplicates([*AXES, "seed"], ignore_index=True)
