"""The set-up that the experiments on images share: a classifier, an augmentation, and `certify`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from cocolib.core import usercode
from cocolib.core.checks import choice, probability
from cocolib.core.files import atomic
from cocolib.core.seeds import generator
from cocolib.data.datasets import NAMES, Dataset
from cocolib.data.elastic import Elastic
from cocolib.data.handwriting import Pen
from cocolib.data.transforms import TRANSFORMS, with_fill
from cocolib.experiments.shared import unseen
from cocolib.generalization.certificates import Certificate, certify, holdout_bound
from cocolib.generalization.certificates.learner import Learner, Settings
from cocolib.models import Shrink
from cocolib.models.classifiers import CLASSIFIERS
from cocolib.workflow import base
from cocolib.workflow.base import Count, Row, UserCode

NETWORK = ".network.pt"
"""The suffix of the file with the weights and the picks, which lies beside the unit's result."""

_RATE, _BATCH = 5e-3, 32
_PROBE_IMAGES = 100
_SLOWNESS = {"mlp": 0.3, "glances": 2, "re-cnn": 2, "re-cnn-exact": 2, "se-cnn": 5}  # others: 1


def mirror(image: Tensor) -> Tensor:
    """Exchange left and right, half of the time."""
    return image.flip(-1) if torch.rand(()) < 0.5 else image


_HANDWRITING = Elastic(1.7, knots=7, degrees=13, stretch=0.2)
AUGMENTATIONS: dict[str, Any] = {
    "plain": [],
    "handwriting": _HANDWRITING,
    "pen": Pen(**vars(_HANDWRITING)),
    "circle": replace(_HANDWRITING, degrees=180),
    "mirror": mirror,
    "cloth": Elastic(0.7, knots=4, stretch=0.05, shift=1),
    "photograph": [Elastic(0.7, knots=4, stretch=0.1, shift=2, fill=0.5), mirror],
    **TRANSFORMS,
}


def available(size: int, dataset: str) -> int:
    """`size`, if the training split has so many examples."""
    if size > (most := len(base.dataset(dataset))):
        raise ValueError(f"{dataset} has {most} examples, so the size cannot be {size}")
    return size


Classifier = Annotated[str, base.named("architecture", CLASSIFIERS)]
Augmentation = Annotated[str, base.named("transform", AUGMENTATIONS)]
Stop = Annotated[str, lambda value, name: choice(name, value, ("best", "last"))]


