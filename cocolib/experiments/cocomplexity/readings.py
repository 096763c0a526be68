"""Which reading of the paper's open choices comes nearest to its Table 1? This is a diagnosis.

Decided before the recorded run. The grid is every combination of `CHOICES`, signed or not, at each
size. A reading's *distance* is the mean absolute difference from the 12 published cells on MNIST,
and the nearest is chosen. That one is run again, with new networks at the published number, on
MNIST and on STL-10. It *gives the table* if on STL-10 its distance is at most 0.03 and all 8
published orderings hold. If only one of those is so, the result is mixed.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from cocolib.core.checks import choice
from cocolib.core.seeds import derive, generator
from cocolib.data import transforms
from cocolib.data.transforms import TRANSFORMS
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Count, DatasetName, Row
from cocolib.workflow.presets import Presets

CHOICES = {
    "initialisation": ("default", "he"),
    "biases": ("biases", "no-biases"),
    "norm": ("unfitted", "fitted"),
    "pixels": ("unit", "standardised"),
    "interpolation": ("bilinear", "nearest"),
    "pairs": ("original", "exchangeable"),
}
"""The first of each is the replication's own reading."""

Word = Annotated[str, lambda word, _: choice("choice", word, itertools.chain(*CHOICES.values()))]


@dataclass(frozen=True)
class Reading(trial.Trial):
    """One kind of network, on `m` images. A batch is a random subset of them, of each size."""

    tolerances = {"value": 0.02}

    initialisation: str
    biases: str
    pixels: str
    transforms: tuple[str, ...]
    interpolations: tuple[str, ...]
    pairings: tuple[str, ...]
    sizes: tuple[int, ...]

    def seconds(self) -> float:
        return self.cost(self.m * (1 + 2 * len(self.transforms) * len(self.interpolations)))

    def factory(self) -> Callable[[], nn.Module]:
        make = super().factory()

        def redrawn() -> nn.Module:
            network = make()
            for name, parameter in network.named_parameters():
                if parameter.ndim > 1 and self.initialisation == "he":
                    nn.init.kaiming_normal_(parameter, nonlinearity="relu")
                if name.endswith("bias") and self.biases == "no-biases":
                    nn.init.zeros_(parameter)
            return network

        return redrawn

    def shown(self, images: Tensor) -> Tensor:
        pool = self.pool().images
        return images if self.pixels == "unit" else (images - pool.mean()) / pool.std()

    def run(self, device: str) -> list[Row]:
        space = self.space(device)
        pool = self.pool().images
        seed = self.sampling()["seed"]
        images = pool[torch.randint(len(pool), (self.m,), generator=generator(seed, "images"))]
        untouched = space.signs(self.shown(images))
        rows: list[Row] = []
        for name, interpolation in itertools.product(self.transforms, self.interpolations):
            move = self.with_fill(TRANSFORMS[name](interpolation=interpolation))
            side_seeds = [derive(seed, "side", side) for side in range(2)]
            moved = [self.shown(transforms.apply(move, images, seed=own)) for own in side_seeds]
            second = space.signs(moved[0])
            for pairs in self.pairings:
                first = untouched if pairs == "original" else space.signs(moved[1])
                fields = {"transform": name, "interpolation": interpolation, "pairs": pairs}
                rows += [fields | row for row in self._maxima(first * second, seed)]
        return rows

    def _maxima(self, products: Tensor, seed: int) -> Iterator[Row]:
        """Equation 6's share of changes, and equation 7's fit to coin flips on the same pairs."""
        for size in self.sizes:
            rng = generator(seed, "subsets", size)
            subsets = torch.rand(self.batches, self.m, generator=rng).argsort(1) < size
            flips = 2.0 * torch.randint(2, subsets.shape, generator=rng) - 1
            changes = ((1 - products) / 2) @ subsets.T.float()
            fits = (products / 2) @ (flips * subsets).T
            for signed, scores in (False, changes), (True, fits):
                yield {"signed": signed, "size": size, "value": float(scores.amax(0).mean()) / size}


def _selected(words: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """For each choice, those of its options that are named, or else the replication's."""
    named = {name: tuple(filter(words.__contains__, options)) for name, options in CHOICES.items()}
    return {name: named[name] or options[:1] for name, options in CHOICES.items()}


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    main = "value", "invariance co-complexity", "size == m and not signed"
    also_varied = "initialisation", "biases", "pixels", "interpolation", "pairs", "balanced"
    balances_own = False  # `fitted` is one of the choices

    choices: tuple[Word, ...]
    sizes: tuple[Count, ...]
    """Sizes of batch to try beside `m`."""
    chosen: tuple[Word, ...] | None = None
    """A reading to run again, with `final_networks` new networks, on each of `tested_on`."""
    tested_on: tuple[DatasetName, ...] | None = None
    final_networks: Count = 1000

    presets = Presets(
        every={
            "choices": [
                "default",
                "he",
                "biases",
                "no-biases",
                "unfitted",
                "fitted",
                "unit",
                "standardised",
                "bilinear",
                "nearest",
                "original",
                "exchangeable",
            ],
            "sizes": [8, 32],
            "batches": 100,
        },
        canary={
            "architectures": "cnn",
            "transforms": "rotation",
            "balanced": False,
            "choices": [
                "he",
                "no-biases",
                "unfitted",
                "fitted",
                "standardised",
                "bilinear",
                "nearest",
                "original",
                "exchangeable",
            ],
            "sizes": 8,
        },
        smoke={
            "architectures": ["mlp", "cnn"],
            "n_networks": 4,
            "choices": ["unfitted", "fitted", "original", "exchangeable"],
        },
        quick={
            "architectures": ["mlp", "cnn"],
            "n_networks": 30,
            "m": 96,
            "choices": [
                "default",
                "he",
                "unfitted",
                "fitted",
                "bilinear",
                "nearest",
                "original",
                "exchangeable",
            ],
        },
        full={
            "dataset": "mnist",
            "n_networks": 200,
            "m": 192,
            "chosen": ["default", "no-biases", "unfitted", "unit", "nearest", "original"],
            "tested_on": ["mnist", "stl10"],
        },
        paper={"n_networks": 1000, "m": 1000},
    )

    def units(self) -> list[Reading]:
        others = [name for name in self.transforms if name not in TRANSFORMS]
        if others:
            raise ValueError(f"a reading needs one of {', '.join(TRANSFORMS)}; got {others[0]}")
        if self.balanced != (False,):
            raise ValueError("balanced is one of the choices here: list `fitted` in `choices`")
        units = list(self._grid(self, self.choices))
        if self.chosen:
            again: Any = {
                "dataset": self.tested_on or self.dataset,
                "n_networks": self.final_networks,
            }
            units += self._grid(replace(self, seed=self.seed + 1, **again), self.chosen)
        return units

    def _grid(self, among: "Parameters", words: tuple[str, ...]) -> Iterator[Reading]:
        *kinds, interpolations, pairings = _selected(words).values()
        sizes = (*sorted({size for size in self.sizes if size < self.m}), self.m)
        for kind, fields in itertools.product(itertools.product(*kinds), among.rows()):
            start, biases, norm, pixels = kind
            yield Reading(
                **fields | {"balanced": norm == "fitted"},
                initialisation=start,
                biases=biases,
                pixels=pixels,
                interpolations=interpolations,
                pairings=pairings,
                sizes=sizes,
            )
