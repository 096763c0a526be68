"""A small picture of each of the papers' tables and figures, with links to its files.

A chapter draws an item, and the index of the items only leaves a `placeholder` for it. The site
fills those in, once it has all the executed chapters.
"""

import html
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cocolib.workflow.jupyter import export
from cocolib.workflow.report import outputs, rendering

_PLACEHOLDER = re.compile(r"<!-- preview of ([\w-]+) -->")
_TABLE = re.compile(r"<table.*</table>", re.DOTALL)
_FORMAT_NAMES = {"csv": "CSV", "svg": "SVG", "pdf": "PDF", "tex": "LaTeX"}


def placeholder(item: str) -> str:
    """The HTML that the site replaces by an item's preview. Elsewhere it shows nothing."""
    return f"<!-- preview of {item} -->"


def is_of_the_book(entry: export.Entry) -> bool:
    """Whether an output is the book's own version of one of the papers' items."""
    return entry.name == entry.facts.item


def anchor(entry: export.Entry) -> str:
    """The id of an item's figure, or of its table of numbers, on its chapter's page."""
    return f"{entry.name}-numbers" if entry.facts.kind == "table" else f"{entry.name}-picture"


def _address(path: str, start: str) -> str:
    """The relative address of a file of the site, from the page `start`."""
    return posixpath.relpath(f"/{path}", posixpath.dirname(f"/book/{start}"))


def files_address(chapter: str, start: str) -> str:
    """The relative address of the folder with a chapter's files, from the page `start`."""
    return _address(f"_static/files/{chapter}", start)


def _picture(entry: export.Entry, output: Any) -> str:
    """The HTML of a figure or a table, without its caption and its links."""
    if entry.facts.kind == "table":
        return _TABLE.findall(output.data["text/html"])[0]
    source = outputs.data_link(rendering.themed(entry.contents["svg"]), "svg")
    return f'<img src="{source}" alt="{html.escape(entry.facts.caption)}">'


@dataclass
class Preview:
    """What a chapter shows of one item: a figure, a table, or one of each."""

    chapter: str
    by_kind: dict[str, export.Entry] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)
    """The HTML that shows each kind."""

    def as_html(self, start: str) -> str:
        """The picture, which links to the item in its chapter, and a line of links to its files."""
        page = _address(f"book/{self.chapter}.html", start)
        pictured = self.by_kind.get("figure") or self.by_kind["table"]
        picture = (
            f'<a class="coco-preview" href="{page}#{anchor(pictured)}" '
            f'aria-label="Open it in its chapter">{self.pictures[pictured.facts.kind]}</a>'
        )

        links = []
        if "table" in self.by_kind:
            numbers = anchor(self.by_kind["table"])
            links.append(f'<a href="{page}#{numbers}">Table of values</a>')
        stem = f"{files_address(self.chapter, start)}/{pictured.name}"
        for extension, words in _FORMAT_NAMES.items():
            if any(extension in entry.contents for entry in self.by_kind.values()):
                links.append(f'<a download href="{stem}.{extension}">{words}</a>')
        if pictured.facts.kind == "table":  # whose caption has the key to its cells
            picture += f"<p>{html.escape(pictured.facts.caption)}</p>"
        return f'<div class="coco-item">{picture}<p>{" · ".join(links)}</p></div>'


def of_chapters(chapters: Mapping[str, Any]) -> dict[str, Preview]:
    """The preview of each item that these notebooks show, under the item's name."""
    found: dict[str, Preview] = {}
    for chapter, notebook in chapters.items():
        for entry, output in export.named(notebook, chapter):
            if is_of_the_book(entry):
                preview = found.setdefault(entry.name, Preview(chapter))
                preview.by_kind[entry.facts.kind] = entry
                preview.pictures[entry.facts.kind] = _picture(entry, output)
    return found


def filled_in(text: str, previews: Mapping[str, Preview], start: str) -> str:
    """Some text of the page `start`, with previews in place of its placeholders.

    An item whose chapter has not been executed gets none.
    """

    def preview(match: re.Match[str]) -> str:
        return previews[match[1]].as_html(start) if match[1] in previews else ""

    return _PLACEHOLDER.sub(preview, text)
