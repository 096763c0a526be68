"""A report on one trained network: its consistency, its measures and its bounds."""

import functools
import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import torch
from torch import nn

from cocolib.core import usercode
from cocolib.core.checks import choice, probability
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.streams import Stream
from cocolib.core.seeds import seeded
from cocolib.core.weights import standard as standard_weights
from cocolib.data.datasets import load_dataset
from cocolib.experiments.manual.shared import bounds, changes
from cocolib.experiments.manual.shared.roles import Images
from cocolib.generalization.certificates import Guarantee, load_guarantee
from cocolib.generalization.certificates.disagreement import check_reference
from cocolib.generalization.consistency import Baseline
from cocolib.generalization.diagnosis import MEASURES, every_measure
from cocolib.generalization.trained import TrainedModel
from cocolib.models import fingerprints
from cocolib.workflow import base
from cocolib.workflow.base import Count, DatasetName, Row, TransformName, UserCode, at_most
from cocolib.workflow.presets import Presets

_SECONDS_PER_PARAMETER = 4e-9  # for one image


@functools.cache
@torch.enable_grad()
def example() -> nn.Module:
    """A small CNN with no biases, trained on the bundled sample for one second."""
    data = load_dataset("mnist-sample")
    with seeded(0, "example"):
        model = nn.Sequential(
            nn.Conv2d(1, 12, 6, stride=3, bias=False),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(12 * 8 * 8, 10, bias=False),
        )
        optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        for batch in torch.randint(len(data), (300, 32)):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(data.images[batch]), data.labels[batch])
            loss.backward()
            optimiser.step()
    return model


@dataclass(frozen=True)
class Report(base.Unit):
    """The network's consistency under each transform, with its measures and its bounds."""

    tolerances = dict.fromkeys(("changed*", "back*", "kappa*", "mixup", "augmentation"), 0.03)

    dataset: str
    model: str
    weights: str | None
    initial: str | None
    preprocess: str | None
    transforms: tuple[str, ...]
    layer: str | None
    only: tuple[str, ...] | None
    examples: int
    training_examples: int
    unseen: bool
    delta: float
    seed: int
    bound_examples: int | None = None
    unlabelled: str | None = None
    reference: str | None = None
    reference_model: str | None = None

    @property
    def images(self) -> Images:
        """The data set, by the part that each split plays."""
        return Images(self.dataset, self.preprocess, self.unseen)

    def examined(self) -> Stream:
        """The examples for consistency: those of the test split, if there is one."""
        split = self.images.test() or self.images.train()
        return split.sample(self.examples, self.seed)

    def network(self) -> nn.Module:
        """The user's trained network, in evaluation mode."""
        return _loaded(self.model, self.weights)

    def _initial_network(self) -> nn.Module | None:
        return _loaded(self.model, self.initial) if self.initial else None

    def _guarantee(self, path: str) -> Guarantee:
        """The reference's guarantee, from its file."""
        factory = self.reference_model or self.model
        guarantee = load_guarantee(path, lambda: _loaded(factory, None))
        check_reference(guarantee)
        return guarantee

    def data(self) -> str:
        """The checksums of the splits, of any unlabelled images, and of any reference."""
        return base.once(("data", self), self._checksums)

    def _checksums(self) -> str:
        train = self.images.train()
        test = self.images.test()
        is_only_sampled = self.images.held_out() is None and self.unlabelled is None
        sample = train.sample(max(self.examples, self.training_examples), self.seed)
        parts = [train.checksum(sample if is_only_sampled else None)]
        if test is not None:
            parts.append(test.checksum())
        if self.unlabelled and self.reference:
            parts.append(self.images.unlabelled(self.unlabelled).checksum())
            parts.append(hashlib.sha256(Path(self.reference).read_bytes()).hexdigest()[:16])
        return "+".join(parts)

    def user_code(self) -> list[UserCode]:
        """The networks, the preprocessing and the transforms."""
        names = self.model, self.reference_model or "", self.preprocess or "", *self.transforms
        return [UserCode(names, self._behaviour, self)]

    def _behaviour(self) -> list[str]:
        """What the networks and the transforms do to two images."""
        two = self.images.train().sample(2, self.seed)
        network = self.network()
        inputs = TrainedModel(network, two, "cpu", preprocess=self.images.preprocess()).pair
        networks = [network]
        if self.initial:
            networks.append(_loaded(self.model, self.initial))
        if self.reference:
            networks.append(self._guarantee(self.reference).model)
        parts = [fingerprints.network(each, inputs) for each in networks]
        for name in self.transforms:
            pixels = [image.flatten() for image in changes.moved(name, two, self.seed)]
            parts.append(fingerprints.values(torch.cat(pixels)))
        return parts

    def seconds(self) -> float:
        """An estimate from the number of passes and of parameters."""
        evaluations = (len(self.transforms) + 5) * self.examples + 12 * self.training_examples
        held_out = self.images.held_out()
        if held_out is not None:
            evaluations += self.bound_examples or len(held_out.stream)
        if self.unlabelled:
            evaluations += 2 * len(self.images.unlabelled(self.unlabelled).stream)
        parameters = sum(weight.numel() for weight in self.network().parameters())
        return 2 + _SECONDS_PER_PARAMETER * parameters * evaluations

    @base.one_run()
    def run(self, device: str) -> list[Row]:
        """The rows, which all have the same measures and bounds."""
        by_disagreement = self._disagreement_bound(device)  # first, since it may refuse its images
        by_holdout = self._holdout_bound(device)
        measures = self._measures(device)
        if by_holdout is None:
            reason = "hold-out bound: it needs a test split of new images, or `unseen` set to true"
            missing = f"{measures['missing']}\n{reason}".strip()
            by_holdout = {"holdout_bound": math.nan, "missing": missing}
        return [row | measures | by_holdout | by_disagreement for row in self._consistency(device)]

    def _disagreement_bound(self, device: str) -> Row:
        if not (self.unlabelled and self.reference):
            return {}
        return bounds.by_disagreement(
            self.network(),
            self._guarantee(self.reference),
            self.images,
            folder=self.unlabelled,
            delta=self.delta,
            seed=self.seed,
            device=device,
        )

    def _holdout_bound(self, device: str) -> Row | None:
        return bounds.by_holdout(
            self.network(),
            self.images,
            most=self.bound_examples,
            delta=self.delta,
            seed=self.seed,
            device=device,
        )

    def _measures(self, device: str) -> Row:
        """The measures of `diagnose` and the norm bound, on training images."""
        return every_measure(
            self.network(),
            self.images.train().sample(self.training_examples, self.seed),
            initial=self._initial_network(),
            only=self.only,
            draws=1,
            seed=self.seed,
            preprocess=self.images.preprocess(),
            channel_axis=1,
            device=device,
        )

    def _consistency(self, device: str) -> list[Row]:
        baseline = Baseline(
            self.network(),
            self.examined(),
            self.layer,
            device,
            preprocess=self.images.preprocess(),
            channel_axis=1,
        )
        return changes.rows(baseline, self.transforms, self.seed)


