"""A copy of a network that computes the same function and shares no weights with it.

``copy.deepcopy`` falls short in two ways. It refuses a tensor that was computed with gradients,
such as an activation that a network keeps. And it does not copy functions, so a lambda that calls
one of the network's layers would go on calling the original's.
"""

import copy
import functools
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from cocolib.core.contract.networks import check_network

_Memo = dict[int, Any]
"""``deepcopy``'s table from the id of an object to its copy."""


def snapshot(network: nn.Module) -> nn.Module:
    """A private copy of the network, in evaluation mode."""
    check_network(network)
    modules = {id(module) for module in network.modules()}
    functions = [
        value
        for value in reachable(network)
        if isinstance(value, types.FunctionType) and _uses_weights(value, modules)
    ]
    memo: _Memo = {id(function): _unfilled_copy(function, modules) for function in functions}
    for buffer in filter(is_lazy, network.buffers()):  # deepcopy refuses these too
        memo[id(buffer)] = nn.UninitializedBuffer(dtype=buffer.dtype)  # type: ignore[call-arg]
    with torch.inference_mode(False), torch.no_grad():
        with _DetachedCopies():
            twin = copy.deepcopy(network, memo)
            for function in functions:
                _fill_copy(function, memo, modules)
        twin.eval()
    return twin


def reachable(start: Any) -> Iterator[Any]:
    """An object, and all that it holds through modules, containers and functions' variables."""
    seen: set[int] = set()
    waiting = [start]
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            waiting.extend(_contents(value))


def _contents(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set):
        return list(value)
    if isinstance(value, nn.Module):
        return list(vars(value).values())
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.FunctionType):
        captured = [_held_in(cell) for cell in value.__closure__ or ()]
        return [*captured, value.__defaults__, value.__kwdefaults__]
    return []


def _held_in(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _global_modules(function: types.FunctionType, modules: set[int]) -> dict[str, Any]:
    """The global variables by which a function names any of the modules with these ids."""
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {name: value for name, value in named.items() if id(value) in modules}


def _uses_weights(start: Any, modules: set[int]) -> bool:
    """Whether an object holds a module or a parameter, or names one of the network's modules."""
    for value in reachable(start):
        if isinstance(value, nn.Module | nn.Parameter):
            return True
        if isinstance(value, types.FunctionType) and _global_modules(value, modules):
            return True
    return False


def _unfilled_copy(function: types.FunctionType, modules: set[int]) -> types.FunctionType:
    """The same code, with variables of its own that `_fill_copy` sets."""
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    namespace = function.__globals__
    if _global_modules(function, modules):
        namespace = dict(namespace)
    twin = types.FunctionType(function.__code__, namespace, closure=cells)
    functools.update_wrapper(twin, function)
    return twin


def _fill_copy(function: types.FunctionType, memo: _Memo, modules: set[int]) -> None:
    """Point a function's copy at the copied weights. Its other variables stay the original's."""

    def counterpart(value: Any) -> Any:
        return copy.deepcopy(value, memo) if _uses_weights(value, modules) else value

    twin = memo[id(function)]
    twin.__defaults__ = counterpart(function.__defaults__)
    twin.__kwdefaults__ = counterpart(function.__kwdefaults__)
    for cell, original in zip(twin.__closure__ or (), function.__closure__ or (), strict=True):
        cell.cell_contents = counterpart(_held_in(original))
    for name, module in _global_modules(function, modules).items():
        twin.__globals__[name] = counterpart(module)


class _DetachedCopies(TorchFunctionMode):
    """Within this block, ``deepcopy`` copies the values of a tensor that has a history."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))
