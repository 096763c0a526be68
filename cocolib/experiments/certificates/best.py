"""Four ways to a guarantee, side by side: a plain split, picking, progressive, and disagreement.

Decided before the recorded runs of ordinary networks. Each of `recipes.RECIPES` was tuned on a test
split alone. It is run once, with seed 0, and its bounds stand whatever they are. Each bound has
δ = 0.01 in all. A target is *met* if the bound is below it:

==============  ========  ============  ======  ======
Data            Labelled  Method        Target  Aim
==============  ========  ============  ======  ======
MNIST           43,200    disagreement  1.78%   1.0%
MNIST           60,000    progressive   0.8%
Fashion-MNIST   43,200    disagreement  11%     9%
CIFAR-10        36,000    disagreement  25%     17.36%
CIFAR-10        36,000    progressive           14.04%
==============  ========  ============  ======  ======

The first recipe for all 60,000 missed its target. So one more was fixed, which only doubles the
width, and halves δ.

The plain split *wins* on a data set if its bound is below that by disagreement from the same
labelled images. Picking on CIFAR-10 is run once, on those images too, with an untuned recipe.

Decided before the other recorded runs of picking. The recipe is the `full` preset, with each data
set's entry in `PICKING_RECIPES`. It is run once, with seed 0, and its bound stands whatever it is.
MNIST's is run with and without drawn digits. A target is *met* if the least bound, at δ = 0.01 on
all 60,000 training images, is below it. On MNIST the targets are 2.0% without drawn digits, and
1.55% by either run. It is 14% on Fashion-MNIST, and on STL-10 the aim is to beat chance. The hold-
out bound *wins* if it is below the least certificate on all three.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from torch import nn

from cocolib.core.checks import choice
from cocolib.data.datasets import NAMES, Dataset
from cocolib.data.handwriting import drawn_digits
from cocolib.experiments.certificates.shared import certifying, recipes, samples
from cocolib.experiments.certificates.shared.certifying import Certified
from cocolib.experiments.certificates.shared.ordinary import Ordinary, ordinary_unit, tuning_unit
from cocolib.models.convnet import ConvNet
from cocolib.workflow.base import Count, DatasetName, at_most
from cocolib.workflow.presets import Presets

METHODS = ("picking", "progressive", "tuning")
"""``progressive`` gives the plain split and the bound by disagreement too. ``tuning`` runs
`recipes.TRIES` within the test split."""

_CONVNET = "convnet"


class PickingRecipe(NamedTuple):
    """The settings of picking that differ from one data set to the next."""

    architecture: str
    transform: str
    picks: int
    steps_divisor: int = 1
    """Divides the steps, for a data set so small that they would be wasted."""
    drawn: tuple[int, ...] = (0,)
    """The numbers of drawn digits to rehearse, with a run for each."""


PICKING_RECIPES = {
    "mnist": PickingRecipe("glances", "pen", 12, drawn=(0, 10_000)),
    "fashion-mnist": PickingRecipe("shapes", "cloth", 90),
    "stl10": PickingRecipe("shapes", "photograph", 40, steps_divisor=5),
    "cifar10": PickingRecipe(_CONVNET, "photograph", 250, steps_divisor=2),
}
"""The chapter says how each was chosen."""

_OTHERWISE = PickingRecipe("strokes", "handwriting", 16)


@dataclass(frozen=True)
class Rehearsing(Certified):
    """A certificate whose training also has digits that a program has drawn."""

    drawn_digits: int

    def options(self) -> dict[str, Any]:
        """The keywords of the call, with the drawn digits to rehearse."""
        digits = drawn_digits(self.drawn_digits, seed=self.seed)
        return super().options() | {"rehearse": (digits.images, digits.labels)}


@dataclass(frozen=True)
class Picked(Certified):
    """A certificate from the labelled images of an `Ordinary` unit, which are independent draws."""

    labelled: int
    unlabelled: int
    """These are drawn with the labelled images, and left unused."""

    def factory(self) -> Callable[[], nn.Module]:
        """What makes the network. `convnet` is the ordinary one, at its default width."""
        if self.architecture != _CONVNET:
            return super().factory()
        return functools.partial(ConvNet, self.splits()["train"].images.shape[1])

    def sample(self, split: str) -> Dataset:
        """A split's examples. Those of the training split are the labelled ones."""
        data = self.splits()[split]
        if split != "train":
            return data
        labelled, _ = samples.two_parts(data, self.labelled, self.unlabelled, self.seed)
        return labelled


Method = Annotated[str, lambda value, _: choice("method", value, METHODS)]