def _loaded(factory: str, weights: str | None) -> nn.Module:
    """A private copy of the network that the factory makes, with any file's weights in it."""
    key = "network", factory, weights
    return base.once(key, lambda: snapshot(usercode.trained(factory, weights)))


def _code(text: str, name: str) -> str:
    if not usercode.is_own(text):
        raise ValueError(f"{name} must be file.py:name or module:name; got {text!r}")
    return usercode.standard(text)


def _folder(text: str, name: str) -> str:
    path = Path(text).expanduser().resolve()
    if not path.is_dir():
        raise FileNotFoundError(f"{name}: there is no folder {str(path)!r}.")
    return str(path)


def _file(text: str, name: str) -> str:
    path = Path(text).expanduser().resolve()
    if not path.is_file():
        raise FileNotFoundError(f"{name}: there is no file {str(path)!r}.")
    return str(path)


WeightsFile = Annotated[str, standard_weights]
Measure = Annotated[str, lambda value, _: choice("measure", value, MEASURES)]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """The network, its images, and how many of them each part of the report reads."""

    main = base.MainResult("changed", label="share that change class")
    rates = ("changed",)
    counts = {"examples": "image"}

    dataset: tuple[DatasetName, ...]
    model: Annotated[str, _code]
    weights: WeightsFile | None = None
    initial: WeightsFile | None = None
    preprocess: Annotated[str, _code] | None = None
    transforms: tuple[TransformName, ...]
    layer: str | None = None
    only: tuple[Measure, ...] | None = None
    examples: Annotated[int, at_most(20_000)]
    training_examples: Count
    bound_examples: Count | None = None
    unseen: bool = False
    unlabelled: Annotated[str, _folder] | None = None
    reference: Annotated[str, _file] | None = None
    reference_model: Annotated[str, _code] | None = None
    delta: Annotated[float, probability] = 0.05

    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "model": "cocolib.experiments.manual.report:example",
            "examples": 200,
            "training_examples": 100,
            "transforms": [
                "rotation(10)",
                "rotation(30)",
                "rotation(90)",
                "scale(0.8)",
                "translation(1.5)",
            ],
        },
        canary={"examples": 50, "transforms": "rotation(45)"},
        smoke={"examples": 40, "training_examples": 40},
        full={"examples": 1000, "training_examples": 1000},
    )

    def units(self) -> list[Report]:
        """The one report. Its data and the user's code are tried, so that a fault shows at once."""
        if len(self.dataset) > 1:
            raise ValueError(f"a report takes one dataset; got {self.dataset}. A sweep takes more.")
        self._check_reference()
        fields: Row = vars(self) | {"dataset": self.dataset[0]}
        del fields["device"]
        unit = Report(**fields)
        unit.data()
        unit.own_code()
        return [unit]

    def _check_reference(self) -> None:
        if self.unlabelled and not self.reference:
            raise ValueError(
                "unlabelled images carry over a bound that another model has, so give `reference` "
                "too: the file that progressive_bound(learn, images, labels).save(path) writes."
            )
        if (self.reference or self.reference_model) and not self.unlabelled:
            raise ValueError("a reference serves only with `unlabelled`, a folder of new images")
