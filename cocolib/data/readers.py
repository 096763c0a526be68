"""What the readers of archives, folders and objects share: their result, and a limit on size."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cocolib.data.classes import Classes

MOST_VALUES = 2**30
"""The limit on images x channels x height x width: 4 GB in memory."""

NEARLY_BLACK = 0.1
"""The share of white below which a data set's brightest pixel casts doubt on its scale."""

STREAMING = (
    "Or do not load it: holdout_bound, disagreement_bound, consistency, diagnose and the report "
    "read a folder, a Dataset or a DataLoader of any size, a batch at a time."
)


class MissingSplit(ValueError):
    """The data set has no test split. One that is there but cannot be read is another error."""


@dataclass(frozen=True)
class Examples:
    """One split as a reader found it, before its pixels are scaled and its classes numbered."""

    images: Any
    labels: Any
    classes: Classes = None
    """What the source itself says of its classes."""
    training_labels: Any = None
    """The labels of the training split, if this is another. Their names set the numbering."""
    channel_axis: int | None = None
    """Where the channels are, if the reader knows."""
    sixteen_bits: bool = False
    """Whether the reader scaled the images from 16 bits."""


def check_size(shape: Sequence[int], what: object, advice: str = "") -> None:
    """Refuse images of this shape if they are too many to hold in memory."""
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(
            f"{what} has {' x '.join(map(str, shape))} pixel values, and the limit is "
            f"{MOST_VALUES:,}. Use fewer or smaller images. {advice}".strip()
        )


def check_brightness(brightest: float, sixteen_bits: bool) -> None:
    """Refuse whole numbers whose white may not be their type's: 12 bits in 16, or 1 bit in 8."""
    if not 0 < brightest < NEARLY_BLACK:
        return
    found = f"the brightest pixel is {brightest:.2g} of white"
    white = 65535 if sixteen_bits else 255
    is_mask = math.isclose(255 * brightest, 1, abs_tol=1e-5)
    if sixteen_bits or is_mask:
        raise ValueError(
            f"{found}: {round(brightest * white):,} of {white:,}. If white is a lower number, the "
            "images would be read too dark. Divide them by their own white, and give the floats."
        )
    warnings.warn(f"The images are read as they are, though {found}.", stacklevel=4)


def is_hidden(path: Path) -> bool:
    """Whether a file or folder is one that systems and tools keep for themselves."""
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__", "@eaDir")


def files(root: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files below a folder, in order and through links, less those that are hidden."""
    real = root.resolve()
    if real in above:  # a link back to a folder that is being read
        return
    for path in sorted(root.iterdir()):
        if is_hidden(path):
            continue
        if path.is_dir():
            yield from files(path, (*above, real))
        else:
            yield path
