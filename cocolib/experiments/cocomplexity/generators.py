"""Figure 3: the gap of a linear classifier when a random network of width H makes the labels."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core.checks import choice, count
from cocolib.core.devices import resolve_device
from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.core.seeds import generator
from cocolib.workflow import base
from cocolib.workflow.base import Count, Row, Width, at_most
from cocolib.workflow.presets import Presets

FITS = ("logistic", "least-squares")
Fit = Annotated[str, lambda value, _: choice("fit", value, FITS)]
_TEST_POINTS, _AT_ONCE = 2000, 100


def generator_outputs(x: Tensor, width: int, rng: torch.Generator) -> Tensor:
    """A fresh ReLU network of one hidden layer for each cloud in ``x``: (clouds, points, dim).

    Weights and biases are distributed as PyTorch's defaults are.
    """
    for size, activation in ((width, torch.relu), (1, torch.clone)):
        layer = 2 * torch.rand(len(x), x.shape[2] + 1, size, generator=rng, dtype=x.dtype) - 1
        layer = layer.to(x.device) / math.sqrt(x.shape[2])
        x = activation(x @ layer[:, 1:] + layer[:, :1])
    return x[:, :, 0]


def fit_linear(x: Tensor, y: Tensor, method: str) -> Tensor:
    """Weights (clouds, dim, 1) for labels ±1, with a ridge of 1e-3 so that they are unique."""
    ridge, y = 1e-3 * torch.eye(x.shape[2], dtype=x.dtype, device=x.device), y[:, :, None]
    if method == "least-squares":
        return torch.linalg.solve(x.mT @ x + ridge, x.mT @ y)
    w = torch.zeros_like(x.mT @ y)
    for _ in range(25):  # Newton's method
        wrong = torch.sigmoid(-y * (x @ w))
        curvature = x.mT @ (x * wrong * (1 - wrong)) + ridge
        w = w + torch.linalg.solve(curvature, x.mT @ (y * wrong) - ridge @ w)
    return w


@dataclass(frozen=True)
class Series(base.Unit):
    """Each trial draws standard normal points and a generator. All widths share the points."""

    dimension: int
    fit: str
    balanced: bool
    m: int
    widths: tuple[int, ...]
    trials: int
    seed: int

    def seconds(self) -> float:
        return 2e-4 * self.trials * len(self.widths)

    def run(self, device: str) -> list[Row]:
        place = resolve_device(device)
        place = torch.device("cpu") if place.type == "mps" else place  # which has no float64
        found: dict[int, list[Tensor]] = {width: [] for width in self.widths}
        for start in range(0, self.trials, _AT_ONCE):
            shape = min(_AT_ONCE, self.trials - start), self.m + _TEST_POINTS, self.dimension
            x = torch.randn(shape, generator=generator(self.seed, "points", start)).to(place)
            features = F.pad(x, (1, 0), value=1.0).double()
            for width in self.widths:
                out = generator_outputs(x, width, generator(self.seed, "labels", start, width))
                found[width].append(self._errors(features, out).cpu())
        rows = list[Row]()
        for width, parts in found.items():
            train, test, minority = torch.cat(parts, 1)
            gap = as_row(Estimate.of((test - train).tolist()))
            means = {"train_error": float(train.mean()), "minority": float(minority.mean())}
            rows.append({"width": width, **gap, **means})
        return rows

    def _errors(self, features: Tensor, out: Tensor) -> Tensor:
        """Training error, test error and the smaller class's share, for each trial."""
        if self.balanced:  # cut at the median, so that the classes are equally likely
            out = out + 1e-12 * features[:, :, 1]  # outputs tie wherever every hidden unit is off
            out = out - out[:, self.m :].median(1, keepdim=True).values
        positive = out > 0
        w = fit_linear(features[:, : self.m], 2 * positive[:, : self.m].double() - 1, self.fit)
        wrong = (((features @ w)[:, :, 0] > 0) != positive).double()
        share = positive[:, self.m :].double().mean(1)
        errors = wrong[:, : self.m].mean(1), wrong[:, self.m :].mean(1)
        return torch.stack([*errors, torch.minimum(share, 1 - share)])


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    main = "value", "gap", ""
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
        values = (max(self.m) + _TEST_POINTS) * max(*self.widths, *self.dimensions)
        count(values, f"(m + {_TEST_POINTS}) x widths or dimensions")
        grid = itertools.product(self.dimensions, self.fits, self.balanced, self.m)
        return [
            Series(*point, tuple(sorted(self.widths)), self.trials, self.seed) for point in grid
        ]
