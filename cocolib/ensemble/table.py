"""The signs of an ensemble on a pool of inputs, each computed when it is first asked for."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cocolib.core.checks import count

_UNKNOWN = 0


class SignTable:
    """A row for each network, and a column for each input of the pool.

    Args:
        evaluate: Takes the indices of networks and some inputs, and gives their signs as int8.
        networks: The number of networks.
        inputs: The pool.
    """

    def __init__(
        self, evaluate: Callable[[Tensor, Tensor], Tensor], networks: int, inputs: Tensor
    ) -> None:
        count(networks * len(inputs), "networks x images", most=2**32)
        self.inputs = inputs
        self._evaluate = evaluate
        self._signs = np.full((networks, len(inputs)), _UNKNOWN, dtype=np.int8)  # quick to index

    def signs(self, networks: Tensor, picks: Tensor) -> Tensor:
        """The signs, as int8, of the networks with these indices on the inputs with those."""
        rows = networks.numpy()
        distinct, places = np.unique(picks.numpy(), return_inverse=True)
        wanted = np.ix_(rows, distinct)
        self._fill(rows, distinct, self._signs[wanted] == _UNKNOWN)
        return torch.from_numpy(self._signs[wanted][:, places])

    def _fill(self, networks: np.ndarray, picks: np.ndarray, missing: np.ndarray) -> None:
        """Compute the missing signs. Networks that lack the same inputs run together."""
        rows_by_pattern: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(missing.any(1)).tolist():
            rows_by_pattern.setdefault(missing[row].tobytes(), []).append(row)
        for rows in rows_by_pattern.values():
            group = networks[rows]
            lacking = picks[missing[rows[0]]]
            inputs = self.inputs.index_select(0, torch.from_numpy(lacking))
            signs = self._evaluate(torch.from_numpy(group), inputs)
            self._signs[np.ix_(group, lacking)] = signs.numpy()

    def all_constant(self) -> bool:
        """Whether no network has given both classes so far."""
        return not (self._signs.min(1) * self._signs.max(1) < 0).any()
