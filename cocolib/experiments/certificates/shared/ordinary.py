"""Three guarantees from one ordinary training run: a plain split, progressive, and disagreement."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cocolib.data.datasets import Dataset
from cocolib.experiments.certificates.shared import samples
from cocolib.experiments.certificates.shared.recipes import AUGMENTATIONS, Recipe
from cocolib.experiments.shared import unseen
from cocolib.generalization.certificates import (
    Guarantee,
    HoldoutBound,
    ProgressiveBound,
    binomial,
    holdout_bound,
    progressive,
    progressive_bound,
)
from cocolib.models.convnet import ConvNet
from cocolib.training.learner import Learner
from cocolib.workflow import base
from cocolib.workflow.base import Row

REFERENCE_SHARE = 0.7
"""Of δ, in a bound by disagreement. The reference's count is the larger, so it gains more."""

Report = Callable[[float], None]


def guarantee_file(checkpoint: Path, method: str) -> Path:
    """Where a finished unit leaves a guarantee, beside its cached result."""
    return checkpoint.with_suffix(f".{method}.pt")


class _Watched(Learner):
    """A learner that keeps the examples of its latest call, in their order, and reports each."""

    latest: tuple[Tensor, Tensor]
    report: Callable[[], None]

    def __call__(self, images: Tensor, labels: Tensor) -> nn.Module:
        self.latest = images, labels
        self.report()
        return super().__call__(images, labels)


@dataclass(frozen=True)
class Ordinary(base.Unit):
    """One call of `progressive_bound` on a `ConvNet`, with a row for each ``method``.

    ``split``
        The first network, which learnt the share `skip`, with a hold-out bound from the rest.
    ``progressive``
        The mixture of the scored networks.
    ``disagreement``
        The last network, by its disagreement with that mixture. It needs `unlabelled` images.

    Each row's ``bound`` fails with probability at most ``delta``, and rests on ``errors`` (or
    disagreements) among ``n`` examples. ``learnt`` is the most examples that its networks learnt
    from. `recipes.Recipe` describes the fields from `width` on.
    """

    tolerances = {"errors": 6, "*bound": 0.04, "*_error": 0.03}

    dataset: str
    seed: int
    delta: float
    recipes: int
    labelled: int
    unlabelled: int
    width: int
    transform: str
    mirrored: bool
    epochs: int
    lr: float
    decay: float
    skip: float
    stages: int
    later_steps: int
    later_lr: float

    def splits(self) -> dict[str, Dataset]:
        """The training split, and the test split if there is one."""
        return base.once(("splits", self.dataset), lambda: unseen.splits(self.dataset))

    def data(self) -> str:
        """The checksums of the splits."""
        return "+".join(part.checksum for part in self.splits().values())

    def parts(self) -> tuple[Dataset, Dataset]:
        """The labelled sample, and the unlabelled one."""
        return samples.two_parts(self.splits()["train"], self.labelled, self.unlabelled, self.seed)

    def network(self) -> ConvNet:
        """A new network. It is also the factory that `load_guarantee` needs."""
        data = self.splits()["train"]
        classes = int(data.labels.max()) + 1
        return ConvNet(data.images.shape[1], self.width, classes, mirrored=self.mirrored)

    def seconds(self) -> float:
        """Roughly how long the training and the scoring take on a CPU."""
        shown = self.epochs * self.skip * self.labelled + 128 * self.stages * self.later_steps
        return (shown + 2 * self.labelled) * (6e-5 + 6e-7 * self.width**2)

    def reference(
        self, device: str, checkpoint: Path | None, report: Report
    ) -> tuple[ProgressiveBound, Dataset]:
        """The progressive bound at its share of δ, and the examples that it scored."""
        learn = _Watched(
            self.network,
            augment=AUGMENTATIONS[self.transform],
            epochs=self.epochs,
            lr=self.lr,
            decay=self.decay,
            later_steps=self.later_steps,
            later_lr=self.later_lr,
            seed=self.seed,
            device=device,
        )
        learn.report = lambda: report(learn.learnt / self.labelled)
        labelled, _ = self.parts()
        found = progressive_bound(
            learn,
            labelled.images,
            labelled.labels,
            stages=self.stages,
            skip=self.skip,
            delta=REFERENCE_SHARE * self.delta,
            recipes=self.recipes,
            seed=self.seed,
            device=device,
            checkpoint=checkpoint,
        )
        images, labels = learn.latest
        return found, Dataset(self.dataset, images[-found.n :], labels[-found.n :])

    def carried(self, model: nn.Module, reference: Guarantee, device: str) -> tuple[Guarantee, Row]:
        """The guarantee for another network by disagreement, and its columns.

        ``shared`` unlabelled images are copies of labelled ones, and are among the ``errors``.
        ``labelled_bound`` is the hold-out bound that their labels would have given.
        """
        labelled, unlabelled = self.parts()
        found = samples.by_disagreement(
            model,
            reference,
            labelled.images,
            unlabelled.images,
            delta=self.delta - reference.delta,
            recipes=self.recipes,
            seed=self.seed,
            device=device,
        )
        shared = self.unlabelled - found.n
        return found, {
            "bound": found.bound,
            "errors": found.disagreements + shared,
            "n": self.unlabelled,
            "shared": shared,
            "reference_bound": reference.bound,
            "reference_delta": reference.delta,
            "labelled_bound": self._held_out(model, unlabelled, device).bound,
        }

    def test_error(self, model: nn.Module, device: str) -> float | None:
        """The model's error on the test split, if there is one. A mixture draws once for each."""
        if "test" not in self.splits():
            return None
        held = self._held_out(model, self.splits()["test"], device)
        return held.errors / held.n

    def _held_out(self, model: nn.Module, data: Dataset, device: str) -> HoldoutBound:
        return holdout_bound(
            model, data.images, data.labels, delta=self.delta, recipes=self.recipes, device=device
        )

    def _split(self, reference: ProgressiveBound, scored: Dataset, device: str) -> HoldoutBound:
        """The first network's hold-out bound. It may have learnt a copy, so each is a mistake."""
        found = self._held_out(reference.model.networks[0], scored, device)
        if not reference.copies:
            return found
        mistakes = min(found.errors + reference.copies, found.n)
        with_copies = binomial(mistakes, found.n, self.delta / self.recipes)
        return replace(found, bound=max(found.bound, with_copies))

    def run(self, device: str) -> list[Row]:
        """Train and certify, with no checkpoint."""
        return self.resume(device, None, lambda _: None)

    def resume(self, device: str, checkpoint: Path | None, report: Report) -> list[Row]:
        """Train from the checkpoint, if there is one, and save each guarantee beside it."""
        reference, scored = self.reference(device, checkpoint, report)
        split = self._split(reference, scored, device)
        bound = progressive(reference.errors, reference.n, self.delta / self.recipes)
        mixture = replace(reference, bound=bound, delta=self.delta)

        history = reference.history
        log = {name: [stage[name] for stage in history] for name in history[0]}
        guarantees: dict[str, Guarantee] = {"split": split, "progressive": mixture}
        rows: dict[str, Row] = {
            "split": _counts(split) | {"learnt": history[0]["learnt"]},
            "progressive": _counts(mixture) | {"learnt": history[-1]["learnt"], "log": log},
        }
        rows["progressive"]["last_test_error"] = self.test_error(reference.last, device)
        if self.unlabelled:
            guarantees["disagreement"], row = self.carried(reference.last, reference, device)
            rows["disagreement"] = row | {"learnt": self.labelled}

        for method, guarantee in guarantees.items():
            rows[method]["test_error"] = self.test_error(guarantee.model, device)
            if checkpoint:
                guarantee.save(guarantee_file(checkpoint, method))
        return [{"method": method} | row for method, row in rows.items()]


