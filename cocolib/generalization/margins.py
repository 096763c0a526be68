"""A sample's margins, as far as a network's outputs decide them.

A probability that has rounded to 0 or 1 no longer tells its logit. So for a network that gives
probabilities each margin is known only to lie in a range, which is nearly always tiny.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from cocolib.core.contract.outputs import Head, margins

_TOLERANCE = 0.05  # the widest range of logits that is taken for one value


class NotApplicable(ValueError):
    """A measure has no value for this network. The message says why."""


def _saturated() -> NotApplicable:
    return NotApplicable(
        "the network's probabilities have rounded to 0 or 1, which hides its margins. Give the "
        "network without its last softmax or sigmoid."
    )


@dataclass(frozen=True)
class Margins:
    """Each example's margin, and the least and the most that it may be."""

    values: Tensor
    least: Tensor
    most: Tensor

    @classmethod
    def exact(cls, values: Tensor) -> "Margins":
        """The margins of a network that gives logits."""
        return cls(values, values, values)

    @classmethod
    def of(cls, outputs: Tensor, head: Head, labels: Tensor) -> "Margins":
        """The margins of a network whose outputs are of this kind."""
        logits = head.logits(outputs)
        values = margins(logits, labels)
        if head is Head.LOGITS:
            return cls.exact(values)
        lowest = _neighbouring_logits(outputs, head, towards=0)
        highest = _neighbouring_logits(outputs, head, towards=1)
        is_label = torch.arange(logits.shape[1]) == labels[:, None]
        least = margins(lowest.where(is_label, highest), labels)
        most = margins(highest.where(is_label, lowest), labels)
        return cls(values, least, most)

    def error(self) -> float:
        """The share of examples whose label does not get the one largest output."""
        return float((self.values <= 0).double().mean())

    def at_most(self, gamma: float) -> Tensor:
        """For each example, whether its margin is at most `gamma`."""
        is_open = (self.least <= gamma) & (gamma < self.most)
        if (is_open & (self.most - self.least > _TOLERANCE)).any():
            raise _saturated()
        return self.values <= gamma

    def quantile(self, share: float) -> float:
        """The margin below which this share of the examples lie."""
        least = self.least.quantile(share, interpolation="lower")
        most = self.most.quantile(share, interpolation="higher")
        below = self.values.quantile(share, interpolation="lower")
        above = self.values.quantile(share, interpolation="higher")
        if below - least > _TOLERANCE or most - above > _TOLERANCE:
            raise _saturated()
        return float(self.values.quantile(share))


def _neighbouring_logits(probabilities: Tensor, head: Head, *, towards: int) -> Tensor:
    """The logits of the next probabilities that the type can hold, towards 0 or towards 1."""
    neighbours = probabilities.nextafter(torch.full_like(probabilities, towards))
    logits = head.logits(neighbours)
    own = logits[:, -neighbours.shape[1] :]  # a single output has got a class 0 before it
    own[neighbours == 0] = -math.inf
    if head is Head.SIGMOID:
        own[neighbours == 1] = math.inf
    return logits
