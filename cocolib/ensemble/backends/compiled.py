"""The compiled back end: a plan's `schedule`, run on the CPU by generated code."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from cocolib.core.devices import together
from cocolib.ensemble.plan import Plan, Unsupported

if TYPE_CHECKING:
    from cocolib.ensemble.backends.jit import Target

_WORK = 2**35  # multiply-adds, about half a second, before a thread must hear an interrupt
_RESULTS = 2**22  # numbers that are worth holding at once
_LARGEST = 2**21  # rows in an activation: 256 MB on the widest processor
_LAST = "softmax", "log_softmax"


def _generator() -> tuple[Any, Any, Any]:
    """The modules that need llvmlite."""
    try:
        from cocolib.ensemble.backends import driver, jit, schedule

        driver.function()
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise Unsupported(f"llvmlite cannot be used: {error}") from error
    return driver, jit, schedule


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
        _generator()

    def __init__(self, plan: Plan, device: torch.device, target: "Target | None" = None) -> None:
        self.check(plan, device)
        self._driver, jit, schedule = _generator()
        target = target or jit.host()
        self._shape, self._networks, self._lanes = plan.shape, plan.networks, target.images
        self._last, self._work = plan.steps[-1]._replace(tensors=()), plan.work()
        self._schedule = schedule.Schedule(
            plan.part(0, -1) if self._last.kind in _LAST else plan, target
        )

    @classmethod
    def load(cls, plan: Plan, device: torch.device) -> "Program":
        return cls(plan, device)

    def tile(self, images: int) -> tuple[int, int]:
        """How many networks, and how many of so many images, to give `outputs` at once."""
        threads, block = torch.get_num_threads(), self._schedule.block
        size = min(threads * _WORK // max(self._work, 1), _RESULTS // math.prod(self._last.shape))
        columns = min(images, self._lanes * max(size // (self._lanes * block), threads))
        return block * max(size // (columns * block), 1), columns

    def outputs(self, images: Tensor, networks: Tensor) -> Tensor:
        """The outputs of the networks with these indices, shaped (networks, outputs, images)."""
        n, schedule, threads = len(images), self._schedule, torch.get_num_threads()
        images = images.to("cpu", torch.float32).reshape(n, *self._shape).contiguous()
        chosen = np.arange(self._networks, dtype=np.int64)[networks.numpy()]  # checks the indices
        tasks = schedule.tasks(len(chosen), n, threads)
        table = np.array(tasks, np.int64)
        results = images.new_empty(len(chosen), *self._last.shape, n)
        fields = self._driver.Pass(
            claimed=0,
            tasks=table.ctypes.data,
            n_tasks=len(tasks),
            calls=schedule.calls.ctypes.data,
            n_calls=len(schedule.calls),
            n_shared=schedule.shared,
            group=schedule.group,
            networks=chosen.ctypes.data,
            lanes=self._lanes,
            images=images.data_ptr(),
            n_images=n,
            channels=self._shape[0],
            positions=math.prod(self._shape[1:]),
            ends=schedule.ends,
            results=results.data_ptr(),
            result_channels=self._last.shape[0],
            result_positions=math.prod(self._last.shape[1:]),
        )
        shared = np.array(fields, dtype=np.int64)
        memory = images.new_empty(min(threads, len(tasks)), schedule.rows, self._lanes)
        memory.numpy()[:, : math.prod(self._shape)] = 0  # for the lanes that a short row leaves
        held = images, chosen, table, results  # an interrupt must not free them under a thread
        together([functools.partial(self._run, shared, own, held) for own in memory])
        last = self._last.kind
        return (getattr(results, last)(1) if last in _LAST else results).flatten(1, 4)

    def _run(self, shared: npt.NDArray[np.int64], memory: Tensor, _held: object) -> None:
        self._driver.function()(shared.ctypes.data, memory.data_ptr())
