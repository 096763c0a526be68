"""Give a record the canary that its experiment now defines, without computing it all again."""

import dataclasses
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cocolib.workflow.base import Unit, one_run
from cocolib.workflow.results import records, store
from cocolib.workflow.results.canaries import Canaries, asks_the_same, is_redefined, units_of
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.recording import locked, results_in
from cocolib.workflow.results.records import Run
from cocolib.workflow.results.spot_checks import spot_check
from cocolib.workflow.results.store import Result


@one_run()
def stamp(experiment: str, canaries: Canaries, *, paper: bool = False) -> Run | None:
    """Renew a record's canary, if it has been redefined. Otherwise return None.

    Raises:
        ValueError: The record is stale, so that the new canary would vouch for wrong numbers.
    """
    path = records.path_of(experiment, paper=paper)
    with locked(path):
        old = records.load(experiment, paper=paper)
        if old is None:
            return None
        if not old.sealed:
            raise ValueError(f"{path} has been edited since it was written. Record it again.")
        stale = f"{path} is stale, so record it again"
        change = _change_in_old_canary(old, canaries)
        if change:
            raise ValueError(f"{stale}: {change}")
        if not is_redefined(old):
            return None

        checks = list(old.checks)
        for check in _checks_for_new_canary(old):
            if check["differences"]:
                raise ValueError(f"{stale}: in one of its units, {check['differences'][0]}")
            if check not in checks:
                checks.append(check)
        run = dataclasses.replace(old, canary=canaries.of(experiment), checks=checks)
        records.save(run, paper=paper)
        return run


def _change_in_old_canary(run: Run, canaries: Canaries) -> str | None:
    """Where today's code differs on the canary that a record holds, however that was defined."""
    kinds = dict.fromkeys(map(type, units_of(run.experiment)))
    for entry in run.canary:
        # An entry does not name its class, and two classes may have the same fields.
        candidates = list(_units_with(entry["unit"], kinds))
        if not candidates:
            return "the units of its canary no longer exist"
        changes = [canaries.first_change(entry, unit, run) for unit in candidates]
        if all(changes):
            return changes[0]
    return None


def _units_with(stored: Mapping[str, Any], kinds: Iterable[type[Unit]]) -> Iterator[Unit]:
    """A unit with these stored fields, of each class that takes them."""
    fields = {
        name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
    }
    for kind in kinds:
        names = {field.name for field in dataclasses.fields(kind)}
        left_out = dict.fromkeys(names - fields.keys())  # a field that is None is not stored
        if fields.keys() <= names and all(_may_be_none(kind, name) for name in left_out):
            yield kind(**fields, **left_out)


def _may_be_none(kind: type[Unit], field: str) -> bool:
    return type(None) in typing.get_args(typing.get_type_hints(kind)[field])


def _checks_for_new_canary(run: Run) -> Iterator[Result]:
    """For each new tiny unit, a spot check of the recorded units that are most like it.

    The old canary says nothing about code that only the new one reaches.
    """
    parameters = resolve(run.experiment, "paper", run.parameters | {"device": "cpu"})
    recorded = results_in(run, parameters.units())
    for tiny in units_of(run.experiment):
        if any(asks_the_same(entry, tiny) for entry in run.canary):
            continue
        best = max(_likeness(tiny, unit) for unit in recorded)
        alike = [unit for unit in recorded if _likeness(tiny, unit) == best]
        yield spot_check({unit: recorded[unit] for unit in alike})


def _likeness(tiny: Unit, unit: Unit) -> tuple[bool, int]:
    """Whether two units are of one class, and how many names they share, such as a network's."""
    ours = store.fields(tiny)
    theirs = store.fields(unit)
    named = [field for field in ours if isinstance(ours[field], str)]
    shared = sum(ours[field] == theirs.get(field) for field in named)
    return type(tiny) is type(unit), shared
