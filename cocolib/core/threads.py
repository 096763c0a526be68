"""Keep the CPU's cores busy."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from cocolib.core.progress import counted

Task = TypeVar("Task")

_OPENMP = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
"""Calls a C function on each of PyTorch's own threads. On Windows it has no such name."""


@functools.lru_cache(maxsize=4)
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """Threads that each run PyTorch on one core. A forked `process` needs its own."""
    pool = ThreadPoolExecutor(count, "cocolib")
    everyone = threading.Barrier(count)  # so that each thread gets one of the tasks below

    def prepare(_: int) -> None:
        torch.get_num_threads()  # forces PyTorch's lazy set-up, which would undo the next line
        torch.set_num_threads(1)
        everyone.wait()

    before = torch.get_num_threads()
    list(pool.map(prepare, range(count)))
    torch.set_num_threads(before)
    return pool


def spread(work: Callable[[Task], None], tasks: Sequence[Task], *, threads: int) -> None:
    """Do the tasks, one to a core.

    A back end's operations are sized for one core's cache, too small for PyTorch to divide well.
    """
    run = _workers(threads, os.getpid()).map if threads > 1 else map
    for _ in counted(run(work, tasks), len(tasks), "parts of one pass"):
        pass


@functools.cache
def _first_process() -> int:
    """The process that first called `together`. GNU's OpenMP would hang in a fork of it."""
    return os.getpid()


def together(function: Any, argument: int, *, threads: int) -> None:
    """Call a C function with one address on several threads, and return once all have ended.

    The calls must take from one store of work until it is empty. Where possible they run on
    PyTorch's own threads. Those spin for a while after each operation, and so would take a quarter
    of the time from threads of ours.
    """
    if _OPENMP is not None and os.getpid() == _first_process():
        _OPENMP(function, ctypes.c_void_p(argument), threads, 0)
        return
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads - 1):
            pool.submit(function, argument)
        function(argument)  # so that an interrupt is heard only once the store is empty
