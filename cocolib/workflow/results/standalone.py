"""``python -m cocolib.experiments``: several experiments' units side by side, with no Jupyter."""

import argparse
import math
import multiprocessing
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from cocolib.core.checks import choice, whole_number
from cocolib.core.devices import resolve_device
from cocolib.core.progress import Progress, say
from cocolib.workflow import unlisted
from cocolib.workflow.base import Unit, one_run
from cocolib.workflow.cli import add_overrides
from cocolib.workflow.results import recording, runner, store
from cocolib.workflow.results.parameters import EXPERIMENTS, PRESETS, resolve


def _inner_values(row: Mapping[str, Any], grid: Sequence[Mapping[str, Any]]) -> int:
    """How many of a unit's numbers lie strictly inside the range that they have in its grid."""
    count = 0
    for name, value in row.items():
        if isinstance(value, int | float):
            column = [other.get(name, value) for other in grid]
            count += min(column) < value < max(column)
    return count


def most_informative_first(grids: Sequence[Sequence[Unit]]) -> list[Unit]:
    """Each unit once: a whole replicate before the next, and a grid's ends before its middle."""
    ranks: dict[Unit, tuple[int, int, int]] = {}
    for place, units in enumerate(grids):
        rows = [store.fields(unit) for unit in units]
        for unit, row in zip(units, rows, strict=True):
            replicate = row.get("replicate", row.get("seed", 0))
            ranks.setdefault(unit, (replicate, place, _inner_values(row, rows)))
    return sorted(ranks, key=ranks.__getitem__)


class _OutOfTime(Exception):
    """Stops a unit at a point from which it can resume."""


@dataclass
class _Worker:
    """Computes units into a cache, until the clock reads `deadline`."""

    device: str
    cache: store.Cache
    deadline: float

    def finish(self, number: int, unit: Unit) -> bool:
        """Compute and store a unit, and return whether there was time to.

        A training run that is cut short keeps its place.
        """
        last_report = time.time()
        if last_report > self.deadline:
            return False
        progress = Progress(100, f"per cent of unit {number}")

        def report(share: float) -> None:
            nonlocal last_report
            now = time.time()
            next_report = now + (now - last_report)
            if share < 1 and next_report > self.deadline:
                raise _OutOfTime
            last_report = now
            progress.update(100 * share - progress.done)

        try:
            with progress:
                result = store.compute(unit, self.device, self.cache.checkpoint(unit), report)
        except _OutOfTime:
            return False
        self.cache.put(unit, result)
        return True


def _pool(units: Sequence[Unit], device: torch.device, jobs: int) -> Executor:
    """Workers for these units: processes, or on a GPU threads with a stream each.

    Processes would take turns on a GPU, where streams fill it together.
    """
    if jobs == 1:
        return ThreadPoolExecutor(1)
    cores = max(1, torch.get_num_threads() // jobs)
    if device.type != "cuda" or not all(unit.threadsafe for unit in units):
        spawn = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(jobs, spawn, torch.set_num_threads, (cores,))

    def prepare() -> None:
        torch.set_num_threads(cores)
        torch.cuda.set_stream(torch.cuda.Stream(device))

    return ThreadPoolExecutor(jobs, initializer=prepare)


def side_by_side(
    units: Sequence[Unit], device: str, cache: store.Cache, *, jobs: int, deadline: float
) -> None:
    """Compute what the cache lacks, `jobs` at a time, until the clock reads `deadline`."""
    left = [unit for unit in units if cache.get(unit) is None]
    runner.announce(left, len(units), cache)
    worker = _Worker(device, cache, deadline)
    pool = _pool(left, resolve_device(device), jobs)
    with Progress(len(units), "units", done=len(units) - len(left)) as progress:
        try:
            tasks = [pool.submit(worker.finish, *numbered) for numbered in enumerate(left, 1)]
            for task in as_completed(tasks):
                if task.result():
                    progress.update()
        finally:
            worker.deadline = 0  # after an error or Ctrl-C, the other threads stop too
            pool.shutdown(cancel_futures=True)
    unfinished = len(units) - progress.done
    if unfinished:
        say(f"Time is up, with {unfinished} units left. The same command resumes.")


@one_run()
def _compute(options: argparse.Namespace) -> None:
    """Do what the command line asks."""
    if not options.minutes > 0:
        raise ValueError(f"--minutes must be above 0; got {options.minutes}")
    jobs = whole_number(options.jobs, "--jobs")
    deadline = time.time() + 60 * options.minutes
    names = [choice("experiment", name, EXPERIMENTS) for name in options.names]
    parameters = [resolve(name, options.preset, dict(options.p)) for name in names]
    units = most_informative_first([each.units() for each in parameters])
    if options.missing:
        units = recording.unrecorded(units)
    device = parameters[0].device
    cache = store.Cache(options.out)
    unlisted.check_units(cache, units)
    if jobs == 1 and deadline == math.inf:
        list(runner.run(units, device, cache))
    else:
        side_by_side(units, device, cache, jobs=jobs, deadline=deadline)
    finished = sum(cache.read(unit) is not None for unit in units)
    say(f"{finished} units are in {options.out}.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m cocolib.experiments",
        description="Compute experiments' units with no Jupyter. A chapter uses them when given "
        "-p cache DIR, and `cocolib record` makes records of them.",
    )
    parser.add_argument("names", nargs="+", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--preset", default="quick", help=", ".join(PRESETS))
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="folder of units")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="units to run at once")
    parser.add_argument("--minutes", type=float, default=math.inf, metavar="M", help="then stop")
    parser.add_argument("--missing", action="store_true", help="skip units that a record holds")
    add_overrides(parser)
    options = parser.parse_args(arguments)
    return runner.exit_status(lambda: _compute(options))
