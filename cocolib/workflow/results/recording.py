"""Make records, from a run or from a folder of finished units.

A record's canary says that today's code gives its units, so a unit enters in only three ways. It
has just been computed, or a fresh record holds it, or it is from a folder that passed a spot check.
"""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from cocolib.workflow.base import Parameters, Unit, one_run
from cocolib.workflow.results import records, runner, store
from cocolib.workflow.results.canaries import Canaries
from cocolib.workflow.results.records import Run
from cocolib.workflow.results.spot_checks import spot_check
from cocolib.workflow.results.store import Result


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from writing the record at this path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
            yield
    except filelock.Timeout:
        raise ValueError(f"Another run is writing the record {path}.") from None


def _name(kind: str, fields: dict[str, Any]) -> str:
    """Text that is the same for a unit and for its stored result."""
    return json.dumps([kind, fields], sort_keys=True)


def results_in(run: Run, units: Iterable[Unit]) -> dict[Unit, Result]:
    """A record's result for each of these units that it has, on whatever data."""
    stored = {_name(result["kind"], result["unit"]): result for result in run.units}
    names = {unit: _name(type(unit).__name__, store.fields(unit)) for unit in units}
    return {unit: stored[name] for unit, name in names.items() if name in stored}


def _usable_in(run: Run, units: Iterable[Unit]) -> dict[Unit, Result]:
    """Those of `results_in` that are on today's data. A record that was edited has none."""
    if not run.sealed:
        return {}
    results = results_in(run, units)
    return {unit: result for unit, result in results.items() if result["data"] == unit.data()}


def _found(look_up: Callable[[Unit], Result | None], units: Iterable[Unit]) -> dict[Unit, Result]:
    """The result of each unit for which `look_up` has one."""
    results = {unit: look_up(unit) for unit in units}
    return {unit: result for unit, result in results.items() if result is not None}


def unrecorded(units: Iterable[Unit]) -> list[Unit]:
    """Those of the units that no record holds."""
    wanted = list(units)
    recorded = {unit for run in records.every_record() for unit in _usable_in(run, wanted)}
    return [unit for unit in wanted if unit not in recorded]


class _Draft:
    """A record in the making. It starts with those of its units that fresh records hold.

    Args:
        experiment: The experiment's name.
        parameters: Its parameters, which say what units the record is to have.
        canaries: Runs the canaries.
        paper: Whether this is the record of the `paper` preset.
        drop: Whether the record that it replaces may have units that are no longer asked for.
    """

    def __init__(
        self,
        experiment: str,
        parameters: Parameters,
        canaries: Canaries,
        *,
        paper: bool,
        drop: bool = False,
    ) -> None:
        self._experiment = experiment
        self._parameters = parameters
        self._paper = paper
        self.units = list(dict.fromkeys(parameters.units()))
        self.results: dict[Unit, Result] = {}
        self.checks: list[Result] = []

        old = records.load(experiment, paper=paper)
        if old and not drop:
            self._refuse_to_drop_units_of(old)
        self.replaces_stale = old is not None and canaries.why_stale(old) is not None
        if old and old.sealed and not self.replaces_stale:
            self.results = _usable_in(old, self.units)
            self.checks = list(old.checks)
            self._canary = old.canary  # if it were renewed each time, small changes could add up
        else:
            self._canary = canaries.of(experiment)
        discredited = old.units if old and self.replaces_stale else []
        self._borrow(canaries, discredited)

    def _refuse_to_drop_units_of(self, old: Run) -> None:
        lost = len(old.units) - len(results_in(old, self.units))
        if lost:
            path = records.path_of(self._experiment, paper=self._paper)
            raise ValueError(
                f"The record {path} ({old.size}) has {lost} units that this run would drop. "
                "Delete it to replace it, or set COCOLIB_RESULTS to another folder. "
                "`cocolib record --drop` keeps its other units."
            )

    def _borrow(self, canaries: Canaries, discredited: list[Result]) -> None:
        """Take the missing units that other fresh records hold, as figures share their runs."""
        if not self.missing():
            return
        for other in records.every_record():
            offered = _usable_in(other, self.missing())
            trusted = {unit: offered[unit] for unit in offered if offered[unit] not in discredited}
            if trusted and canaries.why_stale(other) is None:
                self.results |= trusted

    def missing(self) -> list[Unit]:
        """The units that have no result yet."""
        return [unit for unit in self.units if unit not in self.results]

    def additions_from(self, found: Mapping[Unit, Result]) -> dict[Unit, Result]:
        """Those of the results that belong in this record, and that it does not have already."""
        ours = [unit for unit in self.units if unit in found]
        return {unit: found[unit] for unit in ours if found[unit] != self.results.get(unit)}

    def write(self) -> Run:
        """Replace the record on disk with what there is so far."""
        run = Run(
            self._experiment,
            store.fields(self._parameters),
            units=[self.results[unit] for unit in self.units if unit in self.results],
            missing=[store.fields(unit) for unit in self.missing()],
            canary=self._canary,
            checks=self.checks,
        )
        records.save(run, paper=self._paper)
        return dataclasses.replace(run, seal=run.digest())


