"""Training runs: what the experiments on Figures 1 to 6 are made of."""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from torch import nn

from cocolib.core import usercode, weights
from cocolib.core.calls import Call
from cocolib.core.checks import choice
from cocolib.data.datasets import Dataset
from cocolib.models.classifiers import CLASSIFIERS
from cocolib.training import Protocol, Recipe, Training, train, training_set
from cocolib.training.protocol import suits_the_paper
from cocolib.training.recipe import LOSSES, OPTIMISERS, STANDARDS, RecipeTrainer
from cocolib.training.trainer import WIDTH_THAT_REPAYS_TABLES
from cocolib.workflow import base
from cocolib.workflow.base import (
    Count,
    DatasetName,
    Replicates,
    Route,
    Row,
    UserCode,
    Width,
    at_most,
    dataset,
)
from cocolib.workflow.presets import Presets

AXES = ("random_labels", "width", "fraction", "equal_steps", "batch_size", "decay")
"""The parameters that may take several values. There is a run for each combination."""

_CHECKPOINT_SECONDS = 20
_PROBED_IMAGES = 16
_ADAPTIVE_RATE = 0.003
_FEWEST_WATCHED = 250  # images scored after each epoch
_MOST_WATCHED = 2000


class _FirstEpochDone(Exception):
    """Stops a run before its final measures, which take longer than a small epoch."""


