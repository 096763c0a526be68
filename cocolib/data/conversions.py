"""Turn STL-10 and CIFAR-10, as they are published, into the arrays that the data folder keeps."""

import hashlib
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from cocolib.data import named
from cocolib.data.datasets import load_dataset

Arrays = dict[str, np.ndarray]
"""The bytes of ``train_images``, ``train_labels``, ``test_images`` and ``test_labels``."""

CIFAR10_SHA256 = {
    "train": "e47348e92e1b30ac0f7c8442987cf05d07f7556eaf7a09b8fae52543df7266c6",
    "test": "c601bf85e16d3df5ce4a9a274bdaa4475e7a92eb0939ca63c602ccc780548819",
}
"""Digests of each split's labels and pixels in our order, which show that a folder has them all."""

_CIFAR10_RECORD = 1 + 3 * 32 * 32  # a label, and then the red, green and blue planes


def _members(archive: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """The names and contents of some files in a tar archive. Nothing is unpacked to disk."""
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            name = Path(member.name).name
            file = members.extractfile(member) if wanted(name) else None
            if file is not None:
                yield name, file.read()


def shrink_stl10(records: bytes) -> np.ndarray:
    """STL-10's 96x96 column-major records as uint8 ``(n, 28, 28, 3)``, resized bilinearly."""
    images = np.frombuffer(records, np.uint8).reshape(-1, 3, 96, 96).transpose(0, 3, 2, 1)
    small = (Image.fromarray(image).resize((28, 28), Image.Resampling.BILINEAR) for image in images)
    return np.stack([np.asarray(image) for image in small])


def stl10_from_archive(archive: Path) -> Arrays:
    """The labelled images of ``stl10_binary.tar.gz``, whose labels start at 1."""
    arrays = {}
    for name, content in _members(archive, lambda name: name.startswith(("train_", "test_"))):
        split, _, part = name.partition("_")
        if part == "X.bin":
            arrays[f"{split}_images"] = shrink_stl10(content)
        elif part == "y.bin":
            arrays[f"{split}_labels"] = np.frombuffer(content, np.uint8) - 1
    return arrays


def cifar10_from_archive(archive: Path) -> Arrays:
    """The images of ``cifar-10-binary.tar.gz``."""
    contents = {"train": b"", "test": b""}
    for name, content in _members(archive, lambda name: name.endswith(".bin")):
        split = "test" if name == "test_batch.bin" else "train"
        contents[split] += content
    arrays: Arrays = {}
    for split, content in contents.items():
        records = np.frombuffer(content, np.uint8).reshape(-1, _CIFAR10_RECORD)
        arrays |= _cifar10_arrays(split, _in_order_of_content(records))
    return arrays


def cifar10_from_folder(folder: Path) -> Arrays:
    """The images in ``train/CLASS`` and ``test/CLASS``, which must be exactly CIFAR-10's."""
    arrays: Arrays = {}
    for split, digest in CIFAR10_SHA256.items():
        data = load_dataset(folder, split=split, classes=named.CLASSES["cifar10"])
        pixels = data.images.mul_(255).round_().flatten(1)
        records = torch.cat([data.labels[:, None].byte(), pixels.byte()], 1).numpy()
        ordered = _in_order_of_content(records)
        if hashlib.sha256(ordered.tobytes()).hexdigest() != digest:
            raise ValueError(
                f"the {len(data):,} {split} images in {folder} are not exactly CIFAR-10's. A copy "
                "must be complete and lossless, so JPEG will not do. Move the folder away to "
                "download the data set instead."
            )
        arrays |= _cifar10_arrays(split, ordered)
    return arrays


def _in_order_of_content(records: np.ndarray) -> np.ndarray:
    """Records sorted by their digests. So every source gives one order, with the classes mixed."""
    digests = [hashlib.sha256(record.tobytes()).digest() for record in records]
    return records[sorted(range(len(records)), key=digests.__getitem__)]


def _cifar10_arrays(split: str, records: np.ndarray) -> Arrays:
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return {f"{split}_images": np.ascontiguousarray(images), f"{split}_labels": records[:, 0]}
