"""Train the network of "Rethought Generalization", or another, and log its norms at every epoch."""

import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core import weights
from cocolib.core.contract.arrays import as_images, as_inputs
from cocolib.core.contract.labels import class_numbers
from cocolib.data.datasets import Dataset
from cocolib.training.base import BaseTrainer
from cocolib.training.protocol import CLASSES, Protocol, standardise, training_set
from cocolib.training.recipe import Recipe, RecipeTrainer
from cocolib.training.trainer import Trainer

CHECKPOINT_FORMAT = 1

Examples = Dataset | tuple[Any, Any]
"""A data set, or inputs and their labels."""

_Log = list[dict[str, float]]


@dataclass
class Training:
    """A finished run. If it diverged, the log stops before that epoch and `final` is empty."""

    model: nn.Module
    log: list[dict[str, float]]
    final: dict[str, Any] = field(default_factory=dict)
    diverged: bool = False
    standardise: Callable[[Tensor], Tensor] = standardise
    """From pixels in [0, 1] to what the model takes."""


class _Checkpoint:
    """A file that holds a run after some epoch. Without a path, nothing is kept.

    Args:
        path: The file, which need not exist yet.
        trainer: Whose network and optimiser are saved and restored.
        run: What sets this run apart from any other.
        every: The least number of seconds between the saves of `save_if_due`.
    """

    def __init__(
        self, path: str | Path | None, trainer: BaseTrainer, run: dict[str, Any], every: float
    ) -> None:
        self._path = Path(path).expanduser() if path else None
        self._trainer = trainer
        self._run = run
        self._every = every
        self._last_saved = time.monotonic()

    def resume(self) -> _Log:
        """Put the trainer where the file left off, and return the log so far."""
        if self._path is None or not self._path.exists():
            return []
        saved = weights.read_checkpoint(self._path, CHECKPOINT_FORMAT, self._run)
        self._trainer.model.load_state_dict(saved["model"])
        self._trainer.optimiser.load_state_dict(saved["optimiser"])
        return saved["log"]

    def save(self, log: _Log) -> None:
        if self._path is None:
            return
        content = {
            "format": CHECKPOINT_FORMAT,
            "run": self._run,
            "log": log,
            "model": self._trainer.model.state_dict(),
            "optimiser": self._trainer.optimiser.state_dict(),
        }
        weights.write(content, self._path)
        self._last_saved = time.monotonic()

    def save_if_due(self, log: _Log) -> None:
        if time.monotonic() - self._last_saved >= self._every:
            self.save(log)


def _as_dataset(data: Examples, name: str, *, standard: bool, channel_axis: int | None) -> Dataset:
    """Inputs and labels as a data set. Its images are `standard` ones, or else as given."""
    if isinstance(data, Dataset):
        class_numbers(data.labels, len(data.images))  # refuses a label that numbers no output
        return data
    if not (isinstance(data, tuple | list) and len(data) == 2):
        raise ValueError(
            f"{name} must be a data set from load_dataset, or a pair (inputs, labels); "
            f"got a {type(data).__name__}"
        )
    inputs = as_images(data[0], channel_axis=channel_axis) if standard else as_inputs(data[0])
    if inputs.is_floating_point() and inputs.itemsize < 4:  # too coarse to be standardised in
        inputs = inputs.float()
    return Dataset(name, inputs, class_numbers(data[1], len(inputs)))


def _check_alike(data: Dataset, test: Dataset) -> None:
    if data.images.shape[1:] != test.images.shape[1:]:
        raise ValueError(
            f"each training input is shaped {tuple(data.images.shape[1:])}, but each test input "
            f"{tuple(test.images.shape[1:])}"
        )


def _run_epochs(
    trainer: BaseTrainer,
    watched: Dataset,
    checkpoint: _Checkpoint,
    report: Callable[[dict[str, float]], None] | None,
) -> _Log:
    """The log of all the epochs, or of those before the one in which the run diverges."""
    log = checkpoint.resume()
    watched_images = trainer.standardise(watched.images).to(trainer.device)
    for index in range(len(log), trainer.protocol.epochs):
        row = {"epoch": index + 1, **trainer.epoch(index), **trainer.epoch_measures()}
        if not math.isfinite(row["loss"] + row.get("rho", 0)):
            break
        is_right = trainer.margins(watched_images, watched.labels) > 0
        row["test_accuracy"] = float(is_right.double().mean())
        log.append(row)
        checkpoint.save_if_due(log)
        try:
            if report is not None:
                report(row)
        except BaseException:  # whoever stops a run here loses none of it
            checkpoint.save(log)
            raise
    return log


