"""The compiled back end's work in order: calls that keep to the cache, and tasks for threads."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from cocolib.core.jit import Target
from cocolib.ensemble.backends.driver import Task
from cocolib.ensemble.backends.kernel import Call, address
from cocolib.ensemble.backends.runner import Block
from cocolib.ensemble.backends.stages import Stage, stages_of
from cocolib.ensemble.plan import Plan, Unsupported

_CACHE = 2**18  # bytes of shared input that several networks read in turn
_LARGEST_GROUP = 8  # of networks that do so
_FLOAT_BYTES = 4


class _Layer:
    """A stage's code, tables and weights. The kernel has their addresses, so they must live on."""

    def __init__(self, stage: Stage, target: Target) -> None:
        self.rows = math.prod(stage.result)
        self.positions = math.prod(stage.result[1:])
        self.maps = stage.result[1]
        self.by_map = stage.by_map
        self.pools_maps = stage.pools_maps

        channels = stage.shape[0]
        fewest_blocks = math.ceil(channels / target.block)
        block = stage.depthwise or math.ceil(channels / fewest_blocks)
        self._weights = stage.packed(block).to("cpu", torch.float32).contiguous()
        if not self._weights.sum().isfinite():
            raise Unsupported("a weight is not finite")
        self._tables = [
            torch.tensor(table, dtype=torch.int32, device="cpu") for table in stage.tables()
        ]
        windows, members, runs = self._tables
        networks, blocks = self._weights.shape[:2]
        self._whole = Call(
            kernel=address(block, target),
            windows=windows.data_ptr(),
            members=members.data_ptr(),
            runs=runs.data_ptr(),
            channels=channels,
            blocks=blocks,
            block_inputs=1 if stage.depthwise else 0,
            block_weights=self._weights[0, 0].numel(),
            pitch=stage.pitch,
            relu=int(stage.relu),
            first=0,
            stop=self.positions,
            weights=self._weights.data_ptr(),
            network_weights=self._weights[0].numel() if networks > 1 else 0,
            inputs=0,
            outputs=0,
            place=0,
        )

    def call(self, place: int, source: int, result: int, part: int = 0, parts: int = 1) -> Call:
        """The call for one place in a group, and one of several equal parts of the positions.

        It reads from row `source` of the thread's memory, and writes from row `result`.
        """
        return self._whole._replace(
            first=self.positions * part // parts,
            stop=self.positions * (part + 1) // parts,
            inputs=source,
            outputs=result,
            place=place,
        )


def _calls_of_one(layers: list[_Layer], place: int, path: list[int]) -> Iterator[Call]:
    """A network's calls: layer i reads from row `path[i]` of memory, and writes to the next."""
    i = 0
    while i < len(layers):
        if layers[i].by_map and not layers[i + 1].pools_maps:
            yield from _map_by_map(layers[i], layers[i + 1], place, path[i : i + 3])
            i += 2
        else:
            yield layers[i].call(place, path[i], path[i + 1])
            i += 1


def _map_by_map(writer: _Layer, reader: _Layer, place: int, path: list[int]) -> Iterator[Call]:
    """Two layers, one map at a time. Each map takes the first's memory, which is in the cache."""
    source, middle, result = path
    for index in range(writer.maps):
        between = middle - index * writer.rows // writer.maps
        yield writer.call(place, source, between, index, writer.maps)
        yield reader.call(place, between, result, index, writer.maps)


class Schedule:
    """The calls that take one row of images through a group of networks, and the memory they use.

    The first layers may be the same in all networks. The group's networks read each part of what
    those give in turn, and then each goes on alone.

    Attributes:
        lanes: The images in a row.
        shared: The number of those first layers.
        group: The networks in a group.
        rows: The size of a thread's memory.
        ends: The row of that memory at which a group's results start.
        calls: A `Call` in each row.
    """

    most_networks = 64  # in a task

    def __init__(self, plan: Plan, target: Target) -> None:
        stages = stages_of(plan)
        self._layers = [_Layer(stage, target) for stage in stages]
        self.lanes = target.row
        unshared = [index for index, stage in enumerate(stages) if not stage.shared]
        self.shared = unshared[0] if unshared else len(stages) - 1

        sizes = [math.prod(plan.shape), *(layer.rows for layer in self._layers)]
        shared_bytes = _FLOAT_BYTES * self.lanes * sizes[self.shared]
        parts = min(math.ceil(shared_bytes / _CACHE), self._layers[self.shared].positions)
        self.group = min(parts, _LARGEST_GROUP, plan.networks)

        paths, self.rows = self._lay_out(sizes)
        self.ends = paths[0][-1]
        self.calls = np.array(list(self._calls(paths, parts)), dtype=np.int64)

    def _lay_out(self, sizes: list[int]) -> tuple[list[list[int]], int]:
        """For each place in a group, the row at which each activation starts; and all the rows.

        A place has two activations to itself: the first that is its own, and the last.
        """
        private = self.shared + 1, len(sizes) - 1
        paths: list[list[int]] = [[] for _ in range(self.group)]
        start = 0
        for index, size in enumerate(sizes):
            is_private = index in private
            for place, path in enumerate(paths):
                path.append(start + place * size if is_private else start)
            start += self.group * size if is_private else size
        return paths, start

    def _calls(self, paths: list[list[int]], parts: int) -> Iterator[Call]:
        own = self.shared  # the index of the first layer in which the networks differ
        for index in range(own):
            yield self._layers[index].call(0, paths[0][index], paths[0][index + 1])
        for part in range(parts):
            for place, path in enumerate(paths):
                yield self._layers[own].call(place, path[own], path[own + 1], part, parts)
        for place, path in enumerate(paths):
            yield from _calls_of_one(self._layers[own + 1 :], place, path[own + 1 :])

    def tasks(self, blocks: Sequence[Block], threads: int) -> list[Task]:
        """Tasks that cover the blocks, laid end to end. The last shrink, to end together."""
        tasks = []
        networks = images = range(0)
        for block in blocks:
            networks = range(networks.stop, networks.stop + len(block.networks))
            images = range(images.stop, images.stop + len(block.inputs))
            firsts = networks[:: self.most_networks]
            for first, pick in itertools.product(firsts, images[:: self.lanes]):
                stop = min(first + self.most_networks, networks.stop)
                tasks.append(Task(pick, min(self.lanes, images.stop - pick), first, stop))
        if threads == 1:
            return tasks
        pieces = [piece for task in tasks[-threads:] for piece in self._halved(task)]
        pieces.sort(key=lambda piece: piece.stop - piece.first, reverse=True)
        return tasks[:-threads] + pieces

    def _halved(self, task: Task) -> Iterator[Task]:
        """Half of a task's networks, half of the rest, and so on down to one group."""
        first = task.first
        while first < task.stop:
            half = self.group * math.ceil((task.stop - first) / (2 * self.group))
            stop = min(first + half, task.stop)
            yield Task(task.pick, task.n_picks, first, stop)
            first = stop