@dataclass(frozen=True)
class Certified(base.Unit):
    """One call of `certify`. The rounds lengthen evenly, and the last has `steps` steps."""

    tolerances = {"missed": 20, "bound": 0.006, "test_error": 0.008, "holdout": 0.009}

    dataset: str
    architecture: str
    transform: str
    seed: int
    rounds: int
    picks: int
    steps: int
    stop: str
    delta: float
    recipes: int
    pretrained: bool | None = field(default=None, kw_only=True)

    def splits(self) -> dict[str, Dataset]:
        """The training split, and the test split if there is one."""
        return base.once(("splits", self.dataset), lambda: unseen.splits(self.dataset))

    def data(self) -> str:
        return "+".join(part.checksum for part in self.splits().values())

    def user_code(self) -> list[UserCode]:
        names = self.architecture, self.transform
        if not any(map(usercode.is_own, names)):
            return []
        return [UserCode(names, self._behaviour, ("certified", self.dataset))]

    def _behaviour(self) -> list[str]:
        """What the network and the augmentation do to a few images."""
        images = base.dataset(self.dataset).images[:8]
        settings = Settings(self.augment(), 1, _RATE, _BATCH, 0, torch.device("cpu"))
        return list(Learner(self.factory(), images, settings).fingerprints(images).values())

    def network(self) -> nn.Module:
        """A new network, if it is one of the book's."""
        return usercode.find(self.architecture, CLASSIFIERS)()

    def factory(self) -> Callable[[], nn.Module]:
        if usercode.is_own(self.architecture):
            return usercode.load(self.architecture)
        if base.dataset(self.dataset).images.shape[1:] == (1, 28, 28):
            return self.network
        return lambda: nn.Sequential(Shrink(), self.network())

    def augment(self) -> list[Any]:
        found = usercode.find(self.transform, AUGMENTATIONS)
        if not isinstance(found, list | tuple):
            found = usercode.function(self.transform, AUGMENTATIONS)
        listed = list(found) if isinstance(found, list | tuple) else [found]
        if self.dataset in NAMES:  # their recipes were fixed with a black background
            return [with_fill(transform, 0) for transform in listed]
        return listed

    def sample(self, split: str) -> Dataset:
        """The examples of a split, as the experiment sees them."""
        return self.splits()[split]

    def drawn(self, split: str, size: int) -> Dataset:
        """Up to `size` random examples. For one seed, a smaller set is part of a larger."""
        data = self.splits()[split]
        order = torch.randperm(len(data), generator=generator(self.seed, "subset", split))[:size]
        return Dataset(data.name, data.images[order], data.labels[order])

    def options(self) -> dict[str, Any]:
        """The keywords of the call."""
        names = "rounds", "picks", "stop", "delta", "recipes", "seed"
        steps = [math.ceil(self.steps * (i + 1) / self.rounds) for i in range(self.rounds)]
        learning = {"augment": self.augment(), "steps": steps, "lr": _RATE, "batch_size": _BATCH}
        learning |= {"channel_axis": 1, "pretrained": bool(self.pretrained)}
        return {name: getattr(self, name) for name in names} | learning

    def probe(self) -> list[float]:
        """The size of the outputs after training, which counts of errors hardly show."""
        data = self.sample("train")
        images, labels = data.images[:_PROBE_IMAGES], data.labels[:_PROBE_IMAGES]
        model = certify(self.factory(), images, labels, device="cpu", **self.options()).model
        return [model(images).std().item()]

    def seconds(self) -> float:
        passes = self.rounds if self.stop == "best" else 1
        n = getattr(self, "size", len(base.dataset(self.dataset)))
        usual = 8e-3 * self.rounds * self.steps + 1.5e-4 * passes * n
        return usual * _SLOWNESS.get(self.architecture, 1)

    def run(self, device: str) -> list[Row]:
        return self.resume(device, None, lambda _: None)

    def resume(
        self, device: str, checkpoint: Path | None, report: Callable[[float], None]
    ) -> list[Row]:
        data, options = self.sample("train"), self.options()
        options |= {"checkpoint": checkpoint, "report": lambda r: report(r["round"] / self.rounds)}
        c = certify(self.factory(), data.images, data.labels, device=device, **options)
        if checkpoint:
            kept = {"format": 1, "model": c.model.state_dict(), "round": c.round}
            with atomic(checkpoint.with_suffix(NETWORK)) as partial:
                torch.save(kept | {"picked": c.picked, "missed": c.missed}, partial)
        return [self.row(c, device)]

    def row(self, c: Certificate, device: str) -> Row:
        row: Row = {"bound": c.bound, "n": c.n, "round": c.round, "choices": c.choices}
        row |= {"picked": len(c.picked), "missed": len(c.missed)}
        row |= {"test_error": None, "holdout": None}
        if "test" in self.splits():
            test = self.sample("test")
            paid: Row = {"delta": self.delta, "recipes": self.recipes, "device": device}
            held = holdout_bound(c.model, test.images, test.labels, **paid)
            row |= {"test_error": held.errors / held.n, "holdout": held.bound}
        return row | {"log": {name: [r[name] for r in c.history] for name in c.history[0]}}


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    main = "bound", "certified error", ""
    counts = {"rounds": "round", "steps": "final step"}

    rounds: Count
    steps: Count
    stop: Stop = "best"
    delta: Annotated[float, lambda value, _: probability(value)] = 0.01
    recipes: Count = 1
    pretrained: bool | None = None
    """Says that the weights which the user's factory gives were learnt from other data."""

    def shared(self, **own: Any) -> dict[str, Any]:
        """The fields that all its units have alike, with one unit's `own`."""
        names = "rounds", "steps", "stop", "delta", "recipes", "pretrained"
        return {name: getattr(self, name) for name in names} | own

    def grid(self) -> Iterator[Certified]:
        raise NotImplementedError

    def units(self) -> list[Certified]:
        units = list(dict.fromkeys(self.grid()))
        for unit in units:  # so that a fault in the data or the user's code shows before any work
            unit.data()
            unit.own_code()
        return units
