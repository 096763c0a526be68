"""A report on one trained network: its consistency, its measures and its bounds."""

import copy
import functools
import math
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from cocolib.core import usercode
from cocolib.core.calls import Call
from cocolib.core.checks import choice, probability
from cocolib.core.contract.copying import snapshot
from cocolib.core.rows import as_row
from cocolib.core.seeds import derive, generator, seeded
from cocolib.core.weights import standard as standard_weights
from cocolib.data import transforms
from cocolib.data.datasets import Dataset, MissingSplit, load_dataset
from cocolib.data.preprocessing import Preprocess
from cocolib.experiments.shared import unseen
from cocolib.generalization.certificates import holdout_bound
from cocolib.generalization.consistency import Baseline, Consistency
from cocolib.generalization.diagnosis import MEASURES, every_measure
from cocolib.generalization.trained import TrainedModel
from cocolib.models import fingerprints
from cocolib.workflow import base
from cocolib.workflow.base import (
    Count,
    DatasetName,
    Row,
    TransformName,
    UserCode,
    at_most,
)
from cocolib.workflow.presets import Presets

SHOWN = 6
"""How many of the images that change a row lists."""


@functools.cache
@torch.enable_grad()
def example() -> nn.Module:
    """A small CNN with no biases, trained on the bundled sample for one second."""
    data = load_dataset("mnist-sample")
    with seeded(0, "example"):
        layers = nn.Conv2d(1, 12, 6, stride=3, bias=False), nn.ReLU(), nn.Flatten()
        model = nn.Sequential(*layers, nn.Linear(12 * 8 * 8, 10, bias=False))
        optimiser = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
        for batch in torch.randint(len(data), (300, 32)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(data.images[batch]), data.labels[batch]).backward()
            optimiser.step()
    return model


