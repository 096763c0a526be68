"""What the training loop asks of a trainer."""

import abc
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.training.protocol import Protocol, epoch_order


class BaseTrainer(abc.ABC):
    """One run's network, optimiser and training set, and the measures that are logged of them."""

    protocol: Protocol
    seed: int
    device: torch.device
    model: nn.Module
    initial: nn.Module
    """A copy of the network before its first step, on the CPU."""
    optimiser: torch.optim.Optimizer
    images: Tensor
    """The training images, standardised."""
    labels: Tensor

    def order(self, index: int) -> Tensor:
        """The images that the epoch of this number shows, in turn."""
        return epoch_order(self.protocol, len(self.labels), self.seed, index)

    @abc.abstractmethod
    def standardise(self, images: Tensor) -> Tensor:
        """From pixels to what the network takes."""

    @abc.abstractmethod
    def epoch(self, index: int) -> dict[str, float]:
        """Train for the epoch of this number, from 0. Returns running means over its batches."""

    @abc.abstractmethod
    def margins(self, images: Tensor, labels: Tensor) -> Tensor:
        """The margins on standardised images."""

    @abc.abstractmethod
    def epoch_measures(self) -> dict[str, float]:
        """The measures of the weights that are logged after every epoch."""

    @abc.abstractmethod
    def final_measures(self) -> dict[str, Any]:
        """The measures that are taken once, on the training set, after the last epoch."""

    @abc.abstractmethod
    def fingerprint(self) -> list[str] | None:
        """What sets this run apart besides its protocol, seed and data, if anything does."""
