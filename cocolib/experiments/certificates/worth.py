"""What is an invariance worth to the certificate, and does invariance co-complexity foresee it?

Decided before the recorded run. No network is tuned: all get the `full` preset, which was sized by
timing them. One setting is *below* another if its certificate is less with every seed. A claim
*holds* if each of its comparisons goes its way, is *false* if each goes the other way, is
*undecided* if none goes either way, and is otherwise *mixed*.

1. With no augmentation, the CNN is below the MLP and the SE-CNN below the CNN on upright digits,
   and the RE-CNN is below the CNN on turned ones.
2. For every network and task, the matched augmentation is below none.
3. For every network and task, no augmentation is below mirror images.

Invariance co-complexity is read from the record of Table 1 on MNIST: under rotation for turned
digits, and as the mean over scale, shear and translation for upright ones. It *predicts* if it
orders every pair of networks in each task as the mean certificate without augmentation does. The
claim is *false* if it orders at most half of the pairs so, and otherwise *mixed*.

That last comparison uses one draw of networks. The verdict reports it, but follows a later rule: a
pair counts only if the replicates of `orderings` order it, and the certificate for every seed.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from cocolib.core.checks import choice
from cocolib.core.seeds import derive
from cocolib.data.datasets import NAMES, Dataset
from cocolib.data.transforms import Rotation
from cocolib.experiments.certificates.shared import certifying
from cocolib.experiments.certificates.shared.certifying import AUGMENTATIONS, Certified
from cocolib.generalization.certificates import Certificate
from cocolib.workflow.base import Count, DatasetName, Replicates, Row, named
from cocolib.workflow.presets import Presets

MATCHED = {"upright": "handwriting", "turned": "circle"}
"""For each task, the augmentation that suits its images."""

_LAST_PICKS = 12  # a row keeps so many, for a picture
_TEST_IMAGES = 1000

_Task = Annotated[str, lambda value, _: choice("task", value, MATCHED)]
_CHOICES = AUGMENTATIONS | {"matched": None}  # `grid` replaces this name by the task's own
_Augmentation = Annotated[str, named("transform", _CHOICES)]


@dataclass(frozen=True)
class Priced(Certified):
    """The certificate of one network with one augmentation, on upright or on turned images."""

    tolerances = {"bound": 0.012, "test_error": 0.012, "holdout": 0.012, "missed": 3}

    task: str
    size: int

    def sample(self, split: str) -> Dataset:
        """In the task ``turned``, each image is turned once, by its own angle on the circle."""
        size = self.size if split == "train" else min(self.size, _TEST_IMAGES)
        data = self.drawn(split, size)
        if self.task == "upright":
            return data
        is_named = self.dataset in NAMES  # a user's images keep their own background
        turn = Rotation(0, 360, fill=0 if is_named else None)
        turned = turn(data.images, channel_axis=1, seed=derive(self.seed, "turned", split))
        return Dataset(data.name, turned, data.labels)

    def sample_size(self) -> int:
        """The number of examples in the sample."""
        return self.size

    def row(self, certificate: Certificate, device: str) -> Row:
        """A certificate's numbers, with the sample indices of its last picks as ``last_picks``."""
        places = certificate.picked[-_LAST_PICKS:].tolist()
        as_text = " ".join(map(str, places))  # a stored list would be rounded
        return super().row(certificate, device) | {"last_picks": as_text}


@dataclass(frozen=True, kw_only=True)
class Parameters(certifying.Parameters):
    """Each certificate stands alone: it pays for `recipes`, and not for the others beside it."""

    counts = {"size": "example", **certifying.Parameters.counts, "replicates": "replicate"}

    dataset: tuple[DatasetName, ...]
    architectures: tuple[certifying.Classifier, ...]
    transforms: tuple[_Augmentation, ...]
    tasks: tuple[_Task, ...]
    size: Count
    picks: Count
    replicates: Replicates = 1

    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "transforms": ["plain", "matched", "mirror"],
            "tasks": ["upright", "turned"],
            "stop": "last",
            "architectures": ["mlp", "cnn", "se-cnn", "re-cnn"],
        },
        # The hash of a turned image hangs on rounding, so the canary's digits are upright.
        canary={
            "architectures": "mlp",
            "transforms": ["circle", "mirror"],
            "tasks": "upright",
            "size": 300,
            "rounds": 1,
            "picks": 48,
            "steps": 12,
        },
        smoke={
            "architectures": ["mlp", "cnn"],
            "tasks": "turned",
            "transforms": ["plain", "matched"],
            "size": 60,
            "rounds": 1,
            "picks": 12,
            "steps": 2,
        },
        quick={
            "architectures": ["mlp", "cnn"],
            "tasks": "upright",
            "size": 800,
            "rounds": 3,
            "picks": 40,
            "steps": 36,
        },
        full={
            "dataset": "mnist",
            "size": 5000,
            "rounds": 6,
            "picks": 60,
            "steps": 200,
            "replicates": 3,
        },
        paper={"size": 60000, "rounds": 24, "steps": 1000, "replicates": 3},
    )

    def grid(self) -> Iterator[Certified]:
        """A certificate for every combination. Replicate r has the seed ``seed + r``."""
        seeds = range(self.seed, self.seed + self.replicates)
        runs = itertools.product(seeds, self.dataset, self.architectures, self.tasks)
        for seed, dataset, architecture, task in runs:
            size = certifying.available(self.size, dataset)
            fields = self.shared(picks=self.picks, task=task, size=size)
            for name in self.transforms:
                transform = MATCHED[task] if name == "matched" else name
                yield Priced(dataset, architecture, transform, seed, **fields)
