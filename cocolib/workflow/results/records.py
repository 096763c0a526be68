"""Recorded runs: one JSON file for each experiment, in the format that the manual describes."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cocolib.core.files import atomic
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import EXPERIMENTS, parameter_class, resolve
from cocolib.workflow.results.store import PACKAGE, Result

SOURCE = PACKAGE / "_book" if (PACKAGE / "_book").is_dir() else PACKAGE.parent
"""The folder that holds ``book/``: inside an installed package, or else the checkout."""

DATA_NAMES = {
    "mnist": "MNIST",
    "stl10": "STL-10",
    "mnist-sample": "MNIST sample",
    "fashion-mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
}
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
    """Tiny units, and the numbers that they gave. They are the record's golden test."""
    seal: str = ""
    """A checksum of the rest, which shows an edit by hand."""
    checks: Sequence[Result] = ()
    """The spot checks that its units have passed."""

    def digest(self) -> str:
        """What `seal` is in a record that no one has edited."""
        content = [self.experiment, self.parameters, self.units, self.missing, self.canary]
        content += self.checks  # item by item, so that version 1, with none, keeps its seals
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def sealed(self) -> bool:
        """Whether this is a record as cocolib wrote it."""
        return self.seal == self.digest()

    @property
    def table(self) -> pd.DataFrame:
        """Every row, with the fields of its unit."""
        rows = []
        for unit in self.units:
            fields = {"kind": unit["kind"]} | unit["unit"]
            rows += [fields | row for row in unit["rows"]]
        return pd.DataFrame(rows).drop(columns="log", errors="ignore")

    @property
    def log(self) -> pd.DataFrame:
        """For training runs, a row for each epoch."""
        logs = [unit["unit"] | unit["rows"][0]["log"] for unit in self.units]
        tables = [pd.DataFrame(log) for log in logs if "epoch" in log]  # a run may diverge at once
        return pd.concat(tables) if tables else pd.DataFrame()

    @property
    def counts(self) -> dict[str, int]:
        """The values of the parameters that say how large the run is."""
        return {name: self.parameters[name] for name in parameter_class(self.experiment).counts}

    @property
    def _ranges(self) -> dict[str, list[int]]:
        """The values of the parameters that list sizes."""
        names = parameter_class(self.experiment).ranges_in(self.parameters)
        return {name: self.parameters[name] for name in names}

    @property
    def reduced(self) -> bool:
        """Whether the run is smaller than the `paper` preset, or is on the bundled sample."""
        paper = store.fields(resolve(self.experiment, "paper", {}))
        has_fewer = any(count < paper[name] for name, count in self.counts.items())
        stops_short = any(max(sizes) < max(paper[name]) for name, sizes in self._ranges.items())
        is_on_sample = "mnist-sample" in self.parameters.get("dataset", [])
        return has_fewer or stops_short or is_on_sample

    @property
    def size(self) -> str:
        """What was run, in words."""
        words = [_data_in_words(self.parameters.get("dataset", []))]
        nouns = parameter_class(self.experiment).counts
        for name, count in self.counts.items():
            is_symbol = len(name) == 1  # such as m
            if is_symbol:
                words.append(f"{name} = {count}")
            elif name != "replicates" or count > 1:
                words.append(_count(count, nouns[name]))
        for name, sizes in self._ranges.items():
            ends = sorted({min(sizes), max(sizes)})
            words.append(f"{name} {' to '.join(map(str, ends))}")
        if self.reduced:
            words.append("reduced")
        if self.missing:
            words.append(f"{_count(len(self.missing), 'run')} missing")
        return ", ".join(filter(None, words))


def _data_in_words(datasets: Sequence[str]) -> str:
    names = [DATA_NAMES.get(name, Path(name).name) for name in datasets]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _count(n: int, noun: str) -> str:
    if n == 1:
        return f"1 {noun}"
    number = f"{n:,}" if n > 9999 else str(n)
    plural = "batches" if noun == "batch" else f"{noun}s"
    return f"{number} {plural}"


def has_paper_size(experiment: str) -> bool:
    """Whether the `paper` preset goes beyond `full`, and so has a record of its own."""
    return resolve(experiment, "paper", {}) != resolve(experiment, "full", {})


def is_paper(experiment: str, preset: str) -> bool:
    """Whether a run at this preset belongs in the record of the `paper` preset."""
    return preset == "paper" and has_paper_size(experiment)


def path_of(experiment: str, *, paper: bool = False) -> Path:
    """The file of an experiment's record, or with `paper` that of its `paper` preset."""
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
        version = content.pop("format")
        if version in (1, FORMAT):
            return Run(**content)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"The record {path} is damaged ({error}). Restore or delete it.") from None
    raise ValueError(f"{path} has format {version}, which this cocolib does not know. Upgrade it.")


def every_record() -> Iterator[Run]:
    """All the records that there are, those of the `paper` preset included."""
    for experiment in EXPERIMENTS:
        for paper in (False, True):
            run = load(experiment, paper=paper)
            if run is not None:
                yield run


def _as_json(value: Any) -> str:
    """JSON in which each item of a list has a line, so that a diff shows which units were added."""
    if not (isinstance(value, list | tuple) and value):
        return json.dumps(value)
    lines = [json.dumps(item, separators=(",", ":")) for item in value]
    return "[\n" + ",\n".join(lines) + "\n]"


def save(run: Run, *, paper: bool = False) -> None:
    """Seal a run, and replace its experiment's record with it."""
    content = {"format": FORMAT} | vars(run) | {"seal": run.digest()}
    parts = [f'"{key}": {_as_json(value)}' for key, value in content.items()]
    with atomic(path_of(run.experiment, paper=paper)) as partial:
        partial.write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")
