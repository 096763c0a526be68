"""A trained network together with the inputs that it is measured on.

An input goes through three stages: a transform, if there is one, then the caller's `preprocess`,
and then the network. All three run a batch at a time, so that no copy of the whole sample is made.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.contract.arrays import UNSIGNED, as_images, find_channel_axis
from cocolib.core.contract.calling import Layout, channel_axis_for
from cocolib.core.contract.classifier import Classifier
from cocolib.core.contract.labels import class_numbers
from cocolib.core.contract.streams import Batch, pair_of, pieces, rebatched, with_progress
from cocolib.core.devices import measuring
from cocolib.data import preprocessing, transforms
from cocolib.data.preprocessing import Preprocess
from cocolib.data.sources import open_stream
from cocolib.data.transforms import Transform
from cocolib.generalization.margins import Margins


class TrainedModel:
    """A private copy of a trained network, and the inputs that it is measured on.

    Args:
        model: The network.
        inputs: Its inputs, or those of `preprocess`, in any form that `open_stream` takes.
        device: Where the network runs.
        labels: Those of an array of inputs.
        labelled: Whether labels are needed.
        preprocess: Applied after any transform, and before the network.
        channel_axis: 1 or -1, for images whose shape leaves open where the channels are.

    Attributes:
        stream: The inputs as they were given.
        classifier: The copy of the network.
        pair: Two of the inputs, as the network gets them.
    """

    @measuring()
    def __init__(
        self,
        model: nn.Module,
        inputs: Any,
        device: str | torch.device,
        *,
        labels: Any = None,
        labelled: bool = False,
        preprocess: Preprocess | None = None,
        channel_axis: int | None = None,
    ) -> None:
        self.stream = open_stream(inputs, labels, labelled=labelled, preprocess=preprocess)
        ends = self.stream.ends()
        self._first = ends[0]
        self._stated_axis = channel_axis
        if channel_axis is not None and self._first.dim() == 4:
            find_channel_axis(self._first.shape, channel_axis)  # refuses a value that is no axis
        self._pixel_axis = self.stream.channel_axis or channel_axis
        self._preprocess = None
        if preprocess is not None:
            self._preprocess = preprocessing.reading_of(preprocess, ends, self._pixel_axis)
            ends = [self._preprocess(single) for single in ends]
        pair = pair_of(ends)
        self.classifier = Classifier(model, pair, device)
        self.pair = self.classifier.prepare(pair)
        if labelled:
            self.stream.check_classes(self.classifier.classes)

    def __len__(self) -> int:
        return len(self.stream)

    @functools.cached_property
    def labels(self) -> Tensor:
        """The inputs' labels, as numbers of the network's outputs."""
        labels = self.stream.labels()
        return class_numbers(labels, len(labels), self.classifier.classes)

    def input(self, index: int) -> Tensor:
        """One input as the network gets it, in a batch of its own."""
        (batch,) = self.batches(torch.tensor([index]))
        return batch

    def batches(self, indices: Tensor | None = None) -> Iterator[Tensor]:
        """The inputs with these indices, or all of them, in batches as the network gets them."""
        batches = self._for_network(self._pixels(indices))
        if indices is None:
            batches = self._with_progress(batches)
        return (batch.inputs for batch in batches)

    def outputs(self) -> Tensor:
        """What the network returns for every input, shaped (inputs, outputs)."""
        return torch.cat([self.classifier.outputs(batch) for batch in self.batches()])

    def margins(self, outputs: Tensor, labels: Tensor) -> Margins:
        """The margins that go with some of the network's outputs."""
        return Margins.of(outputs, self.classifier.convention.head, labels)

    def classes_and_margins(self) -> tuple[Tensor, Margins]:
        """Every input's top class and its margin, by one pass that keeps no outputs."""
        head = self.classifier.convention.head
        classes: list[int] = []
        rows: list[list[float]] = []
        for inputs, labels in self._with_progress(self._for_network(self._pixels(None))):
            labels = class_numbers(labels, len(inputs), self.classifier.classes)
            outputs = self.classifier.outputs(inputs)
            found = self.margins(outputs, labels)
            classes += head.logits(outputs).argmax(1).tolist()
            rows += torch.stack([found.values, found.least, found.most], 1).tolist()
        return torch.tensor(classes), Margins(*torch.tensor(rows, dtype=torch.float64).T)

    @property
    def axes(self) -> int:
        """How many axes a batch has when it is transformed."""
        return self._as_pixels(self._first).dim()

    @functools.cached_property
    def channel_axis(self) -> int:
        """Where a batch of four axes has its channels when it is transformed: 1 or 3."""
        if self._preprocess is not None:
            return find_channel_axis(self._first.shape, self._pixel_axis)
        return self.network_channel_axis()

    def network_channel_axis(self) -> int:
        """Where a batch of four axes has its channels when the network gets it: 1 or 3."""
        if self.classifier.convention.layout is not Layout.AS_GIVEN:
            return 1
        stated = self._pixel_axis if self._preprocess is None else self._stated_axis
        pair = self.pair.to(self.classifier.device)
        return channel_axis_for(self.classifier.network, pair, stated)

    def transformed(self, transform: Transform, *, seed: int) -> Iterator[Tensor]:
        """The `batches`, with each input transformed by a draw of its own.

        The library's transforms see standard images. Any other sees images with their channels
        first, and other inputs as they are.
        """
        like = self._as_pixels(self._first)
        is_ours = isinstance(transform, transforms.Warp)
        if is_ours and like.dim() not in (3, 4):
            raise ValueError(
                f"{transform!r} moves the pixels of images, but each input is shaped "
                f"{tuple(like.shape[1:])}. Give a transform of your own, or images."
            )
        parts = (self._channels_first(part.inputs) for part in self._pixels(None))
        moved = transforms.in_batches(transform, parts, len(self), seed=seed)
        if is_ours:
            moved = (_from_unit_scale(part, like.dtype) for part in moved)
        restored = (Batch(self._restored(part, like), None) for part in moved)
        return (batch.inputs for batch in self._with_progress(self._for_network(restored)))

    def check_are_images(self) -> None:
        """Refuse inputs that the library's transforms cannot read as images."""
        as_images(self._channels_first(self._as_pixels(self._first)), channel_axis=1)

    def _as_pixels(self, given: Tensor) -> Tensor:
        """Inputs in the form that `preprocess` takes or, without one, the network."""
        return given if self._preprocess is not None else self.classifier.prepare(given)

    def _pixels(self, indices: Tensor | None) -> Iterator[Batch]:
        """The examples with these indices, or all, in that form. No part is longer than a batch."""
        size = self.classifier.batch_size
        parts = self.stream.parts(indices)
        if self._preprocess is not None:
            return (piece for part in parts for piece in pieces(part, size))
        return (Batch(self._as_pixels(inputs), labels) for inputs, labels in rebatched(parts, size))

    def _for_network(self, parts: Iterable[Batch]) -> Iterator[Batch]:
        """Pixels as the network's inputs, in batches that do not depend on the parts."""
        preprocess = self._preprocess
        if preprocess is not None:
            prepare = self.classifier.prepare
            parts = (Batch(prepare(preprocess(pixels)), labels) for pixels, labels in parts)
        return rebatched(parts, self.classifier.batch_size)

    def _with_progress(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        return with_progress(batches, self.stream.length)

    def _channels_first(self, pixels: Tensor) -> Tensor:
        if pixels.dim() != 4:
            return pixels
        return pixels.movedim(self.channel_axis, 1).contiguous()

    def _restored(self, moved: Tensor, like: Tensor) -> Tensor:
        """Transformed inputs in the layout and the type that they had before."""
        if moved.is_floating_point() and not like.is_floating_point():
            raise ValueError(
                f"the network takes {like.dtype}, so the transform must return that too; "
                f"it returned {moved.dtype}"
            )
        if like.dim() == 4:
            moved = moved.movedim(1, self.channel_axis).contiguous()
        elif moved.dim() > like.dim():  # our transforms add an axis for the channel
            moved = moved[:, 0]
        return moved.to(like.dtype)


def _from_unit_scale(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Standard images as the nearest values of this type."""
    if dtype in UNSIGNED:
        return (images.clamp(0, 1) * torch.iinfo(dtype).max).round().to(dtype)
    return images > 0.5 if dtype == torch.bool else images
