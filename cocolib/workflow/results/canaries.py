"""The golden test of a record.

A record takes too long to compute again whenever the code changes. So it holds a *canary*: a few
tiny units of its experiment, with the numbers that they gave. While the code still gives those
numbers, the record is fresh. Otherwise it is stale.
"""

import functools
import warnings
from collections.abc import Iterator, Sequence

from cocolib.workflow.base import Route, Row, Unit, one_run
from cocolib.workflow.results import comparison, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run
from cocolib.workflow.results.store import Result

_RELATIVE = 2e-3  # a log keeps four digits


def units_of(experiment: str) -> Sequence[Unit]:
    """The tiny units of an experiment's canary, as it is defined today."""
    return resolve(experiment, "canary", {}).units()


def asks_the_same(entry: Result, unit: Unit) -> bool:
    """Whether an entry of a stored canary is of this tiny unit, under the same tolerances."""
    return entry["unit"] == store.fields(unit) and entry.get("tolerances") == unit.tolerances


def is_redefined(run: Run) -> bool:
    """Whether a record holds another canary than its experiment defines today."""
    units = units_of(run.experiment)
    return len(run.canary) != len(units) or not all(map(asks_the_same, run.canary, units))


@one_run()
def _entry(unit: Unit) -> Result:
    """What a canary stores of a tiny unit, computed on the CPU."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it is tiny on purpose
        rows = store.compute(unit, "cpu")["rows"]
    return {
        "unit": store.fields(unit),
        "tolerances": unit.tolerances,
        "rows": comparison.without_timings(unit, rows),
        "probe": store.rounded(unit.probe()),
    }


def _first_epoch(unit: Unit) -> Row | None:
    return store.rounded(unit.first_epoch("cpu"))


class Canaries:
    """Runs canaries with today's code. A tiny unit that several records share is computed once."""

    def __init__(self) -> None:
        self._entry = functools.cache(_entry)
        self._first_epoch = functools.cache(_first_epoch)

    def of(self, experiment: str) -> list[Result]:
        """The canary that a new record of this experiment gets."""
        return [self._entry(unit) for unit in units_of(experiment)]

    def why_stale(self, run: Run) -> str | None:
        """The first sign that today's code would not give this record, or None if it is fresh."""
        if is_redefined(run):
            return f"its canary has been redefined; see `cocolib stamp {run.experiment}`"
        for entry, unit in zip(run.canary, units_of(run.experiment), strict=True):
            change = self.first_change(entry, unit, run)
            if change:
                return change
        return None

    def first_change(self, entry: Result, unit: Unit, run: Run) -> str | None:
        """Where a tiny unit no longer gives the numbers in its entry, or None if it does.

        It is run by every route through the code that made one of the record's units.
        """
        routes = [route for result in run.units for route in unit.routes(result)]
        for route in dict.fromkeys(routes):
            change = next(self._changes_on(route, entry), None)
            if change:
                return change
        return None

    def _changes_on(self, route: Route, entry: Result) -> Iterator[str]:
        tolerance = comparison.Tolerance(_RELATIVE, route.unit.tolerances)
        where = f"in its canary {route.name}".strip() + ", "
        if route.first_epoch_only:
            stored = comparison.first_epoch(entry["rows"])
            yield from tolerance.differences(stored, self._first_epoch(route.unit), where + "log")
            return
        today = self._entry(route.unit)
        for part in ("rows", "probe"):
            if part in entry:  # the earliest records have no probe
                yield from tolerance.differences(entry[part], today[part], where + part)
