"""Give each named class its number. Labels that are bare numbers keep their values."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cocolib.core.checks import count
from cocolib.core.contract.labels import class_numbers, label_values

Classes = str | Sequence[Any] | Mapping[Any, int] | None
"""A numbering: one of the `RULES`, names in the order of the outputs, or each name's number."""

RULES = ("sorted", "numbers")

HOW_TO_LIST = (
    "List the classes in the order of the network's outputs: in load_dataset's `classes`, or one "
    "to a line in a file classes.txt in the data set's folder."
)

_NUMBER = re.compile(r"[+-]?\d+(\.0*)?")
_LAST_OUTPUT = 10**6

_Table = list[tuple[str, int]]
"""Names with their numbers. A name may come twice, as "crane" does in ImageNet."""


def listed_names(classes: Classes) -> list[str]:
    """The names that a numbering spells out. A rule spells out none."""
    if classes is None or isinstance(classes, str):
        return []
    if isinstance(classes, set | frozenset) or not isinstance(classes, Collection):
        raise ValueError(f"classes must list the names in order; got {classes!r:.80}")
    return [str(name) for name in classes]


def names_in(value: Any) -> tuple[str, ...] | None:
    """A source's own ``classes``, if that is a list of names. It may well be something else."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple) and value and all(isinstance(name, str) for name in value):
        return tuple(value)
    return None


def numbered(
    labels: np.ndarray, *, stated: Classes = None, own: Classes = None, training: Any = None
) -> tuple[Tensor, tuple[str, ...]]:
    """The number of each example's class, and the name of each number if there are names.

    Args:
        labels: A name or a whole number for each example.
        stated: The caller's numbering, which comes first.
        own: The numbering that came with the data.
        training: The training split's labels, if these are another split's.

    >>> numbered(np.array(["dog", "cat", "dog"]))
    (tensor([1, 0, 1]), ('cat', 'dog'))
    """
    if labels.dtype.kind == "U":
        known = labels if training is None else label_values(training, len(training))
        return _from_names(labels, known, own if stated is None else stated)
    numbers = class_numbers(labels, len(labels))
    own_names = listed_names(own)
    if numbers.max() >= len(own_names):  # so they are not the names of these labels
        return numbers, _names_for(numbers, stated)
    if stated is None:
        return numbers, tuple(own_names)
    known = np.array(own_names)
    return _from_names(known[labels], known, stated)


def _names_for(numbers: Tensor, stated: Classes) -> tuple[str, ...]:
    """The names that the caller gives to labels that are bare numbers."""
    if stated is None:
        return ()
    if isinstance(stated, str):
        if stated != "numbers":
            raise ValueError(
                f"the labels are numbers, which are never renumbered, so classes={stated!r} does "
                "not apply. Give a list of their names, or nothing."
            )
        return ()
    names = _names_by_number(_listed_table(stated))
    if numbers.max() >= len(names):
        hint = " If your labels start at 1, subtract 1." if numbers.min() == 1 else ""
        raise ValueError(
            f"a label is {int(numbers.max())}, but `classes` ends at {len(names) - 1}.{hint}"
        )
    return names


def _from_names(
    labels: np.ndarray, known: np.ndarray, classes: Classes
) -> tuple[Tensor, tuple[str, ...]]:
    distinct, places = np.unique(labels, return_inverse=True)
    present = distinct.tolist()
    if classes is None or isinstance(classes, str):
        training = sorted(set(known.astype(str).tolist()))
        table = _table_by_rule(classes, training, present)
    else:
        table = _listed_table(classes)
    numbers = torch.tensor(_look_up(present, table))
    return numbers[places], _names_by_number(table)


def _table_by_rule(rule: str | None, training: list[str], present: list[str]) -> _Table:
    if rule not in (None, *RULES):
        raise ValueError(f"classes must be a list of names, 'sorted' or 'numbers'; got {rule!r}")
    if rule == "numbers":
        return _own_numbers(sorted({*training, *present}))
    if rule is None:
        _check_one_numbering(training)
    new = sorted(set(present) - set(training))
    if new:
        raise ValueError(
            f"the test split has the classes {new[:5]}, which training lacks. {HOW_TO_LIST}"
        )
    return [(name, place) for place, name in enumerate(training)]


def _check_one_numbering(names: list[str]) -> None:
    """Refuse sorted names that are all numbers, unless each has its own number's place."""
    if not all(_NUMBER.fullmatch(name) for name in names):
        return
    for place, name in enumerate(names):
        if float(name) != place:
            raise ValueError(
                f"the classes can be numbered in two ways: {name!r} is output {place} in sorted "
                "order, as torchvision's ImageFolder has it, and is also a number itself. Say "
                "which the network learnt, with load_dataset's classes='sorted' or "
                "classes='numbers', or with that one word in a file classes.txt in the data "
                "set's folder."
            )


def _own_numbers(names: list[str]) -> _Table:
    name_of: dict[int, str] = {}
    for name in names:
        if not _NUMBER.fullmatch(name):
            raise ValueError(f"the class {name!r} is not a number. {HOW_TO_LIST}")
        number = _output(float(name), name)
        if number in name_of:
            raise ValueError(
                f"the classes {name_of[number]!r} and {name!r} are both number {number}. "
                f"{HOW_TO_LIST}"
            )
        name_of[number] = name
    return [(name, number) for number, name in name_of.items()]


def _listed_table(classes: Sequence[Any] | Mapping[Any, int]) -> _Table:
    if isinstance(classes, Mapping):
        return [(str(name), _output(number, name)) for name, number in classes.items()]
    return [(name, place) for place, name in enumerate(listed_names(classes))]


def _output(number: Any, name: object) -> int:
    return count(number, f"the number of the class {name!r}", least=0, most=_LAST_OUTPUT)


def _look_up(names: list[str], table: _Table) -> list[int]:
    """The one number of each name. Accents match however a file system has stored them."""
    numbers_of: dict[str, list[int]] = {}
    for name, number in table:
        numbers_of.setdefault(unicodedata.normalize("NFC", name), []).append(number)
    found = []
    for name in names:
        numbers = numbers_of.get(unicodedata.normalize("NFC", name), [])
        if not numbers:
            first = [listed for listed, _ in table[:5]]
            raise ValueError(
                f"the class {name!r} is not among the {len(table)} listed, which begin {first}. "
                f"{HOW_TO_LIST}"
            )
        if len(numbers) > 1:
            raise ValueError(f"the class {name!r} is listed more than once, as outputs {numbers}")
        found.append(numbers[0])
    return found


def _names_by_number(table: _Table) -> tuple[str, ...]:
    """A name for every number up to the last. One that has none is called by its number."""
    name_of = {number: name for name, number in reversed(table)}
    last = max(name_of, default=-1)
    return tuple(name_of.get(number, str(number)) for number in range(last + 1))
