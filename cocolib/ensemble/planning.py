"""Find the plan of some networks, by calling each on a `StandIn` for its inputs.

This sees only chains of common layers, but takes half a millisecond for a network, and a cell of
Table 1 has a thousand. The norm bound's tracer follows any graph, and takes over ten times as long.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from cocolib.core.garbage import not_collected
from cocolib.ensemble.plan import Plan, Shape, Step, Unsupported
from cocolib.ensemble.stand_in import Recording, StandIn

_USUAL_IMAGE = 1, 28, 28
_KNOWN_PACKAGES = "torch.nn.modules.", "cocolib.models."


@not_collected()
def plan_of(networks: Sequence[nn.Module], input_shape: Sequence[int] | None) -> Plan:
    """The plan for inputs of this shape, or `Unsupported`. With no shape it is a forecast.

    >>> from cocolib.models import MLP
    >>> [step.kind for step in plan_of([MLP()], (1, 28, 28)).steps][:5]
    ['flatten', 'convolution', 'affine', 'norm', 'relu']
    """
    return Plan.stack(*chains(networks, input_shape))


@torch.no_grad()
def chains(
    networks: Sequence[nn.Module], input_shape: Sequence[int] | None
) -> tuple[Shape, list[list[Step]]]:
    """The shape of an input in a plan, and each network's steps, which hold its own tensors."""
    guessed = input_shape is None
    given = _USUAL_IMAGE if input_shape is None else tuple(input_shape)
    if not 1 <= len(given) <= 3:
        raise Unsupported(f"the inputs have {len(given) + 1} axes")
    channels, height, width = (*given, 1, 1)[:3]
    shape = channels, 1, height, width
    try:
        return shape, [_chain(network, shape, len(given) + 1, guessed) for network in networks]
    except Unsupported as error:
        raise Unsupported(f"the network {error}") from None


def runs_own_code(network: nn.Module) -> bool:
    """Whether any part of a network is other than a layer of PyTorch's or of this library's."""
    return any(
        "forward" in vars(module) or not type(module).__module__.startswith(_KNOWN_PACKAGES)
        for module in network.modules()
    )


def _chain(network: nn.Module, shape: Shape, ndim: int, guessed: bool) -> list[Step]:
    modules = list(network.modules())
    _check_plain_calls(modules)
    recording = Recording(guessed)
    generator_state = torch.get_rng_state()
    try:
        with _restored(modules):
            returned = network(StandIn(recording, shape, ndim))
    except Unsupported as error:
        recording.faults.append(str(error))
    except Exception as error:  # the user's code may fail on a stand-in in any way
        recording.faults.append(f"raises {error!r:.120}")
    if recording.faults:
        raise Unsupported(recording.faults[0])
    if not torch.equal(generator_state, torch.get_rng_state()):
        raise Unsupported("draws random numbers")
    _unwrapped(returned).finish()
    return recording.steps


def _check_plain_calls(modules: list[nn.Module]) -> None:
    """Refuse modules whose call does more than their ``forward``."""
    torch_module = nn.modules.module
    global_hooks = torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks
    for module in modules:
        if global_hooks or module._forward_hooks or module._forward_pre_hooks:
            raise Unsupported("has a hook")
        if "_orig_mod" in module._modules or module._compiled_call_impl:
            raise Unsupported("has been through torch.compile")


@contextlib.contextmanager
def _restored(modules: list[nn.Module]) -> Iterator[None]:
    """Undo what ``forward`` stores on its modules, which may be the stand-in or made from it."""
    namespaces: list[dict[str, Any]] = []
    for module in modules:
        namespaces += [vars(module), module._buffers]
    saved = [dict(namespace) for namespace in namespaces]
    try:
        yield
    finally:
        # No namespace is ever emptied, since another thread may be reading it.
        for namespace, before in zip(namespaces, saved, strict=True):
            namespace.update(before)
            if len(namespace) > len(before):
                for name in namespace.keys() - before.keys():
                    del namespace[name]


def _unwrapped(returned: Any) -> StandIn:
    """The stand-in for the logits, out of the wrappings that the contract reads."""
    if isinstance(returned, StandIn):
        return returned
    if isinstance(returned, Mapping):
        parts = [returned["logits"]] if "logits" in returned else list(returned.values())
    elif hasattr(returned, "logits"):
        parts = [returned.logits]
    else:
        parts = list(returned) if isinstance(returned, tuple | list) else []
    if len(parts) != 1 or not isinstance(parts[0], StandIn):
        raise Unsupported("returns something other than its last layer's result")
    return parts[0]