@dataclass(frozen=True)
class TrainingRun(base.Unit):
    """One run. Its row has the last epoch's values, the final measures, and the whole ``log``.

    `size` is what stands for the whole training set, of which the run gets a `fraction`. With
    `equal_steps` an epoch shows `size` images whatever the fraction. The weight decay in force is
    ``decay * decay_factor``. The rate drops at the same shares of the run as in the paper.
    """

    threadsafe = True
    reads = "train", "test"
    tolerances = {"*_accuracy": 0.02, "*_error": 0.02, "margin_*": 0.005}

    dataset: str
    size: int
    epochs: int
    lr: float
    decay_factor: float
    half: bool
    seed: int
    random_labels: float
    width: int
    fraction: float
    equal_steps: bool
    batch_size: int
    decay: float
    as_on_gpu: bool | None = field(default=None, kw_only=True)
    """Set only by `routes`: whether a CPU does the arithmetic of a GPU."""

    def routes(self, recorded: Mapping[str, Any]) -> list[Route]:
        """A GPU or a wide network takes the sparse forward pass, which a canary is too narrow for.

        That pass computes the same function, so it must give the canary's numbers too.
        """
        on_gpu = not recorded["device"].startswith("cpu")
        if not on_gpu and recorded["unit"]["width"] < WIDTH_THAT_REPAYS_TABLES:
            return [Route(self)]
        sparse = replace(self, as_on_gpu=True)
        routes = [Route(sparse, "by the sparse forward pass")]
        if on_gpu and recorded["unit"]["half"]:
            routes.append(Route(replace(sparse, half=True), "in float16", first_epoch_only=True))
        return routes

    def protocol(self) -> Protocol:
        """How this run trains. Making it checks the run's values."""
        published = Protocol()
        milestones = [
            math.ceil(epoch * self.epochs / published.epochs) for epoch in published.milestones
        ]
        return Protocol(
            width=self.width,
            size=max(1, round(self.fraction * self.size)),
            random_labels=self.random_labels,
            epochs=self.epochs,
            epoch_size=self.size if self.equal_steps else None,
            batch_size=self.batch_size,
            lr=self.lr,
            decay=self.decay * self.decay_factor,
            milestones=tuple(milestones),
            half=self.half,
        )

    def seconds(self) -> float:
        """Roughly how long the run takes on two cores."""
        images = self.epochs * self.size * (1 if self.equal_steps else self.fraction)
        if self.width < WIDTH_THAT_REPAYS_TABLES:
            return 0.3 + images * (3e-5 + 8e-6 * self.width)
        seconds_per_image = 1e-4 + 7e-6 * self.width + 1.2e-7 * self.width**2
        return 1 + images * seconds_per_image

    def run(self, device: str) -> list[Row]:
        """Train from the start, with no checkpoint."""
        return self.resume(device, None, lambda _: None)

    def first_epoch(self, device: str) -> Row:
        """The first row of the run's log, without the rest of the run."""
        log: list[Row] = []

        def stop(row: Row) -> None:
            log.append(row)
            raise _FirstEpochDone

        with contextlib.suppress(_FirstEpochDone):
            self._train(replace(self.protocol(), epochs=1), device=device, report=stop)
        return log[0]

    def images(self) -> Dataset:
        """What the run draws its training set from."""
        return dataset(self.dataset)

    def extra_columns(self, model: nn.Module) -> Row:
        """Further columns, for a run that asks another question."""
        return {}

    def _train(self, protocol: Protocol, **options: Any) -> Training:
        watched = min(_MOST_WATCHED, max(_FEWEST_WATCHED, (protocol.size or 0) // 6))
        return train(
            protocol,
            self.images(),
            dataset(self.dataset, "test"),
            seed=self.seed,
            watched=watched,
            as_on_gpu=bool(self.as_on_gpu),
            **options,
        )

    def _final_columns(self, done: Training) -> Row:
        """The chapters leave biases out of ``path_norm`` and ``distance``, as out of every norm."""
        columns = dict(done.final)
        columns["path_norm"] = columns.pop("path_norm_without_biases")
        columns["distance"] = columns.pop("weight_distance")
        return columns

    def resume(
        self, device: str, checkpoint: Path | None, report: Callable[[float], None]
    ) -> list[Row]:
        """Train, going on from the checkpoint if there is one, and report the share done."""
        done = self._train(
            self.protocol(),
            device=device,
            checkpoint=checkpoint,
            every=_CHECKPOINT_SECONDS,
            report=lambda row: report(row["epoch"] / self.epochs),
        )
        row = self._row(done)
        is_of_published_length = self.epochs >= Protocol().epochs
        if checkpoint and is_of_published_length:  # so that it can be certified later
            kept = {"format": 1, "model": done.model.cpu().state_dict()}
            weights.write(kept, checkpoint.with_suffix(".network.pt"))
        return [row]

    def _row(self, done: Training) -> Row:
        row: Row = {
            "diverged": done.diverged,
            "images": self.protocol().size,
            "parameters": sum(weight.numel() for weight in done.model.parameters()),
        }
        last_epoch = done.log[-1] if done.log else {}
        if not done.diverged:
            row |= last_epoch | self._final_columns(done) | self.extra_columns(done.model)
        row["log"] = {name: [epoch[name] for epoch in done.log] for name in last_epoch}
        return row


@dataclass(frozen=True)
class OwnRun(TrainingRun):
    """A run with the user's network, optimiser, loss or images. No `model` is the published one."""

    threadsafe = False

    model: str | None
    optimiser: str
    criterion: str
    """The name of the loss, whose value is the row's ``loss``."""
    standardise: str

    def recipe(self) -> Recipe:
        """The network, the optimiser and the loss that the fields name."""
        return Recipe(
            factory=usercode.find(self.model, CLASSIFIERS) if self.model else None,
            optimiser=usercode.find(self.optimiser, OPTIMISERS),
            loss=usercode.function(self.criterion, LOSSES),
            standardise=self.standardise,
        )

    def user_code(self) -> list[UserCode]:
        """The recipe's code, so that an edit to it is never answered from the cache."""
        names = self.model or "", self.optimiser, self.criterion
        setting = "training", self.dataset, self.standardise, self.width
        return [UserCode(names, self._behaviour, setting)]

    def _behaviour(self) -> list[str]:
        """How the training starts, on a few images."""
        data = dataset(self.dataset, "train")
        test = dataset(self.dataset, "test")
        classes = 1 + int(max(data.labels.max(), test.labels.max()))
        protocol = Protocol(size=min(len(data), _PROBED_IMAGES), width=self.width)
        few = training_set(data, protocol, seed=0, classes=classes)
        start = RecipeTrainer(protocol, few, self.recipe(), classes=classes, seed=0, device="cpu")
        return list(start.fingerprint())

    def seconds(self) -> float:
        """A guess at the time: three times that of the paper's network."""
        return 3 * super().seconds()

    def _train(self, protocol: Protocol, **options: Any) -> Training:
        return super()._train(protocol, recipe=self.recipe(), **options)

    def _final_columns(self, done: Training) -> Row:
        return super()._final_columns(done) | {
            "path_norm_with_biases": done.final["path_norm"],
            "parameter_distance": done.final["distance"],
            "gap": done.final["noisy_test_error"] - done.final["train_error"],
        }


def _fraction(value: float, name: str) -> float:
    if not 0 < value <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1; got {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """A grid of runs. Replicate r has the seed ``seed + r``."""

    main = base.MainResult("plotted_gap", label="norm paper's bound on the gap")
    counts = {"replicates": "replicate", "size": "training image", "epochs": "epoch"}
    ranges = ("width",)

    varied: ClassVar[tuple[str, ...]] = ()
    """The axes that the chapter draws. The others take one value."""

    dataset: tuple[DatasetName, ...]
    size: Count
    epochs: Annotated[int, at_most(10**6)]
    lr: float
    decay_factor: float
    half: bool
    replicates: Replicates
    random_labels: tuple[float, ...]
    width: tuple[Width, ...]
    fraction: tuple[Annotated[float, _fraction], ...]
    equal_steps: tuple[bool, ...]
    batch_size: tuple[Annotated[int, at_most(10**6)], ...]
    decay: tuple[float, ...]

    # `full` takes 30 times fewer steps than the paper. Its rate is 5 times the paper's and its
    # decays 6 times, so that rate x decay x steps, which sets how far decay alone shrinks a weight,
    # is the paper's.
    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "lr": 0.05,
            "half": False,
            "replicates": 1,
            "random_labels": [0, 1],
            "fraction": 1,
            "equal_steps": False,
            "batch_size": 32,
            "decay": 0.0001,
        },
        canary={
            "size": 128,
            "epochs": 16,
            "width": 8,
            "lr": 0.2,
            "decay_factor": 10,
            "random_labels": 0.25,
        },
        smoke={"size": 40, "epochs": 4, "width": 2, "decay_factor": 10},
        quick={"size": 256, "epochs": 40, "width": 8, "lr": 0.1, "decay_factor": 5},
        full={
            "dataset": "mnist",
            "size": 4000,
            "epochs": 100,
            "width": 16,
            "decay_factor": 6,
            "replicates": 3,
        },
        paper={
            "size": 60000,
            "epochs": 200,
            "width": 200,
            "lr": 0.01,
            "decay_factor": 1,
            "replicates": 1,
            "half": True,
        },
    )

    def _check_data(self) -> None:
        """Refuse a data set that the paper's network cannot take, or that is too small."""
        training_set(dataset(self.dataset[0]), Protocol(size=self.size), seed=0)

    def _check_axes(self) -> None:
        """Refuse several values of a parameter that the chapter does not draw."""
        for name in ("dataset", *AXES):
            values = getattr(self, name)
            if name not in self.varied and len(values) > 1:
                raise ValueError(
                    f"this chapter takes one {name}; got {values}. A sweep takes more."
                )

    def _run_at(self, point: dict[str, Any], seed: int) -> TrainingRun:
        """The run at one value of each of the `AXES`."""
        run = TrainingRun(
            dataset=self.dataset[0],
            size=self.size,
            epochs=self.epochs,
            lr=self.lr,
            decay_factor=self.decay_factor,
            half=self.half,
            seed=seed,
            **point,
        )
        if run.fraction == 1:  # on all the images, equal steps are equal epochs
            run = replace(run, equal_steps=False)
        run.protocol()  # checks the values
        return run

    def units(self) -> list[TrainingRun]:
        """A run for each replicate and each point of the grid."""
        self._check_axes()
        self._check_data()
        grid = itertools.product(*(getattr(self, name) for name in AXES))
        points = [dict(zip(AXES, values, strict=True)) for values in grid]
        seeds = range(self.seed, self.seed + self.replicates)
        runs = [self._run_at(point, seed) for seed in seeds for point in points]
        return list(dict.fromkeys(runs))


def _optimiser(text: str, _: str) -> str:
    """Check the name of an optimiser, which must leave the rate and the decay to the chapter."""
    name = usercode.standard_among("optimiser", text, OPTIMISERS)
    if name.startswith(usercode.LIVE):
        return name
    if {"lr", "weight_decay"} & Call.of(name).keywords.keys():
        raise ValueError(f"The chapter's `lr` and `decay` set those of {name}. Give them there.")
    return name


@dataclass(frozen=True, kw_only=True)
class Open(Parameters):
    """A grid that may be trained in the user's own way. With none of these it is the paper's."""

    model: Annotated[str, base.named("model", CLASSIFIERS)] | None = None
    optimiser: Annotated[str, _optimiser] | None = None
    loss: Annotated[str, base.named("loss", LOSSES)] | None = None
    standardise: Annotated[str, lambda value, name: choice(name, value, STANDARDS)] | None = None

    @classmethod
    def defaults(cls, preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """With an optimiser other than SGD, the rate is a smaller one at every preset."""
        values = super().defaults(preset, given)
        if "sgd" not in str(given.get("optimiser", "sgd")).lower():
            values["lr"] = _ADAPTIVE_RATE
        return values

    @classmethod
    def ranges_in(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        """The width is that of the published network, so it says nothing about the user's."""
        return () if values.get("model") else cls.ranges

    @classmethod
    def main_for(cls, kinds: Collection[str]) -> base.MainResult:
        """The paper's bound is for its own training, so any other is summarised by its gap."""
        if OwnRun.__name__ in kinds:
            return base.MainResult("gap", label="test error less training error")
        return cls.main

    def _is_own(self) -> bool:
        given = self.model, self.optimiser, self.loss, self.standardise
        return any(given) or not suits_the_paper(dataset(self.dataset[0]))

    def _check_data(self) -> None:
        if not self._is_own():
            super()._check_data()
            return
        available = len(dataset(self.dataset[0]))
        if self.size > available:
            raise ValueError(
                f"size is {self.size}, but the data set has {available} training images"
            )

    def units(self) -> list[TrainingRun]:
        """The grid's runs, with the user's own recipe if there is one."""
        if not self._is_own():
            return super().units()
        recipe: Row = {
            "model": self.model,
            "optimiser": self.optimiser or "sgd",
            "criterion": self.loss or "mse",
            "standardise": self.standardise or "data",
        }
        runs: list[TrainingRun] = [OwnRun(**asdict(run), **recipe) for run in super().units()]
        runs[0].own_code()  # so that a fault in the user's code shows before any work
        return runs
