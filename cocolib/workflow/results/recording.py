"""Make records: by running an experiment, from a folder of finished units, or with a new canary."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from cocolib.workflow.base import Parameters, Unit, once, one_run
from cocolib.workflow.results import runner, store
from cocolib.workflow.results.canaries import canary, check, definition, differences
from cocolib.workflow.results.parameters import EXPERIMENTS, resolve
from cocolib.workflow.results.records import Run, is_paper, load, path_of, save
from cocolib.workflow.results.store import Result


def _key(kind: str, fields: dict[str, Any]) -> str:
    return json.dumps([kind, fields], sort_keys=True)


def _plan(units: Iterable[Unit]) -> dict[str, Unit]:
    return {_key(type(unit).__name__, store.fields(unit)): unit for unit in units}


def _units(run: Run) -> dict[str, Result]:
    return {_key(unit["kind"], unit["unit"]): unit for unit in run.units}


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=0), one_run():
            yield
    except filelock.Timeout:
        raise ValueError(f"Another run is writing the record {path}.") from None


def _old(experiment: str, plan: dict[str, Unit], *, paper: bool, drop: bool = False) -> Run | None:
    """The record that this plan would replace."""
    old = load(experiment, paper=paper)
    if old and not drop and (lost := _units(old).keys() - plan.keys()):
        raise ValueError(
            f"The record {path_of(experiment, paper=paper)} ({old.size}) has {len(lost)} units "
            "that this run would drop. Delete it to replace it, or set COCOLIB_RESULTS to "
            "another folder. `cocolib record --drop` keeps its other units."
        )
    return old


def _canary(experiment: str) -> list[Result]:
    return once(("canary", experiment), lambda: canary(experiment))


def _agrees(run: Run) -> bool:
    return not any(differences(run.canary, _canary(run.experiment)))


def _held(run: Run, plan: dict[str, Unit]) -> dict[str, Result]:
    """The plan's units that a sealed record holds, on the same data."""
    units = _units(run).items() if run.sealed else []
    return {key: unit for key, unit in units if key in plan and unit["data"] == plan[key].data()}


def _records() -> Iterator[Run]:
    pairs = itertools.product(EXPERIMENTS, (False, True))
    return filter(None, (load(name, paper=paper) for name, paper in pairs))


def unrecorded(units: Iterable[Unit]) -> list[Unit]:
    """Those of the units that no record holds."""
    plan = _plan(units)
    held = {key for run in _records() for key in _held(run, plan)}
    return [unit for key, unit in plan.items() if key not in held]


def _write(run: Run, plan: dict[str, Unit], done: dict[str, Result], *, paper: bool) -> Run:
    units = [done[key] for key in plan if key in done]
    missing = [store.fields(unit) for key, unit in plan.items() if key not in done]
    run = dataclasses.replace(run, units=units, missing=missing, canary=_canary(run.experiment))
    save(run, paper=paper)
    return run


def record(
    experiment: str, parameters: Parameters, cache: store.Cache, *, paper: bool = False
) -> Run:
    """Run an experiment, and rewrite its record after each unit. Missing units come first."""
    with _writing(path_of(experiment, paper=paper)):
        plan, run = _plan(parameters.units()), Run(experiment, store.fields(parameters), [])
        old, done = _old(experiment, plan, paper=paper), dict[str, Result]()
        cached = {unit: result for unit in plan.values() if (result := cache.get(unit))}
        changed = old is not None and not _agrees(old)
        if old and old.sealed and not changed:
            done, run = _held(old, plan), dataclasses.replace(run, checks=old.checks)
        elif cached and not changed and not (checked := check(cached))["differences"]:
            run = dataclasses.replace(run, checks=[checked])
        elif cached or changed:  # the numerics have moved, and no key shows it
            for unit in plan.values():
                cache.forget(unit)
        for key, result in done.items():
            if store.identity(plan[key]).items() <= result.items():
                cache.put(plan[key], result)  # so a committed part resumes on any machine
        order = sorted(plan, key=lambda key: (cache.get(plan[key]) is None, key in done))
        results = runner.run([plan[key] for key in order], parameters.device, cache)
        for key, result in zip(order, results, strict=True):
            done[key] = result
            run = _write(run, plan, done, paper=paper)
        return run


@one_run()
def gather(
    experiments: Mapping[str, Parameters], folder: store.Cache, preset: str, *, drop: bool = False
) -> list[Run]:
    """Record the units that are finished: in a folder, or in any record that is not stale.

    With `drop`, a record may lose the units that its new parameters do not ask for.
    """
    units = [unit for parameters in experiments.values() for unit in parameters.units()]
    finished = {unit: result for unit in units if (result := folder.read(unit))}
    runs = []
    for name, parameters in experiments.items():
        paper, plan = is_paper(name, preset), _plan(parameters.units())
        with _writing(path_of(name, paper=paper)):
            old, done = _old(name, plan, paper=paper, drop=drop), dict[str, Result]()
            for other in _records():
                if (held := _held(other, plan)) and _agrees(other):
                    done |= held
            new = {key: finished[unit] for key, unit in plan.items() if unit in finished}
            if not (new or done):
                raise ValueError(
                    f"{folder.folder} has no unit of {name} with these parameters, from this "
                    "version of the library."
                )
            stands = old is not None and old.sealed and _agrees(old)
            checks = list(old.checks) if old and stands else []
            if new and not stands:  # any of the folder's units of the same kinds speaks for it
                kinds = {type(plan[key]) for key in new}
                checks.append(check({u: r for u, r in finished.items() if type(u) in kinds}))
                if faults := checks[-1]["differences"]:
                    raise ValueError(f"A unit in {folder.folder} does not repeat: {faults[0]}")
            run = Run(name, store.fields(parameters), [], checks=checks)
            runs.append(_write(run, plan, done | new, paper=paper))
    return runs


def stamp(experiment: str, *, paper: bool = False) -> Run | None:
    """Give a record the canary as it is now defined, if its cheapest unit comes out again."""
    with _writing(path := path_of(experiment, paper=paper)):
        old = load(experiment, paper=paper)
        if not old or not (moved := list(differences(old.canary, fresh := canary(experiment)))):
            return None
        if not old.sealed:
            raise ValueError(f"{path} has been edited since it was written. Record it again.")
        if list(map(definition, old.canary)) == list(map(definition, fresh)):
            raise ValueError(f"{path} is stale, so record it again. Its {moved[0]}")
        plan = _plan(resolve(experiment, "paper", old.parameters | {"device": "cpu"}).units())
        checked = check({plan[key]: result for key, result in _units(old).items() if key in plan})
        if checked["differences"]:
            raise ValueError(f"{path} is stale, so record it again. {checked['differences'][0]}")
        run = dataclasses.replace(old, canary=fresh, checks=[*old.checks, checked])
        save(run, paper=paper)
        return run
