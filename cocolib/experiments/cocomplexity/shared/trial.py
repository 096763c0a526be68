"""The set-up that the experiments on images share: random networks, on images of two classes.

`Parameters` holds what a user asks for, and `Parameters.trials` lists the trials that this takes.
A `Trial` draws the networks (`space`), picks the images (`pool`) and measures (`invariance`). Each
experiment extends both classes, as ``invariance.py`` does for Table 1.

The library's defaults are not the paper's, so the paper's choices are stated here. Networks are
unbalanced unless a run asks otherwise. On the named data sets a transform fills with 0, and an
interval is over the batches alone. The user's own images get the library's defaults for those two.
"""

import functools
import itertools
import math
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
from cocolib.data import datasets, transforms
from cocolib.data.datasets import Dataset
from cocolib.data.transforms import TRANSFORMS, Transform
from cocolib.ensemble import Ensemble
from cocolib.ensemble.balancing import AllConstant
from cocolib.experiments.cocomplexity.shared import costs
from cocolib.experiments.cocomplexity.shared.classes import (
    ClassName,
    named_pair,
    pair_of_outputs,
    random_pair,
)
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
"""The factory of each built-in architecture, by name."""
Architecture = Annotated[str, base.named("architecture", NETWORKS)]
"""A parameter that names one of the `NETWORKS`, or the user's own factory."""

_BUILT_IN_IMAGE_SHAPE = 1, 28, 28
_BALANCING_IMAGES = 128
_PROBE_IMAGES = 16
_BLANK_IN_TABLE_1 = {"se-cnn": ("rotation", "translation"), "re-cnn": ("scale", "translation")}


def in_table_1(architecture: str, transform: str) -> bool:
    """Whether this architecture and transform make a cell that the paper does not leave blank.

    The exact RE-CNN has the blanks of the printed one. A user's network or transform has none.
    """
    blanks = _BLANK_IN_TABLE_1.get(architecture.removesuffix("-exact"), ())
    return transform not in blanks


def transform(name: str) -> Transform:
    """The transform that a name stands for, such as ``rotation(0, 30)`` or ``file.py:blur``."""
    return usercode.function(name, TRANSFORMS)


