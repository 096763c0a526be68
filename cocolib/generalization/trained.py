"""A trained network together with the inputs that it is measured on.

An input goes through three stages: a transform, if there is one, then the caller's `preprocess`,
and then the network. All three run a batch at a time, so that no copy of the whole sample is made.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from torch import Tensor, nn

from cocolib.core.contract.arrays import UNSIGNED, as_images, as_inputs, find_channel_axis
from cocolib.core.contract.calling import Layout, channel_axis_for
from cocolib.core.contract.classifier import Classifier
from cocolib.core.contract.labels import class_numbers
from cocolib.core.contract.outputs import agree
from cocolib.core.devices import measuring
from cocolib.core.seeds import seeded
from cocolib.data import transforms
from cocolib.data.transforms import Transform
from cocolib.generalization.margins import Margins

Preprocess = Callable[[Tensor], Tensor]
"""A function from a batch of pixels to the batch that a network takes."""


class TrainedModel:
    """A private copy of a trained network, and the inputs that it is measured on.

    Args:
        model: The network.
        inputs: Its inputs, or those of `preprocess`.
        device: Where the network runs.
        preprocess: Applied to each batch after any transform, and before the network.
        channel_axis: 1 or -1, for images whose shape leaves open where the channels are.

    Attributes:
        given: The inputs as they were given.
        classifier: The copy of the network.
    """

    @measuring()
    def __init__(
        self,
        model: nn.Module,
        inputs: Any,
        device: str | torch.device,
        *,
        preprocess: Preprocess | None = None,
        channel_axis: int | None = None,
    ) -> None:
        self.given = as_inputs(inputs)
        self._preprocess = preprocess
        self._stated_axis = channel_axis
        if channel_axis is not None and self.given.dim() == 4:
            find_channel_axis(self.given.shape, channel_axis)  # refuses a value that is no axis
        ends = self.given[[0, -1]]
        if preprocess is not None:
            _check_preprocess(preprocess, ends)
            ends = _preprocessed(preprocess, ends)
        self.classifier = Classifier(model, ends, device)

    def __len__(self) -> int:
        return len(self.given)

    def parts(self, indices: Tensor | None = None) -> tuple[Tensor, ...]:
        """These indices, or those of all the inputs, cut into batches."""
        indices = torch.arange(len(self)) if indices is None else indices
        return indices.split(self.classifier.batch_size)

    def inputs(self, indices: Tensor | list[int]) -> Tensor:
        """The inputs with these indices, as the network gets them."""
        return self._for_network(self._pixels(indices))

    def batches(self, indices: Tensor | None = None) -> Iterator[Tensor]:
        """The inputs with these indices, or all of them, in batches as the network gets them."""
        return map(self.inputs, self.parts(indices))

    def outputs(self) -> Tensor:
        """What the network returns for every input, shaped (inputs, outputs)."""
        return torch.cat([self.classifier.outputs(batch) for batch in self.batches()])

    def class_numbers(self, labels: Any) -> Tensor:
        """The inputs' labels, as numbers of the network's outputs."""
        return class_numbers(labels, len(self), self.classifier.classes)

    def margins(self, outputs: Tensor, labels: Tensor) -> Margins:
        """The margins that go with some of the network's outputs."""
        return Margins.of(outputs, self.classifier.convention.head, labels)

    @property
    def axes(self) -> int:
        """How many axes a batch has when it is transformed."""
        return self._pixels([0]).dim()

    @functools.cached_property
    def channel_axis(self) -> int:
        """Where a batch of four axes has its channels when it is transformed: 1 or 3."""
        if self._preprocess is not None:
            return find_channel_axis(self.given.shape, self._stated_axis)
        return self.network_channel_axis()

    def network_channel_axis(self) -> int:
        """Where a batch of four axes has its channels when the network gets it: 1 or 3."""
        if self.classifier.convention.layout is not Layout.AS_GIVEN:
            return 1
        ends = self.inputs([0, -1]).to(self.classifier.device)
        return channel_axis_for(self.classifier.network, ends, self._stated_axis)

    def transformed(self, transform: Transform, *, seed: int) -> Iterator[Tensor]:
        """The `batches`, with each input transformed by a draw of its own.

        The library's transforms see standard images. Any other sees images with their channels
        first, and other inputs as they are.
        """
        like = self._pixels([0])
        is_ours = isinstance(transform, transforms.Warp)
        if is_ours and like.dim() not in (3, 4):
            raise ValueError(
                f"{transform!r} moves the pixels of images, but each input is shaped "
                f"{tuple(like.shape[1:])}. Give a transform of your own, or images."
            )
        pool = _OnDemand(self.standard_images if is_ours else self._channels_first)
        for moved in transforms.in_parts(transform, cast(Tensor, pool), self.parts(), seed=seed):
            if is_ours:
                moved = _from_unit_scale(moved, like.dtype)
            yield self._for_network(self._restored(moved, like))

    def _pixels(self, indices: Tensor | list[int]) -> Tensor:
        """Some inputs in the form that `preprocess` takes or, without one, the network."""
        given = self.given[indices]
        return given if self._preprocess is not None else self.classifier.prepare(given)

    def _for_network(self, pixels: Tensor) -> Tensor:
        if self._preprocess is None:
            return pixels
        return self.classifier.prepare(_preprocessed(self._preprocess, pixels))

    def _channels_first(self, indices: Tensor | list[int]) -> Tensor:
        pixels = self._pixels(indices)
        if pixels.dim() != 4:
            return pixels
        return pixels.movedim(self.channel_axis, 1).contiguous()

    def standard_images(self, indices: Tensor | list[int]) -> Tensor:
        """The inputs with these indices, as the library's transforms see them."""
        return as_images(self._channels_first(indices), channel_axis=1)

    def _restored(self, moved: Tensor, like: Tensor) -> Tensor:
        """Transformed inputs in the layout and the type that they had before."""
        if moved.is_floating_point() and not like.is_floating_point():
            raise ValueError(
                f"the network takes {like.dtype}, so the transform must return that too; "
                f"it returned {moved.dtype}"
            )
        if like.dim() == 4:
            moved = moved.movedim(1, self.channel_axis).contiguous()
        return moved.reshape(-1, *like.shape[1:]).to(like.dtype)


