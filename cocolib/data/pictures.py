"""Turn Pillow's images into pixels, whether they come from files or from a ``Dataset``."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from cocolib.core.contract.arrays import as_images

Size = tuple[int, int]
"""Width and height, in Pillow's order."""

_NEED_OTHER_PROGRAMS = {"EPS", "WMF", "MPEG", "HDF5", "GRIB", "BUFR"}
_FIRST_FRAME_IS_THE_PICTURE = {"MPO", "PSD"}  # the others are a camera's previews, or layers
_BILINEAR = Image.Resampling.BILINEAR


class Header(NamedTuple):
    """What a file says of its image."""

    channels: int
    size: Size
    """When the image is upright."""
    sixteen_bits: bool


@functools.cache
def formats() -> list[str]:
    """The formats that this Pillow reads by itself, the common ones first."""
    Image.preinit()
    Image.init()
    return [name for name in Image.ID if name not in _NEED_OTHER_PROGRAMS]


@functools.cache
def suffixes() -> set[str]:
    """The endings of the names of files in those formats."""
    return {suffix for suffix, name in Image.registered_extensions().items() if name in formats()}


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The image in a file. Any fault in reading it is a ValueError that names the file."""
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and garbles one that is turned.
        with path.open("rb") as stream, Image.open(stream, formats=formats()) as picture:
            yield picture
    except Image.UnidentifiedImageError:
        raise ValueError(
            f"{path} cannot be read as an image. Convert it to a format that Pillow opens, such "
            "as PNG, or move it out of its class's folder."
        ) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image: {error}") from None


def header(path: Path) -> Header:
    """The header of a file, which must hold one image. Its pixels are read only if it is turned."""
    with opened(path) as picture:
        return header_of(picture)


def header_of(picture: Image.Image) -> Header:
    """The header of a file that is open."""
    has_frames = getattr(picture, "is_animated", False)
    if has_frames and picture.format not in _FIRST_FRAME_IS_THE_PICTURE:
        raise ValueError("it has several frames. Save each that you want as a file of its own.")
    upright = ImageOps.exif_transpose(picture) if _is_turned(picture) else picture
    return Header(_channels(picture), upright.size, has_sixteen_bits(picture))


def _is_turned(picture: Image.Image) -> bool:
    if picture.format == "PNG" and "exif" not in picture.info:  # asking would decode it all
        return False
    return picture.getexif().get(ExifTags.Base.Orientation, 1) != 1


def _channels(picture: Image.Image) -> int:
    return 1 if Image.getmodebase(picture.mode) == "L" else 3


def has_sixteen_bits(picture: Image.Image) -> bool:
    """Whether white is 65,535."""
    return picture.mode.startswith("I")


def pixels(picture: Image.Image, size: Size | None = None, *, crop: bool = False) -> Tensor:
    """Grey or RGB ``(channels, height, width)``: upright, on white, and with all its depth.

    Args:
        picture: An image in any of Pillow's modes.
        size: The size to stretch it to, bilinearly.
        crop: Whether to keep its proportions, and so take only the centre that fits the size.
    """
    upright = ImageOps.exif_transpose(picture)
    is_deep = has_sixteen_bits(upright) or upright.mode == "F"
    plain = _as_floats(upright) if is_deep else _as_bytes(upright)
    if size is not None and size != plain.size:
        plain = ImageOps.fit(plain, size, _BILINEAR) if crop else plain.resize(size, _BILINEAR)
    channels_last = np.atleast_3d(np.asarray(plain))
    return as_images(channels_last[None], channel_axis=-1)[0].clamp(max=1)


def _as_floats(picture: Image.Image) -> Image.Image:
    """A deep grey image from 0 to 1. Pillow's own conversion would clip it at 255."""
    values = np.asarray(picture)
    white = 65535 if has_sixteen_bits(picture) else 1
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"its values run from {values.min():g} to {values.max():g}. Scale them to lie from 0 "
            f"to {white}."
        )
    opaque = np.where(values == picture.info.get("transparency"), white, values)
    return Image.fromarray(opaque.astype(np.float32) / np.float32(white))


def _as_bytes(picture: Image.Image) -> Image.Image:
    """A grey or RGB image of 8 bits, with white behind whatever is transparent."""
    mode = "L" if _channels(picture) == 1 else "RGB"
    if picture.has_transparency_data:
        page = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(page, picture.convert("RGBA"))
    return picture.convert(mode)
