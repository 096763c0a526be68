"""A torch ``Dataset`` or ``DataLoader`` as a stream of examples.

A loader says which examples there are, and how they are collated and by how many workers. Its
batch size, its shuffling and its ``drop_last`` play no part, so that no result depends on them.
"""

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils import data
from torch.utils.data import DataLoader, IterableDataset

from cocolib.core.contract.arrays import as_tensor
from cocolib.core.contract.streams import Example, Lazy
from cocolib.core.seeds import generator, seeded
from cocolib.core.spool import Spool, raw_bytes
from cocolib.data import pictures

_READ_AT_ONCE = 16  # examples, by a loader's worker
_PROBED = 16  # examples, which are read twice before any work
_INPUT_KEYS = ("pixel_values", "image", "img")
_LABEL_KEYS = ("label", "labels")
_SHUFFLING = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)


class Unrepeatable(ValueError):
    """A source gives other examples each time that it is read, or some of them twice."""


def stream_of(source: Any, *, labelled: bool) -> Lazy:
    """The examples of a lazy source. If they need not be `labelled`, no label is looked at."""
    if isinstance(source, IterableDataset):
        return _Iterated(lambda: (_example(item, labelled) for item in source))
    if not isinstance(source, DataLoader):
        if not isinstance(source, Sized):
            raise ValueError("a Dataset must have a length, or be an IterableDataset")
        return _Indexed(source, range(len(source)), None, labelled)

    is_iterable = isinstance(source.dataset, IterableDataset)
    keys = [] if is_iterable else _sampled_keys(source)
    makes_own_batches = source.batch_sampler is None
    if makes_own_batches or type(source).__iter__ is not DataLoader.__iter__:
        return _Iterated(lambda: _unbatched(source, labelled))
    if not is_iterable:
        return _Indexed(source.dataset, keys, source, labelled)
    loader = _loader_like(source, source.num_workers, batch_size=_READ_AT_ONCE)
    return _Iterated(lambda: _unbatched(loader, labelled))


def _loader_like(loader: DataLoader[Any], workers: int, **batching: Any) -> DataLoader[Any]:
    """A loader of the same data set, with other batches. Its workers get fresh seeds."""
    return DataLoader(
        loader.dataset,
        collate_fn=loader.collate_fn,
        num_workers=workers,
        worker_init_fn=loader.worker_init_fn,
        multiprocessing_context=loader.multiprocessing_context if workers else None,
        timeout=loader.timeout if workers else 0,
        generator=generator(None),
        **batching,
    )


def _sampled_keys(loader: DataLoader[Any]) -> list[Any]:
    """The keys of the items that a loader gives. If it shuffles, they are put back in order."""
    sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    if type(sampler) is data.BatchSampler:
        sampler = sampler.sampler
    most = len(loader.dataset) + 1 if isinstance(loader.dataset, Sized) else None
    with seeded(0, "sampler"):
        first = list(itertools.islice(_flattened(sampler), most))
        second = list(itertools.islice(_flattened(sampler), most))
    has_repeats = len(set(first)) < len(first)
    if has_repeats or set(first) != set(second):
        fault = "gives some examples more than once" if has_repeats else "picks examples at random"
        raise Unrepeatable(
            f"the DataLoader's {type(sampler).__name__} {fault}, so they may be no fair sample of "
            "the data. Give loader.dataset, or a Subset of it."
        )
    return sorted(first) if isinstance(sampler, _SHUFFLING) or first != second else first


def _flattened(sampler: Iterable[Any]) -> Iterator[Any]:
    """The keys that a sampler gives, whether one by one or in batches."""
    for given in map(_plain, sampler):
        yield from given if isinstance(given, list) else [given]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _input_and_label(item: Any, labelled: bool) -> tuple[Any, Any]:
    """The two parts of an item or of a batch. The label is None unless it is needed."""
    if isinstance(item, Mapping):
        label = _entry(item, _LABEL_KEYS, "label") if labelled else None
        return _entry(item, _INPUT_KEYS, "input"), label
    parts = list(item) if isinstance(item, tuple | list) else [item]
    if len(parts) not in (1, 2) or (labelled and (len(parts) == 1 or parts[1] is None)):
        raise ValueError(
            f"a DataLoader or Dataset must give pairs (inputs, labels); got {item!r:.80}"
        )
    inputs = parts[0]
    if isinstance(inputs, Mapping):  # an image processor has made a batch of each image
        inputs = as_tensor(_entry(inputs, _INPUT_KEYS, "input"), "images")
        inputs = inputs.flatten(0, 1) if inputs.dim() > 3 and 1 in inputs.shape[:2] else inputs
    return inputs, parts[1] if labelled else None


def _entry(item: Mapping[str, Any], keys: tuple[str, ...], what: str) -> Any:
    """The value under the first of these keys that the item has."""
    for key in keys:
        if item.get(key) is not None:
            return item[key]
    raise ValueError(
        f"a DataLoader or Dataset that gives dictionaries must have its {what} under one of "
        f"{keys}; got the keys {list(item)}. Let it give pairs (inputs, labels)."
    )


def _example(item: Any, labelled: bool) -> Example:
    given, label = _input_and_label(item, labelled)
    if isinstance(given, Image.Image):
        return Example(pictures.pixels(given), _plain(label))
    return Example(_own_copy(as_tensor(given, "images")), _plain(label))


def _own_copy(tensor: Tensor) -> Tensor:
    """A source may use its memory again for the next item."""
    return tensor.clone(memory_format=torch.contiguous_format)


