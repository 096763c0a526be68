"""Figure 3: the gap of a linear classifier when a random network of width H makes the labels."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core import seeds
from cocolib.core.checks import choice, count
from cocolib.core.devices import resolve_device
from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.workflow import base
from cocolib.workflow.base import Count, Row, Width, at_most
from cocolib.workflow.presets import Presets

FITS = ("logistic", "least-squares")
"""The ways to fit the linear classifier."""
Fit = Annotated[str, lambda value, _: choice("fit", value, FITS)]

_TEST_POINTS = 2000
_TRIALS_AT_ONCE = 100
_RIDGE = 1e-3
_NEWTON_STEPS = 25
_SETTLED = 1e-8  # after a smaller Newton step, the next is below rounding
_TIE_BREAK = 1e-12


def _random_layer(x: Tensor, outputs: int, rng: torch.Generator) -> Tensor:
    """Apply a fresh linear layer to each cloud. Its weights are uniform on ±1 / sqrt(fan-in)."""
    clouds, _, fan_in = x.shape
    uniform = 2 * torch.rand(clouds, fan_in + 1, outputs, generator=rng, dtype=x.dtype) - 1
    parameters = uniform.to(x.device) / math.sqrt(fan_in)
    bias = parameters[:, :1]
    weight = parameters[:, 1:]
    return (x @ weight).add_(bias)


def generator_outputs(x: Tensor, width: int, rng: torch.Generator) -> Tensor:
    """The outputs of a fresh ReLU network of one hidden layer, for each cloud of points.

    Weights and biases are distributed as PyTorch's defaults are.

    Args:
        x: The points, shaped (clouds, points, dimension).
        width: The number of hidden units, H.
        rng: Draws the weights.

    Returns:
        One output for each point, shaped (clouds, points). Its sign is the point's label.
    """
    hidden = _random_layer(x, width, rng).relu_()
    return _random_layer(hidden, 1, rng)[:, :, 0]


def fit_linear(x: Tensor, y: Tensor, method: str) -> Tensor:
    """Fit a linear classifier to each cloud, with a ridge of 0.001 so that it is unique.

    Args:
        x: The points, shaped (clouds, points, dimension).
        y: Their labels, +1 or -1, shaped (clouds, points).
        method: ``logistic`` or ``least-squares``.

    Returns:
        The weights, shaped (clouds, dimension, 1).
    """
    method = choice("method", method, FITS)
    ridge = _RIDGE * torch.eye(x.shape[2], dtype=x.dtype, device=x.device)
    labels = y[:, :, None]
    if method == "least-squares":
        return torch.linalg.solve(x.mT @ x + ridge, x.mT @ labels)

    weights = torch.zeros_like(x.mT @ labels)
    for _ in range(_NEWTON_STEPS):
        chance_wrong = torch.sigmoid(-labels * (x @ weights))
        gradient = ridge @ weights - x.mT @ (labels * chance_wrong)
        hessian = x.mT @ (x * chance_wrong * (1 - chance_wrong)) + ridge
        step = torch.linalg.solve(hessian, gradient)
        weights = weights - step
        if step.abs().max() < _SETTLED:
            break
    return weights


@dataclass(frozen=True)
class Series(base.Unit):
    """One line of Figure 3: the mean gap at each width of the generator.

    Each trial draws standard normal points and a generator. The first `m` points train the
    classifier, and the rest test it. All widths share the points.
    """

    dimension: int
    fit: str
    balanced: bool
    """Whether the generator's output is cut at its median, so that the classes are equal."""
    m: int
    widths: tuple[int, ...]
    trials: int
    seed: int

    def run(self, device: str) -> list[Row]:
        """A row for each width: the gap's estimate, the training error and the minority's share."""
        place = resolve_device(device)
        if place.type == "mps":  # which has no float64
            place = torch.device("cpu")

        outcomes: dict[int, list[Tensor]] = {width: [] for width in self.widths}
        for start in range(0, self.trials, _TRIALS_AT_ONCE):
            trials = min(_TRIALS_AT_ONCE, self.trials - start)
            shape = trials, self.m + _TEST_POINTS, self.dimension
            points = torch.randn(shape, generator=seeds.generator(self.seed, "points", start)).to(
                place
            )
            features = F.pad(points, (1, 0), value=1.0).double()  # the 1 is for the intercept
            for width in self.widths:
                rng = seeds.generator(self.seed, "labels", start, width)
                is_positive = self._labels(generator_outputs(points, width, rng), features)
                outcomes[width].append(self._outcomes(features, is_positive).cpu())
        return [_summary(width, torch.cat(parts, 1)) for width, parts in outcomes.items()]

    def _labels(self, outputs: Tensor, features: Tensor) -> Tensor:
        """Whether each point has the label +1."""
        if self.balanced:
            # Outputs tie wherever every hidden unit is off. There the first coordinate decides.
            outputs = outputs + _TIE_BREAK * features[:, :, 1]
            outputs = outputs - outputs[:, self.m :].median(1, keepdim=True).values
        return outputs > 0

    def _outcomes(self, features: Tensor, is_positive: Tensor) -> Tensor:
        """The training error, the test error and the smaller class's share: (3, trials)."""
        train = slice(None, self.m)
        test = slice(self.m, None)
        signs = 2 * is_positive[:, train].double() - 1
        weights = fit_linear(features[:, train], signs, self.fit)
        says_positive = (features @ weights)[:, :, 0] > 0
        wrong = (says_positive != is_positive).double()
        positive_share = is_positive[:, test].double().mean(1)
        minority_share = torch.minimum(positive_share, 1 - positive_share)
        return torch.stack([wrong[:, train].mean(1), wrong[:, test].mean(1), minority_share])

    def seconds(self) -> float:
        """Roughly how long it takes."""
        return 2e-4 * self.trials * len(self.widths)


def _summary(width: int, outcomes: Tensor) -> Row:
    """One width's row, from the outcomes of all its trials."""
    train_error, test_error, minority_share = outcomes
    gap = Estimate.of((test_error - train_error).tolist())
    return {
        "width": width,
        **as_row(gap),
        "train_error": float(train_error.mean()),
        "minority": float(minority_share.mean()),
    }


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """The parameters of Figure 3. The paper gives `m` and the widths, and leaves the rest open."""

    main = base.MainResult("value", label="gap")
    counts = {"trials": "trial"}

    m: tuple[Count, ...]
    widths: tuple[Width, ...]
    dimensions: tuple[Annotated[int, at_most(1000)], ...]
    fits: tuple[Fit, ...]
    balanced: tuple[bool, ...]
    trials: Count

    presets = Presets(
        every={
            "m": [10, 100],
            "widths": [2, 4, 8, 16, 32],
            "dimensions": [2, 10, 50],
            "fits": ["logistic", "least-squares"],
            "balanced": [False, True],
        },
        canary={"trials": 20, "dimensions": 3, "m": 10},
        smoke={"trials": 10},
        quick={"trials": 300},
        full={"trials": 5000},
    )

    def units(self) -> list[Series]:
        """A series for each dimension, fit, kind of labels and size of the training set."""
        numbers_in_a_trial = (max(self.m) + _TEST_POINTS) * max(*self.widths, *self.dimensions)
        # This refuses a trial that would not fit in memory.
        count(numbers_in_a_trial, f"(m + {_TEST_POINTS}) x widths or dimensions")
        widths = tuple(sorted(self.widths))
        grid = itertools.product(self.dimensions, self.fits, self.balanced, self.m)
        return [
            Series(dimension, fit, balanced, m, widths, self.trials, self.seed)
            for dimension, fit, balanced, m in grid
        ]
