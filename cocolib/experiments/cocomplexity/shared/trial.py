"""The set-up that the experiments on images share: two classes, and random networks.

The library's defaults are not the paper's, so the paper's choices are stated here. Networks are
unbalanced unless a run asks otherwise. On the named data sets a transform fills with 0, and an
interval is over the batches alone. The user's own images get the library's defaults for those two.
"""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor, nn

from cocolib.cocomplexity import measures
from cocolib.core import usercode
from cocolib.core.contract.outputs import outputs_of
from cocolib.core.estimate import Estimate
from cocolib.core.seeds import derive, generator
from cocolib.data import transforms
from cocolib.data.datasets import NAMES, Dataset
from cocolib.data.transforms import TRANSFORMS, Transform
from cocolib.ensemble import Ensemble
from cocolib.ensemble.balancing import AllConstant
from cocolib.models import ARCHITECTURES, Shrink, fingerprints
from cocolib.models.lenet import LENETS
from cocolib.models.variants import VARIANTS
from cocolib.workflow import base
from cocolib.workflow.base import (
    Count,
    DatasetName,
    Index,
    Replicates,
    TransformName,
    UserCode,
    at_most,
)
from cocolib.workflow.presets import Presets

NETWORKS = ARCHITECTURES | VARIANTS | LENETS
Architecture = Annotated[str, base.named("architecture", NETWORKS)]


def _number_or_name(text: str, _: str) -> int | str:
    return int(float(text)) if re.fullmatch(r"\d+(\.0*)?", text) else text


ClassName = Annotated[str, _number_or_name]
"""A class of a data set. Digits are read as its label, and anything else as its name."""

# For one network on one image.
_SECONDS = {"mlp": 0.3e-6, "cnn": 5e-6, "se": 40e-6, "re": 25e-6, "lenet": 5e-6}
_BALANCING_IMAGES = 128
_PROBE_IMAGES = 16
_LEFT_BLANK = {"se-cnn": ("rotation", "translation"), "re-cnn": ("scale", "translation")}


def in_table_1(architecture: str, transform: str) -> bool:
    """Whether the paper measures this pair. The exact P4 network follows the printed one."""
    return transform not in _LEFT_BLANK.get(architecture.removesuffix("-exact"), ())


def transform(name: str) -> Transform:
    """A published transform, or the user's callable. A class gets the name's arguments."""
    return usercode.function(name, TRANSFORMS)


