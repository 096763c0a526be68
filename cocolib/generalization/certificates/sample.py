"""Labelled examples as they were given, and an order that ignores where each one stood."""

import hashlib
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cocolib.core.checks import as_tensor
from cocolib.core.seeds import derive


@dataclass(frozen=True)
class Sample:
    """`order` sorts the examples by a seeded hash of their content, so only copies can tie."""

    images: Tensor
    labels: Tensor
    order: Tensor
    digest: str
    keys: frozenset[bytes]

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(cls, images: Any, labels: Any, *, seed: int = 0, counted: bool = True) -> "Sample":
        """Nothing is rescaled or renumbered, since that would let one example change another."""
        x, y = _checked(as_tensor(images, "images"), as_tensor(labels, "labels"))
        rows = x.contiguous().flatten().view(torch.uint8).view(len(x), -1).numpy()
        salt = derive(seed, "order")
        keys = [
            hashlib.sha256(f"{salt}/{label}/".encode() + row.tobytes()).digest()
            for row, label in zip(rows, y.tolist(), strict=True)
        ]
        if counted and (copies := len(keys) - len(set(keys))):
            warnings.warn(
                f"{copies} of the {len(keys)} examples are copies of others. The bound holds if "
                "independent draws gave them, and not if the data was repeated or resampled.",
                stacklevel=3,
            )
        order = sorted(range(len(keys)), key=keys.__getitem__)
        digest = hashlib.sha256(b"".join(keys[index] for index in order)).hexdigest()
        return cls(x, y, torch.tensor(order), digest[:16], frozenset(keys))

    def apart(self, examples: Any, *, seed: int) -> "Sample":
        """Other examples to rehearse, like these in form, of which none may be among these."""
        if not isinstance(examples, list | tuple) or len(examples) != 2:
            raise ValueError("rehearse must be a pair, as in rehearse=(images, labels)")
        images = as_tensor(examples[0], "images")
        if images.is_floating_point() != self.images.is_floating_point():
            raise ValueError(
                f"the examples to rehearse are {images.dtype}, and the sample's "
                f"{self.images.dtype}. Give both on one scale."
            )
        if images.shape[1:] != self.images.shape[1:]:
            raise ValueError(
                f"the examples to rehearse are shaped {tuple(images.shape[1:])}, "
                f"and the sample's {tuple(self.images.shape[1:])}"
            )
        other = Sample.of(images.to(self.images.dtype), examples[1], seed=seed, counted=False)
        if shared := len(self.keys & other.keys):
            raise ValueError(
                f"{shared} of the examples to rehearse are in the sample. The bound does not count "
                "them, so they must come from elsewhere. Removing these would not do, since the "
                "rest would then depend on the sample."
            )
        return other


def _checked(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    if x.dim() == 0 or x.numel() == 0:
        raise ValueError(f"the sample is empty: images has the shape {tuple(x.shape)}")
    if y.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(f"expected one label for each of {len(x)} images; got {tuple(y.shape)}")
    if x.is_floating_point() and not all(extreme.isfinite() for extreme in x.aminmax()):
        raise ValueError("images hold NaN or infinite values")
    whole = y.long()
    if len(odd := y[(whole != y) | (whole < 0)]):
        raise ValueError(f"labels must number the network's outputs from 0; got {odd[0].item()}")
    return x, whole.flatten()
