"""A chapter's cells as a reader gets them, on the site and in JupyterLab alike."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nbformat.v4 import new_markdown_cell

Cell = Any
_NOT_FOR_READERS = {"check", "injected-parameters"}


def tags(cell: Cell) -> set[str]:
    """The tags in a cell's metadata."""
    return set(cell["metadata"].get("tags", []))


def as_myst(output: Mapping[str, Any]) -> str:
    """An executed cell's output as part of a page. Progress, on standard error, gives nothing."""
    if output.get("name") == "stderr":
        return ""
    data = output.get("data", {"text/plain": output.get("text", "")})
    if "text/markdown" in data:
        return data["text/markdown"]
    forms = [form for form in ("html", "latex") if f"text/{form}" in data]
    if forms:
        return "\n\n".join(f"```{{raw}} {form}\n{data[f'text/{form}']}\n```" for form in forms)
    text = data.get("text/plain", "").rstrip()
    return f"```text\n{text}\n```" if text else ""


def _folded_solution(cells: Sequence[Cell]) -> Cell:
    """One folded cell of text, with the prose, code and outputs of a solution's cells."""
    parts = []
    for cell in cells:
        is_code = cell["cell_type"] == "code"
        parts.append(f"```python\n{cell['source']}\n```" if is_code else cell["source"])
        parts += map(as_myst, cell.get("outputs", []))
    body = "\n\n".join(filter(None, parts))
    fold = f":::::{{admonition}} Solution\n:class: dropdown\n\n{body}\n:::::"
    return new_markdown_cell(fold, metadata={"tags": ["solution"]})


def for_readers(cells: Sequence[Cell]) -> Iterator[Cell]:
    """The cells without the checks, and with each solution as text, which Run All cannot open."""
    kept = [cell for cell in cells if not tags(cell) & _NOT_FOR_READERS]
    for is_solution, group in itertools.groupby(kept, lambda cell: "solution" in tags(cell)):
        if is_solution:
            yield _folded_solution(list(group))
        else:
            yield from group
