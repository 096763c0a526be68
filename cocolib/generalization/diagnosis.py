"""Measures of one trained network that have been proposed as predictors of its gap.

A measure is a function of a `Case`, marked `@measure`. It returns a number, or raises
`NotApplicable` with the reason.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from cocolib.core.checks import choice, count
from cocolib.core.contract.arrays import UNSIGNED
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.outputs import agree, margins, outputs_of
from cocolib.core.devices import measuring
from cocolib.core.seeds import derive, generator
from cocolib.data.preprocessing import Preprocess
from cocolib.data.transforms import Rotation, Transform
from cocolib.generalization import norms
from cocolib.generalization.flatness import NoiseTrial
from cocolib.generalization.margins import Margins, NotApplicable
from cocolib.generalization.normbound.bound import norm_bound
from cocolib.generalization.parameters import (
    Initial,
    check_weights_visible,
    distance_moved,
    state_of,
    values_of,
)
from cocolib.generalization.trained import TrainedModel

_DEGREES = 15
_OF_THE_BOUND = "rho", "published_gap", "repaired_gap", "sharper_gap", "margin_error"


@dataclass(kw_only=True)
class Case:
    """A network on its training set, and whatever several measures share."""

    original: nn.Module
    """The caller's own network, which must not be run or changed."""
    model: TrainedModel
    initial: Mapping[str, Tensor] | None
    transform: Transform | None
    branches: str
    draws: int
    seed: int

    @property
    def labels(self) -> Tensor:
        """The inputs' labels."""
        return self.model.labels

    @functools.cached_property
    def _answers(self) -> tuple[Tensor, Margins]:
        return self.model.classes_and_margins()

    @property
    def predictions(self) -> Tensor:
        """Each input's top class."""
        return self._answers[0]

    @property
    def margins(self) -> Margins:
        """Each input's margin."""
        return self._answers[1]

    @functools.cached_property
    def network(self) -> nn.Module:
        """A copy on the CPU, for the measures of its weights. It has none that cannot be seen."""
        network = snapshot(self.model.classifier.network).cpu()
        check_weights_visible(network, self.model.pair)
        return network

    @functools.cached_property
    def layers(self) -> norms.Layers:
        """The layers that run on one input, for the three norms."""
        return norms.Layers(self.network, self.model.pair[:1])

    @functools.cached_property
    def squared_norm(self) -> float:
        """The sum of the squares of all the parameters."""
        return sum(norms.frobenius(value) ** 2 for value in values_of(self.network).values())

    @functools.cached_property
    def sigma(self) -> float:
        """The largest deviation of noise on the parameters that lowers accuracy by 0.1."""
        if not self.squared_norm:
            raise NotApplicable("the model has no weights, or all are 0")
        is_right = self.margins.values > 0
        trial = NoiseTrial(self.model, self.labels, is_right, draws=self.draws, seed=self.seed)
        return trial.largest_noise(math.sqrt(self.squared_norm / parameters(self)))


MEASURES: dict[str, Callable[[Case], float]] = {}


def measure(function: Callable[[Case], float]) -> Callable[[Case], float]:
    """Make a function one of the measures that `diagnose` takes, under its own name."""
    MEASURES[function.__name__] = function
    return function


@measure
def parameters(case: Case) -> float:
    """The number of parameters."""
    return sum(parameter.numel() for parameter in case.network.parameters())


@measure
def margin(case: Case) -> float:
    """The tenth percentile of the margins."""
    return case.margins.quantile(0.1)


@measure
def log_frobenius_product(case: Case) -> float:
    """The log of the product of the Frobenius norms of the layers' effective weights."""
    return case.layers.log_frobenius_product(case.branches)


@measure
def log_spectral_product(case: Case) -> float:
    """The log of the product of the layers' operator norms. A convolution's is under 1% low."""
    return case.layers.log_spectral_product(case.branches)


