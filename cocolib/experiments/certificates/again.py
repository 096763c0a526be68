"""Picking on noisy labels: the certificate beside the norm bound, on the norm paper's layers.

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

_SIZE_FOR_PICKS = 1000  # the number of examples that the parameter `picks` is for
_Classifier = Annotated[str, named("architecture", {SPARSE: None} | CLASSIFIERS)]


@dataclass(frozen=True)
class Noisy(Certified):
    """A certificate and the norm bound for one network. Test labels are as noisy as the rest."""

    tolerances = {"bound": 0.012, "*_error": 0.012, "holdout": 0.012, "missed": 3}

    random_labels: float
    size: int
    width: int

    def network(self) -> nn.Module:
        """A new network: the norm paper's at this width, or another of the book's."""
        if self.architecture == SPARSE:
            return SparseCNN(width=self.width, bias=False)
        return super().network()

    def sample(self, split: str) -> Dataset:
        """The examples of a split, with some labels replaced by random ones.

        Each label has its own coin, since a fixed number of random ones is not independent.
        """
        data = self.drawn(split, self.size) if split == "train" else self.splits()[split]
        classes = self.splits()["train"].labels.max() + 1
        uniform = torch.rand(len(data), 2, generator=generator(self.seed, "noise", split))
        is_replaced = uniform[:, 0] < self.random_labels
        random_labels = (uniform[:, 1] * classes).long()
        labels = torch.where(is_replaced, random_labels, data.labels)
        return Dataset(data.name, data.images, labels)

    def sample_size(self) -> int:
        """The number of examples in the sample."""
        return self.size

    def _norm_bounds(self, model: nn.Module, device: str) -> Row:
        """The repaired and the printed bound on the error, or None where they do not apply."""
        data = self.sample("train")
        try:
            bound = norm_bound(model, data.images, data.labels, delta=self.delta, device=device)
        except ValueError:
            must_apply = self.architecture == SPARSE and data.images.shape[1:] == (1, 28, 28)
            if must_apply:
                raise
            return dict.fromkeys(("rho", "margin_error", "norm", "printed"))
        return {
            "rho": bound.rho,
            "margin_error": bound.margin_error,
            "norm": bound.margin_error + bound.repaired_gap,
            "printed": bound.margin_error + bound.published_gap,
        }

    def row(self, certificate: Certificate, device: str) -> Row:
        """A certificate's numbers, and the norm bounds of the same network."""
        return super().row(certificate, device) | self._norm_bounds(certificate.model, device)


def _share(value: float, name: str) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1; got {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class Parameters(certifying.Parameters):
    """A grid over label noise and sample size.

    `picks` is for 1000 examples, and grows as the square root of their number.
    """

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
        """A certificate for every combination. Only the norm paper's layers take each width."""
        seeds = range(self.seed, self.seed + self.replicates)
        runs = itertools.product(
            self.dataset, self.architectures, self.transforms, seeds, self.sizes
        )
        for dataset, architecture, transform, seed, size in runs:
            picks = math.ceil(self.picks * math.sqrt(size / _SIZE_FOR_PICKS))
            widths = self.width if architecture == SPARSE else self.width[:1]
            for share, width in itertools.product(self.random_labels, widths):
                fields = self.shared(
                    picks=picks,
                    size=certifying.available(size, dataset),
                    random_labels=share,
                    width=width,
                )
                yield Noisy(dataset, architecture, transform, seed, **fields)
