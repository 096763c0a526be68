"""Recorded runs: one JSON file for each experiment, in the format that the manual describes."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cocolib.core.files import atomic
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import parameter_class, resolve
from cocolib.workflow.results.store import PACKAGE, Result

SOURCE = PACKAGE / "_book" if (PACKAGE / "_book").is_dir() else PACKAGE.parent
"""The folder that holds ``book/``: inside an installed package, or else the checkout."""

DATA_NAMES = {"mnist": "MNIST", "stl10": "STL-10", "mnist-sample": "MNIST sample"}
DATA_NAMES |= {"fashion-mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
FORMAT = 2
"""The version of records. Version 1 has no `checks`."""


@dataclass(frozen=True)
class Run:
    """An experiment's finished units, and the fields of those that it still lacks."""

    experiment: str
    parameters: dict[str, Any]
    units: list[Result]
    missing: list[dict[str, Any]] = field(default_factory=list)
    canary: list[Result] = field(default_factory=list)
    seal: str = ""
    checks: Sequence[Result] = ()
    """What was computed again, each time that the canary was put on units computed earlier."""

    def digest(self) -> str:
        """What `seal` is in a record that no one has edited."""
        content = [self.experiment, self.parameters, self.units, self.missing, self.canary]
        content += self.checks
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def sealed(self) -> bool:
        """Whether this is a record as cocolib wrote it."""
        return self.seal == self.digest()

    @property
    def table(self) -> pd.DataFrame:
        """Every row, with the fields of its unit."""
        return pd.DataFrame(
            {"kind": unit["kind"], **unit["unit"], **row}
            for unit in self.units
            for row in unit["rows"]
        ).drop(columns="log", errors="ignore")

    @property
    def log(self) -> pd.DataFrame:
        """For training runs, a row for each epoch."""
        rows = [unit["unit"] | unit["rows"][0]["log"] for unit in self.units]
        return pd.concat(map(pd.DataFrame, [row for row in rows if "epoch" in row] or [{}]))

    @property
    def counts(self) -> dict[str, int]:
        return {name: self.parameters[name] for name in parameter_class(self.experiment).counts}

    @property
    def reduced(self) -> bool:
        """Whether the run is smaller than the `paper` preset, or is on the bundled sample."""
        paper = store.fields(resolve(self.experiment, "paper", {}))
        narrow = max(self.parameters.get("width", [0])) < max(paper.get("width", [0]))
        fewer = any(n < paper[name] for name, n in self.counts.items())
        return narrow or fewer or "mnist-sample" in self.parameters.get("dataset", [])

    @property
    def size(self) -> str:
        """What was run, in words."""
        nouns, data = parameter_class(self.experiment).counts, self.parameters.get("dataset", [])
        names = [DATA_NAMES.get(name, Path(name).name) for name in data]
        words = [" and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))]
        words += [f"m = {n}" if k == "m" else _count(n, nouns[k]) for k, n in self.counts.items()]
        if (widths := self.parameters.get("width")) and not self.parameters.get("model"):
            words.append(f"width {' to '.join(map(str, sorted({min(widths), max(widths)})))}")
        if self.reduced:
            words.append("reduced")
        if self.missing:
            words.append(f"{_count(len(self.missing), 'unit')} not run")
        return ", ".join(word for word in words if word not in ("", "1 replicate"))


def _count(n: int, noun: str) -> str:
    plural = "batches" if noun == "batch" else f"{noun}s"
    return f"{n:{',' if n > 9999 else ''}} {noun if n == 1 else plural}"


def has_paper_size(experiment: str) -> bool:
    """Whether the `paper` preset goes beyond `full`, and so has a record of its own."""
    return resolve(experiment, "paper", {}) != resolve(experiment, "full", {})


def is_paper(experiment: str, preset: str) -> bool:
    """Whether a run at this preset belongs in the record of the `paper` preset."""
    return preset == "paper" and has_paper_size(experiment)


def path_of(experiment: str, *, paper: bool = False) -> Path:
    folder = os.environ.get("COCOLIB_RESULTS") or SOURCE / "book" / "results"
    name = f"{experiment}-paper" if paper else experiment
    return Path(folder).expanduser() / f"{name}.json"


def load(experiment: str, *, paper: bool = False) -> Run | None:
    """The experiment's record, or with `paper` that of the `paper` preset. None if it has none."""
    path = path_of(experiment, paper=paper)
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        if (version := content.pop("format")) in (1, FORMAT):
            return Run(**content)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"The record {path} is damaged ({error}). Restore or delete it.") from None
    raise ValueError(f"{path} has format {version}, which is newer than this cocolib. Upgrade it.")


def save(run: Run, *, paper: bool = False) -> None:
    def lines(value: Any) -> str:  # a line for each unit, so that a diff shows what was added
        if isinstance(value, list | tuple) and value:
            return "[\n" + ",\n".join(json.dumps(v, separators=(",", ":")) for v in value) + "\n]"
        return json.dumps(value)

    content = {"format": FORMAT} | vars(run) | {"seal": run.digest()}
    parts = [f'"{key}": {lines(value)}' for key, value in content.items()]
    with atomic(path_of(run.experiment, paper=paper)) as partial:
        partial.write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")
