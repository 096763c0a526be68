"""The guarantee that picking gives."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.labels import class_numbers
from cocolib.generalization.certificates.copies import input_keys, is_repeat
from cocolib.generalization.certificates.formulas import compression
from cocolib.generalization.certificates.guarantee import Guarantee, copies_line
from cocolib.generalization.certificates.scoring import Predictor


def picking_bound(k: int, n: int, delta: float, *, copies: int, wrong_copies: int) -> float:
    """The larger of the bounds with and without the copies. `wrong_copies` of those are in k."""
    with_copies = compression(k, n, delta)
    if not copies:
        return with_copies
    return max(with_copies, compression(k - wrong_copies, n - copies, delta))


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Guarantee):
    """A `model`, on the CPU in evaluation mode, and the `bound` on its true error.

    `picked` are the indices of the examples that it was trained on, in the order of picking, and
    `missed` those of its errors among the rest. It is the network of this `round`, and δ was
    divided among `choices` of round and recipe. `history` has a dictionary for each round, with
    the numbers ``picked`` and ``missed`` and the ``bound``. The last two are None for a round that
    could not be chosen. It was also trained on `rehearsed` examples from outside the sample.
    `copies` of the examples repeat another, and were not said to be independent draws. The factory
    gave `pretrained` tensors of weights that are the same for every seed.
    """

    model: nn.Module
    bound: float
    picked: Tensor
    missed: Tensor
    history: list[dict[str, Any]]
    round: int
    n: int
    delta: float
    choices: int
    rehearsed: int
    copies: int
    pretrained: int
    _keys: Tensor = field(compare=False)

    def _details(self) -> list[str]:
        paid = f", and pays for {self.choices:,} choices" if self.choices > 1 else ""
        lines = [
            f"Of {self.n:,} examples the network was trained on {len(self.picked):,}, "
            f"and gets {len(self.missed):,} of the others wrong.",
            *copies_line(self.copies, "so the bound is one that also holds without them"),
            f"It is that of round {self.round} of {len(self.history)}{paid}.",
        ]
        if self.rehearsed:
            lines.append(f"The {self.rehearsed:,} rehearsed examples are part of the recipe.")
        if self.pretrained:
            lines.append("Its pretrained weights must have been learnt from other data.")
        return [
            *lines,
            "This assumes that the examples are independent draws from the distribution of",
            "interest, and that the factory and the recipes were fixed without looking at them.",
        ]

    def _recomputed(self, images: Any, labels: Any, device: str | torch.device) -> float:
        inputs = as_inputs(images)
        classes = class_numbers(labels, len(inputs))
        self._check_keys(input_keys(inputs))
        in_compression = Predictor(self.model, inputs, device).is_wrong(inputs, classes)
        in_compression[self.picked] = True
        is_copy = is_repeat(self._keys, classes) & bool(self.copies)
        return picking_bound(
            int(in_compression.sum()),
            len(inputs),
            self.delta / self.choices,
            copies=int(is_copy.sum()),
            wrong_copies=int((in_compression & is_copy).sum()),
        )
