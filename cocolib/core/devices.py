"""Choose a device, measure exactly on it, and keep the CPU's cores busy."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from cocolib.core.progress import counted

Task = TypeVar("Task")


def resolve_device(device: str | torch.device) -> torch.device:
    """The device named by ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``, if it is there."""
    if isinstance(device, torch.device) and device.type not in ("cuda", "mps"):
        return device
    name = str(device).strip().lower()
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        name = "cuda" if gpus else "cpu"  # nothing here is known to run on mps
    if not re.fullmatch(r"cpu|mps(:0)?|cuda(:\d+)?", name):
        raise ValueError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    found = torch.device(name)
    if found.type == "cuda" and (found.index or 0) >= gpus:
        raise ValueError(
            f"device is {name!r}, but PyTorch sees {gpus} CUDA devices. Use 'cpu' or 'auto'."
        )
    if found.type == "mps" and not torch.backends.mps.is_available():
        raise ValueError("device is 'mps', but PyTorch sees no Apple GPU. Use 'cpu' or 'auto'.")
    return found


def _turn_off_tf32(undo: contextlib.ExitStack) -> None:
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    try:
        allowing = [switch for switch in (cudnn, matmul) if switch.allow_tf32]
    except RuntimeError:  # the user has set the newer switches, and the two kinds must not mix
        for switch in (cudnn.conv, matmul):
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            switch.fp32_precision = "ieee"
    else:
        for switch in allowing:
            undo.callback(setattr, switch, "allow_tf32", True)
            switch.allow_tf32 = False


class _WithoutTF32:
    """TF32 is off while any thread is within this block, since all threads share its switches."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open_blocks = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._open_blocks == 0:
                _turn_off_tf32(self._undo)
            self._open_blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._open_blocks -= 1
            if self._open_blocks == 0:
                self._undo.close()


_WITHOUT_TF32 = _WithoutTF32()


@contextlib.contextmanager
def measuring() -> Iterator[None]:
    """No gradients, no inference mode, and no TF32, whose error is the size of our tolerances."""
    with _WITHOUT_TF32, torch.inference_mode(False), torch.no_grad():
        yield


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


def together(jobs: Sequence[Callable[[], None]]) -> None:
    """Run jobs that take from one store of work until it is empty, the first on this thread.

    A job that has not started when the first ends is cancelled, so short work waits for no thread.
    """
    threads = torch.get_num_threads()
    others = [_workers(threads, os.getpid()).submit(job) for job in jobs[1:]]
    try:
        if jobs:
            jobs[0]()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
