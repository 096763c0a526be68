"""The part of a chapter that a sweep's point executes: its run, and the figures of that run.

The rest is the same at every point. That is the prose, which is about the recorded runs, and the
demonstrations, verdicts, checks and exercises.
"""

import re
from collections.abc import Sequence

from nbformat.v4 import new_markdown_cell

from cocolib.workflow.jupyter.cells import Cell, tags

ENVIRONMENT = {"COCOLIB_OWN_RUN_ONLY": "1"}
"""With this, a chapter's results leave out the recorded runs."""

_RUNS = re.compile(r"\.results\(|\.run\(\)")
_DRAWS_OWN_RUN = re.compile(
    r"\bin results\b(?!\.)|\bresults\.(own|unfolded)\b"
    r"|show\.opening\(|\bin shown:|= shown\[-1\]"  # UNCONVERTED
)
_INTRODUCTION = "This is one point of a sweep. It shows its own run, and the chapter has the rest."


def cells(chapter: Sequence[Cell]) -> list[Cell]:
    """The chapter's title, its code up to the run, and the later cells that draw that run.

    Such a cell loops over ``results``, or reads ``results.own`` or ``results.unfolded``. A chapter
    that has none, such as the report on a network, is all about its own run, and keeps its code.
    """
    title = chapter[0].source.partition("\n")[0]
    heading = new_markdown_cell(f"{title}\n\n{_INTRODUCTION}")
    code = [cell for cell in chapter if cell.cell_type == "code"]
    code = [cell for cell in code if not tags(cell) & {"check", "solution"}]
    if not any(_DRAWS_OWN_RUN.search(cell.source) for cell in code):
        return [heading, *code]
    after_run = 1 + next(index for index, cell in enumerate(code) if _RUNS.search(cell.source))
    later = [cell for cell in code[after_run:] if _DRAWS_OWN_RUN.search(cell.source)]
    return [heading, *code[:after_run], *later]
