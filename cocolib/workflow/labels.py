"""A chapter's parameter ``labels``: the user's own words for networks, transforms and data sets.

Labels are for display alone. They are no part of a run's parameters, so they change no unit.
"""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from cocolib.core.calls import Call, rejoined
from cocolib.core.checks import unknown
from cocolib.core.usercode import LIVE

_PAIR = re.compile(r"((?:[^=(]|\(.*?\))+)=(.+)")  # an = between brackets is part of the name


def _pairs(given: Any) -> list[tuple[str, str]]:
    """Each name with its label, from a mapping or from text such as ``mlp=Dense, cnn=Small``."""
    if isinstance(given, Mapping):
        return [(str(name), str(label)) for name, label in given.items()]
    pairs = []
    for item in rejoined(str(given).split(","), ","):
        found = _PAIR.fullmatch(item)
        if not found:
            raise ValueError(
                f"labels must be a dictionary, or text such as 'mlp=Dense, cnn=Small'; got {item!r}"
            )
        pairs.append((found[1].strip(), found[2].strip()))
    return pairs


def _names_in(parameters: Iterable[Mapping[str, Any]]) -> list[str]:
    """Every name among the values of these runs' parameters."""
    names = []
    for fields in parameters:
        for parameter, value in fields.items():
            if parameter != "device":
                names += value if isinstance(value, list) else [value]
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _meant(written: str, names: list[str]) -> str:
    """The one of the names that was written in full, or with only the end of its path."""
    standard = written if written in names else str(Call.of(written))
    for exact in (standard, LIVE + written, os.path.abspath(os.path.expanduser(standard))):
        if exact in names:
            return exact
    candidates = [name for name in names if name.endswith(os.sep + standard)]
    if not candidates:
        raise unknown("name to label", written, [name.removeprefix(LIVE) for name in names])
    if len(candidates) > 1:
        raise ValueError(f"In labels, {written} may be any of {candidates}. Give more of its path.")
    return candidates[0]


def read(given: Any, parameters: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The labels, under the names that the runs with these parameters store.

    >>> read("net.py:make(width=4)=Narrow", [{"architectures": ["/a/net.py:make(width=4)"]}])
    {'/a/net.py:make(width=4)': 'Narrow'}
    """
    if given is None:
        return {}
    names = _names_in(parameters)
    return {_meant(written, names): label for written, label in _pairs(given)}