class _OnDemand:
    """Stands in for a tensor whose rows are made when they are asked for."""

    def __init__(self, rows: Callable[[Tensor], Tensor]) -> None:
        self._rows = rows

    def __getitem__(self, indices: Tensor) -> Tensor:
        return self._rows(indices)


def _from_unit_scale(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Standard images as the nearest values of this type."""
    if dtype in UNSIGNED:
        return (images.clamp(0, 1) * torch.iinfo(dtype).max).round().to(dtype)
    return images > 0.5 if dtype == torch.bool else images


def _preprocessed(preprocess: Preprocess, pixels: Tensor) -> Tensor:
    result = preprocess(pixels.clone())
    if not isinstance(result, Tensor) or result.shape[:1] != pixels.shape[:1]:
        raise ValueError(
            f"preprocess must return a tensor with a row for each input; got {result!r:.80}"
        )
    return as_inputs(result, "the preprocessed inputs")


def _check_preprocess(preprocess: Preprocess, pair: Tensor) -> None:
    """Refuse bytes, whose scale is open, and a `preprocess` that is no function of one input."""
    if isinstance(preprocess, type) or not callable(preprocess):
        raise ValueError(f"preprocess must be a function of a batch; got {preprocess!r}")
    if pair.dtype in UNSIGNED:
        raise ValueError(
            f"the images are {pair.dtype}, and preprocess may expect them as they are or from 0 "
            "to 1. Give them as floats on the scale that it expects, as in images / 255."
        )
    with seeded(0, "preprocess"):
        together = _preprocessed(preprocess, pair)
        apart = torch.cat([_preprocessed(preprocess, single) for single in pair.split(1)])
    if together.shape != apart.shape or not agree(together, apart, together):
        raise ValueError(
            "preprocess must treat each input by itself, and in the same way every time. Give it "
            "fixed statistics in place of the batch's, and leave out any random step."
        )
