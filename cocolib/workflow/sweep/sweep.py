"""``cocolib sweep``: run a chapter at every point of a grid, on this machine or on Slurm."""

import contextlib
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cocolib.core.progress import say
from cocolib.workflow.jupyter import jobs
from cocolib.workflow.report import figures
from cocolib.workflow.results.runner import duration
from cocolib.workflow.sweep import overview, slurm, sweepfile, sweepfolder
from cocolib.workflow.sweep.point import run_point
from cocolib.workflow.sweep.sweepfolder import OVERVIEWS, TABLE, Point

_START_SECONDS = 2  # for a kernel, and the point's figures


def _announce(left: Sequence[Point], total: int) -> None:
    """Say how many points are left to run, and how long they will take."""
    line = f"{len(left)} of {total} points to run."
    if left:
        units = {unit for point in left for unit in point.parameters.units()}
        seconds = sum(unit.seconds() for unit in units) + _START_SECONDS * len(left)
        line += f" That takes about {duration(seconds)} on two CPU cores."
    say(line)


def _run_here(folder: Path, points: Sequence[Point], at_once: int) -> slurm.Endings:
    """Run the points on this machine, up to `at_once` at a time."""
    at_once = min(at_once, len(points))
    slots = jobs.shares_here(at_once, {point.parameters.device for point in points})
    if len(slots) < at_once:
        say(f"Running {len(slots)} at a time, since each job needs a core or a GPU of its own.")
    return jobs.run(functools.partial(run_point, folder), points, slots)


def _follow(endings: slurm.Endings, plan: sweepfile.Sweep, total: int) -> list[str]:
    """Report each point as it ends. Returns a line for each that failed."""
    failures = []
    with contextlib.closing(endings):
        for count, (point, fault) in enumerate(endings, 1):
            name = plan.describe(point)
            outcome = "FAILED" if fault else "done"
            say(f"{count} of {total} {outcome}: {name}")
            if fault:
                cause = str(fault).splitlines()[0]
                failures.append(f"  {name}: {cause}")
    return failures


def _gather(folder: Path, plan: sweepfile.Sweep) -> None:
    """Write the table of every finished point, and the overview of those in the grid."""
    table = sweepfolder.load_sweep(folder)
    sweepfolder.write_csv(table, folder / TABLE)
    if table.empty:
        return
    rows = table[table.point.isin([point.name for point in plan.points])]
    if rows.empty:
        return
    picture = overview.draw(rows, plan.chapter, plan.axes)
    with tempfile.TemporaryDirectory() as scratch:
        for name in OVERVIEWS:
            figures.save(picture, Path(scratch, name), dpi=150)
        files = {name: Path(scratch, name).read_bytes() for name in OVERVIEWS}
    sweepfolder.top_folder(folder).write(files)


def sweep(
    file: Path, out: Path, *, at_once: int = 1, on_slurm: bool = False, dry_run: bool = False
) -> None:
    """Run the points that `out` lacks. One that fails stops no other, and the error lists it.

    Args:
        file: The sweep, in YAML.
        out: The folder for the results.
        at_once: How many points to run at once on this machine.
        on_slurm: Whether to submit the points to Slurm instead.
        dry_run: Whether only to check the file, and list the points.
    """
    plan = sweepfile.load(file, elsewhere=on_slurm)
    folder = out.expanduser().resolve()
    if on_slurm:
        slurm.check(folder)
    if dry_run:
        for point in plan.points:
            state = " (finished)" if sweepfolder.finished(folder, point) else ""
            print(plan.describe(point) + state)
        return
    with sweepfolder.top_folder(folder).locked():
        left = [point for point in plan.points if not sweepfolder.finished(folder, point)]
        sweepfolder.claim(folder, plan.chapter, left)
        _announce(left, len(plan.points))
        failures = []
        try:
            if left and on_slurm:
                failures = _follow(slurm.run(folder, left, plan.slurm), plan, len(left))
            elif left:
                failures = _follow(_run_here(folder, left, at_once), plan, len(left))
        finally:
            _gather(folder, plan)
    if failures:
        heading = f"{len(failures)} of {len(plan.points)} points failed:"
        way_on = f"Their logs are in {folder / 'points'}. The same command tries them again."
        raise ValueError("\n".join([heading, *failures, way_on]))
    print(f"The results are in {folder / TABLE}, with overview.png beside them.")
