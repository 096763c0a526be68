"""Four claimed bounds on Rademacher complexity, beside what 2x2 convolutions attain on digits.

Decided before the recorded run: a claim is refuted in a setting if it lies below the 95% interval
of the attained complexity, in its own norm and with a number of outputs that it covers.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.core.rows import as_row
from cocolib.core.seeds import generator, seeded
from cocolib.generalization.normbound.bound import norm_bound
from cocolib.generalization.normbound.capacity import Capacity
from cocolib.generalization.normbound.tester import attained_complexity, matrix_norms
from cocolib.models.published import plain_convolutions
from cocolib.workflow import base
from cocolib.workflow.base import Count, DatasetName, Index, Row, Width, at_most
from cocolib.workflow.presets import Presets

PUBLISHED_DEPTH = 3
PUBLISHED_SIDE = 28


def preprint_bound(capacity: Capacity, positions: int) -> float:
    """Proposition 3.1 of Galanti et al.'s preprint, at ρ = 1. It is for one output.

    Args:
        capacity: The architecture and the sample.
        positions: How many positions the last layer reads, which is that layer's degree.
    """
    layers = len(capacity.degrees) + 1
    largest_degree = max((positions, *capacity.degrees))
    depth_factor = 1 + math.sqrt(2 * layers * math.log(2 * largest_degree))
    return depth_factor * math.sqrt(positions * capacity.path_energy) / capacity.m


def golowich_bound(matrix_norm: float, layers: int, energy: float, m: int) -> float:
    """Theorem 1 of Golowich et al. It is for one output.

    Args:
        matrix_norm: The product of the layers' Frobenius norms, each written out as a matrix.
        layers: The number of layers, the last included.
        energy: The sum of the squares of all pixels in the sample.
        m: The size of the sample.
    """
    depth_factor = 1 + math.sqrt(2 * math.log(2) * layers)
    return matrix_norm * depth_factor * math.sqrt(energy) / m


@dataclass(frozen=True)
class Attempt(base.Unit):
    """The complexity that one architecture attains, beside each claim that covers it.

    All values are for ρ = 1. Golowich et al.'s is converted from its own, larger norm.
    """

    reads = ("train",)
    tolerances = dict.fromkeys(("stderr", "low", "high"), 0.02)

    dataset: str
    depth: int
    side: int
    outputs: int
    width: int
    examples: int
    draws: int
    steps: int
    seed: int

    def seconds(self) -> float:
        """Roughly how long the climbs take."""
        pixels = self.draws * self.steps * self.examples * self.side**2
        return 0.1 * self.draws + 1e-8 * pixels * (1 + self.depth * self.width)

    def run(self, device: str) -> list[Row]:
        """One row: the attained complexity, what a formula needs to know, and the claims."""
        images = self._sample()
        make = functools.partial(
            plain_convolutions,
            depth=self.depth,
            side=self.side,
            width=self.width,
            classes=self.outputs,
        )
        attained = attained_complexity(
            make, images, draws=self.draws, steps=self.steps, seed=self.seed, device=device
        )
        with seeded(self.seed):
            network = make()
        return [as_row(attained) | self._claims(network, images)]

    def _sample(self) -> Tensor:
        """Distinct images of the data set, made grey and resized."""
        images = base.dataset(self.dataset).images
        order = torch.randperm(len(images), generator=generator(self.seed, "sample"))
        grey = images[order[: self.examples]].mean(1, keepdim=True)
        return F.interpolate(grey, self.side, mode="bilinear", antialias=True)

    def _claims(self, network: nn.Module, images: Tensor) -> Row:
        """The claimed bounds and their ingredients. The network's weights do not matter."""
        bound = norm_bound(network, images, [0] * self.examples, device="cpu")
        capacity = replace(bound.capacity, classes=self.outputs)
        positions = (self.side - self.depth) ** 2
        energy = float(images.double().square().sum())
        row = {
            "positions": positions,
            "energy": energy,
            "path_energy": capacity.path_energy,
            "total_energy": capacity.total_energy,
            "neurips": capacity.rademacher_printed(1),
            "ours": capacity.rademacher_sharper(1),
        }
        if self.outputs == 1:
            matrix_norm = matrix_norms(network, images[:1]) / bound.rho
            row["arxiv"] = preprint_bound(capacity, positions)
            row["golowich"] = golowich_bound(matrix_norm, self.depth + 1, energy, self.examples)
        return row


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """The `depths` run at the published side, and the `sides` at the published depth."""

    main = base.MainResult("value", label="complexity attained")
    counts = {"examples": "example", "draws": "draw", "steps": "step"}

    dataset: tuple[DatasetName, ...]
    depths: tuple[Index, ...]
    sides: tuple[Count, ...]
    outputs: tuple[Count, ...]
    channels: Width
    examples: Annotated[int, at_most(20_000)]
    draws: Count
    steps: Count

    presets = Presets(
        every={"dataset": "mnist-sample", "outputs": [1, 10], "channels": 4},
        canary={"depths": 1, "sides": 8, "examples": 16, "draws": 3, "steps": 8},
        smoke={"depths": [0, 1], "sides": [4, 8], "examples": 8, "draws": 2, "steps": 3},
        quick={
            "depths": [0, 1, 3],
            "sides": [4, 8, 16, 28],
            "examples": 32,
            "draws": 4,
            "steps": 15,
        },
        full={
            "dataset": "mnist",
            "depths": [0, 1, 2, 3, 5, 8],
            "sides": [4, 6, 8, 12, 16, 28, 56],
            "examples": 64,
            "draws": 20,
            "steps": 30,
        },
    )

    def units(self) -> list[Attempt]:
        """An attempt for each shape of network and each number of outputs."""
        if len(self.dataset) != 1 or self.examples > len(base.dataset(self.dataset[0])):
            raise ValueError(f"need one dataset with {self.examples} examples; got {self.dataset}")
        return [
            Attempt(
                dataset=self.dataset[0],
                depth=depth,
                side=side,
                outputs=outputs,
                width=self.channels,
                examples=self.examples,
                draws=self.draws,
                steps=self.steps,
                seed=self.seed,
            )
            for (depth, side), outputs in itertools.product(self._shapes(), self.outputs)
        ]

    def _shapes(self) -> list[tuple[int, int]]:
        """Each depth with its side, once. Every convolution takes 1 off the side."""
        shapes = [(depth, PUBLISHED_SIDE) for depth in self.depths]
        shapes += [(PUBLISHED_DEPTH, side) for side in self.sides]
        if any(depth >= side for depth, side in shapes):
            raise ValueError(
                f"depths must be below {PUBLISHED_SIDE}, and sides above {PUBLISHED_DEPTH}"
            )
        return list(dict.fromkeys(shapes))
