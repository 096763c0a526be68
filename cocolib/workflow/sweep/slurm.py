"""Run a sweep's points as a Slurm job array, through submitit."""

import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import time
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cocolib.core.files import atomic
from cocolib.core.progress import say
from cocolib.workflow.jupyter.jobs import Share, threads
from cocolib.workflow.sweep import sweepfolder
from cocolib.workflow.sweep.point import run_point
from cocolib.workflow.sweep.sweepfolder import RUNNING, Point

Endings = Generator[tuple[Point, Exception | str | None], None, None]
"""Each point as it ends, with the cause if it failed."""

_LARGEST_ARRAY = 1000  # Slurm's default limit
_POLL_SECONDS = 5
_UNANSWERED_POLLS = 60  # in a row, before the controller counts as gone
_SLOW_FOLDER_POLLS = 12  # to wait for an ended job's files: NFS may hide them for a minute
_FILTERS = "SQUEUE_", "SCANCEL_"
_OUTER_JOB = re.compile(r"SLURM_(?!CONF|CLUSTERS|JWT)|SLURMD_|SRUN_|SUBMITIT_|CUDA_VISIBLE_DEVICES")
_SBATCH_NAMES = {"time": "TIMELIMIT", "memory": "MEM_PER_NODE", "gpus": "GPUS_PER_NODE"}


def check(folder: Path) -> None:
    """Raise an error unless jobs can be submitted from here, with their files in `folder`."""
    if not importlib.util.find_spec("submitit"):
        raise ValueError("--slurm needs submitit. Install cocolib's `slurm` extra.")
    if not shutil.which("sbatch"):
        raise ValueError("--slurm needs sbatch, which is not on PATH. Is this a login node?")
    if any(mark in "%\\'\"" or not mark.isprintable() for mark in str(folder)):
        raise ValueError(f"Slurm cannot take %, \\, quotes or line breaks in {str(folder)!r}.")


@contextlib.contextmanager
def _own_environment(settings: Mapping[str, Any]) -> Iterator[None]:
    """Hide variables that would filter our jobs, overrule the file, or describe an outer job."""
    given = [*settings, *settings.get("options", ())]
    overruling = [f"SBATCH_{_SBATCH_NAMES.get(name, name.upper())}" for name in given]
    names = {name for name in os.environ if name.startswith((*_FILTERS, *overruling))}
    if "SLURM_JOB_ID" in os.environ:
        names.update(filter(_OUTER_JOB.match, os.environ))
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _array_limit() -> int:
    """The most jobs that the site allows in one array. If it allows no arrays, 1."""
    site = subprocess.getoutput("scontrol show config")
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks) *= *(\d+)", site)
    strictest = min([_LARGEST_ARRAY, *map(int, limits)])
    return max(1, strictest)


def _queued(array: str) -> set[str]:
    """After a pause, the array's jobs that have not ended. This needs no accounting."""
    command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--jobs={array}"]
    for _ in range(_UNANSWERED_POLLS):
        time.sleep(_POLL_SECONDS)
        done = subprocess.run(command, capture_output=True, text=True)
        if not done.returncode or "Invalid job id" in done.stderr:
            return set(done.stdout.split())
    raise OSError(f"squeue does not answer: {done.stderr.strip()}")


def _work(folder: Path, point: Point, share: Share, failure: Path) -> None:
    """What a job does on its node. If the point fails, it leaves the cause in `failure`."""
    try:
        run_point(folder, point, share)
    except (ValueError, OSError) as error:
        with atomic(failure) as partial:
            partial.write_text(str(error), encoding="utf-8")
        raise


