"""Run one point of a sweep."""

from collections.abc import Callable, Mapping
from pathlib import Path

from cocolib.workflow.base import one_run
from cocolib.workflow.jupyter import notebooks
from cocolib.workflow.ownership import Folder
from cocolib.workflow.report.destination import DESTINATION_VARIABLE, Destination
from cocolib.workflow.results import store
from cocolib.workflow.sweep import excerpt, sweepfolder
from cocolib.workflow.sweep.sweepfolder import LOG, NOTEBOOK, OUTDATED, RESULT, UNITS, Point


def _execute(
    here: Folder,
    point: Point,
    cache: store.Cache,
    log: Callable[[str], None],
    environment: Mapping[str, str] | None,
) -> None:
    """Execute the chapter, and write the point's result from the units that it cached."""
    notebooks.execute_into(
        here,
        notebooks.chapters()[point.chapter],
        point.given | {"cache": str(cache.folder)},
        name=NOTEBOOK,
        name_on_failure=NOTEBOOK,
        log=log,
        environment={DESTINATION_VARIABLE: Destination.SWEEP.value, **(environment or {})},
        select=excerpt.cells,
    )
    with one_run():
        units = [cache.read(unit) for unit in point.parameters.units()]
    if None in units:
        raise ValueError("the code or the data changed while the point ran")
    result = {
        "preset": point.given.get("preset", "quick"),
        "parameters": store.fields(point.parameters),
        "units": units,
    }
    here.write({RESULT: sweepfolder.encoded(result)})


def run_point(folder: Path, point: Point, environment: Mapping[str, str] | None = None) -> None:
    """Execute the chapter, and keep its notebook, its log and its rows.

    Args:
        folder: The sweep's folder.
        point: The point to run, unless it is finished.
        environment: Variables to add to the kernel's environment.
    """
    here = sweepfolder.point_folder(folder, point)
    with here.locked():  # a job of an earlier sweep may still be at it
        if sweepfolder.finished(folder, point):
            return
        sweepfolder.check_point(folder, point)
        if (here.path / RESULT).exists():
            here.write({OUTDATED: (here.path / RESULT).read_bytes()})
            here.remove([RESULT])
        with here.log(LOG) as log:
            try:
                _execute(here, point, store.Cache(folder / UNITS), log, environment)
            except ValueError as error:
                log(f"error: {error}")
                raise