@dataclass(frozen=True)
class Trial(base.Unit):
    """One draw of networks of one architecture, on the training images of two classes.

    Attributes:
        dataset: The name or the path of the data set.
        classes: The labels of the two classes.
        architecture: The name of one of the `NETWORKS`, or of the user's factory.
        balanced: Whether the networks are fitted to a few images, so that few are constant.
        n_networks: How many random networks stand in for the architecture.
        m: The number of pairs of images in a batch.
        batches: The number of batches to average over.
        replicate: Which repetition this is. Each has its own networks and batches.
        seed: The seed of the whole run.
        outputs: For a user's network with more than two outputs, the two to compare.
        centred: True makes balancing centre the outputs of a built-in network, as it always does
            for a user's, so that the two are treated alike in one run. Otherwise, as in the
            records, a built-in network has only its batch norm fitted.
    """

    reads: ClassVar[tuple[str, ...]] = ("train",)
    tolerances = {"value": 0.006, "stderr": 0.006, "low": 0.02, "high": 0.02}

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

    # The images and their transforms.

    def pool(self) -> Dataset:
        """The training images of the two classes, from which the batches are drawn."""
        return base.dataset(self.dataset).only(self.classes)

    def preprocess(self, images: Tensor) -> Tensor:
        """The images as the networks get them. They are unchanged, unless a subclass says so."""
        return images

    def transform_named(self, name: str) -> Transform:
        """The transform of this name, with the fill that `with_fill` gives it."""
        return self.with_fill(transform(name))

    def with_fill(self, move: Transform) -> Transform:
        """On a named data set, make a transform that has no fill of its own fill with 0."""
        if self.dataset in datasets.NAMES:
            return transforms.with_fill(move, 0)
        return move

    # The networks.

    def factory(self) -> Callable[[], nn.Module]:
        """The function that makes one network. A built-in one shrinks images to its own size."""
        make = usercode.find(self.architecture, NETWORKS)
        image_shape = base.dataset(self.dataset).images.shape[1:]
        if usercode.is_own(self.architecture) or image_shape == _BUILT_IN_IMAGE_SHAPE:
            return make
        return lambda: nn.Sequential(Shrink(), make())

    def options(self, device: str) -> dict[str, Any]:
        """The keywords that every `Ensemble` or `Search` of this trial takes."""
        return {"device": device, "outputs": self.outputs}

    def space(self, device: str) -> Ensemble:
        """The random networks that stand in for the architecture's space of functions.

        They are balanced here if the trial asks for it, and no measure balances them further.
        """
        seed = derive(self.seed, "nets", self.replicate)
        draw_networks = functools.partial(
            Ensemble.random, self.factory(), self.n_networks, seed=seed, **self.options(device)
        )
        if not self.balanced:
            return draw_networks(balance=False)

        images = self._balancing_images()
        centres_outputs = self.centred or usercode.is_own(self.architecture)
        if not centres_outputs:
            return draw_networks(fit_batch_norm=images, centre_outputs=False)
        try:
            return draw_networks().balanced_on(images)
        except AllConstant as error:
            message = f"architectures, {self.architecture}: {error} Here that is `balanced` false."
            raise AllConstant(message) from error

    def _balancing_images(self) -> Tensor:
        """The random images of the pool that this replicate's networks are balanced on."""
        images = self.pool().images
        rng = generator(self.seed, "balance", self.replicate)
        picks = torch.randperm(len(images), generator=rng)[:_BALANCING_IMAGES]
        return self.preprocess(images[picks])

    # The measures.

    def sampling_options(self) -> dict[str, Any]:
        """The keywords that fix a measure's batches, which a replicate's architectures share."""
        seed = derive(self.seed, "samples", self.replicate)
        return {"m": self.m, "batches": self.batches, "seed": seed}

    def estimate_options(self) -> dict[str, Any]:
        """The `sampling_options`, and what the interval of an estimate is to cover.

        A named data set counts as the whole population. A user's images count as a sample of it.
        """
        return self.sampling_options() | {"pool_error": self.dataset not in datasets.NAMES}

    def invariance(self, space: Ensemble, images: Tensor, move: Transform) -> Estimate:
        """The invariance co-complexity of the networks under a transform, as in section 4.1.

        A batch pairs each of `m` images with a transformed copy. Its score is the largest share of
        those pairs on which any one network changes its class. The estimate is the mean score.
        """
        return measures.invariance(space, images, move, channel_axis=1, **self.estimate_options())

    def rates(self, space: Ensemble, images: Tensor, move: Transform) -> Tensor:
        """The share of pairs on which each network changes its class: (batches, networks)."""
        return measures.disagreement_rates(
            space, images, move, channel_axis=1, **self.sampling_options()
        )

    # What the workflow needs: the time of a run, and a way to notice a change in the code.

    def cost(self, images: float) -> float:
        """Roughly the seconds to draw all the networks, and to evaluate them on so many images."""
        if self.balanced:
            images += 2 * _BALANCING_IMAGES
        return self.n_networks * costs.sampling(self.architecture, images)

    def search_cost(self, steps: int) -> float:
        """Roughly the seconds for a gradient search of so many steps on every batch."""
        return self.batches * costs.searching(self.architecture, steps, self.m)

    def probe(self) -> list[float]:
        """One new network's outputs on two images, for the record's canary.

        The rows only count signs, which a small change to the initial weights may not move.
        """
        network, images = self._probe_network()
        return outputs_of(network, images[:2]).flatten().tolist()

    def user_code(self) -> list[UserCode]:
        """The user's network and transforms, so that an edit to one is not answered from the cache.

        Each is listed apart, so that the trials which share it examine it once.
        """
        found = []
        setting = "trial", self.dataset
        if usercode.is_own(self.architecture):
            found.append(UserCode((self.architecture,), self._network_fingerprint, setting))
        for name in self._transform_names():
            if usercode.is_own(name):
                fingerprint = functools.partial(self._transform_fingerprint, name)
                found.append(UserCode((name,), fingerprint, setting))
        return found

    def _transform_names(self) -> tuple[str, ...]:
        """The names in a subclass's field ``transform`` or ``transforms``, if it has either."""
        fields = vars(self)
        if "transform" in fields:
            return (fields["transform"],)
        return fields.get("transforms", ())

    def _probe_images(self) -> Tensor:
        """A few images, evenly spaced over the whole data set."""
        images = base.dataset(self.dataset).images
        step = math.ceil(len(images) / _PROBE_IMAGES)
        return images[::step]

    def _probe_network(self) -> tuple[nn.Module, Tensor]:
        """One network as it is drawn, and the probe images in the form that it takes."""
        images = self._probe_images()
        space = Ensemble.random(self.factory(), 1, balance=False, fast=False, **self.options("cpu"))
        space.signs(images[:2])  # lazy layers get their weights
        return space.networks[0], space.convention(images).prepare(images)

    def _network_fingerprint(self) -> list[str]:
        network, images = self._probe_network()
        return [fingerprints.network(network, images)]

    def _transform_fingerprint(self, name: str) -> list[str]:
        moved = transforms.apply(self.transform_named(name), self._probe_images(), seed=0)
        return [fingerprints.values(moved)]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """The parameters that the experiments on images share. Most become fields of a `Trial`."""

    main = base.MainResult("value", label="invariance co-complexity")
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
    """The two classes. By default each replicate draws its own."""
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
            by_default = self.balances_own and self._has_own_architecture()
            object.__setattr__(self, "balanced", (by_default,))  # the dataclass is frozen

    def _has_own_architecture(self) -> bool:
        return any(usercode.is_own(name) for name in self.architectures)

    def trials(self) -> Iterator[dict[str, Any]]:
        """The fields of a `Trial` for each data set, replicate, kind of network and architecture.

        This reads the data and tries the user's code, so that a fault shows before any work.
        """
        grid = itertools.product(self.dataset, range(self.replicates))
        kinds = list(itertools.product(self.balanced or (), self.architectures))
        for dataset, replicate in grid:
            classes = self._two_classes(base.dataset(dataset), replicate)
            for balanced, architecture in kinds:
                # A field that is None is left out of the stored unit.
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
                    "centred": True if balanced and self._has_own_architecture() else None,
                }
                if replicate == 0:
                    self._try_own_code(Trial(**fields))
                yield fields

    def trials_with_transforms(self) -> Iterator[dict[str, Any]]:
        """The `trials`, each with the ``transforms`` that Table 1 has for its architecture."""
        for fields in self.trials():
            names = [name for name in self.transforms if in_table_1(fields["architecture"], name)]
            if names:
                yield fields | {"transforms": tuple(names)}

    def _two_classes(self, data: Dataset, replicate: int) -> tuple[int, ...]:
        """The classes that were given, or else those of the `outputs`, or else a random two."""
        if self.classes is not None:
            return named_pair(data, self.classes)
        if self.outputs and self._has_own_architecture():
            return pair_of_outputs(data, self.outputs)
        return random_pair(data, self.seed, replicate)

    def _try_own_code(self, trial: Trial) -> None:
        """Run the user's network and transforms on two images, and let any fault raise."""
        if usercode.is_own(trial.architecture):
            _try_one_network(trial)
        for name in self.transforms:
            if usercode.is_own(name):
                transforms.apply(trial.transform_named(name), trial.pool().images[:2], seed=0)


def _try_one_network(trial: Trial) -> None:
    """Draw one network and evaluate it. Any fault becomes an error that names the architecture."""
    smallest = replace(trial, n_networks=1, balanced=False)
    try:
        smallest.space("cpu").signs(trial.pool().images[:2])
    except ValueError as error:
        raise ValueError(f"architectures, {trial.architecture}: {error}") from error
    except Exception as error:
        message = f"{trial.architecture} failed when called with no arguments: {error!r}"
        raise ValueError(message) from error
