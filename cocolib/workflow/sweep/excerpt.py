"""The part of a chapter that a sweep's point executes: its run, and the figures of that run.

The rest is the same at every point. That is the prose, which is about the recorded runs, and the
demonstrations, verdicts, checks and exercises.
"""

import ast
from collections.abc import Sequence

from nbformat.v4 import new_markdown_cell

from cocolib.workflow.jupyter.cells import Cell, tags

_RESULTS = "results"  # the variable in which a chapter keeps what `show.results` gives
_ONLY_RECORDS = "records", "largest"  # the attributes of it that leave out the chapter's own run
_INTRODUCTION = "This is one point of a sweep. It shows its own run, and the chapter has the rest."


def _is_results(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == _RESULTS


def _is_only_records(node: ast.AST) -> bool:
    if not isinstance(node, ast.Attribute):
        return False
    return _is_results(node.value) and node.attr in _ONLY_RECORDS


def _concerns_own_run(cell: Cell) -> bool:
    """Whether a cell sets ``results``, or uses it for anything but the records."""
    nodes = list(ast.walk(ast.parse(cell.source)))
    return sum(map(_is_results, nodes)) > sum(map(_is_only_records, nodes))


def cells(chapter: Sequence[Cell]) -> list[Cell]:
    """The chapter's title, its code up to ``results``, and the later cells that use its own run.

    A chapter with no such variable, as the report on a network has none, keeps all its code.
    """
    title = chapter[0].source.partition("\n")[0]
    heading = new_markdown_cell(f"{title}\n\n{_INTRODUCTION}")
    code = [cell for cell in chapter if cell.cell_type == "code"]
    code = [cell for cell in code if not tags(cell) & {"check", "solution"}]

    places = [place for place, cell in enumerate(code) if _concerns_own_run(cell)]
    if not places:
        return [heading, *code]
    setup = code[: places[0]]
    return [heading, *setup, *(code[place] for place in places)]
