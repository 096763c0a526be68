"""A sweep over an argument of a network or a transform: from the grid to columns of the table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from cocolib.core.calls import Call, literal
from cocolib.data.transforms import TRANSFORMS

_CALLS = "architecture", "transform", "model", "optimiser", "loss", "preprocess"
"""The columns that hold names with arguments."""


def read(text: str) -> Any:
    """An argument's value in a sweep file: a literal, or else a word, which needs no quotes."""
    if re.fullmatch(r"[\d.]*,\d+", text):
        raise ValueError(f"{text} must be one number, with a point and no comma")
    try:
        return literal(text)
    except (SyntaxError, ValueError, TypeError):
        return text


def _with_argument(text: str, argument: str, value: Any) -> str:
    call = Call.of(text)
    return str(replace(call, keywords=call.keywords | {argument: value}))


def applied(given: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters with each ``name.argument`` passed to all that `name` lists.

    >>> applied({"transforms": ("rotation(0)",), "transforms.high": 30})
    {'transforms': ('rotation(0, high=30)',)}
    """
    parameters = {name: value for name, value in given.items() if "." not in name}
    for key in sorted(given.keys() - parameters.keys()):
        name, _, argument = key.partition(".")
        named = parameters.get(name)
        if isinstance(named, str):
            parameters[name] = _with_argument(named, argument, given[key])
        elif isinstance(named, tuple) and all(isinstance(text, str) for text in named):
            parameters[name] = tuple(_with_argument(text, argument, given[key]) for text in named)
        else:
            raise ValueError(f"{key} needs `{name}` to name a network or a transform")
    return parameters


def _by_name(call: Call) -> dict[str, Any]:
    """A call's arguments by name. Our transforms' first two have names, and others are numbered."""
    if call.head in TRANSFORMS:
        names = ["low", "high"]
    else:
        names = [str(number) for number in range(1, len(call.arguments) + 1)]
    return dict(zip(names, call.arguments, strict=False)) | call.keywords


def columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """A column for each argument in a row's names.

    >>> columns({"architecture": "net.py:make(width=8)", "transform": "rotation(0, 30)"})
    {'architecture_width': 8, 'transform_low': 0, 'transform_high': 30}
    """
    found = {}
    for name in _CALLS:
        if isinstance(row.get(name), str):
            for argument, value in _by_name(Call.of(row[name])).items():
                fits_a_cell = isinstance(value, int | float | str | None)
                found[f"{name}_{argument}"] = value if fits_a_cell else str(value)
    return found


def _without(call: Call, arguments: list[str]) -> str:
    kept = {name: value for name, value in _by_name(call).items() if name not in arguments}
    return str(Call(call.head, (), kept))


def apart(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Take out of the rows' names each numeric argument that varies, and that all rows have.

    Returns:
        The rows with those shorter names, and the columns that hold the arguments.
    """
    varied = []
    for name in rows.columns.intersection(_CALLS):
        if not all(isinstance(text, str) for text in rows[name]):
            continue
        calls = [Call.of(text) for text in rows[name]]
        numbers = pd.DataFrame(map(_by_name, calls)).select_dtypes("number").dropna(axis=1)
        varying = [argument for argument in numbers if numbers[argument].nunique() > 1]
        if varying:
            rows = rows.assign(**{name: [_without(call, varying) for call in calls]})
            varied += [f"{name}_{argument}" for argument in varying]
    return rows, varied
