"""An executed chapter as a page for Sphinx: its files taken out, and its outputs in both forms."""

import base64
import html
import itertools
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_markdown_cell

from cocolib.workflow.jupyter import export
from cocolib.workflow.jupyter.cells import Cell, as_myst, for_readers, tags
from cocolib.workflow.report import latex, outputs, shown
from cocolib.workflow.unlisted import picture_name

_NOT_RUN = ":::{warning}\nThis build did not execute this chapter, so it shows no results.\n:::"
_PICTURE = re.compile(r'(?P<attribute>src|srcset)="data:image/svg\+xml;base64,(?P<data>[^"]*)"')
_PROMPTS = {"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
_OUTPUT_HIDDEN = {"remove-cell", "remove-output", "hide-cell"}


def _folded_command(command: str) -> str:
    """The HTML that follows an output's links. A command may have a line for each of its runs."""
    if not command:
        return ""
    lines = "".join(f"<code>{html.escape(line)}</code>" for line in command.splitlines())
    return f" · <details><summary>Command</summary>{lines}</details>"


def _as_latex(facts: outputs.Facts, stem: str) -> str:
    """A figure or a table for the PDF. A figure's picture is the file ``stem.pdf``."""
    if facts.kind == "table":
        body = r"\small" + facts.tabular
    else:
        body = rf"\includegraphics[width=0.9\linewidth]{{{stem}.pdf}}"
    caption = latex.escape(facts.caption)
    if facts.title:
        caption = rf"\textbf{{{latex.escape(facts.title)}.}} {caption}"
    if facts.frame:
        caption += latex.escape(f" One frame of a slider, at {facts.frame}.")
    return rf"\cocofigure{{{body}}}{{{caption}}}"


def _take_out_files(notebook: Any, chapter: str, book: Path) -> None:
    """Write the pictures and downloads as files, and point the outputs at them."""
    folder = book / "static/files" / chapter
    folder.mkdir(parents=True, exist_ok=True)
    address = posixpath.relpath(f"/_static/files/{chapter}", posixpath.dirname(f"/book/{chapter}"))
    parameters = notebook.metadata.get("papermill", {}).get("parameters", {})

    def take_out_picture(match: re.Match[str]) -> str:
        content = base64.b64decode(match["data"])
        name = picture_name(content)
        (folder / name).write_bytes(content)
        return f'{match["attribute"]}="{address}/{name}"'

    found = list(export.named(notebook, posixpath.basename(chapter)))
    for name, content in export.files_of(entry for entry, _ in found).items():
        (folder / name).write_bytes(content)
    for entry, output in found:
        stem = entry.name
        facts = entry.facts
        if not facts.folded:
            output.data["text/latex"] = _as_latex(
                facts, f"../../book/static/files/{chapter}/{stem}"
            )
        command = facts.command if facts.origin else shown.command(chapter, parameters)
        page = _PICTURE.sub(take_out_picture, output.data["text/html"])
        page = page.replace(outputs.END_OF_FILES, _folded_command(command))
        page = outputs.LINK.sub(rf'<a download href="{address}/{stem}.\1">', page)
        output.data["text/html"] = page


def _stays_in_its_cell(output: Any) -> bool:
    if output.output_type == "execute_result":  # such as a bare DataFrame, which has no LaTeX
        return True
    return not {"text/html", "text/markdown"} & set(output.get("data", {}))


def _unboxed(cell: Cell) -> Iterator[Cell]:
    """The cell, and then its figures, tables and computed prose as cells of text."""
    if "parameters" in tags(cell):
        cell.metadata["mystnb"] = _PROMPTS
    leaving = []
    if cell.cell_type == "code" and not tags(cell) & _OUTPUT_HIDDEN:
        staying = list(itertools.takewhile(_stays_in_its_cell, cell.outputs))
        leaving = cell.outputs[len(staying) :]
        cell.outputs = staying
    yield cell
    for output in leaving:
        text = as_myst(output)
        if text:
            yield new_markdown_cell(text.replace(".ipynb#cell-id=", ".html#"))


def publish(notebook: Path, chapter: str, book: Path, *, executed: bool) -> None:
    """Put a notebook into the staged `book` as the page `chapter`."""
    content = nbformat.read(notebook, 4)
    _take_out_files(content, chapter, book)
    content.cells = [part for cell in for_readers(content.cells) for part in _unboxed(cell)]
    content.metadata.pop("papermill", None)
    if not executed:
        content.cells.insert(1, new_markdown_cell(_NOT_RUN))
    page = book / f"{chapter}.ipynb"
    page.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(content, page)
