"""Run networks on inputs a tile at a time, and reduce their logits to margins and signs.

Several threads may share an `Evaluator`. Whatever calls or changes the modules themselves holds
`GLOBAL_GENERATORS`, as the user's code may draw from those. It is the only lock, so no two threads
can wait for each other. The fast back ends run without it.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cocolib.core.contract.arrays import find_channel_axis
from cocolib.core.contract.calling import Convention, Layout, channel_axis_for
from cocolib.core.devices import measuring
from cocolib.core.seeds import GLOBAL_GENERATORS
from cocolib.core.threads import spread
from cocolib.ensemble.backends.loop import Loop
from cocolib.ensemble.backends.runner import blocks_of
from cocolib.ensemble.choice import Choice, Compiled, choose, forecast

OutputPair = tuple[int, int] | None
"""The outputs that stand for the classes -1 and +1. None serves for up to two outputs."""

_KINDS_KEPT = 2  # of input. For each, a back end holds its own copy of the weights.


def margins_of(logits: Tensor, pair: OutputPair) -> Tensor:
    """The logit of class +1 less that of class -1. The outputs lie along axis 1.

    >>> margins_of(torch.tensor([[1.0, 5.0, 3.0]]), (2, 0)).tolist()
    [-2.0]
    """
    width = logits.shape[1]
    if pair is None and width > 2:
        raise ValueError(
            f"the networks have {width} outputs, and a sign compares two. "
            "Say which, as in outputs=(3, 7), or `outputs: [3, 7]` in a sweep. "
            "For all the classes of one network, use consistency."
        )
    if pair is None:
        return logits[:, 0] if width == 1 else logits[:, 1] - logits[:, 0]
    valid = set(pair) & set(range(width))
    if len(pair) != 2 or len(valid) != 2:
        raise ValueError(f"outputs must be two different indices below {width}; got {pair}")
    return logits[:, pair[1]] - logits[:, pair[0]]


class Evaluator:
    """Networks on a device, with a back end for each kind of input: its shape and its type.

    A back end reads the weights once. After a change of weights, make a new evaluator.
    """

    def __init__(
        self,
        networks: Sequence[nn.Module],
        *,
        device: torch.device,
        backend: str,
        pair: OutputPair,
        seed: int,
    ) -> None:
        self.networks = tuple(networks)
        self.device = device
        self.backend = backend
        self.pair = pair
        self.seed = seed
        self.latest: Choice | None = None
        self._choices: dict[tuple[torch.Size, torch.dtype], Choice] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Compiled code has addresses in this process.
        return vars(self) | {"latest": None, "_choices": {}}

    def renewed(self, networks: Sequence[nn.Module]) -> "Evaluator":
        """An evaluator with the same settings, for other networks or changed weights."""
        return Evaluator(
            networks, device=self.device, backend=self.backend, pair=self.pair, seed=self.seed
        )

    def loop(self, inputs: Tensor) -> Loop:
        """The loop for such inputs. It knows each network's convention."""
        return Loop(self.networks, inputs, self.device, self.seed)

    def forecast(self) -> Choice:
        """The back end that is expected to run, before any inputs are known."""
        with GLOBAL_GENERATORS:
            return forecast(self.networks, self.backend, self.device)

    def choice(self, inputs: Tensor) -> Choice:
        """The back end for inputs of this kind."""
        kind = inputs.shape[1:], inputs.dtype
        chosen = self._choices.get(kind)
        if chosen is None:
            with GLOBAL_GENERATORS, measuring():
                chosen = self._choices.get(kind) or choose(self.loop(inputs), self.backend)
                newest_last = list((self._choices | {kind: chosen}).items())
                self._choices = dict(newest_last[-_KINDS_KEPT:])
        self.latest = chosen
        return chosen

    def convention(self, inputs: Tensor, index: int = 0) -> Convention:
        """How the network with this index takes such inputs, and what it gives."""
        return self.choice(inputs).runner.convention(index)

    def channel_axis(self, images: Tensor, stated: int | None) -> int:
        """Which of the four axes of these images holds their channels: 1 or 3."""
        convention = self.convention(images)
        if convention.layout is Layout.CHANNELS_TO_FRONT:
            return find_channel_axis(images.shape, stated)
        prepared = convention.prepare(images[[0, -1]])
        with GLOBAL_GENERATORS:
            return channel_axis_for(self.networks[0].cpu(), prepared, stated)

    def margins(self, inputs: Tensor) -> Tensor:
        """Every network's margins, as float64 shaped (networks, inputs)."""
        everyone = torch.arange(len(self.networks))
        return self._tiled(everyone, inputs, np.float64, lambda margins: margins)

    def signs(self, networks: Tensor, inputs: Tensor) -> Tensor:
        """The signs of the networks with these indices, as int8 shaped (networks, inputs)."""
        return self._tiled(networks, inputs, np.int8, _signs_of)

    def some_signs(self, networks: Tensor, inputs: Tensor, needed: np.ndarray) -> np.ndarray:
        """``signs(networks, inputs)[needed]``, without computing the others."""
        blocks = blocks_of(needed)
        runner = self.choice(inputs).runner
        tiling = runner.tiling(len(networks), len(inputs))
        is_one_tile = len(networks) <= tiling.networks and len(inputs) <= tiling.inputs
        if isinstance(runner, Compiled) and is_one_tile:
            margins = margins_of(runner.logits(inputs, networks, blocks), self.pair)
            return _signs_of(_checked(margins.numpy()[needed]))
        signs = np.zeros(needed.shape, dtype=np.int8)
        for rows, columns in blocks:
            signs[np.ix_(rows, columns)] = self.signs(networks[rows], inputs[columns]).numpy()
        return signs[needed]

    @measuring()
    def _tiled(
        self,
        networks: Tensor,
        inputs: Tensor,
        dtype: type,
        finish: Callable[[np.ndarray], np.ndarray],
    ) -> Tensor:
        """What `finish` makes of the margins, of which only a tile is held at once."""
        results: np.ndarray = np.empty((len(networks), len(inputs)), dtype)
        if not results.size:
            return torch.from_numpy(results)
        runner = self.choice(inputs).runner
        tiling = runner.tiling(len(networks), len(inputs))

        def fill(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            logits = runner.logits(inputs[columns], networks[rows])
            margins = margins_of(logits, self.pair).cpu().double()
            results[rows, columns] = finish(_checked(margins.numpy()))

        row_slices = _slices(len(networks), tiling.networks)
        column_slices = _slices(len(inputs), tiling.inputs)
        spread(fill, list(itertools.product(row_slices, column_slices)), threads=tiling.threads)
        return torch.from_numpy(results)


def _checked(margins: np.ndarray) -> np.ndarray:
    if np.isnan(margins).any():
        raise ValueError("a network returned NaN, which has no sign. Check its weights.")
    return margins


def _signs_of(margins: np.ndarray) -> np.ndarray:
    return np.where(margins > 0, np.int8(1), np.int8(-1))


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
