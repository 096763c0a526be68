"""Turn a preset and what the user typed into an experiment's checked `Parameters`."""

import dataclasses
import functools
import os
import re
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import torch

from cocolib.core import usercode
from cocolib.core.calls import rejoined
from cocolib.core.checks import choice, unknown
from cocolib.data.datasets import Dataset, MissingSplit, is_pair
from cocolib.data.transforms import Affine
from cocolib.workflow import catalogue
from cocolib.workflow.base import Parameters

PRESETS = ("smoke", "quick", "full", "paper")
EXPERIMENTS = tuple(catalogue.experiments())

_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")
_BRACKETED = re.compile(r"^[\[(](.*)[\])]$", re.DOTALL)
_DECIMAL_COMMA = re.compile(r"(?<![\w.])\d+,0\d+")  # no item of a list starts like 001 or 024
_THOUSANDS = re.compile(r"[1-9]\d{0,2},0\d\d(,\d{3})*")  # 1,000 is no list, as 10,100 may be


def unset(value: Any) -> bool:
    """Whether a value asks for the default."""
    return value is None or (isinstance(value, str) and value.strip().lower() in ("none", "null"))


def check_commas(text: str) -> None:
    """Refuse a list in which a comma may be part of a number, as in 0,001 or 1,024."""
    found = _DECIMAL_COMMA.search(text)
    if found:
        raise ValueError(
            f"is {found[0]} one number or several? Write decimals with a point, and thousands "
            "with no comma."
        )


def _is_one_path(text: str) -> bool:
    """Whether the text names one file, or one thing in a file, whatever commas its path holds."""
    if os.path.exists(text):
        return True
    file, _, rest = text.partition(":")
    return os.path.exists(file) and len(rejoined(rest.split(","), ",")) == 1


def _items(value: Any) -> list[Any]:
    """The items of a list, which may be written as text. A single value is a list of one."""
    if not isinstance(value, str):
        several = isinstance(value, list | tuple | set | range) and not is_pair(value)
        return list(value) if several else [value]
    if _is_one_path(value):
        return [value]
    text = _BRACKETED.sub(r"\1", value.strip())
    check_commas(text)
    if "," in text or os.sep in text:  # a path may hold spaces
        items = rejoined(text.split(","), ",")
    else:
        items = rejoined(text.split(), " ")
    return [item.strip().strip("'\"") for item in items if item.strip()]


def _split_of(splits: Mapping[str, Any], split: str) -> Any:
    """One split of a data set that the user gave as objects."""
    if split not in splits:
        fault = MissingSplit if split == "test" else ValueError
        raise fault(f"dataset has no {split} split. Give it as {{'train': ..., 'test': ...}}.")
    return splits[split]


def name_of(value: Any, parameter: str) -> Any:
    """A name for an object that stands where a name may. Any other value is left as it is."""
    kinds = Dataset, torch.utils.data.Dataset, torch.utils.data.DataLoader, Mapping
    is_data = isinstance(value, kinds) or is_pair(value)
    if parameter == "dataset" and is_data:
        splits = value if isinstance(value, Mapping) else {"train": value}
        return usercode.live(functools.partial(_split_of, splits), "images")
    if isinstance(value, Affine):
        return usercode.live(value, repr(value))
    if callable(value):
        function = value.func if isinstance(value, functools.partial) else value
        return usercode.live(value, getattr(function, "__name__", type(value).__name__))
    return value


def _refusal(name: str, wanted: str, value: Any) -> ValueError:
    """The error for a value that is not what the parameter `name` takes."""
    message = f"{name} must be {wanted}; got {value!r:.80}"
    if isinstance(value, str | list | tuple) and re.search(r"\d,", str(value)):
        message += ". Give one, with no comma; a decimal takes a point."
    return ValueError(message)


def _read_text(value: Any, name: str) -> str:
    """A name. Papermill and YAML turn one such as ``0``, a layer of a Sequential, into a number."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).strip()
    if isinstance(value, float) and not value.is_integer():
        raise ValueError(
            f"{name} arrived as the number {value}, which may stand for {value} or {value}0. "
            f"Put it in quotes, or give it to papermill as -r {name} VALUE."
        )
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    raise _refusal(name, "a name", value)


def _read_flag(value: Any, name: str) -> bool:
    text = str(value).strip().lower()
    if text not in _TRUE + _FALSE:
        raise _refusal(name, "true or false", value)
    return text in _TRUE


def _read_number(value: Any, name: str) -> float:
    try:
        return float(str(value))
    except ValueError:
        raise _refusal(name, "a number", value) from None


def _read_whole_number(value: Any, name: str) -> int:
    text = str(value).strip()
    if _THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    if text.isdecimal():
        return int(text)  # a float would round a large seed
    try:
        number = float(text)
    except ValueError:
        raise _refusal(name, "a whole number", value) from None
    if not number.is_integer():
        raise _refusal(name, "a whole number", value)
    return int(number)


_READERS: dict[type, Callable[[Any, str], Any]] = {
    str: _read_text,
    bool: _read_flag,
    float: _read_number,
    int: _read_whole_number,
}


def read(value: Any, kind: Any, name: str) -> Any:
    """Read `value` as the type `kind`, however a shell, YAML or papermill has passed it on.

    Args:
        value: What the user gave.
        kind: A plain type, a tuple of one, an optional one, or one annotated with its check.
        name: The parameter's name, for errors.

    Examples:
        >>> read("[8, 16]", tuple[int, ...], "widths")
        (8, 16)
        >>> read("1e3", int, "m"), read("false", bool, "balanced"), read(0, str, "layer")
        (1000, False, '0')
    """
    origin = typing.get_origin(kind)
    if origin is None:
        return _READERS[kind](value, name)
    inner, *others = typing.get_args(kind)
    if origin is typing.Annotated:
        check = others[0]
        if inner is str:
            value = name_of(value, name)
        return check(read(value, inner, name), name)
    if origin in (typing.Union, types.UnionType):
        return None if unset(value) else read(value, inner, name)
    items = [read(item, inner, name) for item in _items(value)]
    if not items:
        raise ValueError(f"{name} is empty; give at least one value")
    return tuple(dict.fromkeys(items))


def parameter_class(experiment: str | None) -> type[Parameters]:
    """The class of an experiment's parameters. With no experiment, those of every chapter."""
    if not experiment:
        return Parameters
    module = catalogue.experiment(experiment)
    if not hasattr(module, "Parameters"):
        raise ValueError(
            f"{module.__name__} has no class Parameters. If it is not an experiment, "
            "move it to a folder named shared."
        )
    return module.Parameters


def resolve(experiment: str | None, preset: str, given: Mapping[str, Any]) -> Parameters:
    """The preset's parameters, overridden by those given. None stands for the preset's value."""
    kind = parameter_class(experiment)
    if preset != "canary":  # which guards the records, and is not offered to users
        preset = choice("preset", preset, PRESETS)
    chosen = {name: value for name, value in given.items() if not unset(value)}
    values = kind.defaults(preset, chosen) | chosen

    names = [field.name for field in dataclasses.fields(kind)]
    for name in [*given, *values]:
        if name not in names:
            raise unknown("parameter", name, names)
    hints = typing.get_type_hints(kind, include_extras=True)
    return kind(**{name: read(values[name], hints[name], name) for name in names if name in values})
