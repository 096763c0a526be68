"""Bring what users pass into the one form that the library computes with, or say what is wrong."""

import difflib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor

MOST = {
    **dict.fromkeys(("replicates", "restarts", "dimension", "dimensions", "growth", "knots"), 1000),
    **dict.fromkeys(("width", "widths", "channels"), 4096),
    "examples": 20_000,
    **dict.fromkeys(("n", "n_networks", "slice_networks", "drawn_digits"), 10**5),
    **dict.fromkeys(("batches", "batch_size", "epochs", "whole_epochs"), 10**6),
}
"""The limit for each size, above any real use. For every other it is ten million."""


def as_tensor(values: Any, what: str) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().cpu()
    try:
        return torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be an array of numbers, of one shape: {error}") from None


def channels_last(shape: Sequence[int]) -> bool:
    """Whether a shape of four axes is ``(n, height, width, channels)``."""
    return shape[1] > 4 and (shape[3] in (1, 3) or shape[3] <= 4 < shape[2])


def as_images(images: Any) -> Tensor:
    """Images as float32 ``(n, channels, height, width)`` on the CPU.

    Unsigned integers are scaled to [0, 1]. A channel axis is added if missing, or moved if last.

    >>> as_images(np.full((2, 5, 6, 3), 255, dtype=np.uint8)).shape
    torch.Size([2, 3, 5, 6])
    """
    x = as_tensor(images, "images")
    if x.dim() not in (3, 4) or x.numel() == 0:
        raise ValueError(
            "images must be shaped (n, channels, height, width) or (n, height, width), "
            f"with no empty axis; got {tuple(x.shape)}"
        )
    if x.dtype in (torch.uint8, torch.uint16):
        x = x.float() / torch.iinfo(x.dtype).max
    elif not (x.is_floating_point() or x.dtype == torch.bool):
        raise ValueError(f"images must be floats, or uint8 from 0 to 255; got {x.dtype}")
    if x.dim() == 3:
        x = x[:, None]
    elif channels_last(x.shape):
        x = x.permute(0, 3, 1, 2)
    x = x.float().contiguous()
    # Not by PyTorch, whose threads would then spin for milliseconds on the ensemble's cores.
    if not np.isfinite([x.numpy().min(), x.numpy().max()]).all():
        raise ValueError("images hold NaN or infinite values")
    return x


def as_labels(labels: Any, n: int) -> Tensor:
    """Labels of any kind as int64 class numbers from 0, in the sorted order of their values.

    >>> as_labels(["dog", "cat", "dog"], 3).tolist(), as_labels([-1.0, 1.0], 2).tolist()
    ([1, 0, 1], [0, 1])
    """
    values = np.asarray(labels.detach().cpu() if isinstance(labels, Tensor) else labels)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"expected one label for each of {n} images; got shape {values.shape}")
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        raise ValueError("labels must name classes, but some are fractions, infinite or NaN")
    return torch.from_numpy(np.unique(values.ravel(), return_inverse=True)[1]).long()


def whole_number(value: Any, name: str, *, least: int = 1) -> int:
    """A count. ``1e3`` is one; ``2.5`` and ``True`` are not."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and value == int(value) and value >= least):
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def count(value: Any, name: str, *, least: int = 1, most: int | None = None) -> int:
    """A whole number from `least` to `most`, or to the limit for this name."""
    if (number := whole_number(value, name, least=least)) > (most := most or MOST.get(name, 10**7)):
        raise ValueError(f"{name} is {number:,}, and the limit is {most:,}")
    return number


def probability(value: SupportsFloat, name: str = "delta") -> float:
    if not (isinstance(value, SupportsFloat) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be a probability above 0 and below 1; got {value!r}")
    return float(value)


def _plain(name: object) -> str:
    return "".join(filter(str.isalnum, str(name).lower()))


def unknown(what: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among those known, with the nearest one."""
    known = list(known)
    near = difflib.get_close_matches(str(name).lower(), known, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return ValueError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(known)}.")


def choice(what: str, name: object, known: Iterable[str]) -> str:
    """The known name that `name` spells, whatever its case and punctuation.

    >>> choice("data set", "STL-10", ["mnist", "stl10"])
    'stl10'
    """
    spellings = {_plain(option): option for option in known}
    if _plain(name) not in spellings:
        raise unknown(what, name, spellings.values())
    return spellings[_plain(name)]
