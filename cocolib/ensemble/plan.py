"""What an ensemble computes, as plain data that any back end can read."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Shape = tuple[int, int, int, int]
"""Channels, maps, height and width. The maps are an equivariant layer's turns or scales."""

Sizes = tuple[int, ...]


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
    """Of the result."""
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


class Plan(NamedTuple):
    """A chain of steps from inputs of one shape. Each tensor's first axis is over the networks."""

    shape: Shape
    steps: tuple[Step, ...]
    networks: int

    @classmethod
    def stack(cls, shape: Shape, chains: Sequence[Sequence[Step]]) -> "Plan":
        """Join the steps of single networks, which may differ only in their numbers."""

        def outline(chain: Sequence[Step]) -> list[object]:
            return [(s._replace(tensors=()), [t.shape for t in s.tensors]) for s in chain]

        first = outline(chains[0])
        if any(outline(chain) != first for chain in chains):
            raise Unsupported("the networks differ in their layers")
        steps = []
        for column in zip(*chains, strict=True):
            tensors = zip(*(step.tensors for step in column), strict=True)
            stacked = (torch.stack([t.detach().cpu() for t in same]) for same in tensors)
            steps.append(column[0]._replace(tensors=tuple(stacked)))
        return cls(shape, tuple(steps), len(chains))

    def with_inputs(self) -> list[tuple[Step, Shape]]:
        """Each step, and the shape that it reads."""
        shapes = self.shape, *(step.shape for step in self.steps)
        return list(zip(self.steps, shapes, strict=False))

    def work(self) -> int:
        """About how many multiply-adds one network takes for one image."""
        weighted = (step for step in self.steps if step.kind in ("convolution", "turns", "scales"))
        return sum(step.tensors[0][0].numel() * math.prod(step.shape[1:]) for step in weighted)

    def part(self, start: int, stop: int) -> "Plan":
        shape = self.steps[start - 1].shape if start else self.shape
        return Plan(shape, self.steps[start:stop], self.networks)
