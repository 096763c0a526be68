"""Train the network of "Rethought Generalization", and log its norm bound at every epoch."""

import dataclasses
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib import summaries
from cocolib.datasets import Dataset
from cocolib.devices import resolve_device
from cocolib.files import atomic
from cocolib.inputs import whole_number
from cocolib.models import SparseCNN
from cocolib.norms import margins
from cocolib.seeds import generator, seeded

CHECKPOINT_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """A training run. The defaults are those of the paper and its released code.

    The loss is the mean squared error against one-hot targets. The optimiser is SGD, with weight
    decay on every parameter. The rate is multiplied by `lr_factor` after each of the `milestones`.
    """

    width: int = 200
    bias: bool = True
    size: int | None = None
    """The number of training images, drawn without replacement. None takes all."""
    random_labels: float = 0.0
    """The share of them that get a label drawn from all ten, once."""
    epochs: int = 200
    batch_size: int = 32
    lr: float = 0.01
    momentum: float = 0.9
    decay: float = 1e-4
    milestones: tuple[int, ...] = (60, 100, 300)
    lr_factor: float = 0.2

    def __post_init__(self) -> None:
        for name in ("width", "epochs", "batch_size", *["size"] * (self.size is not None)):
            object.__setattr__(self, name, whole_number(getattr(self, name), name))
        object.__setattr__(self, "milestones", tuple(self.milestones))
        limits = {"random_labels": 1, "momentum": 1, "lr_factor": 1, "lr": 1e9, "decay": 1e9}
        for name, most in limits.items():
            if not 0 <= getattr(self, name) <= most:
                raise ValueError(f"{name} must be from 0 to {most:g}; got {getattr(self, name)!r}")


@dataclass
class Training:
    """A finished run. If it diverged, the log stops before that epoch and `final` is empty."""

    model: SparseCNN
    log: list[dict[str, float]]
    final: dict[str, float] = field(default_factory=dict)
    diverged: bool = False


def standardise(images: Tensor) -> Tensor:
    """Pixels as the published network sees them, by MNIST's mean and standard deviation."""
    return (images - 0.1307) / 0.3081


def training_set(data: Dataset, protocol: Protocol, *, seed: int) -> Dataset:
    """The run's images and labels. For one seed, a smaller set is part of a larger."""
    size = protocol.size or len(data)
    if data.images.shape[1:] != (1, 28, 28) or data.labels.max() > 9 or size > len(data):
        raise ValueError(f"need {size} grey 28x28 images with labels from 0 to 9; got {data!r}")
    picks = torch.randperm(len(data), generator=generator(seed, "subset"))[:size]
    labels, count = data.labels[picks], math.floor(protocol.random_labels * size + 1e-9)
    labels[:count] = torch.randint(10, (count,), generator=generator(seed, "labels"))
    return Dataset(data.name, data.images[picks], labels)


def forward(model: Any, images: Tensor) -> Tensor:
    """``model(images)`` for a `SparseCNN`, with channels last from the first layer to the last."""
    first, *others, head = (layer for layer in model if hasattr(layer, "bias"))
    patches = images[:, 0].unfold(1, 2, 1).unfold(2, 2, 1).reshape(-1, 4)
    x = F.linear(patches, first.weight.flatten(1), first.bias).relu_()
    x = x.view(len(images), 27, 27, -1).permute(0, 3, 1, 2)
    for layer in others:
        x = layer(x).relu_()
    weight = head.weight.view(10, -1, 25 * 25).mT.flatten(1)
    return F.linear(x.permute(0, 2, 3, 1).flatten(1), weight, head.bias)


