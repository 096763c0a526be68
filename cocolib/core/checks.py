"""Check a number or a name that a caller has given, or say what is wrong with it."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any, SupportsFloat


def whole_number(value: Any, name: str, *, least: int = 1) -> int:
    """The value as an int. It accepts ``1e3``, and refuses ``2.5`` and ``True``."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and value == int(value) and value >= least):
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def count(value: Any, name: str, *, least: int = 1, most: int = 10**7) -> int:
    """A whole number from `least` to `most`. The limit guards the memory against a slip."""
    number = whole_number(value, name, least=least)
    if number > most:
        raise ValueError(f"{name} is {number:,}, and the limit is {most:,}")
    return number


def probability(value: SupportsFloat, name: str = "delta") -> float:
    """The value as a float, if it lies strictly between 0 and 1."""
    if not (isinstance(value, SupportsFloat) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be a probability above 0 and below 1; got {value!r}")
    return float(value)


def _plain(name: object) -> str:
    return "".join(filter(str.isalnum, str(name).lower()))


def unknown(what: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among those known, with the nearest one."""
    known = list(known)
    by_lower_case = {option.lower(): option for option in known}
    near = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
    return ValueError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(known)}.")


def choice(what: str, name: object, known: Iterable[str]) -> str:
    """The known name that `name` spells, whatever its case and punctuation.

    >>> choice("data set", "STL-10", ["mnist", "stl10"])
    'stl10'
    """
    spellings = {_plain(option): option for option in known}
    if _plain(name) not in spellings:
        raise unknown(what, name, spellings.values())
    return spellings[_plain(name)]
