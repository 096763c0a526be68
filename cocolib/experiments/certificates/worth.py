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
orders every pair of networks in each task as the mean certificate without augmentation does. That
is *false* if it orders at most half of the pairs so, and otherwise *mixed*. That rests on one draw
of networks, so the verdict reports it, and follows a later rule on the replicates of `orderings`.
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

_SHOWN, _TEST_IMAGES = 12, 1000
_Augmentation = Annotated[str, named("transform", AUGMENTATIONS | {"matched": None})]


@dataclass(frozen=True)
class Priced(Certified):
    """A certificate on a task. Its row's `last_picks` are places in the sample."""

    tolerances = dict.fromkeys(("bound", "test_error", "holdout"), 0.012) | {"missed": 3}

    task: str
    size: int

    def sample(self, split: str) -> Dataset:
        """In the task ``turned``, each image is turned once, by its own angle on the circle."""
        data = self.drawn(split, self.size if split == "train" else min(self.size, _TEST_IMAGES))
        if self.task == "upright":
            return data
        turn = Rotation(0, 360, fill=0 if self.dataset in NAMES else None)
        turned = turn(data.images, channel_axis=1, seed=derive(self.seed, "turned", split))
        return Dataset(data.name, turned, data.labels)

    def row(self, c: Certificate, device: str) -> Row:
        places = " ".join(map(str, c.picked[-_SHOWN:].tolist()))  # a stored list would be rounded
        return super().row(c, device) | {"last_picks": places}


@dataclass(frozen=True, kw_only=True)
class Parameters(certifying.Parameters):
    """Each certificate stands alone: it pays for `recipes`, and not for the others beside it."""

    counts = {"size": "example", **certifying.Parameters.counts, "replicates": "replicate"}

    dataset: tuple[DatasetName, ...]
    architectures: tuple[certifying.Classifier, ...]
    transforms: tuple[_Augmentation, ...]
    tasks: tuple[Annotated[str, lambda value, _: choice("task", value, MATCHED)], ...]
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
        seeds = range(self.seed, self.seed + self.replicates)
        runs = itertools.product(seeds, self.dataset, self.architectures, self.tasks)
        for seed, data, network, task in runs:
            size = certifying.available(self.size, data)
            fields = self.shared(picks=self.picks, task=task, size=size)
            for name in self.transforms:
                yield Priced(
                    data, network, MATCHED[task] if name == "matched" else name, seed, **fields
                )