@dataclass(frozen=True)
class Trial(base.Unit):
    """One draw of networks of one architecture, on the training images of two classes."""

    reads: ClassVar[tuple[str, ...]] = ("train",)
    tolerances = dict.fromkeys(("value", "stderr"), 0.006) | dict.fromkeys(("low", "high"), 0.02)

    dataset: str
    classes: tuple[int, ...]
    architecture: str
    balanced: bool
    n_networks: int
    m: int
    batches: int
    replicate: int
    seed: int
    outputs: tuple[int, ...] | None = field(default=None, kw_only=True)
    centred: bool | None = field(default=None, kw_only=True)
    """Whether balancing also centres the outputs, as it does for any architecture of the user's.

    It is set so that the built-in networks beside one are treated alike. In the records they have
    only their batch norm fitted.
    """

    def user_code(self) -> list[UserCode]:
        """The network and each transform apart, since other trials share some of them."""
        found = []
        setting = "trial", self.dataset
        if usercode.is_own(self.architecture):
            found.append(UserCode((self.architecture,), self._network_behaviour, setting))
        names = getattr(self, "transforms", [getattr(self, "transform", "")])
        for name in filter(usercode.is_own, names):
            behaviour = functools.partial(self._transform_behaviour, name)
            found.append(UserCode((name,), behaviour, setting))
        return found

    def _probe_images(self) -> Tensor:
        images = base.dataset(self.dataset).images
        return images[:: math.ceil(len(images) / _PROBE_IMAGES)]

    def _first_network(self) -> tuple[nn.Module, Tensor]:
        """One network as it is drawn, and a few images as it takes them."""
        images = self._probe_images()
        space = Ensemble.random(self.factory(), 1, balance=False, fast=False, **self.options("cpu"))
        space.signs(images[:2])  # lazy layers get their weights
        return space.networks[0], space.convention(images).prepare(images)

    def _network_behaviour(self) -> list[str]:
        return [fingerprints.network(*self._first_network())]

    def _transform_behaviour(self, name: str) -> list[str]:
        moved = transforms.apply(self.transform_named(name), self._probe_images(), seed=0)
        return [fingerprints.values(moved)]

    def probe(self) -> list[float]:
        """A network's outputs as it starts. Signs hide them, and balancing undoes its biases."""
        network, images = self._first_network()
        return outputs_of(network, images[:2]).flatten().tolist()

    def factory(self) -> Callable[[], nn.Module]:
        """What makes a network. A built-in one first shrinks any images to its own size."""
        make = usercode.find(self.architecture, NETWORKS)
        grey = base.dataset(self.dataset).images.shape[1:] == (1, 28, 28)
        if grey or usercode.is_own(self.architecture):
            return make
        return lambda: nn.Sequential(Shrink(), make())

    def options(self, device: str) -> dict[str, Any]:
        """Options for an `Ensemble` or a `Search`."""
        return {"device": device, "outputs": self.outputs}

    def cost(self, images: float) -> float:
        """The seconds that every network takes to be made and to see so many images."""
        images += 2 * _BALANCING_IMAGES if self.balanced else 0
        return self.n_networks * (3e-3 + images * self._each())

    def searching(self, steps: int) -> float:
        """The seconds that a search of so many steps takes for all the batches."""
        return self.batches * (2e-3 * steps + 30 * self._each() * (64 * steps + 6 * self.m))

    def _each(self) -> float:
        return _SECONDS.get(self.architecture.partition("-")[0], 2e-4)

    def shown(self, images: Tensor) -> Tensor:
        """The images as the networks get them."""
        return images

    def pool(self) -> Dataset:
        """The training images of the two classes."""
        return base.dataset(self.dataset).only(self.classes)

    def space(self, device: str) -> Ensemble:
        """This replicate's networks. No measure balances them any further."""
        seed = derive(self.seed, "nets", self.replicate)
        draw = functools.partial(
            Ensemble.random, self.factory(), self.n_networks, seed=seed, **self.options(device)
        )
        if not self.balanced:
            return draw(balance=False)
        images = self.pool().images
        rng = generator(self.seed, "balance", self.replicate)
        picks = torch.randperm(len(images), generator=rng)[:_BALANCING_IMAGES]
        sample = self.shown(images[picks])
        if not (self.centred or usercode.is_own(self.architecture)):
            return draw(fit_batch_norm=sample, centre_outputs=False)
        try:
            return draw().balanced_on(sample)
        except AllConstant as error:
            raise AllConstant(
                f"architectures, {self.architecture}: {error} Here that is `balanced` false."
            ) from error

    def with_fill(self, move: Transform) -> Transform:
        """On a named data set, the transform with the paper's fill of 0, unless it has one."""
        return transforms.with_fill(move, 0) if self.dataset in NAMES else move

    def transform_named(self, name: str) -> Transform:
        """The `transform` of this name, with this trial's fill."""
        return self.with_fill(transform(name))

    def sampling(self) -> dict[str, Any]:
        """Options for a measure. All architectures of a replicate get the same images."""
        seed = derive(self.seed, "samples", self.replicate)
        return {"m": self.m, "batches": self.batches, "seed": seed}

    def estimating(self) -> dict[str, Any]:
        """Options for a measure that has an interval."""
        return self.sampling() | {"pool_error": self.dataset not in NAMES}

    def invariance(self, space: Ensemble, images: Tensor, move: Transform) -> Estimate:
        """The networks' invariance co-complexity, on this trial's batches."""
        return measures.invariance(space, images, move, channel_axis=1, **self.estimating())

    def rates(self, space: Ensemble, images: Tensor, move: Transform) -> Tensor:
        """Every network's rate of disagreement on those batches, shaped (batches, networks)."""
        return measures.disagreement_rates(space, images, move, channel_axis=1, **self.sampling())


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    main = "value", "invariance co-complexity", ""
    rates = ("value",)
    also_varied: ClassVar[tuple[str, ...]] = ("balanced",)
    counts = {"n_networks": "network", "m": "pair", "batches": "batch", "replicates": "replicate"}
    why_no_units = "the paper measures none of these architectures under these transforms"

    dataset: tuple[DatasetName, ...]
    architectures: tuple[Architecture, ...]
    transforms: tuple[TransformName, ...]
    n_networks: Annotated[int, at_most(10**5)]
    m: Count
    batches: Annotated[int, at_most(10**6)]
    replicates: Replicates = 1
    classes: tuple[ClassName, ...] | None = None
    balanced: tuple[bool, ...] | None = None
    """By default false, as in the paper, unless an architecture is the user's own."""
    outputs: tuple[Index, ...] | None = None
    """For the user's networks with more than two outputs, the two to compare."""

    balances_own: ClassVar[bool] = True
    """Whether an architecture of the user's makes `balanced` true by default. Unbalanced, it could
    come out as the most invariant only because its networks are constant."""

    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "architectures": ["mlp", "cnn", "se-cnn", "re-cnn"],
            "transforms": ["rotation", "scale", "shear", "translation"],
        },
        # Nearly all default networks are constant, and would give 0. So the canary balances them.
        canary={"n_networks": 6, "m": 64, "batches": 4, "balanced": True},
        smoke={"n_networks": 12, "m": 40, "batches": 2},
        quick={"n_networks": 100, "m": 200, "batches": 10},
        full={"dataset": ["mnist", "stl10"], "n_networks": 1000, "m": 1000, "batches": 100},
    )

    def __post_init__(self) -> None:
        if self.balanced is None:
            object.__setattr__(self, "balanced", (self.balances_own and self._has_own(),))

    def _has_own(self) -> bool:
        return any(map(usercode.is_own, self.architectures))

    def trials(self) -> Iterator[dict[str, Any]]:
        """The fields of each `Trial`. Reads the data, so that a fault shows before any work."""
        for dataset, replicate in itertools.product(self.dataset, range(self.replicates)):
            classes = self._pair(base.dataset(dataset), replicate)
            kinds = itertools.product(self.balanced or (), self.architectures)
            for balanced, architecture in kinds:
                fields: dict[str, Any] = {
                    "dataset": dataset,
                    "classes": classes,
                    "architecture": architecture,
                    "balanced": balanced,
                    "n_networks": self.n_networks,
                    "m": self.m,
                    "batches": self.batches,
                    "replicate": replicate,
                    "seed": self.seed,
                    "outputs": self.outputs if usercode.is_own(architecture) else None,
                    "centred": True if balanced and self._has_own() else None,
                }
                if replicate == 0:
                    self._try_own_code(replace(Trial(**fields), n_networks=1, balanced=False))
                yield fields

    def rows(self) -> Iterator[dict[str, Any]]:
        """`trials`, each with those of the transforms that Table 1 has for its architecture."""
        for fields in self.trials():
            names = [name for name in self.transforms if in_table_1(fields["architecture"], name)]
            if names:
                yield fields | {"transforms": tuple(names)}

    def _try_own_code(self, one: Trial) -> None:
        if usercode.is_own(one.architecture):
            try:
                one.space("cpu").signs(one.pool().images[:2])
            except ValueError as error:
                raise ValueError(f"architectures, {one.architecture}: {error}") from error
            except Exception as error:
                message = f"{one.architecture} failed when called with no arguments: {error!r}"
                raise ValueError(message) from error
        for name in filter(usercode.is_own, self.transforms):
            transforms.apply(one.transform_named(name), one.pool().images[:2], seed=0)

    def _pair(self, data: Dataset, replicate: int) -> tuple[int, ...]:
        """The two classes of a replicate: those given, those of the `outputs`, or a random two."""
        if self.classes is not None:
            labels = data.only(self.classes).labels.unique().tolist()
            if len(labels) != 2:
                raise ValueError(f"classes must be two different classes; got {self.classes}")
            return tuple(labels)
        present = data.labels.unique().tolist()
        if self.outputs and self._has_own():
            if len(self.outputs) != 2 or not set(self.outputs) <= set(present):
                raise ValueError(
                    f"outputs {self.outputs} are not two classes of {data.name}, which has "
                    f"{present}. Say on which images to compare them, with `classes`."
                )
            return tuple(sorted(self.outputs))
        pairs = list(itertools.combinations(present, 2))
        if data.name in ("mnist", "mnist-sample"):
            pairs.remove((6, 9))  # a half turn exchanges them
        if not pairs:
            raise ValueError(f"{data.name} has only one class, and the experiments need two")
        order = torch.randperm(len(pairs), generator=generator(self.seed, "classes"))
        return pairs[order[replicate % len(pairs)]]
