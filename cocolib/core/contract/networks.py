"""What a network and its factory must be, and which parts of a network are frozen."""

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parameter import is_lazy


def check_network(network: object) -> None:
    """Refuse anything but an ``nn.Module``."""
    if not isinstance(network, nn.Module):
        raise ValueError(f"a network must be an nn.Module; got a {type(network).__name__}")


def check_factory(factory: object, otherwise: str = "") -> None:
    """Refuse a network in the place of what makes one, and say what to do with it `otherwise`."""
    if isinstance(factory, nn.Module) or not callable(factory):
        raise ValueError(
            "expected a callable that makes a network, such as CNN or lambda: Net(8); "
            f"got a {type(factory).__name__}. {otherwise}".strip()
        )


def precisions(network: nn.Module) -> list[torch.dtype]:
    """The floating-point types of a network's parameters, each once. With none, float32."""
    found = [weight.dtype for weight in network.parameters() if weight.is_floating_point()]
    return list(dict.fromkeys(found)) or [torch.float32]


def batch_norms(network: nn.Module) -> list[_BatchNorm]:
    """The network's batch norm layers, of any number of axes."""
    return [module for module in network.modules() if isinstance(module, _BatchNorm)]


def has_lazy_layers(network: nn.Module) -> bool:
    """Whether some weights will be drawn only when the network first sees an input."""
    return any(is_lazy(tensor) for tensor in (*network.parameters(), *network.buffers()))


def refresh(network: nn.Module) -> None:
    """After a change of weights, let layers that cache their filters make new ones."""
    network.train()
    network.eval()


def start_training(network: nn.Module) -> None:
    """Put a network in training mode, except for its frozen parts.

    A part is frozen if it has parameters and none of them takes gradients. It stays in evaluation
    mode, so that its batch norm keeps its statistics and its dropout is off.
    """
    network.train()
    for module in network.modules():
        parameters = list(module.parameters())
        if parameters and not any(parameter.requires_grad for parameter in parameters):
            module.eval()