@measure
def path_norm(case: Case) -> float:
    """The root of the summed outputs on an image of ones, with every weight and bias squared."""
    return case.layers.path_norm()


@measure
def distance(case: Case) -> float:
    """The Euclidean distance of all the parameters from those of `initial`."""
    if case.initial is None:
        raise NotApplicable("it needs the argument initial, the network as it was before training")
    if not parameters(case):
        raise NotApplicable("the model has no weights")
    return distance_moved(case.original, case.initial)


@measure
def flatness(case: Case) -> float:
    """1/σ², for the largest normal noise σ on all parameters that costs at most 0.1 of accuracy."""
    return case.sigma**-2


@measure
def pac_bayes(case: Case) -> float:
    """``|w|² / 4σ² + ln(m/σ) + 10``, for the σ of `flatness` and m images. It is no bound."""
    return case.squared_norm / (4 * case.sigma**2) + math.log(len(case.labels) / case.sigma) + 10


def _midpoints(first: Tensor, second: Tensor) -> Tensor:
    if first.is_floating_point():
        return (first + second) / 2
    if first.dtype in UNSIGNED:
        return ((first.float() + second.float()) / 2).round().to(first.dtype)
    raise NotApplicable(f"the network takes {first.dtype}, and such inputs have no midpoints")


@measure
def mixup(case: Case) -> float:
    """The error on the midpoints of random pairs of different images of one class."""
    classes = [(case.labels == label).nonzero()[:, 0] for label in case.labels.unique()]
    classes = [members for members in classes if len(members) > 1]
    if not classes:
        raise NotApplicable("no class has two images")
    model = case.model
    rng = generator(case.seed, "mixup")
    is_wrong: list[bool] = []
    for _ in range(case.draws):
        rings = [members[torch.randperm(len(members), generator=rng)] for members in classes]
        firsts = torch.cat(rings)
        seconds = torch.cat([ring.roll(1) for ring in rings])
        midpoints = map(_midpoints, model.batches(firsts), model.batches(seconds))
        labels = case.labels[firsts].split(model.classifier.batch_size)
        for batch, own_labels in zip(midpoints, labels, strict=True):
            is_wrong += (margins(model.classifier.logits(batch), own_labels) <= 0).tolist()
    return sum(is_wrong) / len(is_wrong)


def _reads_grey_images(model: TrainedModel) -> bool:
    """Whether a channel axis, added to inputs of three axes, makes no difference to the network."""
    classifier = model.classifier
    pair = model.pair
    if pair.dim() != 3:
        return pair.dim() == 4
    try:
        with_channel = outputs_of(classifier.network, pair[:, None].to(classifier.device)).cpu()
    except ValueError:
        return False
    outputs = classifier.outputs(pair)
    return with_channel.shape == outputs.shape and agree(with_channel, outputs, outputs)


def _default_transform(model: TrainedModel) -> Transform:
    """A small turn, for inputs that are known to be images."""
    if not (model.axes == 4 or (model.axes == 3 and _reads_grey_images(model))):
        raise NotApplicable("the inputs are not known to be images, so it needs a `transform`")
    try:
        model.check_are_images()
    except ValueError as error:
        raise NotApplicable(str(error)) from None
    return Rotation(-_DEGREES, _DEGREES)


@measure
def augmentation(case: Case) -> float:
    """How often `transform` changes an image's class. By default it turns by up to 15°."""
    model = case.model
    transform = _default_transform(model) if case.transform is None else case.transform
    before = case.predictions
    predictions: list[int] = []
    for index in range(case.draws):
        for batch in model.transformed(transform, seed=derive(case.seed, "draw", index)):
            predictions += model.classifier.logits(batch).argmax(1).tolist()
    after = torch.tensor(predictions).view(case.draws, -1)
    if (before == before[0]).all() and (after == before).all():
        raise NotApplicable("the network gives every image one class")
    return float((after != before).double().mean())


