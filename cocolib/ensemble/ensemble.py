"""A function space, stood in for by a finite set of networks."""

import copy
import hashlib
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cocolib.core.checks import choice, count
from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.calling import Convention
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.networks import check_factory
from cocolib.core.devices import measuring, resolve_device
from cocolib.core.seeds import GLOBAL_GENERATORS, generator
from cocolib.ensemble import balancing
from cocolib.ensemble.choice import BACKENDS, Choice
from cocolib.ensemble.drawing import Factory, Origin, PrivateNetworks, draw, origin_of
from cocolib.ensemble.evaluation import Evaluator, margins_of
from cocolib.ensemble.table import SignTable

BALANCING_INPUTS = 128
"""How many inputs of a pool the networks are balanced on."""

MOST_SIGNS = 2**30
"""The limit on networks x inputs in one call of `Ensemble.signs`: 4 GB in memory."""


class Ensemble:
    """Two-class networks, each a fixed function from inputs to +1 and -1.

    The sign is +1 where the second logit exceeds the first, or where a single logit is positive.
    The ensemble works on copies in evaluation mode, so the given networks never change. A chain of
    common layers is compiled, however its ``forward`` is written. Any other module runs in a loop.
    The weights are read when the first inputs come: for other weights, make a new ensemble.

    Args:
        networks: Modules that map a batch of inputs to logits or probabilities.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        outputs: For networks with more than two outputs, the two to compare.
        fit_batch_norm: Inputs to balance the copies on, once. Each batch norm is fitted to them. In
            a network with none, each layer's bias is moved or added so as to centre its outputs.
        centre_outputs: Whether `fit_batch_norm` also moves the last bias, until half of those
            inputs get each class. Without this most ResNets stay constant.
        backend: ``compiled``, ``torch`` or ``loop``. ``auto`` takes the first of them that applies.
        fast: False means ``backend="loop"``.
        seed: For lazy layers, which draw their weights when they first see inputs.

    >>> from cocolib.models import CNN
    >>> Ensemble.random(CNN, n=5, seed=0).signs(torch.rand(3, 1, 28, 28)).shape
    torch.Size([5, 3])
    """

    @measuring()
    def __init__(
        self,
        networks: Iterable[nn.Module],
        *,
        device: str | torch.device = "auto",
        outputs: tuple[int, int] | None = None,
        fit_batch_norm: Any = None,
        centre_outputs: bool = True,
        backend: str = "auto",
        fast: bool = True,
        seed: int = 0,
    ) -> None:
        self.device = resolve_device(device)
        wanted = choice("backend", backend, BACKENDS) if fast else "loop"
        evaluator = Evaluator(
            _private(networks), device=self.device, backend=wanted, pair=outputs, seed=seed
        )
        if fit_batch_norm is not None:
            inputs = as_inputs(fit_batch_norm, "fit_batch_norm")
            evaluator = _fitted(evaluator, inputs)
            if centre_outputs:
                evaluator = balancing.centre_outputs(evaluator, inputs)
        self._start(evaluator)
        self.is_drawn = False
        """Whether the networks come from `random`."""

    def _start(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._to_balance: Origin | None = None  # None if measures take the networks as they are
        self._balanced: tuple[object, Ensemble] | None = None
        self._table: tuple[object, SignTable] | None = None
        self.evaluations = 0
        """How many times a network has been applied to an input."""

    @classmethod
    @measuring()
    def random(
        cls, factory: Factory, n: int = 1000, *, seed: int = 0, balance: bool = True, **options: Any
    ) -> "Ensemble":
        """`n` fresh networks. The i-th depends only on `seed` and i.

        Most random deep networks give every input one class, and so look perfectly invariant. Each
        measure therefore balances them on its own pool first: see `balanced_on`. `signs` does not.

        Args:
            factory: A callable that makes a network.
            n: The number of networks.
            seed: Seeds the weights.
            balance: False lets measures take the networks as they are drawn, as the paper does.
            options: Those of the class. With `fit_batch_norm` the networks are balanced once, on
                those inputs, and no measure balances them again.
        """
        check_factory(factory, "For given networks use Ensemble([...]).")
        networks = draw(factory, range(count(n, "n", most=10**5)), seed)
        to_balance = balance and options.get("fit_batch_norm") is None
        origin = None
        if len(networks) > 1:
            origin = origin_of(networks[0], networks[1])
        elif to_balance:
            origin = origin_of(networks[0], draw(factory, range(1, 2), seed)[0])
        if origin is Origin.FIXED and len(networks) > 1:
            warnings.warn(
                f"All {len(networks)} networks have the same weights, so a measure is that of this "
                "one network, and not of its architecture. One copy would give the same sooner.",
                stacklevel=3,
            )
        space = cls(networks, seed=seed, **options)
        space.is_drawn = True
        if to_balance and origin is not Origin.FIXED:
            space._to_balance = origin
        return space

    @measuring()
    def balanced_on(self, images: Any) -> "Ensemble":
        """The ensemble that a measure uses for this pool. This one does not change.

        Copies of random networks are balanced on 128 inputs of the pool, as by `fit_batch_norm`.
        If a part of them is pretrained or frozen, only the last bias moves. Given networks are
        returned as they are, and so are those of a factory that always gives the same weights.

        >>> from cocolib import load_dataset, models
        >>> digits = load_dataset("mnist-sample").images[::40]
        >>> Ensemble.random(models.CNN, n=2).balanced_on(digits).signs(digits).sum(1).tolist()
        [0.0, 0.0]
        """
        if self._to_balance is None:
            return self
        pool = as_inputs(images)
        order = torch.randperm(len(pool), generator=generator(self._evaluator.seed, "balance"))
        sample = pool[order[:BALANCING_INPUTS]]
        key = _digest(sample)
        kept = self._balanced
        if kept is None or kept[0] != key:
            kept = key, self._balanced_copy(sample)
            self._balanced = kept
        return kept[1]

    def _balanced_copy(self, sample: Tensor) -> "Ensemble":
        with GLOBAL_GENERATORS:  # so that no other thread is calling the networks
            copies = [snapshot(network) for network in self.networks]
        evaluator = self._evaluator.renewed(copies)
        is_random = self._to_balance is Origin.RANDOM
        if is_random and len(sample) > 1 and all(map(balancing.can_fit_hidden_layers, copies)):
            evaluator = balancing.fit_hidden_layers(evaluator, sample)
        balanced = copy.copy(self)
        balanced._start(balancing.centre_outputs(evaluator, sample))
        return balanced

    @property
    def networks(self) -> tuple[nn.Module, ...]:
        """The ensemble's own copies of the networks."""
        return self._evaluator.networks

    def __len__(self) -> int:
        return len(self.networks)

    def __repr__(self) -> str:
        chosen = self._latest_choice()
        reasons = "".join(f"; {why}" for why in dict.fromkeys(chosen.why_not.values()))
        return f"Ensemble({len(self)} networks, {chosen.name} on {self.device}{reasons})"

    def _latest_choice(self) -> Choice:
        if self._evaluator.latest is not None:
            return self._evaluator.latest
        if self._balanced is not None:
            return self._balanced[1]._latest_choice()
        return self._evaluator.forecast()

    @property
    def backend(self) -> str:
        """The back end that ran the latest inputs. Before any, the one that is expected to."""
        return self._latest_choice().name

    @property
    def why_not(self) -> dict[str, str]:
        """For each back end that is faster than `backend`, why it is not used."""
        return self._latest_choice().why_not

    @property
    def batched(self) -> bool:
        """Whether `backend` is faster than the loop."""
        return self.backend != "loop"

    def signs(self, images: Any) -> Tensor:
        """Each network's class for each input: float32 ``(networks, inputs)`` on the CPU."""
        inputs = as_inputs(images)
        if len(self) * len(inputs) > MOST_SIGNS:
            raise ValueError(
                f"{len(self):,} networks on {len(inputs):,} inputs give more signs than the limit "
                f"of {MOST_SIGNS:,}. Ask for a part of the inputs at a time."
            )
        return self.evaluate(torch.arange(len(self)), inputs).float()

    def evaluate(self, networks: Tensor, inputs: Tensor) -> Tensor:
        """The signs, as int8, of the networks with these indices on inputs that are checked."""
        self.evaluations += len(networks) * len(inputs)
        return self._evaluator.signs(networks, inputs)

    def _evaluate_some(self, networks: Tensor, inputs: Tensor, needed: np.ndarray) -> np.ndarray:
        self.evaluations += int(needed.sum())
        return self._evaluator.some_signs(networks, inputs, needed)

    def convention(self, inputs: Tensor, index: int = 0) -> Convention:
        """How the network with this index takes such inputs, and what it gives."""
        return self._evaluator.convention(inputs, index)

    def channel_axis(self, images: Tensor, stated: int | None = None) -> int:
        """Which of the four axes of these images holds their channels: 1 or 3."""
        return self._evaluator.channel_axis(images, stated)

    def margins(self, logits: Tensor) -> Tensor:
        """What the sign is taken of, from logits whose axis 1 runs over the outputs."""
        return margins_of(logits, self._evaluator.pair)

    def table(self, inputs: Tensor) -> SignTable:
        """The signs on a pool of checked inputs. They are kept until another pool is asked for."""
        key = _digest(inputs)
        kept = self._table
        if kept is None or kept[0] != key:
            kept = key, SignTable(self._evaluate_some, len(self), inputs.clone())
            self._table = kept
        return kept[1]


def _private(networks: Iterable[nn.Module]) -> tuple[nn.Module, ...]:
    if isinstance(networks, PrivateNetworks):
        return tuple(networks)
    if isinstance(networks, nn.Module) and not isinstance(networks, nn.ModuleList):
        networks = [networks]
    copies = tuple(snapshot(network) for network in networks)
    if not copies:
        raise ValueError("an ensemble needs at least one network")
    return copies


def _fitted(evaluator: Evaluator, inputs: Tensor) -> Evaluator:
    for network in evaluator.networks:
        if not balancing.can_fit_hidden_layers(network):
            raise ValueError(
                f"fit_batch_norm: {type(network).__name__} has no batch norm, convolution or dense "
                "layer that can be changed. In the place of TorchScript, give the plain module."
            )
    return balancing.fit_hidden_layers(evaluator, inputs)


def _digest(inputs: Tensor) -> object:
    """Something that is equal for two tensors only if they are."""
    raw = inputs.contiguous().flatten().view(torch.uint8).numpy()
    return inputs.shape, inputs.dtype, hashlib.sha256(raw.data).digest()
