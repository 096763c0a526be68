"""What an ensemble computes, as plain data that any back end can read."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Shape = tuple[int, int, int, int]
"""Channels, maps, height and width. The maps are an equivariant layer's turns or scales."""

Sizes = tuple[int, ...]

_FILTERS = "convolution", "turns", "scales"


class Unsupported(Exception):
    """Why networks have no plan, or why a back end cannot run one."""


class Step(NamedTuple):
    """One operation. Its window, stride and padding run over maps, rows and columns.

    ==========================  =================================================================
    Kind                        Tensors
    ==========================  =================================================================
    convolution, turns, scales  the weight. A dense layer is a convolution of a 1x1 map.
    affine                      a gain and a shift, for each channel or for all
    norm                        batch norm's gain, shift, mean, variance and epsilon
    max, mean, relu, flatten    none
    softmax, log_softmax        none
    ==========================  =================================================================
    """

    kind: str
    shape: Shape
    """The shape of the step's result."""
    tensors: tuple[Tensor, ...] = ()
    window: Sizes = (1, 1, 1)
    stride: Sizes = (1, 1, 1)
    padding: Sizes = (0, 0, 0)

    def affine(self) -> tuple[Tensor, Tensor]:
        """The gain and the shift that an ``affine`` or a ``norm`` comes to."""
        gain, shift, *statistics = self.tensors
        if statistics:
            mean, variance, epsilon = statistics
            gain = gain * (variance + epsilon).rsqrt()
            shift = shift - gain * mean
        return gain, shift

    def outline(self) -> object:
        """All of the step but the numbers in its tensors."""
        sizes = [tensor.shape for tensor in self.tensors]
        return self.kind, self.shape, sizes, self.window, self.stride, self.padding


class Plan(NamedTuple):
    """A chain of steps from inputs of one shape. Each tensor's first axis is over the networks."""

    shape: Shape
    steps: tuple[Step, ...]
    networks: int

    @classmethod
    def stack(cls, shape: Shape, chains: Sequence[Sequence[Step]]) -> "Plan":
        """Join the steps of single networks, which may differ only in their numbers."""
        first = [step.outline() for step in chains[0]]
        for chain in chains[1:]:
            if [step.outline() for step in chain] != first:
                raise Unsupported("the networks differ in their layers")
        steps = tuple(_stacked(same_step) for same_step in zip(*chains, strict=True))
        return cls(shape, steps, len(chains))

    def with_inputs(self) -> list[tuple[Step, Shape]]:
        """Each step, and the shape that it reads."""
        shapes = [self.shape, *(step.shape for step in self.steps)]
        return list(zip(self.steps, shapes, strict=False))

    def work(self) -> int:
        """About how many multiply-adds one network takes for one image."""
        total = 0
        for step in self.steps:
            if step.kind in _FILTERS:
                one_networks_weight = step.tensors[0][0]
                total += one_networks_weight.numel() * math.prod(step.shape[1:])
        return total

    def part(self, start: int, stop: int) -> "Plan":
        """The plan of the steps from `start` to before `stop`."""
        shape = self.steps[start - 1].shape if start else self.shape
        return Plan(shape, self.steps[start:stop], self.networks)


@torch.no_grad()
def _stacked(steps: Sequence[Step]) -> Step:
    """One step that holds the tensors of the same step in each network."""
    tensors = []
    for same_tensor in zip(*(step.tensors for step in steps), strict=True):
        tensors.append(torch.stack([tensor.cpu() for tensor in same_tensor]))
    return steps[0]._replace(tensors=tuple(tensors))
