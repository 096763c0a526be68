"""Training of one's own: any network, optimiser and loss, on any inputs."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.core.checks import choice
from cocolib.core.contract.arrays import UNSIGNED, unit_scale
from cocolib.core.contract.calling import Convention, Layout, channel_axis_for
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.networks import start_training
from cocolib.core.contract.outputs import Head, margins, outputs_of
from cocolib.core.devices import measuring, resolve_device
from cocolib.core.seeds import derive, seeded
from cocolib.data import transforms
from cocolib.data.datasets import Dataset
from cocolib.generalization.diagnosis import every_measure
from cocolib.generalization.margins import Margins, NotApplicable
from cocolib.generalization.norms import Layers
from cocolib.generalization.parameters import check_weights_visible
from cocolib.generalization.trained import TrainedModel
from cocolib.models import fingerprints
from cocolib.models.published import SparseCNN
from cocolib.training import metrics
from cocolib.training.base import BaseTrainer
from cocolib.training.protocol import DEVIATION, MEAN, Protocol, epoch_means


def squared_error(outputs: Tensor, labels: Tensor) -> Tensor:
    """The published loss: the mean squared error against one-hot targets."""
    return F.mse_loss(outputs, F.one_hot(labels, outputs.shape[1]).to(outputs))


LOSSES = {"mse": squared_error, "cross-entropy": nn.CrossEntropyLoss}
OPTIMISERS = {
    "sgd": functools.partial(torch.optim.SGD, momentum=Protocol.momentum),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}
STANDARDS = "data", "mnist", "unit"
_PROBED = 8  # images


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What a run does in place of the published network, optimiser and loss."""

    factory: Callable[[], nn.Module] | None = None
    """Makes the network. None is the `SparseCNN`, sized for the images and their classes. A part
    whose parameters take no gradients stays as it is, batch norm's statistics included."""
    optimiser: Callable[..., torch.optim.Optimizer] | None = None
    """Called as ``optimiser(parameters, lr=, weight_decay=)``. None is the protocol's SGD."""
    loss: Callable[[Tensor, Tensor], Tensor] = squared_error
    """A function of a batch's outputs and labels. A single output comes as two classes. PyTorch's
    cross-entropy is defined on logits, so it gets those even if the network gives probabilities."""
    standardise: str = "data"
    """By the mean and deviation in the run's ``data``, by ``mnist``'s, or not at all, so that
    pixels stay in the ``unit`` interval. ``data`` takes them for each channel of an image and each
    column of a table, and otherwise over all values. Tokens are left as they are."""
    augment: transforms.Transform | None = None
    """Applied afresh in each epoch, before standardising."""


def _on_unit_scale(inputs: Tensor) -> Tensor:
    """Bytes from 0 to 1. Any other input is left as it is."""
    return unit_scale(inputs) if inputs.dtype in UNSIGNED else inputs


def _new_network(recipe: Recipe, protocol: Protocol, shape: torch.Size, classes: int) -> nn.Module:
    if isinstance(recipe.factory, nn.Module):
        raise ValueError("each run needs a new network, so give a function that makes one")
    if recipe.factory is not None:
        return snapshot(recipe.factory())
    return SparseCNN(width=protocol.width, bias=protocol.bias, shape=shape, classes=classes).eval()


