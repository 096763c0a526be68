"""An executed chapter as a page for Sphinx: its files taken out, its outputs in HTML and LaTeX."""

import base64
import html
import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_markdown_cell

from cocolib.workflow.jupyter import export, previews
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


def _with_pictures_as_files(page: str, folder: Path, address: str) -> str:
    """Write the pictures in some HTML to `folder`, and point the HTML at them under `address`."""

    def take_out(match: re.Match[str]) -> str:
        content = base64.b64decode(match["data"])
        name = picture_name(content)
        (folder / name).write_bytes(content)
        return f'{match["attribute"]}="{address}/{name}"'

    return _PICTURE.sub(take_out, page)


def _command(facts: outputs.Facts, notebook: Any, chapter: str) -> str:
    """What computes an output: the command of its run, or else that of the whole notebook."""
    comes_from_a_run = bool(facts.origin)
    if comes_from_a_run:
        return facts.command
    return shown.command(chapter, notebook.metadata.get("papermill", {}).get("parameters", {}))


def _take_out_files(notebook: Any, chapter: str, folder: Path) -> None:
    """Write the downloads to `folder`, and give each figure and table its links and its LaTeX."""
    address = previews.files_address(chapter, start=chapter)
    found = list(export.named(notebook, posixpath.basename(chapter)))
    for name, content in export.files_of(entry for entry, _ in found).items():
        (folder / name).write_bytes(content)

    for entry, output in found:
        if not entry.facts.folded:
            in_stage = f"../../book/static/files/{chapter}/{entry.name}"  # from _build/latex
            output.data["text/latex"] = _as_latex(entry.facts, in_stage)
        command = _command(entry.facts, notebook, chapter)
        page = output.data["text/html"].replace(outputs.END_OF_FILES, _folded_command(command))
        page = outputs.LINK.sub(rf'<a download href="{address}/{entry.name}.\g<extension>">', page)
        if previews.is_of_the_book(entry):
            page = f'<div id="{previews.anchor(entry)}">{page}</div>'
        output.data["text/html"] = page


def _stays_in_its_cell(output: Any) -> bool:
    """Whether an output reads best as a part of its cell, as printed text does."""
    if output.output_type == "execute_result":  # such as a bare DataFrame, which has no LaTeX
        return True
    return not {"text/html", "text/markdown"} & set(output.get("data", {}))


def _split_off_outputs(cell: Cell) -> Iterator[Cell]:
    """The cell, and then its figures, tables and computed prose as cells of text."""
    if "parameters" in tags(cell):
        cell.metadata["mystnb"] = _PROMPTS
    leaving = []
    if cell.cell_type == "code" and not tags(cell) & _OUTPUT_HIDDEN:
        # All that follows the first figure leaves the cell too, which keeps the order.
        staying = list(itertools.takewhile(_stays_in_its_cell, cell.outputs))
        leaving = cell.outputs[len(staying) :]
        cell.outputs = staying
    yield cell
    for output in leaving:
        text = as_myst(output)
        if text:
            yield new_markdown_cell(text.replace(".ipynb#cell-id=", ".html#"))


def publish(
    notebook: Any,
    chapter: str,
    book: Path,
    items: Mapping[str, previews.Preview],
    *,
    executed: bool,
) -> None:
    """Put a notebook into the staged book.

    Args:
        notebook: The notebook, which is changed in place.
        chapter: The name of its page.
        book: The stage's folder ``book/``.
        items: The previews of the papers' tables and figures, for a page that lists them.
        executed: Whether the notebook has been run.
    """
    folder = book / "static/files" / chapter
    folder.mkdir(parents=True, exist_ok=True)
    address = previews.files_address(chapter, start=chapter)
    _take_out_files(notebook, chapter, folder)
    notebook.cells = [
        part for cell in for_readers(notebook.cells) for part in _split_off_outputs(cell)
    ]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            text = previews.filled_in(cell.source, items, start=chapter)
            cell.source = _with_pictures_as_files(text, folder, address)
        for output in filter(outputs.is_framed, cell.get("outputs", [])):  # in a folded cell
            page = output.data["text/html"]
            output.data["text/html"] = _with_pictures_as_files(page, folder, address)
    notebook.metadata.pop("papermill", None)
    if not executed:
        notebook.cells.insert(1, new_markdown_cell(_NOT_RUN))
    path = book / f"{chapter}.ipynb"
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
