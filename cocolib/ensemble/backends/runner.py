"""What every back end gives to the code that calls it."""

from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from cocolib.core.contract.calling import Convention
from cocolib.core.contract.outputs import Head


class Tiling(NamedTuple):
    """How many networks and inputs to ask for in one call, and on how many threads at once."""

    networks: int
    inputs: int
    threads: int = 1


class Block(NamedTuple):
    """Some of a pass's networks on some of its inputs, each by its place in the pass."""

    networks: np.ndarray
    inputs: np.ndarray


def blocks_of(needed: np.ndarray) -> list[Block]:
    """Blocks that cover a mask over (networks, inputs). Networks with equal rows share one.

    >>> blocks_of(np.array([[1, 0, 1], [0, 0, 0], [1, 0, 1]], dtype=bool))
    [Block(networks=array([0, 2]), inputs=array([0, 2]))]
    """
    rows_by_pattern: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(needed.any(1)).tolist():
        rows_by_pattern.setdefault(needed[row].tobytes(), []).append(row)
    groups = rows_by_pattern.values()
    return [Block(np.array(rows), np.flatnonzero(needed[rows[0]])) for rows in groups]


class Runner(Protocol):
    """Networks that are ready for one kind of input, as the user gives it."""

    def convention(self, index: int) -> Convention:
        """How the network with this index takes the inputs, and what it gives."""

    def tiling(self, networks: int, inputs: int) -> Tiling:
        """How to divide a pass of so many networks over so many inputs."""

    def logits(self, inputs: Tensor, networks: Tensor) -> Tensor:
        """The logits of the networks with these indices, shaped (networks, outputs, inputs)."""


def as_logits(outputs: Tensor, head: Head) -> Tensor:
    """Logits from outputs of this kind. Both are shaped (networks, outputs, inputs)."""
    if head is Head.LOGITS:
        return outputs if outputs.is_floating_point() else outputs.double()
    return head.logits(outputs.cpu())
