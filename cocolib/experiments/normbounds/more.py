"""More data than the paper had: deformed copies of the digits, and new ones.

Decided before the recorded runs, for means over the seeds: on deformed digits at equal epochs, the
paper's bound falls at every step on true labels. On half random labels it is least at a fraction of
2, and on random ones at 1. Each of the three is a part of the claim. A run that does not fit its
labels says nothing about memorising, so a curve with a training error above 0.03 at its predicted
minimum, or one step on, is undecided.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Annotated

import torch

from cocolib.core.seeds import derive
from cocolib.data.datasets import NAMES, Dataset
from cocolib.data.elastic import Elastic
from cocolib.data.transforms import apply, with_fill
from cocolib.experiments.normbounds.shared import runs
from cocolib.experiments.normbounds.shared.runs import TrainingRun
from cocolib.training import Protocol, training_set
from cocolib.workflow.base import at_most, dataset
from cocolib.workflow.presets import Presets

DEFORMATION = Elastic(1.5, degrees=10, stretch=0.1, shift=1.5)
_MOST_COPIES = 20


@dataclass(frozen=True)
class DeformedRun(TrainingRun):
    """A `fraction` above 1: `size` real images, then deformed copies of them.

    Labels are made random after copying, so two copies of an image may have different ones.
    """

    def images(self) -> Dataset:
        """The real images, and then as many deformed copies as the fraction asks for."""
        real = training_set(dataset(self.dataset), Protocol(size=self.size), seed=self.seed)
        # The replication fixes a fill of 0. The user's own images keep their background.
        deform = with_fill(DEFORMATION, 0) if self.dataset in NAMES else DEFORMATION
        parts = [real.images]
        for index in range(1, math.ceil(self.fraction)):
            parts.append(apply(deform, real.images, seed=derive(self.seed, "copy", index)))
        images = torch.cat(parts)
        labels = real.labels.repeat(len(parts))
        count = self.protocol().size
        return Dataset(real.name, images[:count], labels[:count])


def _multiple(value: float, name: str) -> float:
    if not 0 < value <= _MOST_COPIES:
        raise ValueError(f"{name} must be above 0 and at most {_MOST_COPIES}; got {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class Parameters(runs.Parameters):
    """Past a fraction of 1 come deformed copies and, where there are enough, new images."""

    varied = "random_labels", "fraction", "equal_steps"
    also_varied = "kind", "epoch"

    fraction: tuple[Annotated[float, _multiple], ...]
    whole_epochs: Annotated[int, at_most(10**6, least=0)]
    """Also start from the whole data set, on true labels, for so many epochs. 0 skips that."""

    presets = Presets(
        every={
            "random_labels": [0, 0.5, 1],
            "fraction": [0.5, 1, 2, 4, 10],
            "equal_steps": [False, True],
            "whole_epochs": 0,
        },
        canary={"random_labels": 0, "fraction": 2, "size": 64, "equal_steps": False},
        smoke={"fraction": [1, 2]},
        quick={"fraction": [1, 2, 4], "size": 128, "epochs": 20},
        full={"width": 8, "lr": 0.2, "size": 500, "epochs": 60, "replicates": 1, "whole_epochs": 2},
        paper={
            "size": 60000,
            "epochs": 200,
            "width": 200,
            "lr": 0.01,
            "decay_factor": 1,
            "replicates": 1,
            "whole_epochs": 0,
        },
    )

    def _from_the_whole_set(self, grid: list[TrainingRun], total: int) -> list[TrainingRun]:
        """The first seed's runs again, on true labels and with all `total` images as their base.

        They keep the grid's product of rate, decay and steps.
        """
        factor = self.decay_factor * self.epochs * self.size / (self.whole_epochs * total)
        return [
            replace(
                run, random_labels=0.0, size=total, epochs=self.whole_epochs, decay_factor=factor
            )
            for run in grid
            if run.seed == self.seed and run.fraction >= 1
        ]

    def units(self) -> list[TrainingRun]:
        """The runs on real images, as far as there are enough, and then those on copies.

        Past a fraction of 1, real images are run only at equal epochs.
        """
        grid = super().units()
        total = len(dataset(self.dataset[0]))
        if self.whole_epochs:
            grid += self._from_the_whole_set(grid, total)
        possible = [run for run in grid if run.fraction * run.size <= total]
        real = [run for run in possible if run.fraction <= 1 or not run.equal_steps]
        deformed = [DeformedRun(**asdict(run)) for run in grid if run.fraction > 1]
        return list(dict.fromkeys([*real, *deformed]))
