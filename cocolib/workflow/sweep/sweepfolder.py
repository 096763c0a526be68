"""A sweep's folder: a subfolder for each point, and the table of all that are finished."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cocolib.workflow import unlisted
from cocolib.workflow.base import Parameters, one_run
from cocolib.workflow.ownership import Evidence, Folder
from cocolib.workflow.report import spreadsheet
from cocolib.workflow.results import store
from cocolib.workflow.results.records import Run
from cocolib.workflow.sweep import arguments

FORMAT = 1
"""The version of ``sweep.json`` and of each point's result."""

# In the sweep's folder.
MARK = "sweep.json"
TABLE = "results.csv"
OVERVIEWS = "overview.png", "overview.svg", "overview.pdf"
UNITS = "units"
RUNNING = "slurm/running"

# In a point's folder.
NOTEBOOK = "notebook.ipynb"
LOG = "log.txt"
RESULT = "result.json"
OUTDATED = "outdated.json"

_NAME_LENGTH = 12


@dataclass(frozen=True)
class Point:
    """One run of a chapter. `given` holds what the file sets, as the chapter will read it."""

    chapter: str
    given: dict[str, Any]
    parameters: Parameters

    @property
    def name(self) -> str:
        """A digest, so that no text of the user's is ever part of a file's name."""
        fields = {
            key: value
            for key, value in store.fields(self.parameters).items()
            if key != "device" and value is not None
        }
        text = json.dumps([self.chapter, fields], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:_NAME_LENGTH]


def encoded(content: dict[str, Any]) -> bytes:
    """A JSON file of the sweep's, with its version."""
    return json.dumps({"format": FORMAT} | content).encode()


def _read(path: Path) -> dict[str, Any] | None:
    """The content of a JSON file of the sweep's, or None if it is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
        version = content["format"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
    if version != FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this cocolib reads {FORMAT}. Upgrade it."
        )
    return content


def _chapter_of(folder: Path) -> str | None:
    """The chapter that a folder holds a sweep of, if any."""
    return (_read(folder / MARK) or {}).get("chapter")


def _result(path: Path) -> dict[str, Any] | None:
    """A point's result, or None unless it has all that the table needs."""
    result = _read(path)
    try:
        return result if result and list(rows_of("", result)) else None
    except (LookupError, TypeError, AttributeError):
        return None


def place(folder: Path, point: Point) -> Path:
    """The path of a point's own folder."""
    return folder / "points" / point.name


@one_run()
def finished(folder: Path, point: Point) -> bool:
    """Whether the point has a result from today's code and data."""
    result = _result(place(folder, point) / RESULT)
    if result is None:
        return False
    units = point.parameters.units()
    if len(units) != len(result["units"]):
        return False
    return all(map(store.is_result_of, units, result["units"]))


def _provenance(unit: store.Result) -> dict[str, Any]:
    """The table's columns on where and how a unit ran."""
    columns = {key: unit[key] for key in ("data", "code", "commit", "date", "seconds")}
    columns["hardware"] = unit["device"]
    if "backend" in unit:
        columns["backend"] = unit["backend"]
    for package, version in unit["versions"].items():
        columns[f"{package}_version"] = version
    return columns


