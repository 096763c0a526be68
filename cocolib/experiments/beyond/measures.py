"""Which measure predicts the gap? Many small networks, and every measure of each.

Decided before the recorded run, which is the `full` preset with seed 0.

- The *gap* is the test error less the training error. Every run that does not diverge counts.
- A measure sees the training images, or `spare` images without their labels. The *baseline* is the
  gap on those spare images with their labels. None of them sees the test split.
- A higher value is to mean a larger gap, except that a higher margin is to mean a smaller one.
- A measure that training cannot change is judged along architecture and width alone. One that a
  network lacks is judged on the pairs that have it.
- A measure *predicts* the gap on a data set if the 95% interval of its granulated τ is above 0 and
  that of its sign error is below 1/2. Otherwise it *fails* if the interval of τ is below 0.2, which
  is 6 pairs in 10. Intervals resample settings.
- Consistency *adds* to the baseline if their plain sum has the higher τ, by the interval of the
  difference. Otherwise it fails if that interval lies below 0.05.
- A claim holds if it passes on every data set, is false if it fails on every one, and is mixed if
  it does each on some. Otherwise it is undecided.
- The baseline is the positive control. If it does not predict on every data set, every claim is
  undecided.

The book's table of deviations says how this rule was tightened after the run.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from cocolib.cocomplexity.measures import dissociation, invariance
from cocolib.core import usercode
from cocolib.core.seeds import derive, generator
from cocolib.data import transforms
from cocolib.data.datasets import Dataset
from cocolib.ensemble import Ensemble
from cocolib.ensemble.balancing import AllConstant
from cocolib.generalization.consistency import Baseline
from cocolib.generalization.diagnosis import every_measure
from cocolib.models import classifiers
from cocolib.training import Protocol, Recipe
from cocolib.training.protocol import suits_the_paper, training_set
from cocolib.training.recipe import RecipeTrainer
from cocolib.workflow import base
from cocolib.workflow.base import (
    Count,
    DatasetName,
    Index,
    Replicates,
    Row,
    UserCode,
    Width,
    at_most,
)
from cocolib.workflow.presets import Presets
from cocolib.workflow.report.measures import DIAGNOSED

_BATCH = 32
_RATE = 0.003
_EPOCH_STEPS = 50
_DEGREES = 15  # the largest turn, for the measures of invariance

_MEASURING_PASSES = 60  # over the training images
_SECONDS = {"dense": 4e-6, "strided": 7e-6, "residual": 2e-5}  # for one image, at a width of 1


def dense(width: int) -> nn.Module:
    """Two hidden layers of 16 times the width, with no biases."""
    hidden = 16 * width
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(28 * 28, hidden, bias=False),
        nn.ReLU(),
        nn.Linear(hidden, hidden, bias=False),
        nn.ReLU(),
        nn.Linear(hidden, 10, bias=False),
    )


def strided(width: int) -> nn.Module:
    """Three convolutions that each halve the maps, and a linear layer, with no biases."""
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise((1, 2 * width, 4 * width, 8 * width)):
        layers += [nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * width * 4 * 4, 10, bias=False))


NETWORKS = {"dense": dense, "strided": strided, "residual": classifiers.resnet}


def _trains(trainer: RecipeTrainer) -> bool:
    """Train to the end, unless the loss stops being finite. Say whether it stayed finite."""
    for epoch in range(trainer.protocol.epochs):
        loss = trainer.epoch(epoch)["loss"]
        if not math.isfinite(loss):
            return False
    return True


def _error(trainer: RecipeTrainer, data: Dataset) -> float:
    """The share of these examples that the trained network gets wrong."""
    margins = trainer.margins(trainer.standardise(data.images), data.labels)
    return float((margins <= 0).double().mean())


@dataclass(frozen=True)
class Network(base.Unit):
    """One network: AdamW on the cross-entropy, with the rate cut to a fifth for the last third."""

    reads = "train", "test"
    tolerances = {
        "*_error": 0.02,
        "gap": 0.02,
        "labelled": 0.02,
        "consistency": 0.02,
        "mixup": 0.02,
        "augmentation": 0.02,
        "co_complexity": 0.04,
        "dissociation": 0.04,
    }

    dataset: str
    architecture: str
    width: int
    decay: float
    shift: int
    size: int
    steps: int
    spare: int
    n_networks: int
    m: int
    seed: int

    def factory(self) -> Callable[[], nn.Module]:
        """What makes an untrained network of this architecture and width."""
        return functools.partial(usercode.find(self.architecture, NETWORKS), width=self.width)

    def user_code(self) -> list[UserCode]:
        """The architecture, if it is the user's."""
        if not usercode.is_own(self.architecture):
            return []
        return [UserCode((self.architecture,), self._behaviour, self)]

    def _behaviour(self) -> list[str]:
        """Fingerprints of how the training starts."""
        sample, _ = self.images()
        return list(self._trainer(sample, "cpu").fingerprint())

    def seconds(self) -> float:
        """The time for all the images that pass through a network."""
        training = 3 * _BATCH * self.steps
        measuring = _MEASURING_PASSES * self.size + 4 * self.n_networks * self.m
        each = self.width * _SECONDS.get(self.architecture, _SECONDS["residual"])
        return 1 + (training + measuring) * each

    def images(self) -> tuple[Dataset, Dataset]:
        """The training set and the spare images: the two ends of one shuffle of the split."""
        data = training_set(base.dataset(self.dataset), Protocol(), seed=self.seed)
        sample = Dataset(data.name, data.images[: self.size], data.labels[: self.size])
        spare = Dataset(data.name, data.images[-self.spare :], data.labels[-self.spare :])
        return sample, spare

    def _trainer(self, sample: Dataset, device: str) -> RecipeTrainer:
        epochs = math.ceil(self.steps / _EPOCH_STEPS)
        protocol = Protocol(
            epochs=epochs,
            epoch_size=_BATCH * math.ceil(self.steps / epochs),
            batch_size=_BATCH,
            lr=_RATE,
            decay=self.decay,
            milestones=(math.ceil(2 * epochs / 3),),
        )
        shift = transforms.Translation(0, self.shift, fill=transforms.background(sample.images))
        recipe = Recipe(
            factory=self.factory(),
            optimiser=torch.optim.AdamW,
            loss=nn.CrossEntropyLoss(),
            augment=shift if self.shift else None,
        )
        return RecipeTrainer(protocol, sample, recipe, classes=10, seed=self.seed, device=device)

    def _at_initialisation(self, sample: Dataset, turn: transforms.Rotation, device: str) -> Row:
        """The measures of "Co-complexity", on two classes of the training images.

        The built-in networks are unbalanced, as in the paper. The user's own are balanced, and if
        that is impossible their measures are missing.
        """
        present = sample.labels.unique()
        order = torch.randperm(len(present), generator=generator(self.seed, "pair"))
        first, second = present[order[:2]].tolist()
        two_classes = sample.only([first, second])
        seed = derive(self.seed, "random networks")
        space = Ensemble.random(
            self.factory(),
            self.n_networks,
            seed=seed,
            balance=usercode.is_own(self.architecture),
            device=device,
            outputs=(first, second),
        )
        sampling: Row = {"m": self.m, "batches": 1, "seed": seed}
        images = two_classes.images
        try:
            return {
                "co_complexity": invariance(space, images, turn, **sampling).value,
                "dissociation": dissociation(space, images, two_classes.labels, **sampling).value,
            }
        except AllConstant:
            return {"co_complexity": math.nan, "dissociation": math.nan}

    def _consistency(
        self, model: nn.Module, unlabelled: Tensor, turn: transforms.Rotation, device: str
    ) -> float:
        """How often a turn changes the network's class. A constant network has no value."""
        found = Baseline(model, unlabelled, None, device).against(turn, draws=4, seed=self.seed)
        return math.nan if found.constant else found.changed.value

    def run(self, device: str) -> list[Row]:
        """Train the network, and give its errors and every measure in one row."""
        sample, spare = self.images()
        test = base.dataset(self.dataset, "test")
        trainer = self._trainer(sample, device)
        if not _trains(trainer):
            return [{"diverged": True}]

        train_error = _error(trainer, sample)
        spare_error = _error(trainer, spare)
        test_error = _error(trainer, test)
        row: Row = {
            "diverged": False,
            "train_error": train_error,
            "test_error": test_error,
            "gap": test_error - train_error,
            "labelled": spare_error - train_error,
            "test_images": len(test),
        }

        standardised = Dataset(sample.name, trainer.images, sample.labels)
        fill = transforms.background(standardised.images)
        turn = transforms.Rotation(-_DEGREES, _DEGREES, fill=fill)
        unlabelled = trainer.standardise(spare.images)
        row["consistency"] = self._consistency(trainer.model, unlabelled, turn, device)
        row |= every_measure(
            trainer.model,
            standardised.images,
            standardised.labels,
            only=DIAGNOSED,
            initial=trainer.initial,
            transform=turn,
            branches="product",
            seed=self.seed,
            device=device,
        )
        return [row | self._at_initialisation(standardised, turn, device)]


