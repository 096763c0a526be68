"""The figures and tables of executed chapters, as files."""

import collections
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from cocolib.workflow.ownership import Evidence, Folder
from cocolib.workflow.report import outputs, spreadsheet

CONTENTS = "contents.csv"
_COLUMNS = ["name", "files", "kind", "title", "caption", "frame"]


def _is_own_run(output: Any) -> bool:
    """Whether a figure or table shows the notebook's own run, and not a record."""
    return outputs.facts(output)["title"].startswith("This run")


def numbered(notebook: Any, stem: str) -> Iterator[tuple[str, Any]]:
    """Each figure and table under a name such as ``noise-2``, or ``noise-own-1`` for this run's."""
    counts = collections.Counter[str]()
    for cell in notebook.cells:
        for output in filter(outputs.facts, cell.get("outputs", [])):
            series = f"{stem}-own" if _is_own_run(output) else stem
            counts[series] += 1
            yield f"{series}-{counts[series]}", output


def files_of(output: Any, stem: str) -> dict[str, bytes]:
    """The files of a figure or a table, each under `stem` with its extension added."""
    files = {}
    for extension, content in outputs.files(output).items():
        if extension == "csv":  # the notebook may be from any version
            content = spreadsheet.to_csv(spreadsheet.read(content))
        files[f"{stem}.{extension}"] = content
    return files


def _recognise(path: Path) -> Evidence:
    """Judge a file that no manifest lists. Only the table of contents shows that it is ours."""
    heading = ",".join(_COLUMNS).encode()
    if path.name == CONTENTS and path.read_bytes().splitlines()[:1] == [heading]:
        return Evidence.LIKENESS
    return Evidence.NONE


def check(out: Path, chapters: Iterable[str]) -> None:
    """Raise `InTheWay` if a user's file has a name that these chapters' records could take."""
    folder = Folder(out, _recognise)
    names = [CONTENTS]
    for chapter in chapters:
        ours = re.compile(rf"{re.escape(chapter)}-\d+\.(csv|svg|pdf|tex)")
        names += filter(ours.fullmatch, folder.matching(f"{chapter}-*"))
    folder.check(names)


def _contents(folder: Folder, rows: list[dict[str, str]]) -> bytes:
    """The table of contents, with what earlier exports to the folder left in it."""
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table = spreadsheet.read(spreadsheet.to_csv(table))  # so that names compare as they are stored
    if folder.owned([CONTENTS]):
        earlier = spreadsheet.read((folder.path / CONTENTS).read_bytes())
        table = pd.concat([earlier, table]).drop_duplicates("name", keep="last")
    return spreadsheet.to_csv(table)


def export(executed: Mapping[str, Path], out: Path, *, own: bool) -> int:
    """Write the notebooks' figures and tables to ``out/NAME-1.svg`` and so on, with `CONTENTS`.

    Args:
        executed: The executed notebooks, by the names that their files are to have.
        out: The folder for the files.
        own: Whether to include the results of each notebook's own run.

    Returns:
        The number of figures and tables.
    """
    files: dict[str, bytes] = {}
    rows = []
    for name, path in executed.items():
        for stem, output in numbered(nbformat.read(path, 4), name):
            if own or not _is_own_run(output):
                files |= files_of(output, stem)
                extensions = " ".join(outputs.files(output))
                rows.append({"name": stem, "files": extensions} | outputs.facts(output))
    if not rows:
        raise ValueError("There is no figure or table to write. Has the notebook been executed?")
    folder = Folder(out, _recognise)
    with folder.locked():
        folder.write(files | {CONTENTS: _contents(folder, rows)})
    return len(rows)
