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

from cocolib.ensemble.backends.jit import FLOAT, INT, Writer, host, loaded
from cocolib.ensemble.backends.kernel import SIGNATURE, Call


class Task(NamedTuple):
    """One row of images, from `image`, for the pass's networks from `first` to before `stop`."""

    image: int
    first: int
    stop: int


class Pass(NamedTuple):
    """What the threads share, each an integer or an address."""

    claimed: int
    """How many tasks have been taken. The threads count here."""
    tasks: int
    n_tasks: int
    calls: int
    n_calls: int
    n_shared: int
    """The first calls run once in a task, and the others for each group of networks."""
    group: int
    networks: int
    """Their indices in the plan."""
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
    with w.loop(INT(0), positions) as at, w.loop(INT(0), channels) as c:
        yield w.add(w.mul(c, positions), at), w.add(w.mul(at, channels), c)


def _source() -> Any:
    w = Writer(ir.FunctionType(ir.VoidType(), [INT.as_pointer(), FLOAT.as_pointer()]))
    (claimed, memory), zero = w.function.args, INT(0)
    p = w.fields(claimed, Pass)
    tasks, calls, networks = (w.inttoptr(a, claimed.type) for a in (p.tasks, p.calls, p.networks))
    images, results = (w.inttoptr(a, memory.type) for a in (p.images, p.results))
    features, outputs = w.mul(p.channels, p.positions), w.mul(p.result_channels, p.result_positions)

    def claim(_: Any = None) -> Any:
        return w.atomic_rmw("add", claimed, INT(1), "monotonic")

    def least(a: Any, b: Any) -> Any:
        return w.select(w.icmp_signed("<", a, b), a, b)

    with w.loop(claim(), p.n_tasks, claim) as index:
        task = w.fields(w.at(tasks, (index, INT(len(Task._fields)))), Task)
        lanes = least(p.lanes, w.sub(p.n_images, task.image))
        given = w.at(images, (task.image, features))
        with _features(w, p.channels, p.positions) as (feature, row), w.loop(zero, lanes) as lane:
            pixel = w.load(w.at(given, (lane, features), feature))
            w.store(pixel, w.at(memory, (row, p.lanes), lane))
        with w.loop(task.first, task.stop, lambda first: w.add(first, p.group)) as first:
            size = least(p.group, w.sub(task.stop, first))
            start = w.select(w.icmp_signed("==", first, task.first), zero, p.n_shared)
            with w.loop(start, p.n_calls) as i:
                call = w.fields(fields := w.at(calls, (i, INT(len(Call._fields)))), Call)
                with w.if_then(w.icmp_signed("<", call.place, size)):
                    network = w.load(w.at(networks, first, call.place))
                    w.call(
                        w.inttoptr(call.kernel, SIGNATURE.as_pointer()), [fields, network, memory]
                    )
            with (
                w.loop(zero, size) as place,
                _features(w, p.result_channels, p.result_positions) as (feature, row),
            ):
                row = w.add(w.add(p.ends, w.mul(place, outputs)), row)
                feature = w.add(w.mul(w.add(first, place), outputs), feature)
                with w.loop(zero, lanes) as lane:
                    result = w.load(w.at(memory, (row, p.lanes), lane))
                    w.store(result, w.at(results, (feature, p.n_images), task.image, lane))
    w.ret_void()
    return w.module


@functools.cache
def function() -> Callable[[int, int], None]:
    """It takes the addresses of a `Pass` and of the thread's memory, and frees Python's lock."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(loaded(_source(), host()))
