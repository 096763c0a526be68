"""The paper's Figure 1, redrawn: one line and one sample, in worlds of smooth or rough labels.

The inputs are a square grid. A world is a label generator: the sign of a Gaussian random field,
whose smoothness is the distance over which its values stay correlated.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.verdicts import Status, Verdict

SIDE = 40
WORLDS = 200
SMOOTHNESSES = 0.005, 0.03, 0.06, 0.12, 0.2, 0.3, 0.45

_TICKS = (np.arange(SIDE) + 0.5) / SIDE
_ABOVE_THE_LINE = (5, 26), (13, 35), (18, 26), (27, 36), (34, 32), (4, 36)  # column and row
_DIRECTIONS = 24
_OFFSETS = 15


def grid() -> np.ndarray:
    """The two coordinates of each point of the unit square's grid, row by row."""
    return np.stack(np.meshgrid(_TICKS, _TICKS), axis=-1).reshape(-1, 2)


def line_height(x: np.ndarray) -> np.ndarray:
    """The second coordinate of the figure's line, at these values of the first."""
    return 0.5 + 0.4 * (x - 0.5)


def line_labels() -> np.ndarray:
    """The label that the figure's line gives to each point of the grid: +1 above it."""
    x, y = grid().T
    return np.sign(y - line_height(x))


def training_points() -> np.ndarray:
    """The places in the grid of six points above the line, and of their images in a half turn."""
    above = np.array([SIDE * row + column for column, row in _ABOVE_THE_LINE])
    return np.concatenate([above, SIDE**2 - 1 - above])


def many_lines() -> np.ndarray:
    """The labels that each of a fixed set of lines gives to the grid, a row for each line."""
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    projections = directions @ (grid() - 0.5).T
    offsets = np.linspace(-0.75, 0.75, _OFFSETS)
    return np.concatenate([np.where(projections > offset, 1, -1) for offset in offsets])


def _covariance(first: np.ndarray, second: np.ndarray, smoothness: float) -> np.ndarray:
    """The field's covariance between each of the first points and each of the second."""
    squared_distances = ((first[:, None] - second) ** 2).sum(axis=-1)
    return np.exp(-squared_distances / (2 * smoothness**2))


def _fields(smoothness: float, seed: int) -> np.ndarray:
    """Gaussian fields on the grid, one to a row. The covariance factors over the two axes."""
    along_an_axis = _covariance(_TICKS[:, None], _TICKS[:, None], smoothness)
    values, vectors = np.linalg.eigh(along_an_axis)
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    noise = np.random.default_rng([seed, 0]).normal(size=(WORLDS, SIDE, SIDE))
    return (root @ noise @ root).reshape(WORLDS, -1)


def free_worlds(smoothness: float, seed: int) -> np.ndarray:
    """The labels of the grid in worlds that are drawn with no sample in mind, one to a row."""
    return np.sign(_fields(smoothness, seed))


def agreeing_worlds(smoothness: float, seed: int) -> np.ndarray:
    """The labels of the grid in worlds whose fields have the line's labels at the sample."""
    free = _fields(smoothness, seed)
    sample = training_points()
    covariance = _covariance(grid()[sample], grid(), smoothness)
    influence = np.linalg.solve(covariance[:, sample], covariance)
    corrections = line_labels()[sample] - free[:, sample]
    return np.sign(free + corrections @ influence)


def true_errors(worlds: np.ndarray) -> np.ndarray:
    """The share of the grid that the figure's line labels wrongly, in each world."""
    return (worlds != line_labels()).mean(axis=1)


def mean_over_worlds(values: Iterable[float]) -> dict[str, float]:
    """The columns of a tidy table for a mean, with its standard error and its 95% interval."""
    return as_row(Estimate.of(values))


def mean_true_errors(seed: int = 0) -> pd.DataFrame:
    """The line's mean true error at each smoothness, over the worlds that agree with its sample."""
    rows = []
    for smoothness in SMOOTHNESSES:
        errors = true_errors(agreeing_worlds(smoothness, seed))
        rows.append({"smoothness": smoothness, **mean_over_worlds(errors)})
    return pd.DataFrame(rows)


FIGURE_1_ITEM = Item(
    name="cocomplexity-figure-1",
    shows="one fit, in worlds of rough and of smooth labels",
    claims=["figure-1"],
    settings=["smoothness"],
    ours=mean_true_errors,
)


@claim(
    "figure-1",
    title="Figure 1",
    says="one fit generalizes better when the generator is known to be simple",
    expected="undecided (a sketch, with no data to check)",
)
def judge_figure_1(found: Verdict) -> Status:
    """Always undecided, since the paper's figure has no numbers."""
    found.qualifier = "a sketch, with no data to check"
    return Status.UNDECIDED