@dataclass(frozen=True)
class Report(base.Unit):
    """A row for each transform. Each also has the network's measures and bounds.

    The first transform of each kind also has its control, ``back``. A row's ``log`` lists
    some images whose class changes, with their classes before and after.
    """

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

    def _splits(self) -> dict[str, Dataset]:
        """The training split, and under ``test`` any images that the network has never seen."""
        if not self.unseen:
            return base.once(("splits", self.dataset), lambda: unseen.splits(self.dataset))
        train = base.dataset(self.dataset)
        try:
            return {"train": train, "test": base.dataset(self.dataset, "test")}
        except MissingSplit:
            return {"train": train, "test": train}

    def data(self) -> str:
        return "+".join(split.checksum for split in self._splits().values())

    def network(self, weights: str | None) -> nn.Module:
        """The user's network with these weights, in evaluation mode."""
        key = "network", self.model, weights
        return base.once(key, lambda: snapshot(usercode.trained(self.model, weights)))

    def _preprocess(self) -> Preprocess | None:
        return usercode.function(self.preprocess, {}) if self.preprocess else None

    def _sample(self, data: Dataset, count: int) -> tuple[Tensor, Tensor]:
        """Some of a split's pixels, and their labels."""
        picks = torch.randperm(len(data), generator=generator(self.seed, "examples"))[:count]
        return data.images[picks], data.labels[picks]

    def _examined(self) -> tuple[Tensor, Tensor]:
        """The examples for consistency and the hold-out bound: unseen ones, if there are any."""
        splits = self._splits()
        return self._sample(splits.get("test", splits["train"]), self.examples)

    def _as_inputs(self, pixels: Tensor, weights: str | None) -> Tensor:
        """These pixels as the network gets them."""
        trained = TrainedModel(self.network(weights), pixels, "cpu", preprocess=self._preprocess())
        return torch.cat(list(trained.batches()))

    def user_code(self) -> list[UserCode]:
        names = self.model, self.preprocess or "", *self.transforms
        return [UserCode(names, self._behaviour, self)]

    def _behaviour(self) -> list[str]:
        """What the network and the transforms do to two images."""
        pixels, _ = self._sample(base.dataset(self.dataset), 2)
        parts = []
        for weights in [self.weights, *([self.initial] if self.initial else [])]:
            inputs = self._as_inputs(pixels, weights)
            parts.append(fingerprints.network(self.network(weights), inputs))
        parts += [fingerprints.values(self._moved(name, pixels)) for name in self.transforms]
        return parts

    def _moved(self, name: str, pixels: Tensor) -> Tensor:
        return transforms.apply(_transform(name), pixels, seed=derive(self.seed, "draw", 0))

    def pictures(self, name: str) -> tuple[Tensor, Tensor]:
        """The images that a row's ``log`` numbers, before and after its transform."""
        pixels, _ = self._examined()
        return pixels, self._moved(name, pixels)

    def seconds(self) -> float:
        images = (len(self.transforms) + 6) * self.examples + 12 * self.training_examples
        return 2 + 4e-9 * images * sum(p.numel() for p in self.network(self.weights).parameters())

    def _measures(self, device: str) -> Row:
        """The measures of `diagnose` and the norm bound, on training images."""
        return every_measure(
            self.network(self.weights),
            *self._sample(base.dataset(self.dataset), self.training_examples),
            initial=self.network(self.initial) if self.initial else None,
            only=self.only,
            draws=1,
            seed=self.seed,
            preprocess=self._preprocess(),
            channel_axis=1,
            device=device,
        )

    def _with_holdout_bound(self, row: Row, device: str) -> Row:
        splits = self._splits()
        if "test" not in splits:
            reason = "hold-out bound: it needs a test split of new images, or `unseen` set to true"
            missing = f"{row['missing']}\n{reason}".strip()
            return row | {"holdout_bound": math.nan, "missing": missing}
        pixels, labels = self._examined()
        inputs = self._as_inputs(pixels, self.weights)
        model = self.network(self.weights)
        held = holdout_bound(model, inputs, labels, delta=self.delta, device=device)
        left_out = (
            0 if self.unseen else len(base.dataset(self.dataset, "test")) - len(splits["test"])
        )
        return row | as_row({"holdout": held}) | {"holdout_left_out": left_out}

    def run(self, device: str) -> list[Row]:
        pixels, _ = self._examined()
        model = self.network(self.weights)
        baseline = Baseline(
            model, pixels, self.layer, device, preprocess=self._preprocess(), channel_axis=1
        )
        shared = self._with_holdout_bound(self._measures(device), device)
        controlled: set[type] = set()
        rows = []
        for name in self.transforms:
            transform = _transform(name)
            found = baseline.against(transform, seed=self.seed)
            row = {"transform": name} | as_row(found) | shared | {"log": _changes(found)}
            if isinstance(transform, transforms.Affine) and not transform.back:
                if transform.low == transform.high and not usercode.is_own(name):
                    row |= {"family": Call.of(name).head, "at": transform.low}
                if type(transform) not in controlled:
                    controlled.add(type(transform))
                    control = copy.copy(transform)
                    control.back = True
                    row |= as_row({"back": baseline.against(control, seed=self.seed).changed})
            rows.append(row)
        return rows


def _transform(name: str) -> transforms.Transform:
    return usercode.function(name, transforms.TRANSFORMS)


def _changes(found: Consistency) -> dict[str, list[int]]:
    """The first images whose class changes, with their classes before and after."""
    after = found.after[:, 0]
    index = (found.before != after).nonzero()[:SHOWN, 0]
    return {
        "index": index.tolist(),
        "before": found.before[index].tolist(),
        "after": after[index].tolist(),
    }


def _code(text: str, name: str) -> str:
    if not usercode.is_own(text):
        raise ValueError(f"{name} must be file.py:name or module:name; got {text!r}")
    return usercode.standard(text)


WeightsFile = Annotated[str, standard_weights]
Measure = Annotated[str, lambda value, _: choice("measure", value, MEASURES)]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    main = "changed", "share that change class", ""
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
    unseen: bool = False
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
        if len(self.dataset) > 1:
            raise ValueError(f"a report takes one dataset; got {self.dataset}. A sweep takes more.")
        fields: Row = vars(self) | {"dataset": self.dataset[0]}
        unit = Report(**{name: value for name, value in fields.items() if name != "device"})
        unit.data()  # so that a fault in the data or the user's code shows before any work
        unit.own_code()
        return [unit]