def _decay(value: float, _: str) -> float:
    """A weight decay, checked as a training run checks it."""
    return Protocol(decay=value).decay


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """A `Network` for every combination of the choices. Replicate r has the seed ``seed + r``."""

    main = base.MainResult("gap", label="gap")
    counts = {"replicates": "replicate", "steps": "step", "spare": "spare image"}

    dataset: tuple[DatasetName, ...]
    architectures: tuple[Annotated[str, base.named("architecture", NETWORKS)], ...]
    widths: tuple[Width, ...]
    decays: tuple[Annotated[float, _decay], ...]
    shifts: tuple[Index, ...]
    sizes: tuple[Count, ...]
    steps: Count
    spare: Count
    n_networks: Annotated[int, at_most(10**5)]
    m: Count
    replicates: Replicates

    # `full` is 288 networks. It was sized by a pilot with the seed 1000, which no recorded run has.
    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "architectures": ["dense", "strided", "residual"],
            "widths": [6, 12],
            "decays": [0, 0.1],
            "shifts": [0, 2],
            "replicates": 1,
        },
        canary={
            "architectures": "strided",
            "widths": 4,
            "decays": 0.1,
            "shifts": 2,
            "sizes": 100,
            "steps": 40,
            "spare": 100,
            "m": 32,
            "n_networks": 6,
        },
        smoke={
            "architectures": ["dense", "strided"],
            "widths": 2,
            "decays": 0,
            "shifts": 0,
            "sizes": [20, 40],
            "steps": 8,
            "spare": 20,
            "n_networks": 2,
            "m": 10,
        },
        quick={
            "architectures": ["dense", "strided"],
            "widths": 4,
            "decays": 0,
            "sizes": [50, 200],
            "steps": 100,
            "spare": 200,
            "n_networks": 5,
            "m": 50,
        },
        full={
            "dataset": ["fashion-mnist", "stl10"],
            "sizes": [250, 750, 2000],
            "steps": 2500,
            "spare": 500,
            "replicates": 2,
            "n_networks": 50,
            "m": 200,
        },
    )

    def _check_data(self) -> None:
        needed = max(self.sizes) + self.spare
        for name in self.dataset:
            data = base.dataset(name)
            if not suits_the_paper(data) or needed > len(data):
                raise ValueError(
                    f"sizes and spare need {needed} grey 28x28 images with labels from 0 to 9; "
                    f"got {data!r}"
                )

    def units(self) -> list[Network]:
        """The networks, one replicate after another."""
        self._check_data()
        seeds = range(self.seed, self.seed + self.replicates)
        choices = self.architectures, self.widths, self.decays, self.shifts, self.sizes
        grid = itertools.product(seeds, self.dataset, itertools.product(*choices))
        return [
            Network(
                dataset=dataset,
                architecture=architecture,
                width=width,
                decay=decay,
                shift=shift,
                size=size,
                steps=self.steps,
                spare=self.spare,
                n_networks=self.n_networks,
                m=self.m,
                seed=seed,
            )
            for seed, dataset, (architecture, width, decay, shift, size) in grid
        ]
