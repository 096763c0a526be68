"""The figures and tables of executed chapters, as files."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from cocolib.workflow.ownership import Evidence, Folder
from cocolib.workflow.report import outputs, spreadsheet
from cocolib.workflow.report.outputs import Facts

CONTENTS = "contents.csv"
_COLUMNS = ["name", "files", "kind", "title", "caption", "frame", "source", "preset", "command"]
_LASTING_HEADING = b"name,files,kind,title,caption,frame"  # how every version's table starts
_EXTENSIONS = "csv", "svg", "pdf", "tex"


@dataclass(frozen=True)
class Entry:
    """A figure or a table to write: the name of its files, its facts, and each file's content."""

    name: str
    facts: Facts
    contents: Mapping[str, bytes]

    @property
    def files(self) -> dict[str, bytes]:
        """The contents, each under its file's name."""
        return {f"{self.name}.{ending}": content for ending, content in self.contents.items()}


def named(notebook: Any, stem: str) -> Iterator[tuple[Entry, Any]]:
    """Each figure and table of an executed notebook, with the output that holds it.

    One of the papers' items has its fixed name, and the others are numbered, as in ``noise-2``.
    Those of the notebook's own run are named like ``noise-own-rethought-figure-2`` and
    ``noise-own-1``. A figure and a table of one item share their name, and so their CSV.
    """
    counts = collections.Counter[str]()
    for cell in notebook.cells:
        for output in filter(outputs.is_framed, cell.get("outputs", [])):
            facts = outputs.facts(output)
            series = f"{stem}-own" if facts.is_own else stem
            if not facts.item:
                counts[series] += 1
                name = f"{series}-{counts[series]}"
            elif facts.is_own:
                name = f"{series}-{facts.item}"
            else:
                name = facts.item
            yield Entry(name, facts, outputs.files(output)), output


def entries(notebook: Path, stem: str) -> list[Entry]:
    """The figures and tables of the executed notebook in this file."""
    content = nbformat.read(notebook, 4)
    shown = [output for cell in content.cells for output in cell.get("outputs", [])]
    if any(map(outputs.is_outdated, shown)):
        raise ValueError(
            f"{notebook} was executed by cocolib 0.2, whose CSVs may put numbers under the wrong "
            "labels. Take its chapter from `cocolib copy`, and run it again."
        )
    return [entry for entry, _ in named(content, stem)]


def files_of(found: Iterable[Entry]) -> dict[str, bytes]:
    """The files of all the entries. Two may have a file in common only if they agree on it."""
    files: dict[str, bytes] = {}
    for entry in found:
        for name, content in entry.files.items():
            if files.setdefault(name, content) != content:
                raise ValueError(
                    f"Two different figures or tables would be written as {name}. "
                    "If they are from two notebooks, give each its own --out."
                )
    return files


def _recognise(path: Path) -> Evidence:
    """Judge a file that no manifest lists. Only the table of contents shows that it is ours."""
    if path.name == CONTENTS and path.read_bytes().startswith(_LASTING_HEADING):
        return Evidence.LIKENESS
    return Evidence.NONE


def check(out: Path, chapters: Iterable[str], items: Iterable[str]) -> None:
    """Raise `InTheWay` if a user's file has a name that these chapters or items could take."""
    folder = Folder(out, _recognise)
    names = [CONTENTS]
    names += [f"{item}.{extension}" for item in items for extension in _EXTENSIONS]
    for chapter in chapters:
        ours = re.compile(rf"{re.escape(chapter)}-\d+\.({'|'.join(_EXTENSIONS)})")
        names += filter(ours.fullmatch, folder.matching(f"{chapter}-*"))
    folder.check(names)


def _table_of_contents(folder: Folder, found: Sequence[Entry]) -> bytes:
    """A row for each entry, after those that earlier exports to the folder left in the table."""
    rows = [
        dataclasses.asdict(entry.facts)
        | {"name": entry.name, "files": " ".join(entry.contents), "source": entry.facts.origin}
        for entry in found
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS).drop_duplicates(["name", "kind"])
    table = spreadsheet.read(spreadsheet.to_csv(table))  # so that names compare as they are stored
    if folder.owned([CONTENTS]):
        earlier = spreadsheet.read((folder.path / CONTENTS).read_bytes())
        table = pd.concat([earlier[~earlier.name.isin(table.name)], table])
    return spreadsheet.to_csv(table)


def write(found: Sequence[Entry], out: Path) -> int:
    """Write the entries' files and `CONTENTS` into the folder `out`. Returns how many there are."""
    if not found:
        raise ValueError("There is no figure or table to write. Has the notebook been executed?")
    files = files_of(found)
    folder = Folder(out, _recognise)
    with folder.locked():
        folder.write(files | {CONTENTS: _table_of_contents(folder, found)})
    return len({(entry.name, entry.facts.kind) for entry in found})