def _unbatched(batches: Iterable[Any], labelled: bool) -> Iterator[Example]:
    for batch in batches:
        inputs, labels = _input_and_label(batch, labelled)
        if _is_one_example(batch):
            yield _example(batch, labelled)
            continue
        labels = labels if labelled else [None] * len(inputs)
        if len(labels) != len(inputs):
            raise ValueError(f"a batch has {len(inputs)} inputs, but {len(labels)} labels")
        for pair in zip(inputs, labels, strict=True):
            yield _example(pair, labelled)


def _is_one_example(batch: Any) -> bool:
    """With ``batch_size=None`` a loader may give single examples, as a single label shows."""
    if not (isinstance(batch, tuple | list) and len(batch) == 2):
        return False
    return not isinstance(batch[1], tuple | list) and np.ndim(batch[1]) == 0


class _Checksums:
    """What each example was when it was first read."""

    def __init__(self, advice: str) -> None:
        self._known: dict[int, int] = {}
        self._advice = advice

    def check(self, index: int, example: Example) -> None:
        """Refuse an example that has changed."""
        of_label = zlib.crc32(repr(example.label).encode())
        checksum = zlib.crc32(raw_bytes(example.input), of_label)
        if self._known.setdefault(index, checksum) != checksum:
            raise Unrepeatable(f"example {index} is another each time it is read. {self._advice}")


class _Indexed(Lazy):
    """The items of a map-style data set that have these keys, read as any `loader` reads them."""

    def __init__(
        self, dataset: Any, keys: Sequence[Any], loader: DataLoader[Any] | None, labelled: bool
    ) -> None:
        if not keys:
            raise ValueError("the DataLoader or Dataset is empty")
        self.length = len(keys)
        self._dataset = dataset
        self._keys = keys
        self._loader = loader
        self._labelled = labelled
        self._checksums = _Checksums(
            "So the data set augments at random, or its collate_fn mixes the examples of a batch. "
            "Give it the fixed preprocessing that you test with."
        )
        self._probe()

    def _probe(self) -> None:
        """Read a few examples twice, the second time in other batches and in another order."""
        spread = np.unique(np.linspace(0, len(self) - 1, _PROBED).astype(int)).tolist()
        with seeded(0, "probe"):
            for indices, size in (spread, _READ_AT_ONCE), (spread[::-1], 1):
                for _ in self.examples(indices, size):
                    pass

    def examples(self, indices: list[int] | None, size: int = _READ_AT_ONCE) -> Iterator[Example]:
        wanted = range(len(self)) if indices is None else indices
        keys = [self._keys[index] for index in wanted]
        for index, example in zip(wanted, self._read(keys, size), strict=True):
            self._checksums.check(index, example)
            yield example

    def _read(self, keys: list[Any], size: int) -> Iterator[Example]:
        if self._loader is None:
            return (_example(self._dataset[key], self._labelled) for key in keys)
        is_worth_starting = len(keys) > _READ_AT_ONCE or self._loader.worker_init_fn is not None
        workers = self._loader.num_workers if is_worth_starting else 0
        batches = [keys[start : start + size] for start in range(0, len(keys), size)]
        loader = _loader_like(self._loader, workers, batch_sampler=batches)
        return _unbatched(loader, self._labelled)


class _Iterated(Lazy):
    """Examples that come only in their own order. Those wanted in another wait in a spool.

    Args:
        begin: Starts a pass over the examples.
    """

    _ADVICE = (
        "This function reads the data more than once, so they must not be shuffled, augmented at "
        "random or used up. Give a Dataset with a length, or one that repeats itself."
    )

    def __init__(self, begin: Callable[[], Iterator[Example]]) -> None:
        self._begin = begin
        self._checksums = _Checksums(self._ADVICE)
        self._spool = Spool()
        self._spooled_labels: dict[int, Any] = {}
        rest = begin()
        self._first_two = list(itertools.islice(rest, 2))
        if not self._first_two:
            raise ValueError("the DataLoader or Dataset is empty")
        self._first_pass: Iterator[Example] | None = itertools.chain(self._first_two, rest)

    def ends(self) -> list[Tensor]:
        return [self._first_two[index].input[None] for index in (0, -1)]

    def examples(self, indices: list[int] | None) -> Iterator[Example]:
        if indices is None:
            return self._whole_pass()
        is_in_order = all(before < after for before, after in itertools.pairwise(indices))
        if is_in_order and len(indices) > 1:
            return (example for _, example in self._passing(set(indices)))
        return self._from_spool(indices)

    def _whole_pass(self) -> Iterator[Example]:
        examples = self._first_pass or self._begin()
        self._first_pass = None
        count = 0
        for count, example in enumerate(examples, 1):
            if self.length is not None and count > self.length:
                break
            self._checksums.check(count - 1, example)
            yield example
        if self.length not in (None, count):
            raise Unrepeatable(
                f"the data had {self.length:,} examples at first, and another number when they "
                f"were read again. {self._ADVICE}"
            )
        self.length = count

    def _passing(self, wanted: set[int]) -> Iterator[tuple[int, Example]]:
        """The wanted examples with their indices, by a pass that ends at the last of them."""
        examples = itertools.islice(self._whole_pass(), max(wanted) + 1)
        return ((index, example) for index, example in enumerate(examples) if index in wanted)

    def _from_spool(self, indices: list[int]) -> Iterator[Example]:
        missing = {index for index in indices if index not in self._spool}
        for index, example in self._passing(missing) if missing else ():
            self._spool[index] = example.input
            self._spooled_labels[index] = example.label
        for index in indices:
            yield Example(self._spool[index], self._spooled_labels[index])
