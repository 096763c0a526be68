"""The settings under ``slurm:`` in a sweep file, each with the function that reads it."""

import math
import re
import shlex
from typing import Annotated, Any

from cocolib.workflow.base import Count, Index

_LEAST_MEGABYTES = 256  # less than PyTorch needs to start
_MINUTES_IN = {"d": 1440, "h": 60, "m": 1, "s": 1 / 60}
_SET_BY_COCOLIB = "array", "output", "error", "wrap"
_COUNTS_OF_TASKS = (
    "nodes",
    "ntasks",
    "ntasks-per-core",
    "ntasks-per-gpu",
    "ntasks-per-node",
    "ntasks-per-socket",
    "tasks-per-node",
)


def _word(text: str, name: str) -> str:
    """Text that can stand in a job's script without quotes."""
    if not re.fullmatch(r"[\w.,:@-]+", text):
        raise ValueError(f"{name} may hold only letters, digits and . , : @ - _; got {text!r}")
    return text


def _minutes(text: str, name: str) -> int:
    """A time in whole minutes, from one of Slurm's own spellings or a number with a unit.

    >>> [_minutes(text, "time") for text in ("90", "1:30:00", "0-1:30", "1.5h", "89:30")]
    [90, 90, 90, 90, 90]
    """
    with_unit = re.fullmatch(r"(\d+\.?\d*) *(m|min|minutes?|h|hours?|d|days?)?", text.lower())
    minutes = 0.0
    if with_unit:
        unit = with_unit[2] or "minutes"
        minutes = float(with_unit[1]) * _MINUTES_IN[unit[0]]
    elif re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", text):
        numbers = re.split("[-:]", text)
        units = "dhms" if "-" in text else "hms"[-len(numbers) :]
        pairs = zip(numbers, units, strict=False)
        minutes = sum(int(number) * _MINUTES_IN[unit] for number, unit in pairs)
    if not minutes:
        raise ValueError(f"{name} must be a time such as 90 (minutes), 2h or 1:30:00; got {text!r}")
    return math.ceil(minutes)


def _memory(text: str, name: str) -> str:
    """An amount of memory. A small bare number was surely meant as gigabytes, and is refused."""
    if text.isdecimal() and 0 < int(text) < _LEAST_MEGABYTES:
        raise ValueError(f"Slurm reads {name} {text} as megabytes. Give a unit, as in {text}G.")
    return _word(text, name)


def _check_option(option: str, value: str | None) -> None:
    """Refuse an option that would break a sweep. ``sbatch`` takes the start of a name for it."""
    for name in _SET_BY_COCOLIB:
        if name.startswith(option):
            raise ValueError(f"cocolib sets --{name} itself")
    counts_tasks = any(name.startswith(option) for name in _COUNTS_OF_TASKS)
    just_one = value == "1" and not option.startswith("ntasks-per-g")  # a job may have many GPUs
    if counts_tasks and not just_one:
        raise ValueError(
            f"--{option} would start each point several times, and a point is one task on one "
            "node. Use `cpus` or `gpus` for a larger job, and `max_parallel` for more at once."
        )


def _options(text: str, name: str) -> dict[str, str | bool]:
    """Options as ``sbatch`` takes them, under submitit's names.

    >>> _options("--mail-type=END --comment='a b' --exclusive", "options")
    {'mail_type': 'END', 'comment': 'a b', 'exclusive': True}
    """
    options: dict[str, str | bool] = {}
    for word in shlex.split(text):
        found = re.fullmatch(r"--([a-z-]+)(?:=(.*))?", word)
        if not (found and word.isprintable()):
            raise ValueError(f"{name} must be of the form --name=value or --name; got {word!r}")
        option, value = found.groups()
        _check_option(option, value)
        options[option.replace("-", "_")] = True if value is None else value
    return options


KINDS: dict[str, Any] = {
    "partition": Annotated[str, _word],
    "account": Annotated[str, _word],
    "qos": Annotated[str, _word],
    "memory": Annotated[str, _memory],
    "options": Annotated[str, _options],
    "time": Annotated[str, _minutes],
    "gpus": Index,
    "cpus": Count,
    "max_parallel": Count,
    "max_queued": Count,
}
"""Each setting's type, as `cocolib.workflow.results.parameters.read` takes it."""
