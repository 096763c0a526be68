"""Vouch for finished units that were not computed just now, by computing one of them again."""

from collections.abc import Mapping

from cocolib.core.progress import say
from cocolib.workflow.base import Row, Unit, once
from cocolib.workflow.results import comparison, store
from cocolib.workflow.results.runner import duration
from cocolib.workflow.results.store import Result

_TOLERANCE = 0.02  # a long run carries its rounding much further than a canary does
_LONGEST_SECONDS = 15 * 60


def spot_check(results: Mapping[Unit, Result]) -> Result:
    """Compute the cheapest of these units again on the CPU, and say how it compares.

    Returns:
        An item for a record's ``checks``. Its ``differences`` are empty if the unit agrees.
    """
    stored = {unit: comparison.without_timings(unit, results[unit]["rows"]) for unit in results}
    comparable = [unit for unit, rows in stored.items() if any(rows)]
    unit = min(comparable or results, key=lambda unit: unit.seconds())
    if comparable:
        compared, old, new = _computed_again(unit, stored[unit])
    else:
        compared, old, new = "nothing, as it holds only timings", stored[unit], stored[unit]

    allowances = {name: max(limit, _TOLERANCE) for name, limit in unit.tolerances.items()}
    tolerance = comparison.Tolerance(_TOLERANCE, allowances)
    return {
        "unit": store.fields(unit),
        "compared": compared,
        "differences": list(tolerance.differences(old, new, "rows")),
        "recorded": _without_log(old[0]),
        "recomputed": _without_log(new[0]),
        **store.provenance("cpu"),
    }


def _computed_again(unit: Unit, rows: list[Row]) -> tuple[str, list[Row], list[Row]]:
    """What is compared, in words; its stored value; and its value today.

    Of a long training run, that is the first epoch. Records that share a unit share this work.
    """
    if unit.seconds() > _LONGEST_SECONDS:
        say("Checking the cheapest unit on the CPU. Of a training run, one epoch is enough.")
        first = once(("first epoch", unit), lambda: unit.first_epoch("cpu"))
        if first is not None:
            return "its first epoch", [comparison.first_epoch(rows)], [store.rounded(first)]
    say(f"Computing the cheapest unit again on the CPU, in about {duration(unit.seconds())}.")
    again = once(("rows", unit), lambda: store.compute(unit, "cpu")["rows"])
    return "its rows", rows, comparison.without_timings(unit, again)


def _without_log(row: Row) -> Row:
    return {name: value for name, value in row.items() if name != "log"}