@dataclass(frozen=True, kw_only=True)
class Parameters(certifying.Parameters):
    """A run of picking pays for all those on its data set, so that the best may be quoted.

    `architectures`, `transforms`, `picks`, `drawn_digits`, `rounds`, `steps` and `stop` are those
    of picking. `size` and `epochs` replace those of the ordinary networks' recipes. The ordinary
    networks, and picking on CIFAR-10, pay for `candidates`. Other picking pays for `recipes`.
    """

    also_varied = (
        *("method", "architecture", "transform", "picks", "drawn_digits"),
        *("labelled", "width", "epochs", "skip", "later_lr"),  # of the ordinary networks
    )

    dataset: tuple[DatasetName, ...]
    architectures: tuple[certifying.Classifier, ...] | None = None
    transforms: tuple[certifying.Augmentation, ...] | None = None
    picks: Count | None = None
    drawn_digits: tuple[Annotated[int, at_most(10**5, least=0)], ...] | None = None
    methods: tuple[Method, ...] | None = None
    """By default all on a named data set, and only picking on the user's own."""
    size: Count | None = None
    epochs: Annotated[int, at_most(10**6)] | None = None
    candidates: Count = 1

    # In `full` each data set has its own recipes, in `PICKING_RECIPES` and `recipes.RECIPES`. The
    # chapter says what the parameter `recipes` pays for. The canary of `progressive` watches the
    # ordinary networks' training.
    presets = Presets(
        every={"dataset": "mnist-sample"},
        # Later picks, and the order of several drawn digits, hang on rounding.
        canary={
            "methods": "picking",
            "architectures": "glances",
            "transforms": "pen",
            "drawn_digits": 1,
            "rounds": 1,
            "picks": 48,
            "steps": 12,
        },
        smoke={
            "architectures": "resnet",
            "rounds": 2,
            "steps": 10,
            "stop": "last",
            "size": 200,
            "epochs": 1,
        },
        quick={"architectures": ["strokes", "resnet"], "rounds": 6, "steps": 60, "epochs": 10},
        full={
            "dataset": ["mnist", "fashion-mnist", "stl10", "cifar10"],
            "rounds": 24,
            "steps": 1500,
            "recipes": 1024,
        },
    )

    def units(self) -> list[Certified | Ordinary]:  # type: ignore[override]
        """The runs of picking, and then each data set's ordinary networks and tries."""
        units: list[Certified | Ordinary] = []
        if "picking" in (self.methods or METHODS):
            units += super().units()
        for data in self.dataset:
            methods = self.methods or (METHODS if data in NAMES else ())
            if "progressive" in methods:
                units += self._ordinary(data)
            if "tuning" in methods:
                units += self._tuning(data)
        return units

    def _tuning(self, data: str) -> list[Ordinary]:
        given = {"seed": self.seed, "delta": self.delta, "recipes": 1}
        return [tuning_unit(data, recipe, **given) for recipe in recipes.TRIES.get(data, ())]

    def _ordinary(self, data: str) -> list[Ordinary]:
        given = {"seed": self.seed, "delta": self.delta, "recipes": self.candidates}
        return [
            ordinary_unit(data, recipe, size=self.size, epochs=self.epochs, **given)
            for recipe in recipes.recipes_for(data)
        ]

    def grid(self) -> Iterator[Certified]:
        """The runs of picking."""
        for data in self.dataset:
            yield from self._picking(data)

    def _picking(self, data: str) -> Iterator[Certified]:
        """The runs of picking on one data set. Each pays for them all."""
        recipe = PICKING_RECIPES.get(data, _OTHERWISE)
        networks = self.architectures or [recipe.architecture]
        transforms = self.transforms or [recipe.transform]
        drawn = self.drawn_digits or recipe.drawn
        runs = list(itertools.product(networks, transforms, drawn))
        fields = self.shared(
            seed=self.seed,
            picks=self.picks or recipe.picks,
            steps=math.ceil(self.steps / recipe.steps_divisor),
            recipes=self.recipes * len(runs),
        )
        for network, transform, digits in runs:
            if digits:
                yield Rehearsing(data, network, transform, drawn_digits=digits, **fields)
            elif data == "cifar10":
                (ordinary,) = self._ordinary(data)
                own: dict[str, Any] = {
                    "recipes": self.candidates * len(runs),
                    "labelled": ordinary.labelled,
                    "unlabelled": ordinary.unlabelled,
                }
                yield Picked(data, network, transform, **fields | own)
            else:
                yield Certified(data, network, transform, **fields)
