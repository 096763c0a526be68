"""The book's pages as they are written: their order, titles, cells and labels."""

import functools
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from cocolib.workflow.results.records import SOURCE

LABELS = re.compile(r"^(?:\([\w-]+\)=\n)+", re.MULTILINE)
"""One or more labels in a row."""


@dataclass(frozen=True)
class Page:
    """A notebook or a Markdown file, under a name such as ``theory/bounds``."""

    name: str
    part: str
    """The caption of its part of the menu."""
    path: Path
    nested: bool = False
    """Whether the menu folds it under another page."""

    @property
    def in_manual(self) -> bool:
        """Whether it shows how cocolib is used, and not what the book finds."""
        return self.name.startswith("manual/")

    @property
    def on_main_path(self) -> bool:
        """Whether it is one of the pages that tell the book's story, and so make the PDF."""
        return not (self.nested or self.in_manual)

    @functools.cached_property
    def cells(self) -> list[dict[str, Any]]:
        """The cells, each with its source as one string. A Markdown file is one cell."""
        text = self.path.read_text(encoding="utf-8")
        if self.path.suffix == ".md":
            return [{"cell_type": "markdown", "metadata": {}, "source": text}]
        return [cell | {"source": "".join(cell["source"])} for cell in json.loads(text)["cells"]]

    @property
    def prose(self) -> str:
        """The text of all the Markdown cells."""
        texts = [cell["source"] for cell in self.cells if cell["cell_type"] == "markdown"]
        return "\n\n".join(texts)

    @property
    def title(self) -> str:
        """The first top-level heading."""
        return re.findall(r"^# (.+)", self.prose, re.MULTILINE)[0]


def names_in(match: re.Match[str]) -> list[str]:
    """The labels in a match of `LABELS`."""
    return re.findall(r"[\w-]+", match[0])


def _page(source: Path, file: str, part: str, *, nested: bool = False) -> Page:
    """The page that ``_toc.yml`` lists as `file`, which it gives without an extension."""
    notebook = source / f"{file}.ipynb"
    path = notebook if notebook.exists() else source / f"{file}.md"
    return Page(file.removeprefix("book/"), part, path, nested)


def _sections(entry: Mapping[str, Any]) -> Iterator[str]:
    """The files that are nested, at any depth, under an entry of ``_toc.yml``."""
    for section in entry.get("sections", []):
        yield section["file"]
        yield from _sections(section)


def contents(source: Path = SOURCE) -> dict[str, Page]:
    """Every page by its name, in reading order."""
    toc = yaml.safe_load((source / "_toc.yml").read_text(encoding="utf-8"))
    listed = [_page(source, toc["root"], "")]
    for part in toc.get("parts", [toc]):
        caption = part.get("caption", "")
        for chapter in part.get("chapters", []):
            listed.append(_page(source, chapter["file"], caption))
            listed += [_page(source, file, caption, nested=True) for file in _sections(chapter)]
    return {page.name: page for page in listed}


@functools.cache
def labels(source: Path = SOURCE) -> dict[str, tuple[str, str]]:
    """For each label, its page and the first of the labels that stand in the same place."""
    places: dict[str, tuple[str, str]] = {}
    for page in contents(source).values():
        for match in LABELS.finditer(page.prose):
            names = names_in(match)
            places |= dict.fromkeys(names, (page.name, names[0]))
    return places


def link(start: str, page: str, label: str = "") -> str:
    """A link from one page to another for JupyterLab, where a label is the id of a cell.

    >>> link("theory/orbits", "normbounds/audit", "erratum")
    '../normbounds/audit.ipynb#cell-id=erratum'
    """
    path = posixpath.relpath(f"/{page}.ipynb", posixpath.dirname(f"/{start}"))
    return f"{path}#cell-id={label}" if label else path