class Trainer:
    """A run's model, optimiser and data, all on one device."""

    def __init__(self, protocol: Protocol, data: Dataset, *, seed: int, device: str) -> None:
        self.protocol, self.seed, self.device = protocol, seed, resolve_device(device)
        with seeded(seed, "weights"), torch.device("cpu"):
            self.model = SparseCNN(width=protocol.width, bias=protocol.bias)
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        options: dict[str, Any] = {"momentum": protocol.momentum, "weight_decay": protocol.decay}
        self.optimiser = torch.optim.SGD(self.model.parameters(), protocol.lr, **options)
        self.images, self.labels = (
            t.to(self.device) for t in (standardise(data.images), data.labels)
        )

    @torch.enable_grad()
    def epoch(self, index: int) -> dict[str, float]:
        """Train for the epoch of this number, from 0. Returns running means over its batches."""
        p, outputs = self.protocol, []
        self.optimiser.param_groups[0]["lr"] = p.lr * p.lr_factor ** sum(
            index >= n for n in p.milestones
        )
        order = torch.randperm(len(self.labels), generator=generator(self.seed, "order", index))
        order = order.to(self.device)
        labels = self.labels[order]
        targets = F.one_hot(labels, 10).float()
        for start in range(0, len(order), p.batch_size):
            batch = slice(start, start + p.batch_size)
            output = forward(self.model, self.images[order[batch]])
            self.optimiser.zero_grad()
            F.mse_loss(output, targets[batch]).backward()
            self.optimiser.step()
            outputs.append(output.detach())
        found = margins(seen := torch.cat(outputs), labels)
        means = F.mse_loss(seen, targets), (found > 0).float().mean(), (found <= 1).float().mean()
        return dict(zip(("loss", "train_accuracy", "margin_error"), map(float, means), strict=True))

    @torch.no_grad()
    def margins(self, images: Tensor, labels: Tensor) -> Tensor:
        """The margins on standardised images."""
        outputs = [forward(self.model, part.to(self.device)) for part in images.split(64)]
        return margins(torch.cat(outputs).cpu(), labels.cpu())


def _resume(trainer: Trainer, path: Path, run: dict[str, Any]) -> list[dict[str, float]]:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        version, theirs = saved["format"], saved["run"]
    except (RuntimeError, LookupError, EOFError, TypeError, pickle.UnpicklingError) as error:
        raise ValueError(f"The checkpoint {path} is damaged. Delete it to start again.") from error
    if version != CHECKPOINT_FORMAT:
        raise ValueError(f"{path} has format {version}, and this cocolib reads {CHECKPOINT_FORMAT}")
    if changed := [name for name in run if theirs.get(name) != run[name]]:
        raise ValueError(f"{path} belongs to a run with another {changed[0]}. Choose another file.")
    trainer.model.load_state_dict(saved["model"])
    trainer.optimiser.load_state_dict(saved["optimiser"])
    return saved["log"]


def train(
    protocol: Protocol,
    data: Dataset,
    test: Dataset,
    *,
    seed: int = 0,
    device: str = "auto",
    checkpoint: str | Path | None = None,
    report: Callable[[dict[str, float]], None] | None = None,
) -> Training:
    """Run a protocol on images in [0, 1], and measure accuracy on `test` after each epoch.

    A `checkpoint` file is rewritten after each epoch, and the same call resumes from it. `report`
    receives each epoch's row of the log. A row has the ``epoch``, the ``test_accuracy``, and the
    running means ``loss``, ``train_accuracy`` and ``margin_error``. `cocolib.summaries` describes
    the rest. ``noisy_test_error`` is the error to expect on labels as noisy as the training set's.
    """
    sample = training_set(data, protocol, seed=seed)
    trainer = Trainer(protocol, sample, seed=seed, device=device)
    watch = summaries.Watch(trainer.model, sample, standardise(sample.images))
    run = dataclasses.asdict(protocol) | {"seed": seed, "data set": [data.checksum, test.checksum]}
    path, held_out = checkpoint and Path(checkpoint).expanduser(), standardise(test.images)
    log = _resume(trainer, path, run) if path and path.exists() else []
    for index in range(len(log), protocol.epochs):
        row = {"epoch": index + 1, **trainer.epoch(index), **watch.epoch(trainer.model)}
        if not all(map(math.isfinite, row.values())):
            return Training(trainer.model, log, diverged=True)
        row["test_accuracy"] = float((trainer.margins(held_out, test.labels) > 0).double().mean())
        log.append(row)
        if path:
            state = {
                "model": trainer.model.state_dict(),
                "optimiser": trainer.optimiser.state_dict(),
            }
            with atomic(path) as partial:
                torch.save({"format": CHECKPOINT_FORMAT, "run": run, "log": log, **state}, partial)
        if report:
            report(row)
    final = watch.final(trainer.model, trainer.margins(trainer.images, trainer.labels))
    error, noise = 1 - log[-1]["test_accuracy"], protocol.random_labels
    final |= {"test_error": error, "noisy_test_error": (1 - noise) * error + 0.9 * noise}
    return Training(trainer.model, log, final)
