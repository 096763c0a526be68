"""A count of mistakes on fresh examples, and the hold-out bound that follows from it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cocolib.generalization.certificates.formulas import binomial


@dataclass(frozen=True)
class Tally:
    """The `mistakes` among `n` examples, and the `wrong_copies` among their `copies`."""

    mistakes: int
    n: int
    copies: int
    wrong_copies: int

    @classmethod
    def of(cls, is_wrong: Tensor, is_copy: Tensor, *, independent: bool) -> "Tally":
        """The tally of these examples. Among `independent` draws nothing counts as a copy."""
        if independent:
            is_copy = torch.zeros_like(is_copy)
        return cls(
            mistakes=int(is_wrong.sum()),
            n=len(is_wrong),
            copies=int(is_copy.sum()),
            wrong_copies=int((is_wrong & is_copy).sum()),
        )

    def bound(self, delta: float) -> float:
        """The larger of the bounds with and without the copies, which holds on either reading."""
        with_copies = binomial(self.mistakes, self.n, delta)
        without = binomial(self.mistakes - self.wrong_copies, self.n - self.copies, delta)
        return max(with_copies, without)
