"""The best certificate that we can get, beside a hold-out bound for the same network.

Decided before the recorded runs. The recipe is the `full` preset, with each data set's entry in
`RECIPES`. It is run once, with seed 0, and its bound stands whatever it is. MNIST's is run with and
without drawn digits. A target is *met* if the least bound, at δ = 0.01 on all 60,000 training
images, is below it. On MNIST the targets are 2.0% without drawn digits, and 1.55% by either run. It
is 14% on Fashion-MNIST, and on STL-10 the aim is to beat chance. The hold-out bound *wins* if it is
below the least certificate on all three. The chapter says what else was run on MNIST.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from cocolib.data.handwriting import drawn_digits
from cocolib.experiments.base import Count, DatasetName, Index
from cocolib.experiments.certificates import certifying
from cocolib.experiments.certificates.certifying import Certified


class Recipe(NamedTuple):
    architecture: str
    transform: str
    picks: int
    haste: int = 1
    """Divides the steps, for a data set so small that they would be wasted."""
    drawn: tuple[int, ...] = (0,)


RECIPES = {
    "mnist": Recipe("glances", "pen", 12, drawn=(0, 10_000)),
    "fashion-mnist": Recipe("shapes", "cloth", 90),
    "stl10": Recipe("shapes", "photograph", 40, haste=5),
}
"""The chapter says how each was chosen."""

_OTHERWISE = Recipe("strokes", "handwriting", 16)


@dataclass(frozen=True)
class Rehearsing(Certified):
    """A certificate whose training also has digits that a program has drawn."""

    drawn_digits: int

    def options(self) -> dict[str, Any]:
        digits = drawn_digits(self.drawn_digits, seed=self.seed)
        return super().options() | {"rehearse": (digits.images, digits.labels)}


@dataclass(frozen=True, kw_only=True)
class Parameters(certifying.Parameters):
    """Each run pays for all those on its data set, times `recipes`, so the best may be quoted."""

    dataset: tuple[DatasetName, ...]
    architectures: tuple[certifying.Classifier, ...] | None = None
    transforms: tuple[certifying.Augmentation, ...] | None = None
    picks: Count | None = None
    drawn_digits: tuple[Index, ...] | None = None

    def grid(self) -> Iterator[Certified]:
        for data in self.dataset:
            recipe = RECIPES.get(data, _OTHERWISE)
            networks = self.architectures or [recipe.architecture]
            moves, drawn = self.transforms or [recipe.transform], self.drawn_digits or recipe.drawn
            runs = list(itertools.product(networks, moves, drawn))
            fields = self.shared(
                picks=self.picks or recipe.picks,
                steps=math.ceil(self.steps / recipe.haste),
                recipes=self.recipes * len(runs),
            )
            for network, move, digits in runs:
                if digits:
                    yield Rehearsing(data, network, move, self.seed, drawn_digits=digits, **fields)
                else:
                    yield Certified(data, network, move, self.seed, **fields)
