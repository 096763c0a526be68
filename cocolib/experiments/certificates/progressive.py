"""Do progressive validation and disagreement bound networks that have fitted noisy labels?

Decided before the recorded run, which is the `full` preset with seed 0.

The norm paper's networks are trained by its SGD, and each is certified by its disagreement with one
reference. The error that is bounded is that on true labels. A run *fits* if its training error is
at most 1%. Each claim *holds* if it does in every comparison, is *false* if it does in none, and is
otherwise *mixed*.

1. In each run that fits, the bound is above the test error, by less than 0.05.
2. For each seed, the bound rises with each step in the share of random labels.
3. In each run on true labels the bound is below 10%, and the repaired norm bound's gap is above 1.

`simulation` has the rules for the trials on a problem whose true error is known.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from torch import Tensor, nn

from cocolib.core.checks import choice, probability
from cocolib.experiments.certificates.shared.ordinary import Ordinary, guarantee_file, ordinary_unit
from cocolib.experiments.certificates.shared.recipes import first_recipe
from cocolib.experiments.certificates.shared.simulation import CASES, Coverage
from cocolib.generalization.certificates import ProgressiveBound
from cocolib.training import Protocol, train
from cocolib.training.protocol import standardise, suits_the_paper
from cocolib.workflow import base
from cocolib.workflow.base import Count, DatasetName, Replicates, Row, Width, at_most
from cocolib.workflow.presets import Presets

_WATCHED = 500  # test images that are scored after each epoch
_CHECKPOINT_SECONDS = 20
_FINAL = ("train_error", "margin_error", "test_error")


class Standardised(nn.Module):
    """The norm paper's network with its scaling of the pixels, so it takes them from 0 to 1."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        """The network's outputs on the standardised images."""
        return self.network(standardise(images))


@dataclass(frozen=True)
class Fitted(base.Unit):
    """One run of the norm paper's SGD on some of the reference's labelled images, and its bound.

    The row has the columns of `Ordinary.carried`, the last epoch's values, and the whole ``log``.
    The reference is trained once for all the units of a run, and has the seed `reference_seed`.
    """

    reads = "train", "test"
    tolerances = Ordinary.tolerances | {"*_errors": 6, "*_accuracy": 0.02}

    dataset: str
    seed: int
    random_labels: float
    size: int
    width: int
    epochs: int
    lr: float
    decay_factor: float
    delta: float
    reference_seed: int
    reference_size: int | None
    reference_epochs: int | None

    def reference_unit(self) -> Ordinary:
        """The reference's recipe and samples."""
        return ordinary_unit(
            self.dataset,
            first_recipe(self.dataset),
            size=self.reference_size,
            epochs=self.reference_epochs,
            seed=self.reference_seed,
            delta=self.delta,
            recipes=1,
        )

    def protocol(self) -> Protocol:
        """The paper's, with the rate dropping at the same shares of the run."""
        published = Protocol()
        drops = [math.ceil(n * self.epochs / published.epochs) for n in published.milestones]
        return Protocol(
            width=self.width,
            size=self.size,
            random_labels=self.random_labels,
            epochs=self.epochs,
            lr=self.lr,
            decay=published.decay * self.decay_factor,
            milestones=tuple(drops),
        )

    def probe(self) -> list[float]:
        """The size of the reference's last weights, which counts of errors hardly show."""
        source = self.reference_unit()
        reference, _ = base.once(source, lambda: _reference(source, "cpu"))
        return [math.hypot(*(weight.norm().item() for weight in reference.last.parameters()))]

    def seconds(self) -> float:
        """Roughly how long training takes on a CPU. The first unit also trains the reference."""
        training = self.epochs * self.size * (1e-4 + 1.2e-7 * self.width**2)
        is_first = self.seed == self.reference_seed and self.random_labels == 0
        return 1 + training + (self.reference_unit().seconds() if is_first else 0)

    def run(self, device: str) -> list[Row]:
        """Train and certify, with no checkpoint."""
        return self.resume(device, None, lambda _: None)

    def resume(
        self, device: str, checkpoint: Path | None, report: Callable[[float], None]
    ) -> list[Row]:
        """Train from the checkpoint, if there is one, and certify the network."""
        source = self.reference_unit()
        labelled, _ = source.parts()
        done = train(
            self.protocol(),
            labelled,
            base.dataset(self.dataset, "test"),
            seed=self.seed,
            device=device,
            checkpoint=checkpoint,
            every=_CHECKPOINT_SECONDS,
            watched=_WATCHED,
            report=lambda row: report(row["epoch"] / self.epochs),
        )
        if done.diverged:
            raise ValueError(f"training diverged at lr = {self.lr}; give a lower one")

        reference, about_reference = base.once(source, lambda: _reference(source, device))
        guarantee, row = source.carried(Standardised(done.model), reference, device)
        if checkpoint:
            guarantee.save(guarantee_file(checkpoint, "disagreement"))
        final = {name: done.final[name] for name in _FINAL}
        log = {name: [epoch[name] for epoch in done.log] for name in done.log[-1]}
        return [row | about_reference | done.log[-1] | final | {"log": log}]


