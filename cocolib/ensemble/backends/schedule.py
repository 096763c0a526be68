"""The compiled back end's work in order: calls that keep to the cache, and tasks for threads."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch

from cocolib.ensemble.backends.driver import Task
from cocolib.ensemble.backends.jit import Target
from cocolib.ensemble.backends.kernel import Call, address
from cocolib.ensemble.backends.stages import Stage, stages_of
from cocolib.ensemble.plan import Plan, Unsupported

_CACHE = 2**18  # bytes of shared input that several networks read in turn
_GROUP = 8  # the most networks that do so


class _Layer:
    """A stage's code, tables and weights. The kernel has their addresses, so they must live on."""

    def __init__(self, stage: Stage, target: Target) -> None:
        channels = stage.shape[0]
        block = stage.own or math.ceil(channels / math.ceil(channels / target.block))
        self.rows, self.positions = math.prod(stage.result), math.prod(stage.result[1:])
        self.maps, self.by_map, self.pools_maps = stage.result[1], stage.by_map, stage.pools_maps
        self._tables = [torch.tensor(t, dtype=torch.int32, device="cpu") for t in stage.tables()]
        self._weights = weights = stage.packed(block).to("cpu", torch.float32).contiguous()
        if not weights.sum().isfinite():
            raise Unsupported("a weight is not finite")
        windows, members, runs = (table.data_ptr() for table in self._tables)
        self._call = functools.partial(
            Call,
            kernel=address(block, target),
            windows=windows,
            members=members,
            runs=runs,
            channels=channels,
            blocks=weights.shape[1],
            block_inputs=1 if stage.own else 0,
            block_weights=weights[0, 0].numel(),
            pitch=stage.pitch,
            relu=int(stage.relu),
            weights=weights.data_ptr(),
            network_weights=weights[0].numel() if len(weights) > 1 else 0,
        )

    def call(self, place: int, source: int, result: int, part: int = 0, parts: int = 1) -> Call:
        """For one place in a group of networks, and one of several equal parts of the positions."""
        first, stop = (self.positions * p // parts for p in (part, part + 1))
        return self._call(first=first, stop=stop, inputs=source, outputs=result, place=place)


def _through(layers: list[_Layer], place: int, path: list[int]) -> Iterator[Call]:
    """A network's calls: layer i reads from row `path[i]` of memory, and writes to the next."""
    queue = iter(enumerate(layers))
    for i, layer in queue:
        if not layer.by_map or layers[i + 1].pools_maps:
            yield layer.call(place, path[i], path[i + 1])
            continue
        _, reader = next(queue)
        for m in range(layer.maps):  # each map takes the first's memory, which is in the cache
            between = path[i + 1] - m * layer.rows // layer.maps
            yield layer.call(place, path[i], between, m, layer.maps)
            yield reader.call(place, between, path[i + 2], m, layer.maps)


class Schedule:
    """The calls that take one row of images through a group of networks, and the memory they use.

    The first `shared` layers are the same in all networks. The group's networks read each part of
    what those give in turn, and then each goes on alone.
    """

    block = 64  # the most networks in a task

    def __init__(self, plan: Plan, target: Target) -> None:
        stages, self.lanes = stages_of(plan), target.images
        self._layers = layers = [_Layer(stage, target) for stage in stages]
        self.shared = own = next((i for i, s in enumerate(stages) if not s.shared), len(stages) - 1)
        sizes = [math.prod(plan.shape), *(layer.rows for layer in layers)]
        parts = min(math.ceil(4 * self.lanes * sizes[own] / _CACHE), layers[own].positions)
        self.group = min(parts, _GROUP, plan.networks)
        apart = own + 1, len(layers)  # the activations that each place in the group has for itself
        rooms = (size * (self.group if i in apart else 1) for i, size in enumerate(sizes))
        *starts, self.rows = itertools.accumulate(rooms, initial=0)
        self.ends = starts[-1]
        paths = [
            [start + (place * sizes[i] if i in apart else 0) for i, start in enumerate(starts)]
            for place in range(self.group)
        ]
        calls = [layers[i].call(0, starts[i], starts[i + 1]) for i in range(own)]
        for part, (place, path) in itertools.product(range(parts), enumerate(paths)):
            calls.append(layers[own].call(place, path[own], path[own + 1], part, parts))
        for place, path in enumerate(paths):
            calls += _through(layers[own + 1 :], place, path[own + 1 :])
        self.calls = np.array(calls, dtype=np.int64)

    def tasks(self, networks: int, images: int, threads: int) -> list[Task]:
        """Each row of images with each block of networks. The last shrink, to end together."""
        blocks = itertools.pairwise([*range(0, networks, self.block), networks])
        rows = range(0, images, self.lanes)
        tasks = [Task(row, first, stop) for first, stop in blocks for row in rows]
        if threads == 1:
            return tasks
        pieces = [piece for task in tasks[-threads:] for piece in self._halved(*task)]
        return tasks[:-threads] + sorted(pieces, key=lambda task: task.first - task.stop)

    def _halved(self, row: int, first: int, stop: int) -> Iterator[Task]:
        """Half of the networks, half of the rest, and so on down to one group."""
        while first < stop:
            half = self.group * math.ceil((stop - first) / (2 * self.group))
            yield Task(row, first, first := min(first + half, stop))