@dataclass(frozen=True)
class Tuning(Ordinary):
    """The same run within the test split, to compare recipes. Its bounds are never quoted."""

    def splits(self) -> dict[str, Dataset]:
        """The test split, in the place of the training split."""
        return {"train": base.dataset(self.dataset, "test")}


def _counts(found: HoldoutBound | ProgressiveBound) -> Row:
    return {"bound": found.bound, "errors": found.errors, "n": found.n, "copies": found.copies}


def ordinary_unit(
    dataset: str, recipe: Recipe, *, size: int | None, epochs: int | None, **fields: Any
) -> Ordinary:
    """A recipe's unit. `size` counts the labelled and unlabelled images together.

    By default it is the recipe's share of the training split, or all that a balanced set can give.
    `epochs` replaces the recipe's, and scales the later steps with it.
    """
    data = base.dataset(dataset)
    most = samples.largest_sample(data)
    if size and size > most:
        raise ValueError(f"{dataset} gives {most:,} independent examples, so size cannot be {size}")
    size = size or min(round(recipe.used * len(data)), most)

    settings = _settings(recipe, size)
    if epochs:
        settings["epochs"] = epochs
        settings["later_steps"] = math.ceil(recipe.later_steps * epochs / recipe.epochs)
    fields["recipes"] *= recipe.attempt
    return Ordinary(dataset, **settings | fields)


def tuning_unit(dataset: str, recipe: Recipe, **fields: Any) -> Tuning:
    """A recipe's unit on as much of the test split as can stand for independent draws."""
    size = samples.largest_sample(base.dataset(dataset, "test"))
    return Tuning(dataset, **_settings(recipe, size) | fields)


def _settings(recipe: Recipe, size: int) -> dict[str, Any]:
    """The fields that a recipe gives to a unit of so many images."""
    settings = asdict(recipe)
    del settings["used"], settings["unlabelled_share"], settings["attempt"]
    unlabelled = round(recipe.unlabelled_share * size)
    return settings | {"labelled": size - unlabelled, "unlabelled": unlabelled}