def _reference(source: Ordinary, device: str) -> tuple[ProgressiveBound, Row]:
    """The reference, and the columns that describe it."""
    found, _ = source.reference(device, None, lambda _: None)
    return found, {
        "labelled": source.labelled,
        "reference_errors": found.errors,
        "reference_n": found.n,
        "reference_test_error": source.test_error(found.model, device),
    }


Probability = Annotated[float, probability]
Case = Annotated[str, lambda value, _: choice("case", value, CASES)]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """Replicate r has the seed ``seed + r``. Those from `trials` on are the simulation's.

    `reference_size` counts the reference's labelled images and the unlabelled ones together. It
    and `reference_epochs` replace those of the data set's recipe.
    """

    main = base.MainResult("bound", label="certified error", where="kind == 'Fitted'")
    counts = {
        "replicates": "replicate",
        "size": "training image",
        "epochs": "epoch",
        "trials": "trial",
    }
    ranges = ("width",)

    dataset: tuple[DatasetName, ...]
    random_labels: tuple[float, ...]
    size: Count
    width: tuple[Width, ...]
    epochs: Annotated[int, at_most(10**6)]
    lr: float
    decay_factor: float
    replicates: Replicates
    reference_size: Count | None = None
    reference_epochs: Count | None = None
    delta: Probability = 0.01
    trials: Count
    n: Annotated[int, at_most(10**5)]
    dimension: Annotated[int, at_most(1000)]
    trial_delta: Probability = 0.2
    cases: tuple[Case, ...] = tuple(CASES)

    # The networks that fit their labels have the paper's own decay. `full` has a higher rate, to
    # fit in far fewer steps.
    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "random_labels": [0, 0.5, 1],
            "lr": 0.1,
            "decay_factor": 1,
            "replicates": 1,
        },
        canary={
            "random_labels": 0.25,
            "size": 128,
            "epochs": 16,
            "width": 8,
            "lr": 0.2,
            "reference_size": 500,
            "reference_epochs": 12,
            "trials": 3,
            "n": 200,
            "dimension": 20,
        },
        smoke={
            "random_labels": [0, 1],
            "size": 40,
            "epochs": 2,
            "width": 2,
            "reference_size": 200,
            "reference_epochs": 1,
            "trials": 2,
            "n": 100,
            "dimension": 10,
        },
        quick={
            "size": 200,
            "epochs": 50,
            "width": 8,
            "reference_epochs": 5,
            "trials": 20,
            "n": 2000,
            "dimension": 120,
        },
        full={
            "dataset": "mnist",
            "size": 2000,
            "epochs": 60,
            "width": 16,
            "replicates": 3,
            "reference_epochs": 10,
            "trials": 400,
            "n": 5000,
            "dimension": 300,
        },
        paper={"size": 43200, "epochs": 200, "width": 200, "lr": 0.01, "reference_epochs": None},
    )

    def units(self) -> list[Fitted | Coverage]:
        """A unit for each network, and then one for each case of the simulation."""
        seeds = range(self.seed, self.seed + self.replicates)
        grid = itertools.product(self.dataset, seeds, self.random_labels, self.width)
        fitted = [self._fitted(*point) for point in grid]
        trials = [
            Coverage(case, self.trials, self.n, self.dimension, self.trial_delta, self.seed)
            for case in self.cases
        ]
        return [*fitted, *trials]

    def _fitted(self, dataset: str, seed: int, random_labels: float, width: int) -> Fitted:
        """A unit whose values have been checked."""
        if not suits_the_paper(base.dataset(dataset)):
            raise ValueError(
                f"the norm paper's network takes grey 28x28 images with labels from 0 to 9, "
                f"and {dataset} has others"
            )
        unit = Fitted(
            dataset=dataset,
            seed=seed,
            random_labels=random_labels,
            size=self.size,
            width=width,
            epochs=self.epochs,
            lr=self.lr,
            decay_factor=self.decay_factor,
            delta=self.delta,
            reference_seed=self.seed,
            reference_size=self.reference_size,
            reference_epochs=self.reference_epochs,
        )
        unit.protocol()
        labelled = unit.reference_unit().labelled
        if self.size > labelled:
            raise ValueError(f"size is {self.size}, but only {labelled:,} images are labelled")
        return unit
