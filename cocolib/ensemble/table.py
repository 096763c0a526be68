"""The signs of an ensemble on a pool of inputs, each computed when it is first asked for."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cocolib.core.checks import count

_UNKNOWN = 0
_Evaluate = Callable[[Tensor, Tensor, np.ndarray], np.ndarray]


class SignTable:
    """A row for each network, and a column for each input of the pool.

    Args:
        evaluate: Takes the indices of networks, some inputs and a mask over both. It gives the
            signs under the mask.
        networks: The number of networks.
        inputs: The pool.
    """

    def __init__(self, evaluate: _Evaluate, networks: int, inputs: Tensor) -> None:
        count(networks * len(inputs), "networks x images", most=2**32)
        self.inputs = inputs
        self._evaluate = evaluate
        self._signs = np.full((networks, len(inputs)), _UNKNOWN, dtype=np.int8)  # quick to index

    def signs(self, networks: Tensor, picks: Tensor) -> Tensor:
        """The signs, as int8, of the networks with these indices on the inputs with those."""
        rows = networks.numpy()
        distinct, places = np.unique(picks.numpy(), return_inverse=True)
        signs = self._signs[rows[:, None], distinct]
        missing = signs == _UNKNOWN
        if missing.any():
            signs[missing] = self._computed(rows, distinct, missing)
            self._signs[rows[:, None], distinct] = signs
        return torch.from_numpy(signs[:, places])

    def _computed(self, networks: np.ndarray, picks: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """The missing signs, from only those inputs that some network lacks."""
        lacking = missing.any(0)
        inputs = self.inputs.index_select(0, torch.from_numpy(picks[lacking]))
        return self._evaluate(torch.from_numpy(networks), inputs, missing[:, lacking])

    def all_constant(self) -> bool:
        """Whether no network has given both classes so far."""
        return not (self._signs.min(1) * self._signs.max(1) < 0).any()
