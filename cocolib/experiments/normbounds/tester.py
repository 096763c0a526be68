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

from cocolib.core.rows import as_row
from cocolib.core.seeds import generator, seeded
from cocolib.generalization.normbound.bound import norm_bound
from cocolib.generalization.normbound.tester import attained_complexity, matrix_norms
from cocolib.models.published import plain_convolutions
from cocolib.workflow import base
from cocolib.workflow.base import Count, DatasetName, Index, Row, Width, at_most
from cocolib.workflow.presets import Presets

PUBLISHED_DEPTH, PUBLISHED_SIDE = 3, 28


@dataclass(frozen=True)
class Attempt(base.Unit):
    """All values are for ρ = 1. Golowich et al.'s is converted from its own, larger norm."""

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
        pixels = self.draws * self.steps * self.examples * self.side**2
        return 0.1 * self.draws + 1e-8 * pixels * (1 + self.depth * self.width)

    def run(self, device: str) -> list[Row]:
        images, m = base.dataset(self.dataset).images, self.examples
        images = images[torch.randperm(len(images), generator=generator(self.seed, "sample"))[:m]]
        x = F.interpolate(images.mean(1, keepdim=True), self.side, mode="bilinear", antialias=True)
        shape = {"depth": self.depth, "side": self.side, "width": self.width}
        make = functools.partial(plain_convolutions, **shape, classes=self.outputs)
        options = {"draws": self.draws, "steps": self.steps, "seed": self.seed}
        found = attained_complexity(make, x, device=device, **options)  # type: ignore[arg-type]
        with seeded(self.seed):
            network = make()
        b = norm_bound(network, x, [0] * m, device="cpu")
        c = replace(b.capacity, classes=self.outputs)
        layers, positions = self.depth + 1, (self.side - self.depth) ** 2
        energy, unrolled = float(x.double().square().sum()), matrix_norms(network, x[:1]) / b.rho
        facts = {"positions": positions, "energy": energy, "path_energy": c.path_energy}
        claims = {"neurips": c.rademacher_printed(1), "ours": c.rademacher_sharper(1)}
        if self.outputs == 1:
            logs = layers * math.log(2 * max((positions, *c.degrees)))
            claims["arxiv"] = (1 + math.sqrt(2 * logs)) * math.sqrt(positions * c.path_energy) / m
            claims["golowich"] = (
                unrolled * (1 + math.sqrt(2 * math.log(2) * layers)) * energy**0.5 / m
            )
        return [as_row(found) | facts | {"total_energy": c.total_energy} | claims]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """The `depths` run at the published side, and the `sides` at the published depth."""

    main = "value", "complexity attained", ""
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
        shapes = [(depth, PUBLISHED_SIDE) for depth in self.depths]
        shapes += [(PUBLISHED_DEPTH, side) for side in self.sides]
        if any(depth >= side for depth, side in shapes):
            raise ValueError(
                f"depths must be below {PUBLISHED_SIDE}, and sides above {PUBLISHED_DEPTH}"
            )
        if len(self.dataset) != 1 or self.examples > len(base.dataset(self.dataset[0])):
            raise ValueError(f"need one dataset with {self.examples} examples; got {self.dataset}")
        size = self.channels, self.examples, self.draws, self.steps, self.seed
        grid = itertools.product(dict.fromkeys(shapes), self.outputs)
        return [
            Attempt(self.dataset[0], depth, side, count, *size) for (depth, side), count in grid
        ]
