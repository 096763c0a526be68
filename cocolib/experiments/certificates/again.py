"""The norm paper's question again: does a bound follow the true error as the labels turn to noise?

Decided before the recorded run. The recipe is the `full` preset, and is not tuned. Each claim
*holds* if it does in every comparison, is *false* if it does in none, and is otherwise *mixed*.

1. For each size and seed, the certificate rises with each step in the share of random labels.
2. For each seed, on true labels, it falls with each step in the number of examples.
3. In each run on true labels it beats chance, and the repaired norm bound at margin 1 is above 1.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import nn

from cocolib.core.seeds import generator
from cocolib.data.datasets import Dataset
from cocolib.experiments.certificates.shared import certifying
from cocolib.experiments.certificates.shared.certifying import Certified
from cocolib.generalization.certificates import Certificate
from cocolib.generalization.normbound.bound import norm_bound
from cocolib.models import SparseCNN
from cocolib.models.classifiers import CLASSIFIERS
from cocolib.workflow.base import Count, DatasetName, Replicates, Row, Width, named
from cocolib.workflow.presets import Presets

SPARSE = "sparse-cnn"
"""The norm paper's layers, without the biases that its theorem does not cover."""

_PICKS_AT = 1000  # examples
_Classifier = Annotated[str, named("architecture", {SPARSE: None} | CLASSIFIERS)]


@dataclass(frozen=True)
class Noisy(Certified):
    """A certificate and the norm bound for one network. Test labels are as noisy as the rest."""

    tolerances = dict.fromkeys(("bound", "*_error", "holdout"), 0.012) | {"missed": 3}

    random_labels: float
    size: int
    width: int

    def network(self) -> nn.Module:
        if self.architecture == SPARSE:
            return SparseCNN(width=self.width, bias=False)
        return super().network()

    def sample(self, split: str) -> Dataset:
        """Each label has its own coin, since a fixed number of random ones is not independent."""
        whole = self.splits()[split]
        data = self.drawn(split, self.size) if split == "train" else whole
        coins, faces = torch.rand(len(data), 2, generator=generator(self.seed, "noise", split)).T
        random = (faces * (self.splits()["train"].labels.max() + 1)).long()
        labels = torch.where(coins < self.random_labels, random, data.labels)
        return Dataset(data.name, data.images, labels)

    def row(self, c: Certificate, device: str) -> Row:
        data = self.sample("train")
        row = super().row(c, device) | dict.fromkeys(("rho", "margin_error", "norm", "printed"))
        try:
            b = norm_bound(c.model, data.images, data.labels, delta=self.delta, device=device)
        except ValueError:
            if self.architecture == SPARSE and data.images.shape[1:] == (1, 28, 28):
                raise
            return row  # the theorem does not cover this network
        row |= {"rho": b.rho, "margin_error": b.margin_error}
        gaps = {"norm": b.repaired_gap, "printed": b.published_gap}
        return row | {name: b.margin_error + gap for name, gap in gaps.items()}


def _share(value: float, name: str) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1; got {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class Parameters(certifying.Parameters):
    """`picks` is for 1000 examples, and grows as the square root of their number."""

    counts = certifying.Parameters.counts | {"replicates": "replicate"}
    ranges = ("width",)

    dataset: tuple[DatasetName, ...]
    architectures: tuple[_Classifier, ...]
    transforms: tuple[certifying.Augmentation, ...]
    random_labels: tuple[Annotated[float, _share], ...]
    sizes: tuple[Count, ...]
    width: tuple[Width, ...]
    picks: Count
    replicates: Replicates = 1

    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "architectures": "sparse-cnn",
            "transforms": "plain",
            "random_labels": [0, 0.5, 1],
            "picks": 20,
        },
        canary={
            "random_labels": 0.25,
            "sizes": 300,
            "width": 4,
            "rounds": 1,
            "picks": 80,
            "steps": 12,
        },
        smoke={"random_labels": [0, 1], "sizes": [40, 80], "width": 2, "rounds": 1, "steps": 2},
        quick={"sizes": [400, 1200], "width": 4, "rounds": 2, "picks": 60, "steps": 30},
        full={
            "dataset": "mnist",
            "sizes": [1000, 4000, 16000],
            "width": 8,
            "rounds": 8,
            "steps": 160,
        },
        paper={
            "sizes": [1000, 4000, 16000, 60000],
            "width": 16,
            "rounds": 16,
            "picks": 15,
            "steps": 400,
            "replicates": 3,
        },
    )

    def grid(self) -> Iterator[Certified]:
        seeds = range(self.seed, self.seed + self.replicates)
        runs = itertools.product(self.dataset, self.architectures, self.transforms, seeds)
        for (data, network, move, seed), size in itertools.product(runs, self.sizes):
            picks = math.ceil(self.picks * math.sqrt(size / _PICKS_AT))
            fields = self.shared(picks=picks, size=certifying.available(size, data))
            widths = self.width if network == SPARSE else self.width[:1]
            for noise, width in itertools.product(self.random_labels, widths):
                yield Noisy(data, network, move, seed, random_labels=noise, width=width, **fields)
