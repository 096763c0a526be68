"""What a recorded run costs to compute again, on a CPU and on a GPU."""

from collections.abc import Sequence

from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run
from cocolib.workflow.results.store import Result

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR


def rounded(seconds: float) -> str:
    """A length of time in the unit that suits it.

    >>> [rounded(seconds) for seconds in (20, 2735, 9000, 800_000)]
    ['under a minute', '46 min', '2.5 hours', '9 days']
    """
    if seconds < _MINUTE:
        return "under a minute"
    if seconds < 2 * _HOUR:
        return f"{seconds / _MINUTE:.0f} min"
    if seconds < 2 * _DAY:
        return f"{seconds / _HOUR:.1f} hours"
    return f"{seconds / _DAY:.0f} days"


def estimated_seconds(run: Run) -> float:
    """What the units themselves expect to take on two cores, those that the run lacks included."""
    # Asking the run's own parameters for its units would read its data, which may not be here.
    examples = resolve(run.experiment, "smoke", {}).units()
    classes = {type(unit).__name__: type(unit) for unit in examples}
    units = [classes[stored["kind"]](**stored["unit"]) for stored in run.units]
    units += [type(units[0])(**fields) for fields in run.missing]  # stored without their kind
    return sum(unit.seconds() for unit in units)


def _ran_on(run: Run, device_type: str) -> list[Result]:
    return [unit for unit in run.units if unit["device"].startswith(device_type)]


def _total(units: Sequence[Result]) -> str:
    return rounded(sum(unit["seconds"] for unit in units))


def on_a_cpu(run: Run) -> str:
    """The recorded time if every unit ran on a CPU, and otherwise the units' own estimate."""
    units = _ran_on(run, "cpu")
    if len(units) == len(run.units) + len(run.missing):
        return f"{_total(units)}, measured"
    return f"{rounded(estimated_seconds(run))}, estimated"


def on_a_gpu(run: Run) -> str:
    """The recorded time of the units that ran on a GPU. No estimate stands in for the others."""
    units = _ran_on(run, "cuda")
    if not units:
        return "not measured"
    models = sorted({unit["device"].partition(": ")[2] for unit in units})
    words = f"{_total(units)}, measured ({', '.join(models)})"
    planned = len(run.units) + len(run.missing)
    if len(units) < planned:
        words += f", for {len(units)} of its {planned} runs"
    return words