def _test_errors(trainer: BaseTrainer, test: Dataset, classes: int) -> dict[str, float]:
    is_wrong = trainer.margins(trainer.standardise(test.images), test.labels) <= 0
    error = float(is_wrong.double().mean())
    noise = trainer.protocol.random_labels
    chance = 1 - 1 / classes
    return {"test_error": error, "noisy_test_error": (1 - noise) * error + chance * noise}


@torch.inference_mode(False)
def train(
    protocol: Protocol,
    data: Examples,
    test: Examples,
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
    device: str = "auto",
    checkpoint: str | Path | None = None,
    every: float = 0,
    watched: int | None = None,
    report: Callable[[dict[str, float]], None] | None = None,
    channel_axis: int | None = None,
    as_on_gpu: bool = False,
) -> Training:
    """Train a network by a protocol.

    A row of the log has the ``epoch``, the ``test_accuracy``, and the running means ``loss``,
    ``train_accuracy`` and ``margin_error``. `metrics` describes the rest. The final
    ``noisy_test_error`` is the error to expect on labels as noisy as the training set's.

    Args:
        protocol: The size of the run, and its schedule.
        data: The training examples: a data set, or a pair ``(inputs, labels)``.
        test: The test examples, in the same form.
        recipe: Another network, optimiser or loss. The images may then be of any size. With a
            factory the inputs may be any that its network takes, such as a table's rows.
        seed: Decides the training set, the first weights and the order of the steps.
        device: Where the network trains.
        checkpoint: A file to keep the run in. The same call resumes from it.
        every: The least number of seconds between checkpoints, which follow an epoch.
        watched: How many test images to score after each epoch. The final error uses all.
        report: Receives each epoch's row of the log. It may raise, to stop the run.
        channel_axis: 1 or -1, for a pair whose images leave open where the channels are.
        as_on_gpu: Have a CPU train the published network by a GPU's arithmetic, to test that.

    >>> from cocolib import load_dataset
    >>> short = Protocol(width=2, size=64, epochs=2)
    >>> [row["epoch"] for row in train(short, load_dataset(), load_dataset(split="test")).log]
    [1, 2]
    """
    standard = recipe is None or recipe.factory is None  # our own network takes standard images
    has_channels_first = standard or (isinstance(data, Dataset) and channel_axis is None)
    data = _as_dataset(data, "data", standard=standard, channel_axis=channel_axis)
    test = _as_dataset(test, "test", standard=standard, channel_axis=channel_axis)
    _check_alike(data, test)
    some_tests = Protocol(size=min(watched or len(test), len(test)))

    trainer: BaseTrainer
    if recipe is None:
        classes = CLASSES
        sample = training_set(data, protocol, seed=seed)
        watched_set = training_set(test, some_tests, seed=0)
        trainer = Trainer(protocol, sample, seed=seed, device=device, as_on_gpu=as_on_gpu)
    else:
        classes = 1 + int(max(data.labels.max(), test.labels.max()))
        sample = training_set(data, protocol, seed=seed, classes=classes)
        watched_set = training_set(test, some_tests, seed=0, classes=classes)
        axis = 1 if has_channels_first else channel_axis
        trainer = RecipeTrainer(
            protocol, sample, recipe, classes=classes, seed=seed, device=device, channel_axis=axis
        )

    run = dataclasses.asdict(protocol) | {
        "seed": seed,
        "data set": [data.checksum, test.checksum],
        "recipe": trainer.fingerprint(),
    }
    log = _run_epochs(trainer, watched_set, _Checkpoint(checkpoint, trainer, run, every), report)
    if len(log) < protocol.epochs:
        return Training(trainer.model, log, diverged=True, standardise=trainer.standardise)
    final = trainer.final_measures() | _test_errors(trainer, test, classes)
    return Training(trainer.model, log, final, standardise=trainer.standardise)