@dataclass(eq=False)
class _Job:
    """A submitted point, with submitit's handle on it and the file for its failure's cause."""

    point: Point
    handle: Any
    failure: Path
    polls_since_it_ended: int = 0

    def outcome(self, folder: Path) -> str | None:
        """For a job that has left the queue: empty if it succeeded, or else why it failed.

        None while its files may yet show on a slow shared folder.
        """
        self.polls_since_it_ended += 1
        if sweepfolder.finished(folder, self.point):
            return ""
        # Slurm's word comes first: when it ends a job, the chapter only sees its kernel die.
        log = self.handle.stderr() or ""
        if "TIME LIMIT" in log or "timed-out" in log:
            return f"job {self.handle.job_id} ran out of time; raise `time` under `slurm:`"
        if self.failure.exists() and "CANCELLED" not in log:
            return self.failure.read_text("utf-8")
        if "error" in log.lower() or self.polls_since_it_ended > _SLOW_FOLDER_POLLS:
            return f"job {self.handle.job_id} died; see {self.handle.paths.stderr}"
        return None


def _submit(folder: Path, points: Sequence[Point], settings: Mapping[str, Any]) -> list[_Job]:
    """Submit the points as one array."""
    import submitit  # an optional extra

    # Slurm names files by job numbers, which come round again. A new folder has none to lose.
    files = folder / "slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    files.mkdir(parents=True)
    executor = submitit.SlurmExecutor(files, max_num_timeout=0)
    executor.update_parameters(
        job_name="cocolib",
        time=settings.get("time", 60),
        cpus_per_task=settings.get("cpus", 1),
        gpus_per_node=settings.get("gpus") or None,
        array_parallelism=settings.get("max_parallel", 16),
        mem=settings.get("memory"),
        partition=settings.get("partition"),
        account=settings.get("account"),
        qos=settings.get("qos"),
        signal_delay_s=0,
        wckey=None,  # a site that tracks these refuses submitit's own
        additional_parameters=settings.get("options"),
        srun_args=["--ntasks=1"],  # however many tasks the options imply, as --gpus-per-task may
    )
    share = threads(settings.get("cpus", 1))
    jobs = []
    try:
        with executor.batch():
            for point in points:
                failure = files / f"{point.name}.failed"
                handle = executor.submit(_work, folder, point, share, failure)
                jobs.append(_Job(point, handle, failure))
    except submitit.core.utils.FailedJobError as error:
        raise ValueError(f"Slurm refused the jobs: {error}") from None
    return jobs


def _follow(folder: Path, array: str, waiting: list[_Job], *, last: bool) -> Endings:
    """Yield the `waiting` jobs' points as they end, and take them off that list.

    Unless the array is the `last`, return once its queue is empty, though files are awaited.
    """
    try:
        while waiting:
            queued = _queued(array)
            for job in [job for job in waiting if job.handle.job_id not in queued]:
                outcome = job.outcome(folder)
                if outcome is not None:
                    waiting.remove(job)
                    yield job.point, outcome
            if not queued and not last:
                return
    except (KeyboardInterrupt, GeneratorExit):
        subprocess.run(["scancel", array], check=False)
        raise


def _await_earlier_array(folder: Path, points: Sequence[Point]) -> set[str]:
    """If a command was killed while its jobs ran, wait for them. Returns the points that ended."""
    top = sweepfolder.top_folder(folder)
    top.check([RUNNING])
    if not (folder / RUNNING).exists():
        return set()
    array = (folder / RUNNING).read_text()
    say(f"Waiting for the jobs of {array}, which an earlier sweep submitted.")
    while _queued(array):
        pass
    top.remove([RUNNING])
    return {point.name for point in points if sweepfolder.finished(folder, point)}


def run(folder: Path, points: Sequence[Point], settings: Mapping[str, Any]) -> Endings:
    """Submit the points, and follow them. Closing cancels those that have not ended."""
    top = sweepfolder.top_folder(folder)
    with _own_environment(settings):
        done = _await_earlier_array(folder, points)
        yield from ((point, "") for point in points if point.name in done)
        left = [point for point in points if point.name not in done]
        size = min(_array_limit(), settings.get("max_queued", _LARGEST_ARRAY))
        waiting: list[_Job] = []
        for start in range(0, len(left), size):
            jobs = _submit(folder, left[start : start + size], settings)
            array = jobs[0].handle.job_id.partition("_")[0]
            top.write({RUNNING: array.encode()})
            say(f"Submitted {len(jobs)} jobs as {array}.")
            waiting += jobs
            yield from _follow(folder, array, waiting, last=start + size >= len(left))
            top.remove([RUNNING])
