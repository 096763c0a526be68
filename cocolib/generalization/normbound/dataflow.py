"""Record the operations through which one input flows on its way to a network's outputs.

We watch PyTorch's own operators while the network runs, so it does not matter how ``forward`` is
written, and a reparametrised layer shows its effective weight. A tensor that depends on the input
is called a *signal*. The ensemble's tracer is another tool: it is far quicker, and knows only
chains of common layers.
"""

import contextlib
import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from cocolib.core.contract.outputs import unwrapped

MATRIX_PRODUCTS = {"mm", "bmm", "addmm"}
LAYERS = {*MATRIX_PRODUCTS, "convolution"}
"""The operators that apply a weight to a signal."""

COPIES = {"clone", "detach", "alias", "to_copy", "neg"}
"""The operators that leave every value's place and magnitude as they were."""

MOVES = {
    *("view", "unsafe_view", "reshape_alias", "t", "transpose", "permute", "squeeze", "unsqueeze"),
    *("slice", "select", "expand", "flip", "roll", "im2col", "unfold", "pixel_unshuffle"),
    *("reflection_pad2d", "replication_pad2d", "index", "index_select"),
    *("reflection_pad1d", "replication_pad1d", "rot90"),
}
"""The operators that move, repeat or drop values, and change none."""

_READ_ONLY_A_SHAPE = {"zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones"}


class Source(NamedTuple):
    """A signal that an operation reads, and the operation that made it. The input has none."""

    signal: Tensor
    maker: "Operation | None"


@dataclass(frozen=True, eq=False)
class Operation:
    """One call of an operator on at least one signal."""

    operator: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    sources: list[Source]
    result: Tensor
    module: str
    """The name and the class of the innermost module that was running."""
    fault: str = ""
    """Why the result cannot be followed, if it cannot."""

    @property
    def name(self) -> str:
        """The operator's name, which is the same in place and out of place."""
        return self.operator.overloadpacket.__name__.strip("_")

    @property
    def signal(self) -> Tensor:
        """The first signal that it reads."""
        return self.sources[0].signal

    @property
    def signal_comes_first(self) -> bool:
        """Whether the first argument is that signal."""
        return self.arguments[0] is self.signal

    @property
    def constants(self) -> list[Any]:
        """The arguments other than that signal."""
        return [argument for argument in self.arguments if argument is not self.signal]

    @property
    def is_relu(self) -> bool:
        """Whether it is a ReLU, under any of its spellings."""
        if self.name not in ("clamp", "clamp_min", "maximum", "threshold"):
            return self.name == "relu"
        floor, *others = self.constants
        has_ceiling = self.name == "clamp" and any(limit is not None for limit in others)
        if floor is None or has_ceiling:
            return False
        return not any(is_nonzero(constant) for constant in self.constants)

    def replay(self, *signals: Tensor) -> Tensor:
        """The operator's first result, with other tensors in the places of its signals."""
        pairs = zip(self.sources, signals, strict=True)
        replacements = {id(source.signal): signal for source, signal in pairs}
        arguments = tree_map(lambda value: replacements.get(id(value), value), self.arguments)
        return tree_leaves(self.operator(*arguments, **self.options))[0]


def is_nonzero(value: object) -> bool:
    """Whether an optional number or tensor holds anything but 0."""
    return value is not None and bool(torch.as_tensor(value).any())


def memory_of(tensor: Tensor) -> int:
    """The address that a tensor shares with all its views."""
    return tensor.untyped_storage().data_ptr()


class _Made(NamedTuple):
    tensor: Tensor  # kept, so that its id is not used again
    maker: Operation | None
    writes: int
    """How often its memory had been written in place when it was made."""


class _Recorder(TorchDispatchMode):
    """Within this block, notes each operation that reads a signal."""

    def __init__(self, image: Tensor) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.branching_module = ""
        self._running = ["the model"]
        self._writes = Counter({memory_of(image): 0})  # in place, to each memory of a signal
        self._made = {id(image): _Made(image, None, 0)}

    def enter_module(self, title: str, *_: object) -> None:
        self._running.append(title)

    def leave_module(self, *_: object) -> None:
        self._running.pop()

    def is_signal(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.numel() > 0 and memory_of(value) in self._writes

    def maker_of(self, signal: Tensor) -> Operation | None:
        """The operation that gave a signal its values, or a faulty one if another changed them."""
        made = self._made.get(id(signal))
        if made is not None and made.writes == self._writes[memory_of(signal)]:
            return made.maker
        fault = "reads a tensor that was changed in place through another view"
        self.operations.append(Operation(None, (), {}, [], signal, self._running[-1], fault))
        return self.operations[-1]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        signals = filter(self.is_signal, tree_leaves((args, kwargs)))
        sources = [Source(signal, self.maker_of(signal)) for signal in signals]
        result = func(*args, **kwargs)
        if not sources or func.overloadpacket.__name__ in _READ_ONLY_A_SHAPE:
            return result
        module = self._running[-1]
        tensors = [value for value in tree_leaves(result) if isinstance(value, Tensor)]
        if not tensors:  # a signal has become a number of Python's
            self.branching_module = module
        for index, tensor in enumerate(tensors):
            fault = f"uses a further output of {func}" if index else ""
            operation = Operation(func, args, kwargs, sources, tensor, module, fault)
            self.operations.append(operation)
            self._writes[memory_of(tensor)] += func._schema.is_mutable
            self._made[id(tensor)] = _Made(tensor, operation, self._writes[memory_of(tensor)])
        return result


@torch.no_grad()
def operations_of(network: nn.Module, image: Tensor) -> list[Operation]:
    """The operations from a batch of one input to the outputs, less any that the outputs ignore."""
    image = image.clone()
    recorder = _Recorder(image)
    with contextlib.ExitStack() as hooks:
        for name, module in network.named_modules():
            if name and not isinstance(module, torch.jit.ScriptModule):
                kind = type(module).__name__.removeprefix("Parametrized")
                enter = functools.partial(recorder.enter_module, f"{name} ({kind})")
                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(recorder.leave_module))
        with recorder:
            outputs = unwrapped(network(image), 1)
    if recorder.branching_module:
        raise ValueError(
            f"{recorder.branching_module} branches on the image, so it has no fixed layers"
        )
    if not recorder.is_signal(outputs):
        raise ValueError("the model must return one tensor that depends on the image")
    return _leading_to(recorder.maker_of(outputs), recorder.operations)


def _leading_to(last: Operation | None, operations: list[Operation]) -> list[Operation]:
    needed = {last}
    for operation in reversed(operations):
        if operation not in needed:
            continue
        if operation.fault:
            raise ValueError(
                f"{operation.module} {operation.fault}, so its layers cannot be followed"
            )
        needed.update(source.maker for source in operation.sources)
    return [operation for operation in operations if operation in needed]


def chain_of(network: nn.Module, image: Tensor) -> list[Operation]:
    """The operations of a network that must be one chain, in which no two signals join."""
    operations = operations_of(network, image)
    for operation in reversed(operations):
        if len(operation.sources) > 1:
            raise ValueError(
                f"{operation.module} joins two signals with `{operation.name}`, as a skip "
                "connection, a gate or attention does. A product of norms bounds only a single "
                "chain of layers. If this is a ReLU written with a mask, use torch.relu."
            )
    return operations
