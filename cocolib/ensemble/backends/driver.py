"""The machine code that takes images through networks, on any number of threads.

Each thread claims the next `Task` until none is left, so a slow core holds nobody up. None returns
to Python meanwhile: there threads sleep on one lock, and waking can take longer than a task.
"""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir

from cocolib.core.jit import FLOAT, INT, Writer, host, loaded
from cocolib.ensemble.backends.kernel import SIGNATURE, Call


class Task(NamedTuple):
    """A row of images for some networks, as spans of the pass's `picks` and of its `places`."""

    pick: int
    n_picks: int
    first: int
    stop: int


class Pass(NamedTuple):
    """What the threads share, each an integer or an address."""

    claimed: int
    """How many tasks have been taken. The threads count here."""
    started: int
    """Likewise, how many threads have taken a part of the memory."""
    memory: int
    n_memory: int
    """The numbers in a thread's part."""
    tasks: int
    n_tasks: int
    calls: int
    n_calls: int
    n_shared: int
    """The first calls run once in a task, and the others for each group of networks."""
    group: int
    networks: int
    """Their indices in the plan."""
    places: int
    """Indices into `networks` and into the results, in the order in which the tasks take them."""
    picks: int
    """Likewise, indices into the images."""
    lanes: int
    images: int
    """(images, channels, positions). A row of them goes to the start of the thread's memory."""
    n_images: int
    channels: int
    positions: int
    ends: int
    """The row of that memory at which a group's results start."""
    results: int
    """(networks, channels, positions, images)."""
    result_channels: int
    result_positions: int


@contextlib.contextmanager
def _features(w: Writer, channels: Any, positions: Any) -> Iterator[tuple[Any, Any]]:
    """A loop over features: each one's index in a tensor, and its row in memory."""
    with w.loop(INT(0), positions) as position, w.loop(INT(0), channels) as channel:
        index = w.add(w.mul(channel, positions), position)
        row = w.add(w.mul(position, channels), channel)
        yield index, row


class _Driver:
    """Writes the function that each thread runs."""

    def __init__(self) -> None:
        integers = INT.as_pointer()
        floats = FLOAT.as_pointer()
        w = Writer(ir.FunctionType(ir.VoidType(), [integers]))
        self.writer = w
        (self.shared,) = w.function.args
        self.fields = w.fields(self.shared, Pass)
        thread = w.count(self.shared, Pass, "started")
        self.memory = w.at(w.inttoptr(self.fields.memory, floats), (thread, self.fields.n_memory))
        self.tasks = w.inttoptr(self.fields.tasks, integers)
        self.calls = w.inttoptr(self.fields.calls, integers)
        self.networks = w.inttoptr(self.fields.networks, integers)
        self.places = w.inttoptr(self.fields.places, integers)
        self.picks = w.inttoptr(self.fields.picks, integers)
        self.images = w.inttoptr(self.fields.images, floats)
        self.results = w.inttoptr(self.fields.results, floats)
        self.n_features = w.mul(self.fields.channels, self.fields.positions)
        self.n_outputs = w.mul(self.fields.result_channels, self.fields.result_positions)

    def write(self) -> Any:
        """The whole function, as a module."""
        w = self.writer
        fields = self.fields

        def next_group(first: Any) -> Any:
            return w.add(first, fields.group)

        with w.loop(self._claim(), fields.n_tasks, self._claim) as index:
            task = w.fields(w.at(self.tasks, (index, INT(len(Task._fields)))), Task)
            self._load_images(task)
            with w.loop(task.first, task.stop, next_group) as first:
                size = w.least(fields.group, w.sub(task.stop, first))
                self._run_group(task, first, size)
                self._store_results(task, first, size)
        w.ret_void()
        return w.module

    def _claim(self, _previous: Any = None) -> Any:
        """The index of a task that no other thread has."""
        return self.writer.count(self.shared, Pass, "claimed")

    def _load_images(self, task: Task) -> None:
        """Copy the task's images to the start of the thread's memory, one to a lane."""
        w = self.writer
        fields = self.fields
        with (
            _features(w, fields.channels, fields.positions) as (feature, row),
            w.loop(INT(0), task.n_picks) as lane,
        ):
            image = w.load(w.at(self.picks, task.pick, lane))
            pixel = w.load(w.at(self.images, (image, self.n_features), feature))
            w.store(pixel, w.at(self.memory, (row, fields.lanes), lane))

    def _run_group(self, task: Task, first: Any, size: Any) -> None:
        """The calls for `size` networks from the `first`. The shared ones run once in a task."""
        w = self.writer
        is_first_group = w.icmp_signed("==", first, task.first)
        start = w.select(is_first_group, INT(0), self.fields.n_shared)
        with w.loop(start, self.fields.n_calls) as index:
            arguments = w.at(self.calls, (index, INT(len(Call._fields))))
            call = w.fields(arguments, Call)
            with w.if_then(w.icmp_signed("<", call.place, size)):
                place = w.load(w.at(self.places, first, call.place))
                network = w.load(w.at(self.networks, place))
                kernel = w.inttoptr(call.kernel, SIGNATURE.as_pointer())
                w.call(kernel, [arguments, network, self.memory])

    def _store_results(self, task: Task, first: Any, size: Any) -> None:
        """Copy a group's outputs from the thread's memory to the pass's results."""
        w = self.writer
        fields = self.fields
        with (
            w.loop(INT(0), size) as member,
            _features(w, fields.result_channels, fields.result_positions) as (feature, row),
        ):
            source = w.add(w.add(fields.ends, w.mul(member, self.n_outputs)), row)
            place = w.load(w.at(self.places, first, member))
            target = w.add(w.mul(place, self.n_outputs), feature)
            with w.loop(INT(0), task.n_picks) as lane:
                image = w.load(w.at(self.picks, task.pick, lane))
                result = w.load(w.at(self.memory, (source, fields.lanes), lane))
                w.store(result, w.at(self.results, (target, fields.n_images), image))


@functools.cache
def function() -> Callable[[int], None]:
    """The compiled driver, which takes the address of a `Pass`. It leaves Python's lock free."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(loaded(_Driver().write(), host()))