class RecipeTrainer(BaseTrainer):
    """A `Recipe`'s network, trained in plain PyTorch. Each epoch is seeded, dropout and all.

    Args:
        protocol: The schedule, and the width of the default network.
        data: The training set. With a factory its ``images`` may be any inputs.
        recipe: The network, optimiser and loss.
        classes: The number of classes, which the network must have outputs for.
        seed: Decides the first weights, and every draw in the epochs.
        device: Where the network trains.
        channel_axis: Where inputs of four axes have their channels. None is to find that out.
    """

    def __init__(
        self,
        protocol: Protocol,
        data: Dataset,
        recipe: Recipe,
        *,
        classes: int,
        seed: int,
        device: str,
        channel_axis: int | None = 1,
    ) -> None:
        self.protocol = protocol
        self.recipe = recipe
        self.seed = seed
        self.device = resolve_device(device)
        self.labels = data.labels
        self._pixels = _on_unit_scale(data.images)
        if protocol.input_noise and not self._pixels.is_floating_point():
            raise ValueError(f"input_noise needs inputs that are floats; got {self._pixels.dtype}")

        with seeded(seed, "weights"):
            self.model = _new_network(recipe, protocol, self._pixels.shape[1:], classes)
            self._convention = Convention.of(self.model, self._pixels)
        self._check_network(classes)
        self.initial = snapshot(self.model)
        self._channel_axis = self._find_channel_axis(channel_axis)
        self._mean, self._deviation = self._standard()
        self.images = self.standardise(self._pixels)

        self.model.to(self.device)
        sgd = functools.partial(torch.optim.SGD, momentum=protocol.momentum)
        make = recipe.optimiser or sgd
        self.optimiser = make(self.model.parameters(), lr=protocol.lr, weight_decay=protocol.decay)

    def _check_network(self, classes: int) -> None:
        if self._convention.classes < classes:
            raise ValueError(
                f"the data has {classes} classes, but the network {self._convention.classes}"
            )
        if not any(parameter.requires_grad for parameter in self.model.parameters()):
            raise ValueError("the network has no parameter that takes gradients, so none to train")

    def _find_channel_axis(self, stated: int | None) -> int:
        """The axis of the channels in images of four axes. Other inputs have none to move."""
        if self._pixels.dim() != 4:
            return 1
        if self._convention.layout is Layout.CHANNELS_TO_FRONT:
            return 3
        ends = self._convention.prepare(self._pixels[[0, -1]])
        return channel_axis_for(self.initial, ends, stated)

    def _standard(self) -> tuple[Tensor | float, Tensor | float]:
        """The mean and the deviation by which inputs are standardised."""
        standard = choice("standardise", self.recipe.standardise, STANDARDS)
        if standard == "unit" or not self._pixels.is_floating_point():
            return 0, 1
        if standard == "mnist":
            return MEAN, DEVIATION
        axes = list(range(self._pixels.dim()))
        if len(axes) in (2, 4):  # a table's columns, or an image's channels
            axes.remove(self._channel_axis)
        deviation, mean = torch.std_mean(self._pixels, axes, correction=0, keepdim=True)
        return mean, deviation.where(deviation > 0, 1)

    def _standardised(self, pixels: Tensor) -> Tensor:
        if not pixels.is_floating_point():
            return pixels
        return (pixels - self._mean) / self._deviation

    def standardise(self, images: Tensor) -> Tensor:
        """From inputs like the training set's to what the network takes."""
        return self._convention.prepare(self._standardised(_on_unit_scale(images)))

    def _augmented(self, transform: transforms.Transform, seed: int) -> Tensor:
        """The training inputs after one draw of a transform, which sees channels first."""
        pixels = self._pixels
        if pixels.dim() == 4:
            channels_first = pixels.movedim(self._channel_axis, 1)
            moved = transforms.apply(transform, channels_first, seed=seed)
            return moved.movedim(1, self._channel_axis).to(pixels.dtype)
        if self._convention.layout is Layout.ADD_CHANNEL:
            pixels = pixels[:, None]
        return transforms.apply(transform, pixels, seed=seed).reshape(self._pixels.shape)

    def _shown(self, index: int) -> Tensor:
        """The standardised inputs of the epoch of this number. Noise is drawn globally."""
        pixels = self._pixels
        if self.recipe.augment is not None:
            pixels = self._augmented(self.recipe.augment, derive(self.seed, "augment", index))
        if self.protocol.input_noise:
            pixels = pixels + self.protocol.input_noise * torch.randn(pixels.shape)
        return self._standardised(pixels)

    def _logits(self, outputs: Tensor) -> Tensor:
        if self._convention.head is Head.LOGITS and outputs.shape[1] > 1:
            return outputs
        return self._convention.head.logits(outputs).to(outputs.dtype)

    def _loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        loss = self.recipe.loss
        needs_logits = isinstance(loss, nn.CrossEntropyLoss) or loss is F.cross_entropy
        if needs_logits or self._convention.head is Head.LOGITS:
            return loss(self._logits(outputs), labels)
        if outputs.shape[1] == 1:  # the probability of class 1
            outputs = torch.cat([1 - outputs, outputs], 1)
        return loss(outputs, labels)

    def _batches(self, order: Tensor) -> list[Tensor]:
        batches = list(order.split(self.protocol.batch_size))
        ends_with_one = len(batches[-1]) == 1 and self.protocol.batch_size > 1
        if ends_with_one:  # which batch norm cannot take
            batches[-2:] = [torch.cat(batches[-2:])]
        return batches

    @torch.enable_grad()
    def epoch(self, index: int) -> dict[str, float]:
        """Train for the epoch of this number, from 0. Returns running means over its batches."""
        order = self.order(index)
        labels = self.labels.to(self.device)
        for group in self.optimiser.param_groups:
            group["lr"] = self.protocol.rate(index)
        start_training(self.model)
        seen = []
        with seeded(self.seed, "epoch", index, device=self.device):
            inputs = self._convention.prepare(self._shown(index)).to(self.device)
            for picks in self._batches(order):
                outputs = outputs_of(self.model, inputs[picks])
                self.optimiser.zero_grad()
                self._loss(outputs, labels[picks]).backward()
                self.optimiser.step()
                seen.append(outputs.detach())
        self.model.eval()
        with torch.no_grad():
            outputs = torch.cat(seen)
            loss = self._loss(outputs, labels[order])
            row = epoch_means(loss, margins(self._logits(outputs), labels[order]))
            if not outputs_of(self.model, inputs[:2]).isfinite().all():  # the last step diverged
                row["loss"] = math.nan
        return row

    @measuring()
    def _margins(self, images: Tensor, labels: Tensor) -> Margins:
        trained = TrainedModel(self.model, images, self.device)
        return trained.margins(trained.outputs(), labels)

    def margins(self, images: Tensor, labels: Tensor) -> Tensor:
        """The margins on standardised images."""
        return self._margins(images, labels).values

    @measuring()
    def _layers(self, network: nn.Module) -> Layers:
        on_cpu = snapshot(network).cpu()
        check_weights_visible(on_cpu, self.images[[0, -1]])
        return Layers(on_cpu, self.images[:1])

    def epoch_measures(self) -> dict[str, float]:
        """The product of the Frobenius norms, if the network has one."""
        try:
            return {"log_frobenius_product": self._layers(self.model).log_frobenius_product()}
        except NotApplicable:
            return {}

    def final_measures(self) -> dict[str, Any]:
        """The fit to the training set, and every measure of `diagnose` and `norm_bound`."""
        is_as_given = self._convention.layout is Layout.AS_GIVEN
        row = every_measure(
            self.model,
            self.images,
            self.labels,
            initial=self.initial,
            channel_axis=self._channel_axis if is_as_given else 1,
            seed=self.seed,
            device=self.device,
        )
        row |= metrics.fit(self._margins(self.images, self.labels))
        row |= dict.fromkeys(("weight_distance", "path_norm_without_biases"), math.nan)
        with contextlib.suppress(NotApplicable):  # `missing` has the reason, under path_norm
            row |= metrics.without_biases(self._layers(self.model), self._layers(self.initial))
        return row

    def fingerprint(self) -> list[str]:
        """What the recipe does at the start, by which a checkpoint of another is refused."""
        with seeded(0, "fingerprint"), torch.no_grad():
            inputs = self._shown(0)[:_PROBED]
            outputs = outputs_of(self.initial, self._convention.prepare(inputs))
            loss = self._loss(outputs.float(), self.labels[:_PROBED])
        network = fingerprints.network(self.initial, inputs)
        return [network, fingerprints.values(loss), repr(self.optimiser)]