@one_run()
def record(
    experiment: str, parameters: Parameters, cache: store.Cache, *, paper: bool = False
) -> Run:
    """Run an experiment with today's code, and rewrite its record after each unit."""
    with locked(records.path_of(experiment, paper=paper)):
        draft = _Draft(experiment, parameters, Canaries(), paper=paper)
        _vet_cache(draft, cache)
        for unit, result in draft.results.items():
            if store.is_result_of(unit, result):
                cache.put(unit, result)  # so that a committed part resumes on any machine

        def urgency(unit: Unit) -> tuple[bool, bool]:
            """First come the cached units, then the missing ones, and last those of older code."""
            return cache.get(unit) is None, unit in draft.results

        units = sorted(draft.units, key=urgency)
        results = runner.run(units, parameters.device, cache)
        for unit, result in zip(units, results, strict=True):
            draft.results[unit] = result
            run = draft.write()
        return run


def _vet_cache(draft: _Draft, cache: store.Cache) -> None:
    """Delete a draft's cached units, if the numbers have changed in a way that their keys miss.

    A new version of PyTorch could do that.
    """
    if draft.replaces_stale:
        for unit in draft.units:
            cache.forget(unit)
        return
    additions = draft.additions_from(_found(cache.get, draft.units))
    if not additions:
        return
    check = spot_check(additions)
    if check["differences"]:
        for unit in additions:
            cache.forget(unit)
    else:
        draft.checks.append(check)


@one_run()
def gather(
    experiments: Mapping[str, Parameters], folder: store.Cache, preset: str, *, drop: bool = False
) -> list[Run]:
    """Record the finished units in a folder, and list the others as missing.

    With `drop`, a record may lose the units that its new parameters do not ask for.
    """
    units = [unit for parameters in experiments.values() for unit in parameters.units()]
    finished = _found(folder.read, units)
    canaries = Canaries()
    runs = []
    for experiment, parameters in experiments.items():
        paper = records.is_paper(experiment, preset)
        with locked(records.path_of(experiment, paper=paper)):
            draft = _Draft(experiment, parameters, canaries, paper=paper, drop=drop)
            additions = draft.additions_from(finished)
            if additions:
                draft.checks.append(_check_of_folder(folder, finished, like=additions))
                draft.results |= additions
            if not draft.results:
                raise ValueError(
                    f"{folder.folder} has no unit of {experiment} with these parameters, from "
                    "this version of the library."
                )
            runs.append(draft.write())
    return runs


def _check_of_folder(
    folder: store.Cache, finished: Mapping[Unit, Result], like: Iterable[Unit]
) -> Result:
    """A passed spot check of a folder's units. Any of them speaks for the others of its class."""
    kinds = {type(unit) for unit in like}
    check = spot_check({unit: finished[unit] for unit in finished if type(unit) in kinds})
    if check["differences"]:
        raise ValueError(f"A unit in {folder.folder} does not repeat: {check['differences'][0]}")
    return check
