"""Recognise by their content the files of cocolib's that no manifest lists.

Those are cached units, and the notebooks and sites in folders that cocolib 0.2 wrote. A sweep's
and an export's own files are recognised by the modules that know their formats.
"""

import base64
import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cocolib.workflow.base import Unit
from cocolib.workflow.ownership import Evidence, InTheWay
from cocolib.workflow.results.store import Cache

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
"""The kernel that a reader's copy of a chapter names."""

_CELL_METADATA = [{}, {"tags": ["parameters"]}, {"jupyter": {"source_hidden": True}}]
_ADDED_BY_PAPERMILL = {"injected-parameters", "papermill-error-cell-tag"}
_NOT_A_NOTEBOOK = ValueError, LookupError, TypeError, AttributeError


def check_units(cache: Cache, units: Iterable[Unit]) -> None:
    """Raise `InTheWay` if caching these units would replace or delete a file of the user's.

    A unit's files need no manifest, since their name is a digest of what the result must hold.
    """
    theirs = []
    for unit in units:
        checkpoint = cache.checkpoint(unit)
        result = checkpoint.with_suffix(".json")
        if os.path.lexists(result) and cache.read(unit) is None:
            theirs.append(result)
        left_behind = checkpoint.parent.glob(f"{checkpoint.stem}.*.pt")  # weights and guarantees
        for saved in (checkpoint, *left_behind):
            if os.path.lexists(saved) and not zipfile.is_zipfile(saved):  # as torch.save's is
                theirs.append(saved)
    if theirs:
        raise InTheWay.of(theirs)


def copy_metadata(cells: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The metadata of a reader's copy of a chapter. It holds a digest of the cells' sources."""
    sources = "\0".join("".join(cell["source"]) for cell in cells)
    digest = hashlib.sha256(sources.encode()).hexdigest()[:16]
    return {"kernelspec": KERNEL, "language_info": {"name": "python"}, "cocolib": {"cells": digest}}


def _is_untouched_copy(content: bytes) -> bool:
    """Whether this is a reader's copy of a chapter that nobody has edited, run or annotated."""
    try:
        notebook = json.loads(content)
        for cell in notebook["cells"]:
            if cell.get("outputs") or cell.get("execution_count") or cell.get("attachments"):
                return False
            if cell["metadata"] not in _CELL_METADATA:
                return False
        return notebook["metadata"] == copy_metadata(notebook["cells"])
    except _NOT_A_NOTEBOOK:
        return False


def copied_notebook(path: Path) -> Evidence:
    """Judge a notebook that ``cocolib copy`` may have written."""
    return Evidence.PROOF if _is_untouched_copy(path.read_bytes()) else Evidence.NONE


def _sources(notebook: Mapping[str, Any]) -> list[str]:
    """The source of each cell that papermill did not add."""
    return [
        "".join(cell["source"])
        for cell in notebook["cells"]
        if not _ADDED_BY_PAPERMILL.intersection(cell["metadata"].get("tags", []))
    ]


def executed_notebook(path: Path) -> Evidence:
    """Judge a notebook that a build or a sweep may have executed.

    Those hold their own source, where papermill's other notebooks hold its path. So an edit to a
    cell shows, but a change to an output does not.
    """
    try:
        notebook = json.loads(path.read_bytes())
        unedited = _sources(notebook) == _sources(notebook["metadata"]["papermill"]["input_path"])
    except _NOT_A_NOTEBOOK:
        return Evidence.NONE
    return Evidence.LIKENESS if unedited else Evidence.NONE


def _is_archive_of_copies(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith(("/", ".yaml"))]
            return bool(names) and all(_is_untouched_copy(archive.read(name)) for name in names)
    except zipfile.BadZipFile:
        return False


def _is_staged(out: Path, path: Path) -> bool:
    """Whether Sphinx's original of this file is in ``out/stage``, where 0.2 left it."""
    config = out / "stage/_config.yml"
    name = path.relative_to(out)
    built = out / "stage/_build"
    original = built / name if name.parts[0] == "html" else built / "latex" / name
    if not (config.is_file() and original.is_file()):
        return False
    ours = config.read_bytes().startswith(b"title: cocolib")
    return ours and original.read_bytes() == path.read_bytes()


def picture_name(content: bytes) -> str:
    """The name of an SVG file on the site, which is a digest of its content."""
    return f"{hashlib.sha256(base64.b64encode(content)).hexdigest()[:12]}.svg"


def built_file(out: Path, path: Path) -> Evidence:
    """Judge a file that a build into the folder `out` may have written."""
    if path.is_relative_to(out / "executed"):
        return executed_notebook(path)
    if _is_staged(out, path):
        return Evidence.PROOF
    if path.suffix == ".svg" and path.name == picture_name(path.read_bytes()):
        return Evidence.PROOF
    if path.suffix == ".zip" and _is_archive_of_copies(path):
        return Evidence.LIKENESS  # its sweep files have no digest
    if path.suffix == ".ipynb":
        return copied_notebook(path)
    return Evidence.NONE
