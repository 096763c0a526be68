"""Finished units on disk, each with the provenance of its rows."""

import contextlib
import dataclasses
import datetime
import functools
import hashlib
import importlib.util
import json
import math
import os
import platform
import subprocess
import time
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import numpy as np
import torch

import cocolib
from cocolib.core import usercode
from cocolib.core.devices import resolve_device
from cocolib.core.files import atomic
from cocolib.ensemble import choice
from cocolib.workflow.base import Parameters, Unit, one_run

FORMAT = 1
"""The version of cached units."""

PACKAGE = Path(cocolib.__file__).parent
Result = dict[str, Any]
"""A finished unit as it is stored: its identity, its provenance and its rows."""


def _digest(content: bytes, digits: int = 16) -> str:
    return hashlib.sha256(content).hexdigest()[:digits]


@functools.cache
def _module(name: str) -> ModuleSpec:
    """The module with this dotted name, or else the one that has it as an attribute."""
    with contextlib.suppress(ImportError):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:
            return spec
    parent, _, attribute = name.rpartition(".")
    with contextlib.suppress(ImportError):
        if parent and hasattr(importlib.import_module(parent), attribute):
            return _module(parent)
    raise ValueError(f"The source of {name} cannot be found, so nothing can be cached under it.")


@functools.cache  # experiments share most of their modules
def _imported_from_cocolib(source: bytes, package: str) -> set[str]:
    imported = usercode.imports(source, package)
    return {name for name in imported if name.partition(".")[0] == "cocolib"}


@functools.cache  # as the code in memory does, this stays as it was when first used
def source_digest(module: str) -> str:
    """A digest of a module and of every module of cocolib that it imports, at any depth."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        spec = _module(waiting.pop())
        if spec.name in sources:
            continue
        source = Path(str(spec.origin)).read_bytes().replace(b"\r\n", b"\n")
        sources[spec.name] = source
        waiting += _imported_from_cocolib(source, spec.parent or "")
    return _digest(b"".join(sources[name] for name in sorted(sources)))


def fields(unit: Unit | Parameters) -> dict[str, Any]:
    """The fields, as JSON gives them back. A unit's are left out where they are None."""
    found = json.loads(json.dumps(dataclasses.asdict(unit)))
    if isinstance(unit, Parameters):
        return found
    return {name: value for name, value in found.items() if value is not None}


def identity(unit: Unit) -> dict[str, Any]:
    """All that a unit's rows depend on. It is the unit's key in a cache."""
    code = source_digest(type(unit).__module__)
    users_code = unit.own_code()
    if users_code:
        code += "+" + _digest(users_code.encode())
    return {"kind": type(unit).__name__, "unit": fields(unit), "data": unit.data(), "code": code}


def is_result_of(unit: Unit, result: Result) -> bool:
    """Whether a stored result is of this unit, on today's data and by today's source."""
    return identity(unit).items() <= result.items()


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", "-C", str(PACKAGE), *arguments], text=True).strip()


def _installed_commit() -> str | None:
    """The commit that pip noted, if it installed cocolib from a git URL."""
    for note in PACKAGE.parent.glob("cocolib-*/direct_url.json"):
        origin = json.loads(note.read_bytes())
        if "vcs_info" in origin:
            return origin["vcs_info"]["commit_id"][:12]
    return None


@functools.cache
def _commit() -> str | None:
    """The commit of the running code, with ``+edits`` if the library differs from it."""
    if not (PACKAGE.parent / ".git").exists():  # a copy, as on a GPU host, or an installation
        return os.environ.get("COCOLIB_COMMIT") or _installed_commit()
    try:
        commit = _git("rev-parse", "--short=12", "HEAD")
        edits = _git("status", "-s", ".")
    except (OSError, subprocess.CalledProcessError):
        return None
    return f"{commit}+edits" if edits else commit


def _hardware(device: torch.device) -> str:
    """The name of the GPU, or the name of the processor and the number of threads in use."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.machine()
    return f"{processor}, {torch.get_num_threads()} threads"


def rounded(value: Any, digits: int = 7) -> Any:
    """A value as it is stored. Numbers in a list keep four digits."""
    if isinstance(value, dict):
        return {name: rounded(part) for name, part in value.items()}
    if isinstance(value, list):
        return [rounded(item, 4) for item in value]
    if not isinstance(value, float):
        return value
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None  # JSON has no NaN


def provenance(device: str) -> Result:
    """The code, the libraries, the hardware and the date of a run that starts now."""
    place = resolve_device(device)
    return {
        "commit": _commit(),
        "versions": {
            "cocolib": cocolib.__version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
        },
        "device": f"{place.type}: {_hardware(place)}",
        "date": datetime.datetime.now(datetime.UTC).date().isoformat(),
    }


@one_run()
def compute(
    unit: Unit,
    device: str,
    checkpoint: Path | None = None,
    report: Callable[[float], None] = lambda _: None,
) -> Result:
    """Run a unit. If it resumes from the `checkpoint`, the seconds are those since then."""
    result = identity(unit) | provenance(device)
    start = time.monotonic()
    with choice.watch() as backends:
        rows = unit.resume(device, checkpoint, report)
    if backends:
        result["backend"] = ", ".join(sorted(backends))
    result["seconds"] = round(time.monotonic() - start, 2)
    result["rows"] = [rounded(row) for row in rows]
    return result


class Cache:
    """A folder with one JSON file for each finished unit, named by the digest of its identity."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, unit: Unit) -> Path:
        digest = _digest(json.dumps(identity(unit), sort_keys=True).encode(), digits=20)
        return self.folder / f"{type(unit).__name__.lower()}-{digest}.json"

    def checkpoint(self, unit: Unit) -> Path:
        """Where an unfinished unit may keep its state."""
        return self._path(unit).with_suffix(".pt")

    def get(self, unit: Unit) -> Result | None:
        """The result that may stand in for running the unit, if any."""
        return None if unit.timed else self.read(unit)

    @one_run()
    def read(self, unit: Unit) -> Result | None:
        """The stored result, or None if there is none that can be trusted."""
        path = self._path(unit)
        try:
            result = json.loads(path.read_text(encoding="utf-8"))
            version = result.pop("format")
            rows = result["rows"]
        except (OSError, ValueError, LookupError, AttributeError, TypeError):
            return None
        if version != FORMAT or not rows:
            return None
        return result if is_result_of(unit, result) else None

    def forget(self, unit: Unit) -> None:
        """Delete the unit's result and its checkpoint."""
        for path in (self._path(unit), self.checkpoint(unit)):
            path.unlink(missing_ok=True)

    def put(self, unit: Unit, result: Result) -> None:
        """Store a finished unit's result, and delete its checkpoint."""
        with atomic(self._path(unit)) as partial:
            partial.write_text(json.dumps({"format": FORMAT} | result), encoding="utf-8")
        self.checkpoint(unit).unlink(missing_ok=True)