def _beside(parameters: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """A point's parameters, with a unit's values.

    A value takes the place of a parameter that is a list, or unset. If it differs from any other
    parameter of its name, it goes beside it as ``unit_NAME``.
    """
    columns = dict(parameters)
    for key, value in values.items():
        parameter = parameters.get(key)
        clashes = not isinstance(parameter, list | None) and parameter != value
        columns[f"unit_{key}" if clashes else key] = value
    return columns


def _cell(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list) else value


def rows_of(name: str, result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The rows of the table that come from the result of the point `name`."""
    parameters = {"point": name, "preset": result["preset"]} | result["parameters"]
    for unit in result["units"]:
        provenance = _provenance(unit)
        for row in unit["rows"]:
            columns = _beside(parameters, {"kind": unit["kind"]} | unit["unit"] | row)
            columns.pop("log", None)
            columns |= arguments.columns(columns)
            columns |= provenance
            yield {key: _cell(value) for key, value in columns.items()}


def _table(results: Iterable[Path]) -> pd.DataFrame:
    """The rows of the points whose results are in these files."""
    rows: list[dict[str, Any]] = []
    for path in sorted(results):
        result = _result(path)
        if result is None:
            raise ValueError(f"{path} is damaged. Move or delete it, and run its sweep again.")
        rows += rows_of(path.parent.name, result)
    return pd.DataFrame(rows)


def _results(folder: Path) -> list[Path]:
    """The file of each finished point. A folder that is not named like a point is the user's."""
    return list(folder.glob(f"points/{'[0-9a-f]' * _NAME_LENGTH}/{RESULT}"))


def load_sweep(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Every finished point of a sweep: a row for each result, with parameters and provenance.

    Args:
        folder: The sweep's ``--out`` folder, or the ``results.csv`` in it.
    """
    folder = Path(folder).expanduser()
    if folder.name == TABLE:
        folder = folder.parent
    if not (_chapter_of(folder) or _results(folder)):
        raise FileNotFoundError(f"{folder} is not the --out folder of a sweep.")
    return _table(_results(folder))


def finished_runs(folder: Path) -> tuple[str, list[Run]]:
    """The chapter that a folder holds a sweep of, and the run of each finished point."""
    chapter = _chapter_of(folder)
    if not chapter:
        raise FileNotFoundError(f"{folder} is not the --out folder of a sweep.")
    experiment = chapter.rpartition("/")[2]
    results = filter(None, map(_result, sorted(_results(folder))))
    return chapter, [Run(experiment, each["parameters"], each["units"]) for each in results]


def _recognise_table(path: Path) -> Evidence:
    """A table is ours if the results of the points that it names give it again."""
    content = path.read_bytes()
    named = {line.partition(b",")[0] for line in content.splitlines()}
    results = [found for found in _results(path.parent) if found.parent.name.encode() in named]
    if content == spreadsheet.to_csv(_table(results)):
        return Evidence.PROOF
    outdated = path.parent.glob(f"points/*/{OUTDATED}")
    if any(found.parent.name.encode() in named for found in outdated):
        return Evidence.LIKENESS  # its sweep was killed after running one of those points again
    return Evidence.NONE


def _recognise(folder: Path, path: Path) -> Evidence:
    """Judge a file that no manifest lists. It can be ours only if the sweep began without one."""
    if not _chapter_of(folder) or Folder(folder).lists(MARK):
        return Evidence.NONE
    if path.name == TABLE:
        return _recognise_table(path)
    if path.name == NOTEBOOK:
        return unlisted.executed_notebook(path)
    if path == folder / RUNNING:
        return Evidence.PROOF if path.read_bytes().isdigit() else Evidence.NONE
    if path.name in OVERVIEWS:
        alike = b"Matplotlib" in path.read_bytes()
    elif path.name in (RESULT, OUTDATED):
        alike = _read(path) is not None
    else:
        alike = path.name == LOG
    return Evidence.LIKENESS if alike else Evidence.NONE


def top_folder(folder: Path) -> Folder:
    """A sweep's folder, for writing the files that belong to no one point."""
    return Folder(folder, functools.partial(_recognise, folder))


def point_folder(folder: Path, point: Point) -> Folder:
    """A point's folder, for writing. It has its own manifest and lock, as any node may run it."""
    return Folder(place(folder, point), functools.partial(_recognise, folder))


def check_point(folder: Path, point: Point) -> None:
    """Raise `InTheWay` if running the point would replace a file of the user's."""
    here = point_folder(folder, point)
    names = [NOTEBOOK, LOG, RESULT]
    if (here.path / RESULT).exists():
        names.append(OUTDATED)
    here.check(names)
    unlisted.check_units(store.Cache(folder / UNITS), point.parameters.units())


@one_run()
def claim(folder: Path, chapter: str, points: Sequence[Point]) -> None:
    """Take the folder for running these points, unless a file of the user's is in the way."""
    earlier_chapter = _chapter_of(folder)
    if earlier_chapter not in (None, chapter):
        raise ValueError(f"{folder} holds a sweep of {earlier_chapter}. Choose another folder.")
    top = top_folder(folder)
    top.check([TABLE, *OVERVIEWS])
    for point in points:
        check_point(folder, point)
    table = _table(_results(folder))  # so that a damaged result shows now
    if earlier_chapter:
        write_csv(table, folder / TABLE)  # while the results can still prove the old table ours
    else:
        top.write({MARK: encoded({"chapter": chapter})})


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table of results to a file in a sweep's folder."""
    top_folder(path.parent).write({path.name: spreadsheet.to_csv(table)})
