"""Verdicts as data, and what the rules that reach them are made of."""

import contextlib
import contextvars
import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run

CLOSE = 0.03
"""A rate counts as reproduced within this: about the published gap between CNN and MLP."""
CLEARANCE = 0.03
"""How far past its threshold the end of a bootstrap interval must lie, to decide anything.

With 2000 resamples, another seed moves such an end by about 0.01.
"""


SIZE = "Size"
"""The label under which a rule may say how large its run was, in place of the record's size."""


class Status(enum.StrEnum):
    """What the evidence says of a claim. A statement holds, and a published result reproduces."""

    HOLDS = "holds"
    FALSE = "false"
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    MIXED = "mixed"
    UNDECIDED = "undecided"
    NOT_RUN = "not run"


@dataclass
class Verdict:
    """What a rule finds. ``verdict[label] = value`` adds to its evidence."""

    status: Status = Status.NOT_RUN
    qualifier: str = ""
    values: dict[str, str] = field(default_factory=dict)
    reduced: bool = False
    any_size: bool = False
    """Whether a larger run could not change the status, as when it rests on a counterexample."""
    states_size: bool = False
    """Whether the evidence says how large the run was, so that a page need not add that."""

    def __setitem__(self, label: str, value: object) -> None:
        self.values[label] = str(value)

    def __str__(self) -> str:
        return self.status.value + self.reservations

    @property
    def reservations(self) -> str:
        """What follows the status, such as " at this size". It may be empty."""
        words = " at this size" if self.reduced else ""
        if self.qualifier:
            words += f" ({self.qualifier})"
        return words

    @property
    def evidence(self) -> str:
        """The labelled values, as one paragraph."""
        return " ".join(f"{label}: {value}." for label, value in self.values.items())


_used: contextvars.ContextVar[list[Run]] = contextvars.ContextVar("records used")


class NotRun(Exception):
    """The records cannot settle a claim."""


@contextlib.contextmanager
def noting() -> Iterator[list[Run]]:
    """Yields a list of the records that the block relies on."""
    found: list[Run] = []
    token = _used.set(found)
    try:
        yield found
    finally:
        _used.reset(token)


def relied_on(run: Run, preset: str = "full") -> Run:
    """The record, if it is sealed and has every setting that its preset compares."""
    if not run.sealed:
        fault = "has been edited since it was written" if run.seal else "has no seal"
        raise NotRun(f"The record of `{run.experiment}` {fault}.")
    for name, values in store.fields(resolve(run.experiment, preset, {})).items():
        compared = isinstance(values, list) and len(values) > 1 and name != "dataset"
        if not compared:
            continue
        absent = [value for value in values if value not in run.parameters.get(name, [])]
        if absent:
            raise NotRun(f"The record of `{run.experiment}` lacks {name} = {absent[0]}.")
    _used.get([]).append(run)
    return run


def whole_record(experiment: str) -> Run:
    """An experiment's record, for a rule that needs all of it. Without one the claim is not run."""
    run = records.load(experiment)
    if run is None:
        raise NotRun(f"The record of `{experiment}` is missing.")
    if run.missing:
        raise NotRun(f"The record of `{experiment}` is incomplete.")
    return relied_on(run)


def reproduced(count: int, total: int = 1, some: Any = Status.MIXED) -> Status:
    """The status of a published result of `total` parts, of which `count` came out again.

    It is `some` if that is neither all of them nor none.
    """
    if not total:
        raise NotRun("The record has none of the published settings.")
    if count == total:
        return Status.REPRODUCED
    return some if count else Status.NOT_REPRODUCED


def holds(count: int, total: int = 1) -> Status:
    """The status of a statement that is true in `count` of `total` cases."""
    if count == total:
        return Status.HOLDS
    return Status.MIXED if count else Status.FALSE


def clearly_above(low: pd.Series, threshold: float) -> pd.Series:
    """Whether bootstrap intervals with these lower ends lie above a threshold, by `CLEARANCE`."""
    return low > threshold + CLEARANCE


def clearly_below(high: pd.Series, threshold: float) -> pd.Series:
    """Whether bootstrap intervals with these upper ends lie below a threshold, by `CLEARANCE`."""
    return high < threshold - CLEARANCE


def span(values: pd.Series, form: str = ".3f") -> str:
    """The least and the greatest of the values, as in "0.120 to 0.345"."""
    return f"{values.min():{form}} to {values.max():{form}}"
