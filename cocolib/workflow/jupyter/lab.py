"""The book as notebooks to read and run in JupyterLab, derived from its source."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from cocolib.workflow import pages, unlisted
from cocolib.workflow.jupyter import plain
from cocolib.workflow.jupyter.cells import Cell, for_readers, tags
from cocolib.workflow.ownership import Folder
from cocolib.workflow.results.records import SOURCE

START = "start"
_UNNAMED = "unnamed"  # a cell's id, until its place in the notebook gives it one
_FOLDED = {"hide-input", "hide-cell", "remove-input", "remove-cell"}
_WELCOME = """# Why do networks generalize?

Open a chapter below, and choose **Run > Run All Cells**. Then change a number and run it again.
An experiment's parameters are near its top. These files are your own copies."""


def _prose(text: str, writer: plain.Writer) -> Iterator[Cell]:
    """MyST as cells of plain Markdown. A cell starts at each label, and takes it as its id."""
    labels = {match.start(): pages.names_in(match)[0] for match in pages.LABELS.finditer(text)}
    cuts = sorted({0, *labels, len(text)})
    for start, end in itertools.pairwise(cuts):
        markdown = writer.convert(text[start:end])
        if markdown:
            yield new_markdown_cell(markdown, id=labels.get(start, _UNNAMED))


def _code(cell: Cell) -> Cell:
    """A code cell for the reader: folded if the site hides it, and with no tags but one."""
    source = cell["source"]
    metadata: dict[str, Any] = {}
    if "parameters" in tags(cell):
        source = source.removeprefix("# fmt: off\n").removesuffix("\n# fmt: on")
        metadata = {"tags": ["parameters"]}
    elif tags(cell) & _FOLDED:
        source = f"# Folded code. Click to open it.\n{source}"  # a fold shows its first line
        metadata = {"jupyter": {"source_hidden": True}}
    return new_code_cell(source, metadata=metadata, id=_UNNAMED)


def _notebook(cells: list[Cell]) -> nbformat.NotebookNode:
    """A notebook of these cells, in which those without a label are named by their place."""
    for index, cell in enumerate(cells):
        if cell["id"] == _UNNAMED:
            cell["id"] = f"cell-{index}"
    return new_notebook(cells=cells, metadata=unlisted.copy_metadata(cells))


def _footer(page: pages.Page, following: pages.Page | None) -> Cell:
    links = f"[Contents]({pages.link(page.name, START)})"
    if following:
        links = f"**Next: [{following.title}]({pages.link(page.name, following.name)})** · {links}"
    return new_markdown_cell(f"---\n\n{links}", id=_UNNAMED)


def _chapter(
    page: pages.Page, following: pages.Page | None, source: Path, setup: str
) -> nbformat.NotebookNode:
    """A reader's copy of a page. If it has code, the code `setup` comes before the rest."""
    writer = plain.Writer(page.name, source)
    cells: list[Cell] = []
    for cell in for_readers(page.cells):
        if "solution" in tags(cell):
            cells.append(new_code_cell(id=_UNNAMED))  # to work in
        if cell["cell_type"] == "code":
            cells.append(_code(cell))
        else:
            cells.extend(_prose(cell["source"], writer))
    code_cells = [index for index, cell in enumerate(cells) if cell["cell_type"] == "code"]
    if setup and code_cells:
        cells.insert(code_cells[0], new_code_cell(setup, id=_UNNAMED))
    if writer.cited:
        cited = f"## Works cited\n\n{writer.listed(writer.cited)}"
        cells.append(new_markdown_cell(cited, id=plain.CITED))
    cells.append(_footer(page, following))
    return _notebook(cells)


def _contents(listed: list[pages.Page]) -> nbformat.NotebookNode:
    """The notebook to start from, which links to every page."""
    lines = [_WELCOME]
    for part, group in itertools.groupby(listed, lambda page: page.part):
        lines.append(f"\n## {part}\n" if part else "")
        for page in group:
            indent = "  " if page.nested else ""
            lines.append(f"{indent}- [{page.title}]({pages.link(START, page.name)})")
    return _notebook([new_markdown_cell("\n".join(lines), id=_UNNAMED)])


def notebooks(source: Path = SOURCE, setup: str = "") -> dict[str, nbformat.NotebookNode]:
    """A page to start from, and then every page of the book.

    Args:
        source: The folder that holds ``book/``.
        setup: Code for each chapter to run first, such as code that installs cocolib.
    """
    listed = list(pages.contents(source).values())
    made = {START: _contents(listed)}
    for page, following in itertools.zip_longest(listed, listed[1:]):
        made[page.name] = _chapter(page, following, source, setup)
    return made


def files(source: Path = SOURCE, setup: str = "") -> dict[str, bytes]:
    """The files of a reader's copy, by their paths: the notebooks, and the example sweeps."""
    made = {}
    for name, notebook in notebooks(source, setup).items():
        made[f"{name}.ipynb"] = f"{nbformat.writes(notebook)}\n".encode()
    for sweep in sorted((source / "book/sweeps").glob("*.yaml")):
        made[f"sweeps/{sweep.name}"] = sweep.read_bytes()
    return made


def copy(out: Path, source: Path = SOURCE) -> list[Path]:
    """Write the notebooks, or bring them up to date. A file that the user has changed stays.

    Returns:
        Every file that was left alone, as the user's.
    """
    out = out.expanduser()
    if out.resolve().is_relative_to((source / "book").resolve()):
        raise ValueError(f"{out} is in the book's own source. Choose another folder.")
    folder = Folder(out, unlisted.copied_notebook)
    with folder.locked():
        return [out / name for name in folder.offer(files(source))]
