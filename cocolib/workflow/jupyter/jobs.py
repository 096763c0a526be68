"""Run several chapters at once, each with its own share of the machine."""

import os
import queue
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import torch

from cocolib.workflow.jupyter import kernels

Task = TypeVar("Task")
Share = dict[str, str]
"""The environment variables that confine a job."""


def threads(count: int) -> Share:
    """The share that holds the numerical libraries to `count` threads."""
    return {f"{name}_NUM_THREADS": str(count) for name in ("OMP", "MKL", "OPENBLAS")}


def shares(jobs: int, cores: int, gpus: Sequence[str]) -> list[Share]:
    """A share for each job that can run at once: at least one core each, and one GPU.

    >>> [(s["OMP_NUM_THREADS"], s["CUDA_VISIBLE_DEVICES"]) for s in shares(4, 8, ["2", "5"])]
    [('4', '2'), ('4', '5')]
    """
    jobs = min(jobs, cores)
    if gpus:
        jobs = min(jobs, len(gpus))
    if jobs <= 1:
        return [{}]
    made = [threads(cores // jobs) for _ in range(jobs)]
    for share, gpu in zip(made, gpus, strict=False):
        share["CUDA_VISIBLE_DEVICES"] = gpu
    return made


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _gpus() -> list[str]:
    """The GPUs that this process may use, as ``CUDA_VISIBLE_DEVICES`` names them."""
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible:
        return visible.split(",")[:count]
    return [str(index) for index in range(count)]


def shares_here(jobs: int, devices: set[str]) -> list[Share]:
    """`shares` of this machine, for jobs that ask for these devices."""
    if any(":" in device for device in devices):  # such as cuda:1, which all would have to share
        jobs = 1
    return shares(jobs, _cores(), [] if devices == {"cpu"} else _gpus())


def run(
    work: Callable[[Task, Share], None], tasks: Sequence[Task], slots: Sequence[Share]
) -> Generator[tuple[Task, Exception | None], None, None]:
    """Do the `work` for each task, with one of the shares in `slots` to itself.

    Yields each task as it ends, with any error. Closing kills the kernels still running.
    """
    free = queue.SimpleQueue[Share]()
    for share in slots:
        free.put(share)

    def attempt(task: Task) -> tuple[Task, Exception | None]:
        share = free.get()
        try:
            work(task, share)
        except (ValueError, OSError) as error:
            return task, error
        finally:
            free.put(share)
        return task, None

    pool = ThreadPoolExecutor(len(slots))
    try:
        for done in as_completed([pool.submit(attempt, task) for task in tasks]):
            yield done.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        with kernels.stopped():
            pool.shutdown()
