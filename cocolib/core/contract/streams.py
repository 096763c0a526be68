"""Examples that are read a part at a time, so that they need never be in memory together.

A stream's examples are numbered from 0, and are the same each time that they are read. How they
are cut into parts is the stream's own affair: `rebatched` gives batches that do not depend on it.
"""

import abc
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.labels import class_numbers
from cocolib.core.progress import Progress

_MOST_INPUTS = 256  # in a batch
_MOST_VALUES = 2**22  # in a batch


class Batch(NamedTuple):
    """Inputs as they were given, and their labels if those were asked for."""

    inputs: Tensor
    labels: Tensor | None


class Example(NamedTuple):
    """One input, and its label as it was given if that was asked for."""

    input: Tensor
    label: Any


def batch_size_for(inputs: Tensor, most: int = _MOST_INPUTS) -> int:
    """How many inputs like these make a batch. Large ones make a short batch."""
    return min(most, 1 + _MOST_VALUES // inputs[0].numel())


class Stream(abc.ABC):
    """Numbered examples, of which only those that are asked for are read."""

    length: int | None = None
    """The number of examples, if it is known without reading any more of them."""

    channel_axis: int | None = None
    """Where a part has its channels, if the source says so."""

    @abc.abstractmethod
    def parts(self, indices: Tensor | None = None) -> Iterator[Batch]:
        """The examples with these indices, or all, in parts. Shapes may differ between parts."""

    def __len__(self) -> int:
        if self.length is None:
            self.length = sum(len(part.inputs) for part in self.parts())
        return self.length

    def ends(self) -> list[Tensor]:
        """Two inputs on which to try a network, each as a batch of one."""
        parts = self.parts(torch.tensor([0, len(self) - 1]))
        return [single for part in parts for single in part.inputs.split(1)]

    def labels(self) -> Tensor:
        """Every example's label."""
        return torch.tensor([label for part in self.parts() for label in _label_list(part)])

    def check_classes(self, classes: int) -> None:  # noqa: B027
        """Refuse a network with so many classes, if that alone shows the labels to be wrong."""


def _label_list(part: Batch) -> list[int]:
    assert part.labels is not None, "the stream was opened without its labels"
    return part.labels.tolist()


class Held(Stream):
    """Examples that are in memory already."""

    def __init__(self, inputs: Any, labels: Any = None, channel_axis: int | None = None) -> None:
        self._inputs = as_inputs(inputs)
        self.length = len(self._inputs)
        self._labels = None if labels is None else class_numbers(labels, self.length)
        self.channel_axis = channel_axis

    def parts(self, indices: Tensor | None = None) -> Iterator[Batch]:
        """The examples with these indices, or all, as copies."""
        indices = torch.arange(len(self)) if indices is None else indices
        for part in indices.split(batch_size_for(self._inputs)):
            yield Batch(self._inputs[part], None if self._labels is None else self._labels[part])

    def labels(self) -> Tensor:
        """Every example's label."""
        assert self._labels is not None, "the stream was opened without its labels"
        return self._labels

    def check_classes(self, classes: int) -> None:
        """Refuse a label that numbers no output."""
        class_numbers(self.labels(), len(self), classes)


class Lazy(Stream):
    """Examples that are made or read one by one. Neighbours of one shape are joined in a part."""

    _labels: Tensor | None = None

    @abc.abstractmethod
    def examples(self, indices: list[int] | None) -> Iterator[Example]:
        """The examples with these indices, or all."""

    def parts(self, indices: Tensor | None = None) -> Iterator[Batch]:
        """The examples with these indices, or all. A whole pass leaves its labels behind."""
        labels: list[int] = []
        for part in _joined(self.examples(None if indices is None else indices.tolist())):
            if part.labels is not None:
                labels += part.labels.tolist()
            yield part
        if indices is None and labels:
            self._labels = torch.tensor(labels)

    def labels(self) -> Tensor:
        """Every example's label. It takes a pass, unless one has been made."""
        return super().labels() if self._labels is None else self._labels


def _joined(examples: Iterable[Example]) -> Iterator[Batch]:
    waiting: list[Example] = []
    room = 0
    for example in examples:
        if waiting and not _are_alike(example.input, waiting[0].input):
            yield _stacked(waiting)
            waiting = []
        if not waiting:
            room = batch_size_for(as_inputs(example.input[None]))
        waiting.append(example)
        if len(waiting) == room:
            yield _stacked(waiting)
            waiting = []
    if waiting:
        yield _stacked(waiting)


def _are_alike(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and first.dtype == second.dtype


def _stacked(examples: list[Example]) -> Batch:
    inputs = as_inputs(torch.stack([example.input for example in examples]))
    labels = [example.label for example in examples]
    return Batch(inputs, None if labels[0] is None else class_numbers(labels, len(labels)))


class Picked(Stream):
    """The examples of another stream that have these indices."""

    def __init__(self, whole: Stream, indices: Tensor) -> None:
        self._whole = whole
        self._indices = indices
        self.length = len(indices)
        self.channel_axis = whole.channel_axis

    def parts(self, indices: Tensor | None = None) -> Iterator[Batch]:
        """The picked examples with these indices among the picks, or all."""
        return self._whole.parts(self._indices if indices is None else self._indices[indices])


class Mapped(Stream):
    """The examples of another stream, with a function applied to their inputs.

    Args:
        source: The other stream.
        function: From a batch of inputs to another. It treats each input by itself.
        channel_axis: Where its results have their channels, if that is known.
    """

    def __init__(
        self, source: Stream, function: Callable[[Tensor], Tensor], channel_axis: int | None = None
    ) -> None:
        self._source = source
        self._function = function
        self.length = source.length
        self.channel_axis = channel_axis

    @functools.cached_property
    def _ends(self) -> list[Tensor]:
        return [self._function(single) for single in self._source.ends()]

    def ends(self) -> list[Tensor]:
        """Two results, each as a batch of one."""
        return self._ends

    def parts(self, indices: Tensor | None = None) -> Iterator[Batch]:
        """The results for these indices, or all. A part is cut up if its results are larger."""
        size = batch_size_for(self._ends[0])
        for part in self._source.parts(indices):
            for piece in pieces(part, size):
                yield Batch(self._function(piece.inputs), piece.labels)

    def check_classes(self, classes: int) -> None:
        """Refuse what the other stream does."""
        self._source.check_classes(classes)


def pieces(part: Batch, size: int) -> Iterator[Batch]:
    """A part, cut into pieces that are no longer than this."""
    for start in range(0, len(part.inputs), size):
        yield _rows(part, slice(start, start + size))


def _rows(part: Batch, rows: slice) -> Batch:
    return Batch(part.inputs[rows], None if part.labels is None else part.labels[rows])


def rebatched(parts: Iterable[Batch], size: int) -> Iterator[Batch]:
    """The same examples in batches of this size, except for the last. All must have one shape.

    >>> parts = [Batch(inputs, None) for inputs in torch.arange(7).split([1, 4, 2])]
    >>> [batch.inputs.tolist() for batch in rebatched(parts, 3)]
    [[0, 1, 2], [3, 4, 5], [6]]
    """
    waiting: list[Batch] = []
    room = size
    first = None
    for part in parts:
        first = part.inputs[:0].clone() if first is None else first
        check_alike(first, part.inputs)
        while len(part.inputs) >= room:
            yield _concatenated([*waiting, _rows(part, slice(room))])
            part = _rows(part, slice(room, None))
            waiting = []
            room = size
        if len(part.inputs):
            waiting.append(part)
            room -= len(part.inputs)
    if waiting:
        yield _concatenated(waiting)


def _concatenated(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    labels = [part.labels for part in parts if part.labels is not None]
    return Batch(torch.cat([part.inputs for part in parts]), torch.cat(labels) if labels else None)


def check_alike(first: Tensor, second: Tensor) -> None:
    """Refuse two batches whose inputs differ in shape or type."""
    if first.shape[1:] != second.shape[1:] or first.dtype != second.dtype:
        raise ValueError(
            f"the network's inputs must all have one shape and type, but one is {first.dtype} "
            f"shaped {tuple(first.shape[1:])} and another {second.dtype} shaped "
            f"{tuple(second.shape[1:])}. Resize them, or give a `preprocess` that does."
        )


def with_progress(parts: Iterable[Batch], length: int | None) -> Iterator[Batch]:
    """Yield the parts, and show how many of so many examples are done."""
    with Progress(length, "examples") as progress:
        for part in parts:
            yield part
            progress.update(len(part.inputs))


def pair_of(singles: Iterable[Tensor]) -> Tensor:
    """A stream's `ends` as one batch."""
    first, second = singles
    check_alike(first, second)
    return torch.cat([first, second])
