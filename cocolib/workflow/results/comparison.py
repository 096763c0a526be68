"""Compare stored numbers with new ones, allowing for another processor's rounding."""

import fnmatch
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cocolib.workflow.base import Row, Unit

_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Tolerance:
    """How far a number may move and still count as the same.

    Examples:
        >>> tolerance = Tolerance(0.01, {"*_error": 0.02})
        >>> old = {"test_error": 0.10, "rho": 5.0}
        >>> new = {"test_error": 0.11, "rho": 5.5}
        >>> list(tolerance.differences(old, new, "row"))
        ['row.rho: 5.0 became 5.5']
    """

    relative: float
    absolute: Mapping[str, float]
    """A further allowance for some columns. A name may hold a ``*``, and the first match counts."""

    def differences(self, old: Any, new: Any, where: str, column: str = "") -> Iterator[str]:
        """A sentence for each place at which two values of nested lists and dictionaries differ."""
        if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            for name in old:
                yield from self.differences(old[name], new[name], f"{where}.{name}", name)
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for index in range(len(old)):
                yield from self.differences(old[index], new[index], f"{where}[{index}]", column)
        elif not self._agree(old, new, column):
            yield f"{where}: {old!r:.80} became {new!r:.80}"

    def _agree(self, old: Any, new: Any, column: str) -> bool:
        if isinstance(old, int | float) and isinstance(new, int | float):
            return math.isclose(old, new, rel_tol=self.relative, abs_tol=self._allowance(column))
        return old == new

    def _allowance(self, column: str) -> float:
        for pattern, allowance in self.absolute.items():
            if fnmatch.fnmatch(column, pattern):
                return allowance
        return _NEGLIGIBLE


def without_timings(unit: Unit, rows: list[Row]) -> list[Row]:
    """A unit's rows, less the columns that measure the machine."""
    return [{name: row[name] for name in row if name not in unit.timed} for row in rows]


def first_epoch(rows: list[Row]) -> Row:
    """What a training run, whose one row is in `rows`, logged after its first epoch."""
    return {name: values[0] for name, values in rows[0]["log"].items()}
