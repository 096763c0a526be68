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

_RATE = 5e-3
_BATCH = 32
_PROBE_IMAGES = 100
_FINGERPRINT_IMAGES = 8

_SECONDS_FOR_A_STEP = 8e-3
_SECONDS_TO_CLASSIFY = 1.5e-4  # one image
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
"""Each augmentation by its name: a transform, its class, or a list of transforms."""


def available(size: int, dataset: str) -> int:
    """Give back a sample's `size`, or refuse it if the training split has fewer examples."""
    most = len(base.dataset(dataset))
    if size > most:
        raise ValueError(f"{dataset} has {most} examples, so the size cannot be {size}")
    return size


def _save_network(certificate: Certificate, path: Path) -> None:
    """Write a certificate's weights, with the examples that it picked and those that it missed."""
    content = {
        "format": 1,
        "model": certificate.model.state_dict(),
        "round": certificate.round,
        "picked": certificate.picked,
        "missed": certificate.missed,
    }
    with atomic(path) as partial:
        torch.save(content, partial)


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
        """The checksums of the splits."""
        return "+".join(part.checksum for part in self.splits().values())

    def user_code(self) -> list[UserCode]:
        """The network and the augmentation, if either is the user's."""
        names = self.architecture, self.transform
        if not any(map(usercode.is_own, names)):
            return []
        return [UserCode(names, self._behaviour, ("certified", self.dataset))]

    def _behaviour(self) -> list[str]:
        """Fingerprints of what the network and the augmentation do to a few images."""
        images = base.dataset(self.dataset).images[:_FINGERPRINT_IMAGES]
        settings = Settings(self.augment(), 1, _RATE, _BATCH, 0, torch.device("cpu"))
        learner = Learner(self.factory(), images, settings)
        return list(learner.fingerprints(images).values())

    def network(self) -> nn.Module:
        """A new network of one of the book's architectures."""
        return usercode.find(self.architecture, CLASSIFIERS)()

    def factory(self) -> Callable[[], nn.Module]:
        """What makes a network. One of the book's first shrinks any images to its own size."""
        if usercode.is_own(self.architecture):
            return usercode.load(self.architecture)
        if base.dataset(self.dataset).images.shape[1:] == (1, 28, 28):
            return self.network
        return lambda: nn.Sequential(Shrink(), self.network())

    def augment(self) -> list[Any]:
        """The transforms that augment the training images, in their order."""
        found = usercode.find(self.transform, AUGMENTATIONS)
        if not isinstance(found, list | tuple):
            found = usercode.function(self.transform, AUGMENTATIONS)  # which makes a class's object
        listed = list(found) if isinstance(found, list | tuple) else [found]
        if self.dataset in NAMES:  # their recipes were fixed with a black background
            return [with_fill(transform, 0) for transform in listed]
        return listed

    def sample(self, split: str) -> Dataset:
        """The examples of a split, as the experiment sees them."""
        return self.splits()[split]

    def sample_size(self) -> int:
        """The number of examples that `seconds` reckons with."""
        return len(base.dataset(self.dataset))

    def drawn(self, split: str, size: int) -> Dataset:
        """Up to `size` random examples. For one seed, a smaller set is part of a larger."""
        data = self.splits()[split]
        order = torch.randperm(len(data), generator=generator(self.seed, "subset", split))[:size]
        return Dataset(data.name, data.images[order], data.labels[order])

    def options(self) -> dict[str, Any]:
        """The keywords of the call of `certify`."""
        numbers = range(1, self.rounds + 1)
        return {
            "rounds": self.rounds,
            "picks": self.picks,
            "stop": self.stop,
            "delta": self.delta,
            "recipes": self.recipes,
            "seed": self.seed,
            "augment": self.augment(),
            "steps": [math.ceil(self.steps * number / self.rounds) for number in numbers],
            "lr": _RATE,
            "batch_size": _BATCH,
            "channel_axis": 1,
            "pretrained": bool(self.pretrained),
        }

    def probe(self) -> list[float]:
        """The size of the outputs after training, which counts of errors hardly show."""
        data = self.sample("train")
        images = data.images[:_PROBE_IMAGES]
        labels = data.labels[:_PROBE_IMAGES]
        certificate = certify(self.factory(), images, labels, device="cpu", **self.options())
        return [certificate.model(images).std().item()]

    def seconds(self) -> float:
        """The time to train, and to count the errors of each round that may be kept."""
        counted_rounds = self.rounds if self.stop == "best" else 1
        training = _SECONDS_FOR_A_STEP * self.rounds * self.steps
        counting = _SECONDS_TO_CLASSIFY * counted_rounds * self.sample_size()
        return (training + counting) * _SLOWNESS.get(self.architecture, 1)

    def run(self, device: str) -> list[Row]:
        """Certify a network, with no checkpoint."""
        return self.resume(device, None, lambda _: None)

    def resume(
        self, device: str, checkpoint: Path | None, report: Callable[[float], None]
    ) -> list[Row]:
        """Certify a network. With a checkpoint, its weights are kept in a file beside that."""
        data = self.sample("train")
        certificate = certify(
            self.factory(),
            data.images,
            data.labels,
            device=device,
            checkpoint=checkpoint,
            report=lambda finished: report(finished["round"] / self.rounds),
            **self.options(),
        )
        if checkpoint:
            _save_network(certificate, checkpoint.with_suffix(NETWORK))
        return [self.row(certificate, device)]

    def _on_test_split(self, model: nn.Module, device: str) -> Row:
        """The test error and the hold-out bound, which are None if there is no test split."""
        if "test" not in self.splits():
            return {"test_error": None, "holdout": None}
        test = self.sample("test")
        holdout = holdout_bound(
            model, test.images, test.labels, delta=self.delta, recipes=self.recipes, device=device
        )
        return {"test_error": holdout.errors / holdout.n, "holdout": holdout.bound}

    def row(self, certificate: Certificate, device: str) -> Row:
        """A certificate's numbers, with a ``log`` of its rounds."""
        history = certificate.history
        return {
            "bound": certificate.bound,
            "n": certificate.n,
            "round": certificate.round,
            "choices": certificate.choices,
            "picked": len(certificate.picked),
            "missed": len(certificate.missed),
            **self._on_test_split(certificate.model, device),
            "log": {name: [entry[name] for entry in history] for name in history[0]},
        }


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """What every experiment on picking takes. A subclass lists its certificates in `grid`."""

    main = base.MainResult("bound", label="certified error")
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
        """The certificates that these parameters ask for, perhaps with repeats."""
        raise NotImplementedError

    def units(self) -> list[Certified]:
        """Each certificate of the `grid`, once."""
        units = list(dict.fromkeys(self.grid()))
        for unit in units:  # so that a fault in the data or the user's code shows before any work
            unit.data()
            unit.own_code()
        return units
