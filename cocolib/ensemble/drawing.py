"""Draw networks from a factory, and tell whether they are really random."""

import contextlib
import enum
import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from cocolib.core.contract.copying import reachable, snapshot
from cocolib.core.contract.networks import batch_norms
from cocolib.core.garbage import not_collected
from cocolib.core.seeds import reseed, seeded

Factory = Callable[[], nn.Module]


class PrivateNetworks(tuple[nn.Module, ...]):
    """Networks in evaluation mode that nothing else refers to, so that they need no copy."""


class Origin(enum.Enum):
    """Where the weights of a factory's networks come from."""

    RANDOM = enum.auto()
    PARTLY_TRAINED = enum.auto()  # such as a pretrained backbone under a new head
    FIXED = enum.auto()  # every call gives the same weights


def draw(factory: Factory, indices: range, seed: int) -> PrivateNetworks:
    """The factory's networks with these indices. Each depends only on the seed and its index."""
    needs_copy = not _is_built_in(factory)
    networks = []
    reseeds = False
    # What a user's factory made becomes garbage once it is copied, and may be large.
    with seeded(seed), contextlib.nullcontext() if needs_copy else not_collected():
        for index in indices:
            our_seed = reseed(seed, "network", index)
            network = _on_cpu(factory)
            reseeds = reseeds or torch.initial_seed() != our_seed
            if needs_copy:
                network = snapshot(network)
            elif network.training:  # most built-in networks start in evaluation mode
                network.eval()
            networks.append(network)
    if reseeds and len(networks) > 1 and origin_of(networks[0], networks[1]) is Origin.FIXED:
        raise ValueError(
            f"the factory sets a seed, so all {len(networks)} networks have the same weights. "
            "Take the seed out of it, or ask for one network."
        )
    return PrivateNetworks(networks)


def _on_cpu(factory: Factory) -> nn.Module:
    """Call a factory with the CPU as the default device. Setting that slows every operation."""
    if torch.empty(0).is_cpu:
        return factory()
    with torch.device("cpu"):
        return factory()


def _is_built_in(factory: Factory) -> bool:
    """Whether it is one of the library's architectures, which make every part of a network anew.

    Any other factory may hand out a part that it keeps, or keep the network that it returns.
    """
    if isinstance(factory, functools.partial):
        arguments = [*factory.args, *factory.keywords.values()]
        return _is_built_in(factory.func) and all(map(_is_plain, arguments))
    is_definition = hasattr(factory, "__qualname__") and not hasattr(factory, "__wrapped__")
    return is_definition and str(factory.__module__).startswith("cocolib.models.")


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | None)


def origin_of(first: nn.Module, second: nn.Module) -> Origin:
    """What two networks from one factory show about its weights."""
    if all(map(_equal, _tensors(first), _tensors(second))):
        return Origin.FIXED
    pairs = zip(first.parameters(), second.parameters(), strict=False)
    repeated = [weight for weight, other in pairs if _equal(weight, other)]
    # Gains and biases often start at a constant, so only a varied matrix is a sign of training.
    matrices = [weight for weight in repeated if weight.ndim > 1 and weight.numel()]
    if has_trained_parts(first) or any(weight.min() < weight.max() for weight in matrices):
        return Origin.PARTLY_TRAINED
    return Origin.RANDOM


def _tensors(network: nn.Module) -> list[Tensor]:
    """All that a network holds. Packed weights, as in a quantised one, show only in its state."""
    held = reachable([network, network.state_dict()])
    return [value for value in held if isinstance(value, Tensor)]


def _equal(first: Tensor, second: Tensor) -> bool:
    if is_lazy(first) or is_lazy(second):
        return False
    return torch.equal(first.cpu().to_dense(), second.cpu().to_dense())


def has_trained_parts(network: nn.Module) -> bool:
    """Whether some of a network's weights are frozen, or a batch norm of its has seen data."""
    if not all(weight.requires_grad for weight in network.parameters()):
        return True
    return any(norm.num_batches_tracked for norm in batch_norms(network))
