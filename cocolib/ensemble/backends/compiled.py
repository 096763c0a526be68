"""The compiled back end: a plan's `stages`, run by the generated `kernel` on the CPU."""

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from cocolib.ensemble.backends.stages import Stage, stages_of
from cocolib.ensemble.plan import Plan, Unsupported

if TYPE_CHECKING:
    from cocolib.ensemble.backends.kernel import Target

Numbers = npt.NDArray[np.int64]
Address = int | Numbers
"""One for all networks, or one for each."""

_CACHE = 2**18  # bytes of shared input that several networks read in turn
_GROUP = 8  # the most networks that do so
_LARGEST = 2**21  # rows in an activation: 256 MB on the widest processor
_LAST = "softmax", "log_softmax"


def _kernel() -> Any:
    try:
        from cocolib.ensemble.backends import kernel

        kernel.driver()
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise Unsupported(f"llvmlite cannot be used: {error}") from error
    return kernel


class _Layer:
    """A stage's code, tables and weights. The kernel has their addresses, so they must live on."""

    def __init__(self, stage: Stage, target: "Target") -> None:
        kernel, channels = _kernel(), stage.shape[0]
        block = stage.own or math.ceil(channels / math.ceil(channels / target.block))
        self.rows, self.positions = math.prod(stage.result), math.prod(stage.result[1:])
        self.maps, self.by_map, self.pools_maps = stage.result[1], stage.by_map, stage.pools_maps
        self._tables = [torch.tensor(t, dtype=torch.int32, device="cpu") for t in stage.tables()]
        self._weights = weights = stage.packed(block).to("cpu", torch.float32).contiguous()
        if not weights.sum().isfinite():
            raise Unsupported("a weight is not finite")
        self._stride = weights[0].nbytes if len(weights) > 1 else 0
        self._call = functools.partial(
            kernel.Call,
            kernel.address(block, target),
            *(table.data_ptr() for table in self._tables),
            channels=channels,
            blocks=weights.shape[1],
            block_inputs=1 if stage.own else 0,
            block_weights=weights[0, 0].numel(),
            pitch=stage.pitch,
            relu=int(stage.relu),
        )

    def calls(
        self, networks: Numbers, source: Address, result: Address, part: int = 0, parts: int = 1
    ) -> Numbers:
        """A `Call` for each network, for one of several equal parts of the positions."""
        first, stop = (self.positions * p // parts for p in (part, part + 1))
        weights = self._weights.data_ptr() + networks * self._stride
        call = self._call(first=first, stop=stop, weights=weights, inputs=source, outputs=result)
        table = np.empty((len(networks), len(call)), dtype=np.int64)
        for column, field in enumerate(call):
            table[:, column] = field
        return table


class Program:
    """A plan, ready to run. `target` may name a narrower processor than this one."""

    @staticmethod
    def check(plan: Plan, device: torch.device) -> None:
        if device.type != "cpu":
            raise Unsupported("it runs on the CPU only")
        if any(step.kind in _LAST for step in plan.steps[:-1]):
            raise Unsupported("it has a softmax only as the last step")
        if max(map(math.prod, (plan.shape, *(step.shape for step in plan.steps)))) > _LARGEST:
            raise Unsupported(f"a layer has more than {_LARGEST:,} outputs")
        _kernel()

    def __init__(self, plan: Plan, device: torch.device, target: "Target | None" = None) -> None:
        self.check(plan, device)
        self._run, target = _kernel().driver(), target or _kernel().host()
        self._shape, self._networks, self._images = plan.shape, plan.networks, target.images
        self._last = plan.steps[-1]._replace(tensors=())
        stages = stages_of(plan.part(0, -1) if plan.steps[-1].kind in _LAST else plan)
        self._layers = [_Layer(stage, target) for stage in stages]
        self._shared = next((i for i, s in enumerate(stages) if not s.shared), len(stages) - 1)

    @classmethod
    def load(cls, plan: Plan, device: torch.device) -> "Program":
        return cls(plan, device)

    def _rows(self, *shape: int) -> Tensor:
        return torch.empty(*shape, self._images, dtype=torch.float32, device="cpu")

    def _schedule(self, networks: Numbers, inputs: Tensor, outputs: Tensor) -> tuple[Numbers, Any]:
        """The calls that take one row of images through these networks, and the memory they use.

        A group of networks reads each part of the shared input in turn. Then each goes on alone.
        """
        shared, (first, *rest) = self._layers[: self._shared], self._layers[self._shared :]
        calls, common = [], [inputs, *(self._rows(layer.rows) for layer in shared)]
        for layer, source, result in zip(shared, common, common[1:], strict=False):
            calls.append(layer.calls(np.zeros(1, np.int64), source.data_ptr(), result.data_ptr()))
        parts = min(math.ceil(common[-1].nbytes / _CACHE), first.positions)
        group, places = min(parts, _GROUP, len(networks)), np.arange(len(networks), dtype=np.int64)
        begun, between = self._rows(group, first.rows), [self._rows(x.rows) for x in rest[:-1]]
        ends = outputs.data_ptr() + places * outputs[0].nbytes
        starts = begun.data_ptr() + places % group * begun[0].nbytes if rest else ends
        middle, common_input = [memory.data_ptr() for memory in between], common[-1].data_ptr()
        early = [first.calls(networks, common_input, starts, part, parts) for part in range(parts)]
        table = np.stack([*early, *self._through(rest, networks, [starts, *middle, ends])], 1)
        step, place = np.meshgrid(np.arange(table.shape[1]), places)
        order = np.lexsort([key.ravel() for key in (step.clip(max=parts), place // group)])
        calls.append(table.reshape(len(order), -1)[order])
        return np.concatenate(calls), (common, begun, between)

    def _through(
        self, layers: list[_Layer], networks: Numbers, path: list[Address]
    ) -> Iterator[Numbers]:
        """The networks' calls, where layer i reads from `path[i]` and writes to the next."""
        queue = iter(enumerate(layers))
        for i, layer in queue:
            if not layer.by_map or layers[i + 1].pools_maps:
                yield layer.calls(networks, path[i], path[i + 1])
                continue
            _, reader = next(queue)
            for m in range(layer.maps):  # each map takes the first's memory, which is in the cache
                between = path[i + 1] - m * 4 * self._images * layer.rows // layer.maps
                yield layer.calls(networks, path[i], between, m, layer.maps)
                yield reader.calls(networks, between, path[i + 2], m, layer.maps)

    def outputs(self, images: Tensor, networks: Tensor) -> Tensor:
        """The outputs of the networks with these indices, shaped (networks, outputs, images)."""
        channels, maps, height, width = self._shape
        images = images.reshape(len(images), channels, maps, height, width).movedim((0, 1), (4, 3))
        inputs = self._rows(maps, height, width, channels).zero_()
        channels, maps, height, width = self._last.shape
        row = self._rows(len(networks), maps, height, width, channels)
        chosen = torch.arange(self._networks)[networks].numpy()  # checks the indices
        calls, _memory = self._schedule(chosen, inputs, row)
        results = row.new_empty(len(networks), channels, maps, height, width, images.shape[-1])
        # As arrays: each operation on a tensor gives up Python's lock, and must wait to regain it.
        given, packed = images.numpy(force=True), inputs.numpy()
        computed, unpacked, address = row.movedim(4, 1).numpy(), results.numpy(), calls.ctypes.data
        for start in range(0, given.shape[-1], self._images):
            n = min(self._images, given.shape[-1] - start)
            packed[..., :n] = given[..., start : start + n]
            self._run(address, len(calls))
            unpacked[..., start : start + n] = computed[..., :n]
        last = self._last.kind
        return (getattr(results, last)(1) if last in _LAST else results).flatten(1, 4)
