"""Labels as the numbers of a network's outputs. No label is ever renumbered."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cocolib.core.contract.arrays import as_array


def label_values(labels: Any, n: int) -> np.ndarray:
    """One name or whole number for each of n examples. Exact one-hot rows become numbers.

    >>> label_values([[0, 1], [1, 0]], 2).tolist(), label_values(["cat", "dog"], 2).tolist()
    ([1, 0], ['cat', 'dog'])
    """
    if isinstance(labels, Tensor):
        labels = labels.detach().cpu()
        labels = labels.double() if labels.is_floating_point() else labels
    values = as_array(labels, "labels")
    if values.ndim == 2 and len(values) == n and values.shape[1] > 1:
        return _from_one_hot(values)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"expected one label for each of {n} images; got shape {values.shape}")
    values = values.ravel()
    if values.dtype.kind in "US":
        return values.astype(str)
    if values.dtype.kind not in "biuf":
        raise ValueError("labels must be all numbers or all names, with none missing")
    is_whole = np.isfinite(values) & (values == np.floor(values.astype(float)))
    if not is_whole.all():
        raise ValueError(f"labels must be whole numbers, but one is {values[~is_whole][0]}")
    return values.astype(np.int64)


def _from_one_hot(rows: np.ndarray) -> np.ndarray:
    is_one_hot = ((rows == 1).sum(1) == 1) & ((rows == 0).sum(1) == rows.shape[1] - 1)
    if not is_one_hot.all():
        row = int(np.flatnonzero(~is_one_hot)[0])
        raise ValueError(
            f"labels shaped {rows.shape} must be exactly one-hot, but row {row} is not. "
            "Give one class for each example."
        )
    return rows.argmax(1).astype(np.int64)


def class_numbers(labels: Any, n: int, classes: int | None = None) -> Tensor:
    """Labels as int64 numbers of outputs, for n examples and a network with so many `classes`.

    >>> class_numbers([2.0, 0.0], 2, classes=3).tolist()
    [2, 0]
    """
    values = label_values(labels, n)
    if values.dtype.kind == "U":
        raise ValueError(
            f"labels must number the network's outputs from 0, but {str(values[0])!r} is a name. "
            "Say which output each name has, as in [names.index(label) for label in labels]."
        )
    _check_not_negative(values)
    if classes is not None and values.max() >= classes:
        hint = " If your labels start at 1, subtract 1." if values.min() == 1 else ""
        raise ValueError(
            f"a label is {values.max()}, but the network's outputs number the classes from 0 to "
            f"{classes - 1}.{hint}"
        )
    return torch.from_numpy(values)


def _check_not_negative(values: np.ndarray) -> None:
    if values.min() < 0:
        raise ValueError(
            f"labels must number the classes from 0, but one is {values.min()}. Leave out the "
            "examples that have no label. For classes -1 and +1, give labels > 0."
        )


def class_groups(labels: Any, n: int) -> Tensor:
    """A number from 0 for each example's class, where only the sameness of classes matters.

    Names serve here, and so do -1 and +1. Any other negative number may mean "no label".

    >>> class_groups(["dog", "cat", "dog"], 3).tolist(), class_groups([-1, 1], 2).tolist()
    ([1, 0, 1], [0, 1])
    """
    values = label_values(labels, n)
    distinct, groups = np.unique(values, return_inverse=True)
    if values.dtype.kind != "U" and distinct.tolist() != [-1, 1]:
        _check_not_negative(values)
    return torch.from_numpy(groups).long()
