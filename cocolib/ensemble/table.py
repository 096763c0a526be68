"""The signs of an ensemble on a pool of inputs, each computed when it is first asked for."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cocolib.core.checks import count
from cocolib.core.devices import measuring

_UNKNOWN = 0


class SignTable:
    """A row for each network, and a column for each input of the pool.

    Args:
        evaluate: Takes the indices of networks and some inputs, and gives their signs as int8.
        networks: The number of networks.
        inputs: The pool.
    """

    @measuring()
    def __init__(
        self, evaluate: Callable[[Tensor, Tensor], Tensor], networks: int, inputs: Tensor
    ) -> None:
        count(networks * len(inputs), "networks x images", most=2**32)
        self.inputs = inputs
        self._evaluate = evaluate
        self._signs = torch.full((networks, len(inputs)), _UNKNOWN, dtype=torch.int8)

    def signs(self, networks: Tensor, picks: Tensor) -> Tensor:
        """The signs, as int8, of the networks with these indices on the inputs with those."""
        distinct, places = picks.unique(return_inverse=True)
        signs = self._signs[networks[:, None], distinct]
        missing = (signs == _UNKNOWN).numpy()
        if missing.any():
            self._fill(networks, distinct, missing)
            signs = self._signs[networks[:, None], distinct]
        return signs[:, places]

    def _fill(self, networks: Tensor, picks: Tensor, missing: np.ndarray) -> None:
        """Compute the missing signs. Networks that lack the same inputs run together."""
        rows_by_pattern: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(missing.any(1)).tolist():
            rows_by_pattern.setdefault(missing[row].tobytes(), []).append(row)
        for rows in rows_by_pattern.values():
            group = networks[rows]
            lacking = picks[torch.from_numpy(missing[rows[0]])]
            self._signs[group[:, None], lacking] = self._evaluate(group, self.inputs[lacking])

    def all_constant(self) -> bool:
        """Whether no network has given both classes so far."""
        least, most = self._signs.aminmax(dim=1)
        return not bool((least * most < 0).any())
