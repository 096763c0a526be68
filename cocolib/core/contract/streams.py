"""Examples a batch at a time, from tensors, a ``DataLoader`` or a torch ``Dataset``."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.labels import class_numbers
from cocolib.core.seeds import generator

_DATASET_BATCH = 64


class Batch(NamedTuple):
    """Inputs as they were given, and their labels if those were asked for."""

    inputs: Tensor
    labels: Tensor | None


def batches(source: Any, labels: Any = None, *, labelled: bool) -> Iterator[Batch]:
    """The examples of a source, which is read once and never held whole unless it already is.

    Args:
        source: Inputs as one array, a data set of cocolib's, a ``DataLoader`` or a ``Dataset``.
        labels: Those of an array of inputs. The other sources carry their own.
        labelled: Whether labels are needed. If not, any that the source has are ignored.
    """
    if isinstance(source, DataLoader | Dataset):
        _check_no_labels(labels, type(source).__name__)
        yield from _loaded(source, labelled)
        return
    if hasattr(source, "images") and hasattr(source, "labels"):
        _check_no_labels(labels, "data set")
        source, labels = source.images, source.labels
    if labelled and labels is None:
        raise ValueError("labels are missing: give one for each of the images")
    yield _batch(source, labels if labelled else None)


def _check_no_labels(labels: Any, kind: str) -> None:
    if labels is not None:
        raise ValueError(f"a {kind} carries its own labels, in its own order. Give it alone.")


def _batch(inputs: Any, labels: Any) -> Batch:
    tensor = as_inputs(inputs)
    return Batch(tensor, None if labels is None else class_numbers(labels, len(tensor)))


def _loaded(source: DataLoader[Any] | Dataset[Any], labelled: bool) -> Iterator[Batch]:
    if not isinstance(source, DataLoader):
        source = DataLoader(source, _DATASET_BATCH, generator=generator(0, "loader"))
    is_empty = True
    for item in source:
        parts = list(item) if isinstance(item, tuple | list) else [item]
        if len(parts) > 2 or (labelled and len(parts) < 2):
            raise ValueError(
                "a DataLoader or Dataset must give pairs (inputs, labels); "
                f"got a {type(item).__name__} of {len(parts)} parts"
            )
        is_empty = False
        yield _batch(parts[0], parts[1] if labelled else None)
    if is_empty:
        raise ValueError("the DataLoader or Dataset is empty")