def _chosen(only: str | Iterable[str] | None) -> list[str]:
    if only is None:
        return list(MEASURES)
    names = [only] if isinstance(only, str) else only
    return [choice("measure", name, MEASURES) for name in names]


@measuring()
def diagnose(
    model: nn.Module,
    images: Any,
    labels: Any = None,
    *,
    initial: Initial | None = None,
    only: str | Iterable[str] | None = None,
    transform: Transform | None = None,
    draws: int = 4,
    branches: str = "sum",
    preprocess: Preprocess | None = None,
    channel_axis: int | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> pd.Series:
    """The measures of a trained network, as one row. None of them is a bound.

    A measure that does not apply is NaN, and ``row.attrs["missing"]`` gives the reason for each.

    Args:
        model: The network, which is copied.
        images: The inputs that it was trained on. Rows of a table and sequences work too. A data
            set, a ``DataLoader``, a ``Dataset`` or the path of a folder comes with no `labels`, and
            is read a batch at a time, as often as the measures need.
        labels: Numbers of outputs.
        initial: The network before training, or a copy of its ``state_dict``, for ``distance``.
        only: The names of the measures to take.
        transform: That of ``augmentation``.
        draws: How often a random measure uses each image. ``flatness`` uses 4,000 at most.
        branches: Where branches join, the two products of norms take the ``sum`` of theirs, or
            the ``product`` of the layers of all of them.
        preprocess: Applied after the transform and before the network.
        channel_axis: 1 or -1, for images whose shape leaves open where the channels are.
        seed: Decides the draws of the random measures.
        device: Where the network runs.

    >>> layer = nn.Linear(2, 2, bias=False)
    >>> layer.weight.data = torch.tensor([[3.0, 0.0], [0.0, 4.0]])
    >>> row = diagnose(layer, torch.eye(2), [0, 1])
    >>> row[["parameters", "margin", "path_norm"]].tolist(), row.attrs["missing"]["mixup"]
    ([4.0, 3.1, 5.0], 'no class has two images')
    """
    names = _chosen(only)
    trained = TrainedModel(
        model,
        images,
        device,
        labels=labels,
        labelled=True,
        preprocess=preprocess,
        channel_axis=channel_axis,
    )
    case = Case(
        original=model,
        model=trained,
        initial=None if initial is None else state_of(initial),
        transform=transform,
        branches=choice("branches", branches, norms.BRANCHES),
        draws=count(draws, "draws"),
        seed=seed,
    )
    values = dict.fromkeys(names, math.nan)
    missing = {}
    for name in names:
        try:
            values[name] = MEASURES[name](case)
        except NotApplicable as reason:
            missing[name] = str(reason)
    row = pd.Series(values, dtype=float)
    row.attrs["missing"] = missing
    return row


def every_measure(
    model: nn.Module, images: Any, labels: Any = None, **options: Any
) -> dict[str, Any]:
    """A row for an experiment: `diagnose`, any norm bound, and a line for each that is missing.

    The options are those of `diagnose`.
    """
    diagnosis = diagnose(model, images, labels, **options)
    row: dict[str, Any] = diagnosis.to_dict()
    missing = diagnosis.attrs["missing"]
    if "parameters" in row and "parameters" not in missing:
        row["parameters"] = int(row["parameters"])
    shared = {
        key: options[key] for key in ("preprocess", "channel_axis", "device") & options.keys()
    }
    try:
        bound = norm_bound(model, images, labels, **shared)
    except ValueError as error:
        row |= dict.fromkeys(_OF_THE_BOUND, math.nan)
        first_lines = str(error).splitlines()[:2]
        missing["norm bound"] = " ".join(line.strip() for line in first_lines)
    else:
        row |= {name: getattr(bound, name) for name in _OF_THE_BOUND}
    row["missing"] = "\n".join(f"{name}: {reason}" for name, reason in missing.items())
    return row
