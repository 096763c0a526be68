"""A report on one trained network: its consistency, its measures and its bounds."""

import copy
import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from cocolib.core import usercode
from cocolib.core.calls import Call
from cocolib.core.checks import choice, probability
from cocolib.core.rows import as_row
from cocolib.core.seeds import derive, generator, seeded
from cocolib.data import transforms
from cocolib.data.datasets import Dataset, load_dataset
from cocolib.experiments import base
from cocolib.experiments.base import Count, DatasetName, Row, TransformName
from cocolib.generalization.certificates import holdout_bound
from cocolib.generalization.consistency import Baseline, moved
from cocolib.generalization.diagnosis import MEASURES, every_measure
from cocolib.models import fingerprints
from cocolib.models.tools import snapshot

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

    def _test(self) -> Dataset | None:
        """The images that the network has never seen, if there are any."""
        try:
            test = base.dataset(self.dataset, "test")
        except ValueError:  # the user's images need no test split
            test = base.dataset(self.dataset)
        apart = test.checksum != base.dataset(self.dataset).checksum
        return test if apart or self.unseen else None

    def data(self) -> str:
        parts = base.dataset(self.dataset), self._test()
        return "+".join(part.checksum for part in parts if part)

    def network(self, weights: str | None) -> nn.Module:
        key = "network", self.model, weights
        return base.once(key, lambda: snapshot(usercode.trained(self.model, weights)))

    def _sample(self, data: Dataset, count: int) -> tuple[Tensor, Tensor]:
        """Some of the images as the network takes them, and their labels."""
        picks = torch.randperm(len(data), generator=generator(self.seed, "examples"))[:count]
        images = data.images[picks]
        if self.preprocess:
            with seeded(self.seed, "preprocess"), torch.no_grad():
                images = usercode.function(self.preprocess, {})(images)
            if not (isinstance(images, Tensor) and images.dim() == 4 and len(images) == len(picks)):
                raise ValueError(f"preprocess must return a batch of images; got {images!r:.80}")
        return images, data.labels[picks]

    def _probed(self) -> tuple[Tensor, Tensor]:
        return self._sample(self._test() or base.dataset(self.dataset), self.examples)

    def own_code(self) -> str:
        def behaviour() -> str:
            images = self._sample(base.dataset(self.dataset), 2)[0]
            files = [self.weights, *([self.initial] if self.initial else [])]
            found = [fingerprints.network(self.network(file), images) for file in files]
            for name in self.transforms:
                found.append(fingerprints.values(self._moved(name, images)))
            names = self.model, self.preprocess or "", *self.transforms
            return " ".join([*map(usercode.digest, filter(usercode.is_own, names)), *found])

        return base.once(self, behaviour)

    def _transform(self, name: str, images: Tensor) -> Any:
        """Ours fill the corners with the images' own background, unless told otherwise."""
        transform = usercode.function(name, transforms.TRANSFORMS)
        if isinstance(transform, transforms.Affine) and transform.fill is None:
            transform = copy.copy(transform)
            transform.fill = transforms.background(images)
        return transform

    def _moved(self, name: str, images: Tensor) -> Tensor:
        return moved(self._transform(name, images), images, seed=derive(self.seed, "draw", 0))

    def pictures(self, name: str) -> tuple[Tensor, Tensor]:
        """The images that a row's ``log`` numbers, before and after its transform."""
        images = self._probed()[0]
        return images, self._moved(name, images)

    def seconds(self) -> float:
        images = (len(self.transforms) + 6) * self.examples + 12 * self.training_examples
        return 2 + 4e-9 * images * sum(p.numel() for p in self.network(self.weights).parameters())

    def _measures(self, device: str) -> Row:
        model, initial = self.network(self.weights), self.initial and self.network(self.initial)
        options: Row = {"initial": initial, "only": self.only, "draws": 1, "seed": self.seed}
        sample = self._sample(base.dataset(self.dataset), self.training_examples)
        row = every_measure(model, *sample, device=device, **options)
        if not self._test():
            reason = "hold-out bound: it needs a test split, or `unseen` set to true"
            return row | {
                "holdout_bound": math.nan,
                "missing": f"{row['missing']}\n{reason}".strip(),
            }
        held = holdout_bound(model, *self._probed(), delta=self.delta, device=device)
        return row | as_row({"holdout": held})

    def run(self, device: str) -> list[Row]:
        images, rows = self._probed()[0], []
        baseline = Baseline(self.network(self.weights), images, self.layer, device)
        shared, controlled = self._measures(device), set()
        for name in self.transforms:
            found = baseline.against(transform := self._transform(name, images), seed=self.seed)
            index = (found.before != found.after[:, 0]).nonzero()[:SHOWN, 0]
            log = {"index": index, "before": found.before[index], "after": found.after[index, 0]}
            row = {"transform": name} | as_row(found) | shared
            row |= {"log": {key: values.tolist() for key, values in log.items()}}
            if isinstance(transform, transforms.Affine) and not transform.back:
                if transform.low == transform.high and not usercode.is_own(name):
                    row |= {"family": Call.of(name).head, "at": transform.low}
                if type(transform) not in controlled:
                    controlled.add(type(transform))
                    (control := copy.copy(transform)).back = True
                    row |= as_row({"back": baseline.against(control, seed=self.seed).changed})
            rows.append(row)
        return rows


def _file(text: str, name: str) -> str:
    if not (path := Path(text).expanduser().resolve()).is_file():
        raise FileNotFoundError(f"{name}: there is no file {str(path)!r}.")
    return str(path)


def _code(text: str, name: str) -> str:
    if not usercode.is_own(text):
        raise ValueError(f"{name} must be file.py:name or module:name; got {text!r}")
    return usercode.standard(text)


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    main = "changed", "share that change class", ""
    counts = {"examples": "image"}

    dataset: tuple[DatasetName, ...]
    model: Annotated[str, _code]
    weights: Annotated[str, _file] | None = None
    initial: Annotated[str, _file] | None = None
    preprocess: Annotated[str, _code] | None = None
    transforms: tuple[TransformName, ...]
    layer: str | None = None
    only: tuple[Annotated[str, lambda value, _: choice("measure", value, MEASURES)], ...] | None = (
        None
    )
    examples: Count
    training_examples: Count
    unseen: bool = False
    delta: Annotated[float, probability] = 0.05

    def units(self) -> list[Report]:
        if len(self.dataset) > 1:
            raise ValueError(f"a report takes one dataset; got {self.dataset}. A sweep takes more.")
        fields: Row = vars(self) | {"dataset": self.dataset[0]}
        unit = Report(**{name: value for name, value in fields.items() if name != "device"})
        unit.own_code()  # so that a fault in the data or the user's code shows before any work
        return [unit]
