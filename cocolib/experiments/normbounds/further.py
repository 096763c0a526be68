"""Training runs beyond the paper's: its two proposals, a network with no biases, and a control.

Decided before the recorded runs, for means over the seeds:

- *More data.* On deformed digits at equal epochs, the plotted bound falls at every step on true
  labels. On half random labels it is least at a fraction of 2, and on random ones at 1. Each of the
  three is a part of the claim. A run that does not fit its labels says nothing about memorising, so
  a curve with a training error above 0.03 at its predicted minimum, or one step on, is undecided.
- *Noise in the inputs* makes activations sparse if, on true labels and clean images, every seed has
  fewer active units at the largest noise than any seed has with none. Likewise for a lower ρ.
- *Equal steps* explain Figure 5 if, in every setting, they leave under a third of the effect of the
  batch on log ρ that equal epochs show.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import torch
from torch import nn

from cocolib.core.seeds import derive, generator
from cocolib.data.datasets import NAMES, Dataset
from cocolib.data.elastic import Elastic
from cocolib.data.transforms import apply, with_fill
from cocolib.experiments.normbounds import runs
from cocolib.experiments.normbounds.runs import TrainingRun
from cocolib.training import Protocol, standardise, training_set
from cocolib.workflow.base import Index, Row, dataset

DEFORMATION = Elastic(1.5, degrees=10, stretch=0.1, shift=1.5)
_MOST_COPIES, _PROBED_IMAGES = 20, 500


@dataclass(frozen=True)
class DeformedRun(TrainingRun):
    """A `fraction` above 1: `size` real images, then deformed copies of them.

    Labels are made random after copying, so two copies of an image may have different ones.
    """

    def images(self) -> Dataset:
        real = training_set(dataset(self.dataset), Protocol(size=self.size), seed=self.seed)
        seeds = [derive(self.seed, "copy", index) for index in range(1, math.ceil(self.fraction))]
        deform = with_fill(DEFORMATION, 0) if self.dataset in NAMES else DEFORMATION
        images = torch.cat([real.images, *(apply(deform, real.images, seed=s) for s in seeds)])
        count = self.protocol().size
        return Dataset(real.name, images[:count], real.labels.repeat(len(seeds) + 1)[:count])


def _multiple(value: float, name: str) -> float:
    if not 0 < value <= _MOST_COPIES:
        raise ValueError(f"{name} must be above 0 and at most {_MOST_COPIES}; got {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class More(runs.Parameters):
    """Past a fraction of 1 come deformed copies and, where there are enough, new images."""

    varied = "random_labels", "fraction", "equal_steps"

    fraction: tuple[Annotated[float, _multiple], ...]
    whole_epochs: Index
    """Also start from the whole data set, on true labels, for so many epochs. 0 skips that."""

    def units(self) -> list[TrainingRun]:
        grid, total = super().units(), len(dataset(self.dataset[0]))
        if self.whole_epochs:  # with the same rate x decay x steps
            factor = self.decay_factor * self.epochs * self.size / (self.whole_epochs * total)
            whole = {"size": total, "epochs": self.whole_epochs, "decay_factor": factor}
            first = [run for run in grid if run.seed == self.seed and run.fraction >= 1]
            grid += [replace(run, random_labels=0.0, **whole) for run in first]  # type: ignore[arg-type]
        real = [run for run in grid if run.fraction * run.size <= total]
        real = [run for run in real if run.fraction <= 1 or not run.equal_steps]
        deformed = [DeformedRun(**asdict(run)) for run in grid if run.fraction > 1]
        return list(dict.fromkeys([*real, *deformed]))


@dataclass(frozen=True)
class NoisyRun(TrainingRun):
    """Noise on the pixels at every showing. The bounds and final errors are on the clean images."""

    # On a clean background a channel has one value, and rounding can flip it everywhere at once.
    tolerances = TrainingRun.tolerances | {"active_clean": 0.05, "active_*": 0.005, "bias": 0.001}

    input_noise: float

    def protocol(self) -> Protocol:
        return replace(super().protocol(), input_noise=self.input_noise)

    @torch.no_grad()
    def measure(self, model: Any) -> Row:
        """The share of hidden units above 0, on test images, and the convolutions' mean bias."""
        clean, found = dataset(self.dataset, "test").images[:_PROBED_IMAGES], {}
        noise = self.input_noise * torch.randn(clean.shape, generator=generator(self.seed, "probe"))
        for name, images in ("clean", clean), ("noisy", clean + noise):
            x, shares = standardise(images).to(model[0].bias.device), []
            for layer in model:
                x = layer(x)
                shares += [(x > 0).double().mean().item()] if isinstance(layer, nn.ReLU) else []
            found[f"active_{name}"] = sum(shares) / len(shares)
        biases = torch.cat([layer.bias for layer in model if hasattr(layer, "kernel_size")])
        return found | {"bias": biases.mean().item()}


@dataclass(frozen=True, kw_only=True)
class Inputs(runs.Parameters):
    varied = ("random_labels",)
    main = "active_clean", "share of hidden units that are active", ""

    input_noise: tuple[float, ...]

    def units(self) -> list[TrainingRun]:
        grid = [
            NoisyRun(**asdict(r), input_noise=s) for r in super().units() for s in self.input_noise
        ]
        return [run for run in grid if run.protocol()]  # which checks the values


@dataclass(frozen=True)
class UnbiasedRun(TrainingRun):
    """A network with no biases, which the repaired theorems cover."""

    def protocol(self) -> Protocol:
        return replace(super().protocol(), bias=False)


class Unbiased(runs.Parameters):
    varied = "random_labels", "decay"
    main = "repaired_gap", "guaranteed gap", ""

    def units(self) -> list[TrainingRun]:
        return [UnbiasedRun(**asdict(run)) for run in super().units()]


class Steps(runs.Parameters):
    """Each batch size gets as many steps as the least one takes in `epochs`."""

    varied = "random_labels", "batch_size", "decay"

    def units(self) -> list[TrainingRun]:
        least, grid = min(self.batch_size), super().units()
        longer = [replace(run, epochs=round(self.epochs * run.batch_size / least)) for run in grid]
        return list(dict.fromkeys([*grid, *longer]))
