"""The examples that `certify` picks from, in an order that ignores where each one stood."""

import hashlib
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.labels import class_numbers
from cocolib.core.seeds import derive
from cocolib.generalization.certificates.copies import input_keys


@dataclass(frozen=True)
class Sample:
    """Labelled examples as they were given. An example's *place* is its position in `order`."""

    images: Tensor
    labels: Tensor
    order: Tensor
    """The indices, sorted by a seeded hash of each example's content. Only copies can tie."""
    is_copy: Tensor
    """For each place, whether its example is the same as the one before it."""
    digest: str

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(cls, images: Any, labels: Any, *, seed: int = 0) -> "Sample":
        """Nothing is rescaled or renumbered, since that would let one example change another."""
        inputs = as_inputs(images)
        classes = class_numbers(labels, len(inputs))
        rows = inputs.contiguous().flatten().view(torch.uint8).view(len(inputs), -1).numpy()
        salt = derive(seed, "order")
        hashes = [
            hashlib.sha256(f"{salt}/{label}/".encode() + row.tobytes()).digest()
            for row, label in zip(rows, classes.tolist(), strict=True)
        ]
        order = sorted(range(len(hashes)), key=hashes.__getitem__)
        in_order = [hashes[index] for index in order]
        is_copy = [place > 0 and own == in_order[place - 1] for place, own in enumerate(in_order)]
        digest = hashlib.sha256(b"".join(in_order)).hexdigest()[:16]
        return cls(inputs, classes, torch.tensor(order), torch.tensor(is_copy), digest)

    def at(self, places: Tensor | list[int]) -> tuple[Tensor, Tensor]:
        """Copies of the inputs and labels at these places."""
        indices = self.order[places]
        return self.images[indices], self.labels[indices]

    def to_rehearse(self, examples: Any, *, seed: int) -> "Sample":
        """Other examples, checked to be like these in form, and to be none of these."""
        if not isinstance(examples, list | tuple) or len(examples) != 2:
            raise ValueError("rehearse must be a pair, as in rehearse=(images, labels)")
        images = as_inputs(examples[0])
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
        other = Sample.of(images.to(self.images.dtype), examples[1], seed=seed)
        shared = int(torch.isin(input_keys(other.images), input_keys(self.images)).sum())
        if shared:
            raise ValueError(
                f"{shared} of the examples to rehearse are in the sample. The bound does not count "
                "them, so they must come from elsewhere. Removing these would not do, since the "
                "rest would then depend on the sample."
            )
        return other
