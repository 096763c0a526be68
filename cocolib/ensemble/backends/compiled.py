"""The compiled back end: a plan's `schedule`, run on the CPU by generated code."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cocolib.core import jit
from cocolib.core.threads import together
from cocolib.ensemble.backends import driver
from cocolib.ensemble.backends.runner import Block, Tiling
from cocolib.ensemble.backends.schedule import Schedule
from cocolib.ensemble.plan import Plan, Unsupported

_MOST_WORK = 2**35  # multiply-adds, about half a second, before a thread must hear an interrupt
_MOST_RESULTS = 2**22  # numbers that are worth holding at once
_MOST_ROWS = 2**21  # in an activation: 256 MB on the widest processor
_SOFTMAXES = "softmax", "log_softmax"  # PyTorch applies these, after the generated code


class Program:
    """A plan, ready to run. `target` may name a narrower processor than this one."""

    @staticmethod
    def check(plan: Plan, device: torch.device) -> None:
        """Raise `Unsupported` if this back end cannot run the plan on the device."""
        if device.type != "cpu":
            raise Unsupported("it runs on the CPU only")
        if any(step.kind in _SOFTMAXES for step in plan.steps[:-1]):
            raise Unsupported("it has a softmax only as the last step")
        shapes = [plan.shape, *(step.shape for step in plan.steps)]
        if max(map(math.prod, shapes)) > _MOST_ROWS:
            raise Unsupported(f"a layer has more than {_MOST_ROWS:,} outputs")
        if not plan.steps:
            raise Unsupported("the network has no layers")

    def __init__(self, plan: Plan, device: torch.device, target: jit.Target | None = None) -> None:
        self.check(plan, device)
        last = plan.steps[-1]
        self._softmax = last.kind if last.kind in _SOFTMAXES else None
        self._input_shape = plan.shape
        self._result_shape = last.shape
        self._networks = plan.networks
        self._work = max(plan.work(), 1)
        self._schedule = Schedule(plan.part(0, -1) if self._softmax else plan, target or jit.host())
        self._driver = driver.function()

    def tiling(self, networks: int, inputs: int) -> Tiling:
        """Tiles of whole tasks. `outputs` has threads of its own, so they come one at a time."""
        threads = torch.get_num_threads()
        lanes = self._schedule.lanes
        in_task = self._schedule.most_networks
        evaluations = min(
            threads * _MOST_WORK // self._work, _MOST_RESULTS // math.prod(self._result_shape)
        )
        tasks = max(evaluations // (lanes * in_task), threads)
        tile_inputs = min(inputs, lanes * tasks)
        tasks_on_a_row = max(evaluations // (tile_inputs * in_task), 1)
        return Tiling(in_task * tasks_on_a_row, tile_inputs)

    def outputs(self, images: Tensor, networks: Tensor, blocks: Sequence[Block] = ()) -> Tensor:
        """The outputs of the networks with these indices, shaped (networks, outputs, images).

        If `blocks` are given, only those are computed, and the other outputs mean nothing.
        """
        schedule = self._schedule
        threads = torch.get_num_threads()
        images = images.to("cpu", torch.float32).reshape(-1, *self._input_shape).contiguous()
        chosen = np.arange(self._networks, dtype=np.int64)[networks.numpy()]  # checks the indices
        blocks = blocks or [Block(np.arange(len(chosen)), np.arange(len(images)))]
        places, picks = (np.concatenate(side, dtype=np.int64) for side in zip(*blocks, strict=True))
        tasks = np.array(schedule.tasks(blocks, threads), np.int64)
        results = images.new_empty(len(chosen), *self._result_shape, len(images))
        memories = images.new_empty(min(threads, len(tasks)), schedule.rows, schedule.lanes)
        memories.numpy()[:, : math.prod(self._input_shape)] = 0  # for lanes that no image fills
        fields = driver.Pass(
            claimed=0,
            started=0,
            memory=memories.data_ptr(),
            n_memory=schedule.rows * schedule.lanes,
            tasks=tasks.ctypes.data,
            n_tasks=len(tasks),
            calls=schedule.calls.ctypes.data,
            n_calls=len(schedule.calls),
            n_shared=schedule.shared,
            group=schedule.group,
            networks=chosen.ctypes.data,
            places=places.ctypes.data,
            picks=picks.ctypes.data,
            lanes=schedule.lanes,
            images=images.data_ptr(),
            n_images=len(images),
            channels=self._input_shape[0],
            positions=math.prod(self._input_shape[1:]),
            ends=schedule.ends,
            results=results.data_ptr(),
            result_channels=self._result_shape[0],
            result_positions=math.prod(self._result_shape[1:]),
        )
        shared = np.array(fields, dtype=np.int64)
        if len(tasks):
            together(self._driver, shared.ctypes.data, threads=len(memories))
        if self._softmax:
            results = getattr(results, self._softmax)(1)
        return results.flatten(1, 4)
