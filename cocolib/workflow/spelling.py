"""Find a misspelt parameter among the cells that a notebook has run.

To Python, ``sede = 3`` is one more variable, and the chapter would run with its default seed.
IPython keeps the source of every cell that has run in the list ``In``, so the slip can be seen.
"""

import ast
import difflib
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cocolib.core.checks import unknown

_PAPERMILL_HEADING = "# Parameters\n"
_LIKENESS = 0.75  # of a slip to the name that was meant, as `difflib` measures it


@dataclass(frozen=True)
class _Cell:
    """The names that a cell's top-level statements assign, and those that it reads."""

    assigned: list[str]
    read: set[str]
    from_papermill: bool

    @classmethod
    @functools.lru_cache(maxsize=1024)  # a kernel's whole history is read at each run
    def parse(cls, source: str) -> "_Cell":
        try:
            tree = ast.parse(source)
        except SyntaxError:  # it never ran
            tree = ast.parse("")
        assignments = [node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign)]
        assigned = [name for node in assignments for name in _names(node, ast.Store)]
        return cls(assigned, set(_names(tree, ast.Load)), source.startswith(_PAPERMILL_HEADING))


def _names(tree: ast.AST, context: type[ast.expr_context]) -> list[str]:
    """The names that some code assigns (``ast.Store``), or reads (``ast.Load``)."""
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [node.id for node in nodes if isinstance(node.ctx, context)]


def _resembles(name: str, known: Collection[str]) -> bool:
    return bool(difflib.get_close_matches(name.lower(), known, cutoff=_LIKENESS))


def _suspects(cells: Sequence[_Cell], known: Collection[str], declared: int) -> list[str]:
    """The unknown names that were assigned among parameters, and that nothing has read since.

    Three cells may hold parameters: the notebook's own, which sets most of the `declared` ones;
    the one that papermill adds; and the last to set any. Only the latest run of each counts, so a
    slip that has been corrected is forgotten.
    """
    latest: dict[str, list[str]] = {}
    read_since: set[str] = set()
    for cell in reversed(cells):
        read_since |= cell.read
        strays = [name for name in cell.assigned if name not in known and name not in read_since]
        parameters = {name for name in cell.assigned if name in known}
        parameters |= {name for name in strays if _resembles(name, known)}
        if cell.from_papermill:
            latest.setdefault("papermill's", strays)
        elif parameters:
            latest.setdefault("the last", strays)
            if len(parameters) > declared / 2:
                latest.setdefault("the notebook's", strays)
                break
    return [name for strays in latest.values() for name in strays]


def check(namespace: Mapping[str, Any], known: Collection[str]) -> None:
    """Refuse a name that was assigned among a notebook's parameters, and is not one of them.

    A name that the notebook goes on to read is the reader's own variable, and is allowed.

    Args:
        namespace: The notebook's ``globals()``.
        known: The names of its parameters.
    """
    history = [_Cell.parse(source) for source in namespace.get("In", [])]
    cells = [cell for cell in history if "Chapter" not in cell.read]
    declared = sum(name in namespace for name in known)
    suspects = _suspects(cells, known, declared)
    if suspects:
        error = unknown("parameter", suspects[0], known)
        raise ValueError(f"{error} A variable of your own can go in a cell with no parameter.")
