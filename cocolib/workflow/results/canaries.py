"""What ties a record to the code: a tiny run that is quick to repeat, and a check of a real one."""

import fnmatch
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from cocolib.workflow.base import Row, Unit, once
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.runner import duration, say
from cocolib.workflow.results.store import Result

_RELATIVE, _ABSOLUTE = 2e-3, 1e-6  # a log keeps four digits
_REAL_SIZE = 0.02  # a long run carries its rounding much further than a canary does
_LONGEST_CHECK = 15 * 60  # seconds


def _untimed(unit: Unit, rows: list[Row]) -> list[Row]:
    return [{key: row[key] for key in row if key not in unit.timed} for row in rows]


def entry(unit: Unit) -> Result:
    """One unit of a canary: what it gives on the CPU, less any timings."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # tiny on purpose
        rows = _untimed(unit, store.compute(unit, "cpu")["rows"])
    numbers = {"rows": rows, "probe": store.rounded(unit.probe())}
    return {"unit": store.fields(unit), "tolerances": unit.tolerances} | numbers


def canary(experiment: str) -> list[Result]:
    """What today's code gives at a tiny size on the bundled sample."""
    return list(map(entry, resolve(experiment, "canary", {}).units()))


def definition(entry: Result) -> list[Any]:
    """What one unit of a canary asks, apart from the answer."""
    return [entry["unit"], entry.get("tolerances"), len(entry.get("probe", []))]


def differences(
    old: Any,
    new: Any,
    where: str = "canary",
    *,
    tolerances: Mapping[str, float] | None = None,
    relative: float = _RELATIVE,
) -> Iterator[str]:
    """Where two canaries differ by more than rounding explains. Each carries its tolerances."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        parts = [(old[key], new[key], f"{where}.{key}") for key in old]
        tolerances = new.get("tolerances", tolerances)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = [(old[i], new[i], f"{where}[{i}]") for i in range(len(old))]
    else:
        parts, column = [], where.rpartition(".")[2].partition("[")[0]
        named = {} if ".tolerances." in where else tolerances or {}
        limit = next((named[name] for name in named if fnmatch.fnmatch(column, name)), _ABSOLUTE)
        numbers = isinstance(old, int | float) and isinstance(new, int | float)
        if not (math.isclose(old, new, rel_tol=relative, abs_tol=limit) if numbers else old == new):
            yield f"{where}: {old!r:.80} became {new!r:.80}"
    for part in parts:
        yield from differences(*part, tolerances=tolerances, relative=relative)


def check(results: Mapping[Unit, Result]) -> Result:
    """Compute the cheapest of these units again on the CPU, and say how it compares.

    If that would take too long, a training run is compared after its first epoch.
    """
    telling = [unit for unit in results if any(_untimed(unit, results[unit]["rows"]))]
    unit = min(telling or results, key=lambda unit: unit.seconds())
    old, compared = _untimed(unit, results[unit]["rows"]), "its rows"
    if not telling:
        new, compared = old, "nothing, as it holds only timings"
    elif unit.seconds() > _LONGEST_CHECK and hasattr(unit, "first_epoch"):
        say("Checking the first epoch of the cheapest unit on the CPU.")
        old = [{name: values[0] for name, values in old[0]["log"].items()}]
        first = once(("first epoch", unit), lambda: unit.first_epoch("cpu"))  # figures share runs
        new, compared = [store.rounded(first)], "its first epoch"
    else:
        say(f"Checking the cheapest unit on the CPU, in about {duration(unit.seconds())}.")
        new = _untimed(unit, once(("rows", unit), lambda: store.compute(unit, "cpu")["rows"]))
    limits = {name: max(limit, _REAL_SIZE) for name, limit in unit.tolerances.items()}
    found = differences(old, new, "rows", tolerances=limits, relative=_REAL_SIZE)
    outcome = {"unit": store.fields(unit), "compared": compared, "differences": list(found)}
    return outcome | {"recorded": _brief(old), "recomputed": _brief(new)} | store.provenance("cpu")


def _brief(rows: list[Row]) -> Row:
    return {name: value for name, value in rows[0].items() if name != "log"}
