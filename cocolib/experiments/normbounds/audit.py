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


def attained(images: Tensor, draws: int, seed: int) -> Estimate:
    """A lower bound on the Rademacher complexity of the published architecture at ρ = 1.

    Each convolution has one channel with four taps of 1/2. The best last layer of norm 1 then
    attains the Frobenius norm of ``Σ_i ξ_i z_iᵀ``, for the 625 features z.
    """
    for _ in range(3):
        images = F.conv2d(images, torch.full((1, 1, 2, 2), 0.5)).relu()
    rng, m = generator(seed, "signs"), len(images)
    signs = (2.0 * torch.randint(2, (10, m), generator=rng) - 1 for _ in range(draws))
    return Estimate.of(float((xi @ images.flatten(1)).norm()) / m for xi in signs)


@dataclass(frozen=True)
class Pixels(base.Unit):
    """The bounds' data terms and the attained complexity, for pixels in [0, 1] and standardised."""

    reads = ("train",)

    dataset: str
    seed: int
    draws: int

    def seconds(self) -> float:
        return 3

    def run(self, device: str) -> list[Row]:
        data, rows = base.dataset(self.dataset), list[Row]()
        with seeded(self.seed):
            network = SparseCNN(width=1, bias=False)
        for name, images in (("unit", data.images), ("standardised", standardise(data.images))):
            b = norm_bound(network, images, data.labels, device=device)
            rows.append(
                {
                    "pixels": name,
                    "images": len(data),
                    "energy": b.data_term / len(data),
                    "printed": b.capacity.rademacher_printed(1),
                    "repaired": b.capacity.rademacher_repaired(1),
                    **as_row(attained(images, self.draws, self.seed)),
                }
            )
        return rows


@dataclass(frozen=True)
class Memoriser(base.Unit):
    """A linear classifier of random sign vectors with random labels: ``w = ±Σ y_i x_i / d``."""

    examples: int
    seed: int

    def seconds(self) -> float:
        return 5e-7 * self.examples**2

    def run(self, device: str) -> list[Row]:
        m, d, rng = self.examples, 100 * self.examples, generator(self.seed, "memoriser")
        margins, squares = torch.zeros(m, dtype=torch.float64), 0.0
        for _ in range(100):  # m pixels at a time; a row is y_i x_i, which is random signs too
            signed = torch.empty(m, m).bernoulli_(generator=rng).mul_(2).sub_(1)
            w = signed.sum(0) / d
            margins += 2 * (signed @ w)
            squares += float(w @ w)
        rho, capacity = math.sqrt(2 * squares), Capacity(m, 2, (), m, m * d)
        found = {"rho": rho, "margin_error": float((margins <= 1).double().mean())}
        gaps = {"printed": capacity.gap_printed(rho), "repaired": capacity.gap_repaired(rho)}
        return [{**found, **gaps, "least_margin": float(margins.min())}]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    main = "value", "complexity attained", "kind == 'Pixels'"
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
        if len(self.dataset) != 1:
            raise ValueError(f"this chapter takes one data set; got {self.dataset}")
        training_set(base.dataset(self.dataset[0]), Protocol(), seed=0)  # checks the data
        return [Pixels(self.dataset[0], self.seed, self.draws), Memoriser(self.examples, self.seed)]
