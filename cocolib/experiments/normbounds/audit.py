"""Checks of the norm bound itself: its data term, and two counterexamples."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.core.seeds import generator, seeded
from cocolib.generalization.normbound.bound import norm_bound
from cocolib.generalization.normbound.capacity import Capacity
from cocolib.models import SparseCNN
from cocolib.training import Protocol, standardise, training_set
from cocolib.workflow import base
from cocolib.workflow.base import Count, DatasetName, Row, at_most
from cocolib.workflow.presets import Presets

_CONVOLUTIONS = 3
_OUTPUTS = 10
_PIXELS_PER_EXAMPLE = 100  # in the images of `Memoriser`


def attained(images: Tensor, draws: int, seed: int) -> Estimate:
    """A lower bound on the Rademacher complexity of the published architecture at ρ = 1.

    Each convolution has one channel with four taps of 1/2. The best last layer of norm 1 then
    attains the Frobenius norm of ``Σ_i ξ_i z_iᵀ``, for the 625 features z and the coin flips ξ.
    """
    kernel = torch.full((1, 1, 2, 2), 0.5)
    maps = images
    for _ in range(_CONVOLUTIONS):
        maps = F.conv2d(maps, kernel).relu()
    features = maps.flatten(1)

    m = len(images)
    rng = generator(seed, "signs")
    scores = []
    for _ in range(draws):
        flips = 2.0 * torch.randint(2, (_OUTPUTS, m), generator=rng) - 1
        scores.append(float((flips @ features).norm()) / m)
    return Estimate.of(scores)


@dataclass(frozen=True)
class Pixels(base.Unit):
    """The bounds' data terms and the attained complexity, for pixels in [0, 1] and standardised."""

    reads = ("train",)

    dataset: str
    seed: int
    draws: int

    def seconds(self) -> float:
        """Roughly how long both rows take."""
        return 3

    def run(self, device: str) -> list[Row]:
        """A row for each scale of the pixels. Its ``energy`` is the data term D over m."""
        data = base.dataset(self.dataset)
        with seeded(self.seed):
            network = SparseCNN(width=1, bias=False)
        scales = {"unit": data.images, "standardised": standardise(data.images)}
        rows: list[Row] = []
        for scale, images in scales.items():
            bound = norm_bound(network, images, data.labels, device=device)
            rows.append(
                {
                    "pixels": scale,
                    "images": len(data),
                    "energy": bound.data_term / len(data),
                    "printed": bound.capacity.rademacher_printed(1),
                    "repaired": bound.capacity.rademacher_repaired(1),
                    **as_row(attained(images, self.draws, self.seed)),
                }
            )
        return rows


@dataclass(frozen=True)
class Memoriser(base.Unit):
    """A linear classifier of random sign vectors with random labels.

    Its two rows are w and -w, for the template ``w = Σ y_i x_i / d`` on d pixels.
    """

    examples: int
    seed: int

    def seconds(self) -> float:
        """Roughly how long it takes to build and to measure."""
        return 5e-7 * self.examples**2

    def run(self, device: str) -> list[Row]:
        """One row, with the classifier's norm, its margins and both bounds on its gap at γ = 1."""
        m = self.examples
        pixels = _PIXELS_PER_EXAMPLE * m
        rng = generator(self.seed, "memoriser")
        margins = torch.zeros(m, dtype=torch.float64)
        squared_norm = 0.0
        for _ in range(_PIXELS_PER_EXAMPLE):  # m pixels at a time, to save memory
            # A row is a label times its image, which is random signs too.
            signed = torch.empty(m, m).bernoulli_(generator=rng).mul_(2).sub_(1)
            template = signed.sum(0) / pixels
            margins += 2 * (signed @ template)
            squared_norm += float(template @ template)

        rho = math.sqrt(2 * squared_norm)
        capacity = Capacity(m, classes=2, degrees=(), path_energy=m, total_energy=m * pixels)
        return [
            {
                "rho": rho,
                "margin_error": float((margins <= 1).double().mean()),
                "printed": capacity.gap_printed(rho),
                "repaired": capacity.gap_repaired(rho),
                "least_margin": float(margins.min()),
            }
        ]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """The images and the draws of coin flips for `Pixels`, and the size of `Memoriser`."""

    main = base.MainResult("value", label="complexity attained", where="kind == 'Pixels'")
    also_varied = ("pixels",)

    dataset: tuple[DatasetName, ...]
    draws: Count
    examples: Annotated[int, at_most(20_000)]

    presets = Presets(
        every={"dataset": "mnist-sample"},
        canary={"draws": 2, "examples": 50},
        smoke={"draws": 5, "examples": 100},
        quick={"draws": 100, "examples": 1000},
        full={"dataset": "mnist", "draws": 400, "examples": 2000},
    )

    def units(self) -> list[base.Unit]:
        """One unit of each kind."""
        if len(self.dataset) != 1:
            raise ValueError(f"this chapter takes one data set; got {self.dataset}")
        (dataset,) = self.dataset
        training_set(base.dataset(dataset), Protocol(), seed=0)  # refuses images of another shape
        return [Pixels(dataset, self.seed, self.draws), Memoriser(self.examples, self.seed)]
