"""Numbers of any origin as tensors, and images in one standard form."""

import os
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

UNSIGNED = (torch.uint8, torch.uint16)
"""The types whose whole range runs from black to white."""

_FEW_CHANNELS = 4  # grey, RGB and RGBA. An axis that is no longer than this may hold channels.


def as_tensor(values: Any, what: str) -> Tensor:
    """The values as one tensor on the CPU, with their own type and shape.

    Args:
        values: A tensor, an array, a table, or a list of any of those or of numbers.
        what: Their name, for an error.
    """
    if isinstance(values, Tensor):
        return values.detach().cpu()
    if _is_list_of_tensors(values):
        _check_one_shape(values, what)
        return torch.stack([value.detach().cpu() for value in values])
    array = as_array(values, what)
    if array.dtype.kind in "US":
        raise ValueError(f"{what} must be numbers, but they hold text, such as {_first(array)!r}")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{what} must be real numbers, but they hold {_first(array)!r:.80}")
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))


def as_array(values: Any, what: str) -> np.ndarray:
    """The values as a NumPy array, which may hold text. Anything that is no array is refused."""
    if is_lazy(values):
        raise _must_be_held(what, "a DataLoader" if isinstance(values, DataLoader) else "a Dataset")
    if isinstance(values, str | os.PathLike) and os.path.isdir(values):
        raise _must_be_held(what, "a folder")
    if hasattr(values, "images") and hasattr(values, "labels"):
        raise ValueError(f"{what} is a whole data set. Give its .images and its .labels apart.")
    if isinstance(values, list | tuple):
        _check_one_shape(values, what)
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 0:
        raise ValueError(f"{what} must be a tensor or an array; got a {type(values).__name__}")
    if array.dtype != object:
        return array
    is_text = [isinstance(entry, str) for entry in array.flat]  # as in a table's column of names
    if any(is_text) and not all(is_text):
        odd = array.flat[is_text.index(False)]
        raise ValueError(f"{what} mix text with other values, such as {odd!r}. Is one missing?")
    return np.array(array.tolist())


def is_lazy(source: Any) -> bool:
    """Whether this is a ``DataLoader``, or a data set that makes its items when they are asked for.

    Hugging Face's data sets are such, though they are no torch ``Dataset``.
    """
    if isinstance(source, DataLoader | Dataset):
        return True
    is_container = isinstance(source, Sequence | Mapping) or hasattr(source, "__array__")
    return isinstance(source, Sized) and hasattr(source, "__getitem__") and not is_container


def _must_be_held(what: str, given: str) -> ValueError:
    return ValueError(
        f"{what} must be a tensor or an array, but {given} was given. This function needs all its "
        "examples in memory: read them with load_dataset, and give its .images and .labels."
    )


def _is_list_of_tensors(values: Any) -> bool:
    if not isinstance(values, list | tuple) or not values:
        return False
    return all(isinstance(value, Tensor) for value in values)


def _check_one_shape(items: Sequence[Any], what: str) -> None:
    shapes = [tuple(np.shape(item)) for item in items]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"{what} must all have one shape, but item 0 has {shapes[0]} and item {index} "
                f"has {shape}"
            )


def _first(array: np.ndarray) -> Any:
    """The first entry that is no real number."""
    entries = array.ravel().tolist()
    return next((entry for entry in entries if not isinstance(entry, int | float)), None)


def as_inputs(inputs: Any, what: str = "images") -> Tensor:
    """A network's inputs as they were given: a finite tensor with a row for each example."""
    tensor = as_tensor(inputs, what)
    if tensor.dim() == 0 or tensor.numel() == 0:
        raise ValueError(f"{what} is empty: it has the shape {tuple(tensor.shape)}")
    if tensor.is_floating_point() and not _all_finite(tensor):
        raise ValueError(f"{what} hold NaN or infinite values")
    return tensor


def _all_finite(tensor: Tensor) -> bool:
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return bool(np.isfinite(array.min()) and np.isfinite(array.max()))


def unit_scale(images: Tensor) -> Tensor:
    """Pixels as float32. Unsigned integers are divided by their largest value."""
    if images.dtype in UNSIGNED:
        return images.float() / torch.iinfo(images.dtype).max
    if images.is_floating_point() or images.dtype == torch.bool:
        return images.float()
    raise ValueError(f"images must be floats, or uint8 from 0 to 255; got {images.dtype}")


def find_channel_axis(shape: Sequence[int], stated: int | None = None) -> int:
    """Which axis of a batch of images holds the channels: 1, or 3 if they come last.

    A shape with two readings is refused, unless the caller has `stated` the axis.

    >>> find_channel_axis((8, 3, 32, 32)), find_channel_axis((8, 32, 32, 3))
    (1, 3)
    """
    if stated is not None:
        if stated not in (1, 3, -1, -3):
            raise ValueError(f"channel_axis must be 1 (first) or -1 (last); got {stated!r}")
        return stated % 4
    _, first, middle, last = shape
    if first <= _FEW_CHANNELS:
        tiny_and_last = 1 < first == middle != last and last in (1, 3)
        if not tiny_and_last:
            return 1
    elif last <= _FEW_CHANNELS:
        if middle > _FEW_CHANNELS:
            return 3
    elif middle == last:  # many bands, and then a square
        return 1
    raise ValueError(
        f"images shaped {tuple(shape)} may have {first} channels first or {last} channels last. "
        "Say which, with channel_axis=1 or channel_axis=-1."
    )


def has_channels_last(inputs: Tensor) -> bool:
    """Whether these are images whose shape shows, beyond doubt, that their channels come last."""
    try:
        return inputs.dim() == 4 and find_channel_axis(inputs.shape) == 3
    except ValueError:
        return False


def as_images(images: Any, *, channel_axis: int | None = None) -> Tensor:
    """Images in the standard form: float32 ``(n, channels, height, width)``, on the CPU.

    Unsigned integers are scaled to [0, 1]. A channel axis is added if missing, or moved if last.
    Pass ``channel_axis=1`` for images that are known to have their channels first.

    >>> as_images(np.full((2, 5, 6, 3), 255, dtype=np.uint8)).shape
    torch.Size([2, 3, 5, 6])
    """
    given = as_inputs(images)
    if given.dim() not in (3, 4):
        raise ValueError(
            "images must be shaped (n, channels, height, width) or (n, height, width); "
            f"got {tuple(given.shape)}"
        )
    pixels = unit_scale(given)
    if pixels.dim() == 3:
        return pixels[:, None].contiguous()
    return pixels.movedim(find_channel_axis(pixels.shape, channel_axis), 1).contiguous()
