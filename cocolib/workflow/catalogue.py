"""Find an experiment's modules by their file names, without importing any other experiment.

The chapter ``PART/NAME`` may have two modules in ``cocolib/experiments/PART/``. ``NAME.py`` is the
experiment NAME, and ``NAME_findings.py`` has the chapter's tables, published values and claims.
Code that several experiments use is in folders named ``shared``.
"""

import functools
import importlib
from pathlib import Path
from types import ModuleType

from cocolib.core.checks import choice

_PACKAGE = "cocolib.experiments"
_FOLDER = Path(__file__).parents[1] / "experiments"
_FINDINGS = "_findings"


def _module_paths() -> list[str]:
    """Every experiment and every module of findings, as ``PART/NAME`` or ``PART/NAME_findings``."""
    files = sorted(_FOLDER.glob("*/[a-z]*.py"))
    return [f"{file.parent.name}/{file.stem}" for file in files if file.parent.name != "shared"]


def _import(path: str) -> ModuleType:
    return importlib.import_module(f"{_PACKAGE}.{path.replace('/', '.')}")


@functools.cache
def experiments() -> dict[str, str]:
    """The chapter of each experiment, under the experiment's name.

    >>> experiments()["invariance"]
    'cocomplexity/invariance'
    """
    found: dict[str, str] = {}
    for path in _module_paths():
        if path.endswith(_FINDINGS):
            continue
        name = path.partition("/")[2]
        if name in found:
            raise ValueError(
                f"The experiments {found[name]} and {path} have one name, and would share a "
                "record. Rename the new one."
            )
        found[name] = path
    return found


def chapters() -> list[str]:
    """The chapters that have an experiment or findings, in alphabetical order."""
    return sorted({path.removesuffix(_FINDINGS) for path in _module_paths()})


def experiment(name: str) -> ModuleType:
    """Import the module of the experiment with this name."""
    known = experiments()
    return _import(known[choice("experiment", name, known)])


def findings(chapter: str) -> ModuleType:
    """Import a chapter's module of findings."""
    return _import(chapter + _FINDINGS)


def modules(chapter: str) -> list[ModuleType]:
    """Import whichever of its two modules a chapter has: the experiment, and then the findings."""
    paths = chapter, chapter + _FINDINGS
    return [_import(path) for path in paths if (_FOLDER / f"{path}.py").is_file()]
