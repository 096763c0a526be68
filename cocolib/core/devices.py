"""Choose a device, measure exactly on it, and keep the CPU's cores busy."""

import contextlib
import functools
import os
import re
import threading
import warnings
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


@contextlib.contextmanager
def measuring() -> Iterator[None]:
    """No gradients, no inference mode, and no TF32, whose error is the size of our tolerances."""
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    with contextlib.ExitStack() as undo, torch.inference_mode(False), torch.no_grad():
        try:
            for switch in [switch for switch in (cudnn, matmul) if switch.allow_tf32]:
                undo.callback(setattr, switch, "allow_tf32", True)
                switch.allow_tf32 = False
        except RuntimeError:  # the user has set the newer switches, and the two must not mix
            for switch in (cudnn.conv, matmul):
                undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        yield


@functools.cache
def compiled(function: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    """The function through ``torch.compile``, or as it is where that cannot work."""
    try:
        torch.compile(lambda x: x + 1)(torch.zeros(2, device=device))
    except Exception as error:  # no Triton, no C compiler or an old GPU: each has its own type
        warnings.warn(f"Going on without torch.compile: {error!s:.200}", stacklevel=2)
        return function
    return torch.compile(function, dynamic=False)


@functools.lru_cache(maxsize=4)
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """Threads that each run PyTorch on one core. A forked `process` needs its own."""
    pool, everyone = ThreadPoolExecutor(count, "cocolib"), threading.Barrier(count)

    def prepare(_: int) -> None:
        torch.get_num_threads()  # PyTorch sets a thread up on first use, undoing what came before
        torch.set_num_threads(1)
        everyone.wait()

    list(pool.map(prepare, range(count)))
    torch.set_num_threads(count)
    return pool


def spread(work: Callable[[Task], None], tasks: Sequence[Task], *, threads: int) -> None:
    """Do the tasks, one to a core.

    A back end's operations are sized for one core's cache, too small for PyTorch to divide well.
    """
    run = _workers(threads, os.getpid()).map if threads > 1 else map
    list(counted(run(work, tasks), len(tasks), "parts of one pass"))


def together(jobs: Sequence[Callable[[], None]]) -> None:
    """Run jobs that take from one store of work until it is empty, the first on this thread.

    One that has not started by then is dropped, so that a short job waits for no thread to wake.
    """
    threads = torch.get_num_threads()
    others = [_workers(threads, os.getpid()).submit(job) for job in jobs[1:]]
    for job in jobs[:1]:
        job()
    for other in others:
        if not other.cancel():
            other.result()
