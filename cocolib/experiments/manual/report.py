"""A report on one trained network: its consistency, its measures and its bounds."""

import copy
import functools
import hashlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import torch
from torch import Tensor, nn

from cocolib.core import usercode
from cocolib.core.calls import Call
from cocolib.core.checks import choice, probability
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.streams import Picked, Stream
from cocolib.core.rows import as_row
from cocolib.core.seeds import derive, seeded
from cocolib.core.weights import standard as standard_weights
from cocolib.data import transforms
from cocolib.data.datasets import NAMES, MissingSplit, load_dataset
from cocolib.data.preprocessing import Preprocess
from cocolib.experiments.manual.shared.splits import Split, open_split, open_unlabelled
from cocolib.generalization.certificates import (
    Guarantee,
    disagreement_bound,
    holdout_bound,
    load_guarantee,
)
from cocolib.generalization.certificates.copies import stream_keys
from cocolib.generalization.certificates.disagreement import check_reference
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
    bound_examples: int | None = None
    unlabelled: str | None = None
    reference: str | None = None
    reference_model: str | None = None

    def network(self, weights: str | None, factory: str | None = None) -> nn.Module:
        """The user's network with these weights, in evaluation mode."""
        name = factory or self.model
        key = "network", name, weights
        return base.once(key, lambda: snapshot(usercode.trained(name, weights)))

    def _preprocess(self) -> Preprocess | None:
        name = self.preprocess
        if name is None:
            return None
        return base.once(("preprocess", name), lambda: usercode.function(name, {}))

    def _open(self, split: str, *, bounded: bool) -> Split:
        key = "split", self.dataset, split, self.preprocess, bounded
        preprocess = self._preprocess()
        return base.once(key, lambda: open_split(self.dataset, split, preprocess, bounded=bounded))

    def _test(self) -> Split | None:
        """The data set's test split, if it has one."""

        def opened() -> Split | None:
            try:
                return self._open("test", bounded=True)
            except MissingSplit:
                return None

        return base.once(("test split", self.dataset, self.preprocess), opened)

    def _is_wholly_unseen(self) -> bool:
        """Whether the data set has one split, which had no part in training."""
        return self.unseen and self._test() is None

    def _train(self) -> Split:
        return self._open("train", bounded=self._is_wholly_unseen())

    def _held_out(self) -> Split | None:
        """The images that the network is said never to have seen."""
        return self._train() if self._is_wholly_unseen() else self._test()

    def _unlabelled(self, path: str) -> Split:
        key = "unlabelled", path, self.dataset, self.preprocess
        return base.once(key, lambda: open_unlabelled(path, self._train(), self._preprocess()))

    def _reference(self, path: str) -> Guarantee:
        reference = load_guarantee(path, lambda: self.network(None, self.reference_model))
        check_reference(reference)
        return reference

    def _examined(self) -> Stream:
        """The examples for consistency: those of the test split, if there is one."""
        return (self._test() or self._train()).sample(self.examples, self.seed)

    def _training_keys(self) -> Tensor:
        """A digest of each training image, which takes a pass over them all."""
        key = "training keys", self.dataset, self.preprocess
        return base.once(key, lambda: stream_keys(self._train().stream))

    def data(self) -> str:
        """The checksums of the splits, of any unlabelled images, and of any reference."""
        return base.once(("data", self), self._checksums)

    def _checksums(self) -> str:
        train = self._train()
        test = self._test()
        is_only_sampled = self._held_out() is None and self.unlabelled is None
        sample = train.sample(max(self.examples, self.training_examples), self.seed)
        parts = [train.checksum(sample if is_only_sampled else None)]
        if test is not None:
            parts.append(test.checksum())
        if self.unlabelled and self.reference:
            parts.append(self._unlabelled(self.unlabelled).checksum())
            parts.append(hashlib.sha256(Path(self.reference).read_bytes()).hexdigest()[:16])
        return "+".join(parts)

    def user_code(self) -> list[UserCode]:
        """The networks, the preprocessing and the transforms."""
        names = self.model, self.reference_model or "", self.preprocess or "", *self.transforms
        return [UserCode(names, self._behaviour, self)]

    def _behaviour(self) -> list[str]:
        """What the networks and the transforms do to two images."""
        two = self._train().sample(2, self.seed)
        network = self.network(self.weights)
        inputs = TrainedModel(network, two, "cpu", preprocess=self._preprocess()).pair
        networks = [network]
        if self.initial:
            networks.append(self.network(self.initial))
        if self.reference:
            networks.append(self._reference(self.reference).model)
        parts = [fingerprints.network(each, inputs) for each in networks]
        for name in self.transforms:
            moved = torch.cat([image.flatten() for image in self._moved(name, two)])
            parts.append(fingerprints.values(moved))
        return parts

    def _moved(self, name: str, images: Stream) -> Iterator[Tensor]:
        """Each image after a transform, by the draws that its row has."""
        parts = (part.inputs for part in images.parts())
        seed = derive(self.seed, "draw", 0)
        for moved in transforms.in_batches(_transform(name), parts, len(images), seed=seed):
            yield from moved

    def pictures(self, name: str, indices: list[int]) -> tuple[list[Tensor], list[Tensor]]:
        """The images that a row's ``log`` numbers, before and after its transform."""
        examined = self._examined()
        before = [image for part in examined.parts(torch.tensor(indices)) for image in part.inputs]
        moved = itertools.islice(self._moved(name, examined), max(indices) + 1)
        after = [image.clone() for index, image in enumerate(moved) if index in indices]
        return before, after

    def class_name(self, number: int) -> str:
        """The name of an output: the data set's, or else a Hugging Face model's own."""
        names = self._train().classes
        if number < len(names) and names[number] not in ("", str(number)):
            return names[number]
        config = getattr(self.network(self.weights), "config", None)
        own_names = getattr(config, "id2label", None) or {}
        return str(own_names.get(number, f"class {number}"))

    def seconds(self) -> float:
        """An estimate from the number of passes and of parameters."""
        images = (len(self.transforms) + 5) * self.examples + 12 * self.training_examples
        held_out = self._held_out()
        if held_out is not None:
            images += self.bound_examples or len(held_out.stream)
        if self.unlabelled:
            images += 2 * len(self._unlabelled(self.unlabelled).stream)
        return 2 + 4e-9 * images * sum(p.numel() for p in self.network(self.weights).parameters())

    def _measures(self, device: str) -> Row:
        """The measures of `diagnose` and the norm bound, on training images."""
        return every_measure(
            self.network(self.weights),
            self._train().sample(self.training_examples, self.seed),
            initial=self.network(self.initial) if self.initial else None,
            only=self.only,
            draws=1,
            seed=self.seed,
            preprocess=self._preprocess(),
            channel_axis=1,
            device=device,
        )

    def _holdout_bound(self, device: str) -> Row | None:
        """The bound from the held-out images that are no training images, if there are any."""
        held_out = self._held_out()
        if held_out is None:
            return None
        images = held_out.stream
        if self.bound_examples:
            images = held_out.sample(self.bound_examples, self.seed)
        left_out = 0
        if not self.unseen and self.dataset not in NAMES:  # ours keep their official splits
            is_seen = torch.isin(stream_keys(images), self._training_keys())
            if is_seen.all():
                return None
            left_out = int(is_seen.sum())
            images = Picked(images, (~is_seen).nonzero()[:, 0])
        model = self.network(self.weights)
        preprocess = self._preprocess()
        held = holdout_bound(model, images, delta=self.delta, preprocess=preprocess, device=device)
        return as_row({"holdout": held}) | {"holdout_left_out": left_out}

    def _disagreement_bound(self, device: str) -> Row:
        """The bound that unlabelled images carry over from the reference, if there are such."""
        if not (self.unlabelled and self.reference):
            return {}
        images = self._unlabelled(self.unlabelled).stream
        if not self._is_wholly_unseen():
            _check_are_new(images, self._training_keys())
        found = disagreement_bound(
            self.network(self.weights),
            self._reference(self.reference),
            images,
            delta=self.delta,
            preprocess=self._preprocess(),
            seed=self.seed,
            device=device,
        )
        return {
            "disagreement_bound": found.bound,
            "disagreement_count": found.disagreements,
            "disagreement_n": found.n,
            "disagreement_delta": found.delta,
            "reference_bound": found.reference.bound,
        }

    def _shared_columns(self, device: str) -> Row:
        """The measures and the bounds, which every row has."""
        by_disagreement = self._disagreement_bound(device)  # first, since it may refuse its images
        by_holdout = self._holdout_bound(device)
        row = self._measures(device)
        if by_holdout is None:
            reason = "hold-out bound: it needs a test split of new images, or `unseen` set to true"
            missing = f"{row['missing']}\n{reason}".strip()
            by_holdout = {"holdout_bound": math.nan, "missing": missing}
        return row | by_holdout | by_disagreement

    @base.one_run()
    def run(self, device: str) -> list[Row]:
        shared = self._shared_columns(device)
        model = self.network(self.weights)
        baseline = Baseline(
            model,
            self._examined(),
            self.layer,
            device,
            preprocess=self._preprocess(),
            channel_axis=1,
        )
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


def _check_are_new(unlabelled: Stream, training_keys: Tensor) -> None:
    shared = int(torch.isin(stream_keys(unlabelled), training_keys).sum())
    if shared:
        raise ValueError(
            f"{shared:,} of the unlabelled images are training images too. The bound by "
            "disagreement needs images that had no part in training either network."
        )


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
        if len(self.dataset) > 1:
            raise ValueError(f"a report takes one dataset; got {self.dataset}. A sweep takes more.")
        self._check_reference()
        fields: Row = vars(self) | {"dataset": self.dataset[0]}
        unit = Report(**{name: value for name, value in fields.items() if name != "device"})
        unit.data()  # so that a fault in the data or the user's code shows before any work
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
