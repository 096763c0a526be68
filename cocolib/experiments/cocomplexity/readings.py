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
from typing import Annotated

import torch
from torch import Tensor, nn

from cocolib.core.checks import choice
from cocolib.core.seeds import derive, generator
from cocolib.data import transforms
from cocolib.data.transforms import TRANSFORMS, Transform
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Count, DatasetName, MainResult, Row
from cocolib.workflow.presets import Presets

CHOICES = {
    "initialisation": ("default", "he"),
    "biases": ("biases", "no-biases"),
    "norm": ("unfitted", "fitted"),
    "pixels": ("unit", "standardised"),
    "interpolation": ("bilinear", "nearest"),
    "pairs": ("original", "exchangeable"),
}
"""The two options of each choice. The first is the one that the replication takes."""

_OPTIONS = list(itertools.chain(*CHOICES.values()))
Option = Annotated[str, lambda word, _: choice("choice", word, _OPTIONS)]
"""A parameter that names one option of one of the `CHOICES`."""


@dataclass(frozen=True)
class Reading(trial.Trial):
    """One kind of network, under every interpolation, kind of pair, score and size of batch.

    The networks see `m` images once. A batch is a random subset of those, of each of the `sizes`.
    The choice ``norm`` is the field ``balanced``.
    """

    tolerances = {"value": 0.02}

    initialisation: str
    biases: str
    pixels: str
    transforms: tuple[str, ...]
    interpolations: tuple[str, ...]
    pairings: tuple[str, ...]
    sizes: tuple[int, ...]

    def factory(self) -> Callable[[], nn.Module]:
        """The function that makes one network, with the chosen initial weights and biases."""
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

    def preprocess(self, images: Tensor) -> Tensor:
        """The images as they are, or standardised by the mean and deviation of the pool."""
        if self.pixels == "unit":
            return images
        pool = self.pool().images
        return (images - pool.mean()) / pool.std()

    def run(self, device: str) -> list[Row]:
        """A row for each transform, interpolation, kind of pair, size and kind of score."""
        space = self.space(device)
        pool = self.pool().images
        seed = self.sampling_options()["seed"]
        picks = torch.randint(len(pool), (self.m,), generator=generator(seed, "images"))
        images = pool[picks]

        def signs_after(move: Transform, side: int) -> Tensor:
            moved = transforms.apply(move, images, seed=derive(seed, "side", side))
            return space.signs(self.preprocess(moved))

        untouched = space.signs(self.preprocess(images))
        rows: list[Row] = []
        for name, interpolation in itertools.product(self.transforms, self.interpolations):
            move = self.with_fill(TRANSFORMS[name](interpolation=interpolation))
            second = signs_after(move, side=0)
            for pairs in self.pairings:
                first = untouched if pairs == "original" else signs_after(move, side=1)
                settings = {"transform": name, "interpolation": interpolation, "pairs": pairs}
                rows += [settings | row for row in self._maxima(first * second, seed)]
        return rows

    def _maxima(self, products: Tensor, seed: int) -> Iterator[Row]:
        """The mean over batches of the best network's score, for each size and kind of score.

        The unsigned score is equation 6's share of changes. The signed one is equation 7's fit to
        coin flips, on the same pairs.

        Args:
            products: The product of each network's two signs on each pair: (networks, m).
            seed: Seeds the batches and the coin flips.
        """
        for size in self.sizes:
            rng = generator(seed, "subsets", size)
            shuffles = torch.rand(self.batches, self.m, generator=rng).argsort(1)
            in_batch = shuffles < size
            flips = 2.0 * torch.randint(2, in_batch.shape, generator=rng) - 1
            changes = ((1 - products) / 2) @ in_batch.T.float()
            fits = (products / 2) @ (flips * in_batch).T
            yield {"signed": False, "size": size, "value": float(changes.amax(0).mean()) / size}
            yield {"signed": True, "size": size, "value": float(fits.amax(0).mean()) / size}

    def seconds(self) -> float:
        """Roughly how long it takes."""
        copies = 1 + 2 * len(self.transforms) * len(self.interpolations)
        return self.cost(self.m * copies)


def _selected(words: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """For each choice, those of its options that are among the words, or else its first."""
    selected = {}
    for name, options in CHOICES.items():
        named = tuple(option for option in options if option in words)
        selected[name] = named or options[:1]
    return selected


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Table 1, and the options of the grid."""

    main = MainResult("value", label="invariance co-complexity", where="size == m and not signed")
    also_varied = "initialisation", "biases", "pixels", "interpolation", "pairs", "balanced"
    balances_own = False  # `fitted` is one of the choices

    choices: tuple[Option, ...]
    """The options to combine. A choice with none listed takes its first."""
    sizes: tuple[Count, ...]
    """Sizes of batch to try beside `m`."""
    chosen: tuple[Option, ...] | None = None
    """A reading to run again, with `final_networks` new networks, on each of `tested_on`."""
    tested_on: tuple[DatasetName, ...] | None = None
    final_networks: Count = 1000

    presets = Presets(
        every={"choices": _OPTIONS, "sizes": [8, 32], "batches": 100},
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
        """The grid, and then the `chosen` reading with the next seed, and so with new networks."""
        for name in self.transforms:
            if name not in TRANSFORMS:
                raise ValueError(f"a reading needs one of {', '.join(TRANSFORMS)}; got {name}")
        if self.balanced != (False,):
            raise ValueError("balanced is one of the choices here: list `fitted` in `choices`")
        if not self.chosen:
            return self._grid()
        again = replace(
            self,
            choices=self.chosen,
            dataset=self.tested_on or self.dataset,
            n_networks=self.final_networks,
            seed=self.seed + 1,
        )
        return self._grid() + again._grid()

    def _grid(self) -> list[Reading]:
        """A unit for each trial and each combination of the options that change the networks."""
        options = _selected(self.choices)
        smaller_sizes = sorted({size for size in self.sizes if size < self.m})
        combinations = itertools.product(
            options["initialisation"],
            options["biases"],
            options["norm"],
            options["pixels"],
            self.trials_with_transforms(),
        )
        return [
            Reading(
                **(fields | {"balanced": norm == "fitted"}),
                initialisation=initialisation,
                biases=biases,
                pixels=pixels,
                interpolations=options["interpolation"],
                pairings=options["pairs"],
                sizes=(*smaller_sizes, self.m),
            )
            for initialisation, biases, norm, pixels, fields in combinations
        ]
