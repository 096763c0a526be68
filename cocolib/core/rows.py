"""Any of the library's results as one flat row of a table."""

import dataclasses
import numbers
from collections.abc import Sized
from typing import Any

from torch import nn

from cocolib.core.estimate import Estimate


def _parts(result: Any) -> dict[str, Any]:
    """A mapping's items, or a dataclass's public fields and properties."""
    if hasattr(result, "items"):
        return dict(result.items())
    if not dataclasses.is_dataclass(result):
        raise ValueError(f"expected a result, such as a NormBound; got a {type(result).__name__}")
    names = [field.name for field in dataclasses.fields(result)]
    names += [name for name, member in vars(type(result)).items() if isinstance(member, property)]
    return {name: getattr(result, name) for name in names if not name.startswith("_")}


def _columns(name: str, value: Any) -> dict[str, Any]:
    """The columns for one value, each with a name that starts with `name`."""
    if value is None or isinstance(value, str | int):
        return {name: value}
    if isinstance(value, numbers.Real):
        return {name: float(value)}
    if isinstance(value, Estimate):
        return {name: value.value} | _flattened(_errors(value), f"{name}_")
    if dataclasses.is_dataclass(value) or isinstance(value, dict):
        return _flattened(_parts(value), f"{name}_")
    if isinstance(value, tuple):
        return _tuple_columns(name, value)
    if isinstance(value, Sized) and not isinstance(value, nn.Module):
        return {f"{name}_count": len(value)}
    return {}


def _errors(estimate: Estimate) -> dict[str, float]:
    low, high = estimate.interval
    return {"stderr": estimate.stderr, "low": low, "high": high}


def _tuple_columns(name: str, items: tuple[Any, ...]) -> dict[str, Any]:
    """Texts are joined in one column. Other items get a column each, numbered from 1."""
    if all(isinstance(item, str) for item in items):
        return {name: "; ".join(items)}
    values = [item[-1] if isinstance(item, tuple) else item for item in items]  # less any label
    return _flattened(dict(enumerate(values, 1)), f"{name}_")


def _flattened(parts: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in parts.items():
        row |= _columns(f"{prefix}{name}", value)
    return row


def as_row(result: Any) -> dict[str, Any]:
    """A result as a dictionary of plain numbers and text, ready for a DataFrame, CSV or JSON.

    An `Estimate` gives its value, ``stderr``, ``low`` and ``high``. A tuple of numbers gets a
    numbered column for each, an array or a list gets its ``count``, and a network is left out.

    >>> as_row(Estimate.of([2.0, 2.0]))
    {'value': 2.0, 'stderr': 0.0, 'low': 2.0, 'high': 2.0}
    """
    if isinstance(result, Estimate):
        return {"value": result.value} | _errors(result)
    return _flattened(_parts(result))
