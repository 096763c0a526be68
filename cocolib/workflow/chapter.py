"""What a chapter's first cell calls: check its parameters, then run or record its experiment."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from cocolib.core import usercode
from cocolib.core.checks import choice
from cocolib.core.files import atomic, user_folder
from cocolib.workflow import labels, spelling, unlisted
from cocolib.workflow.base import one_run
from cocolib.workflow.results import recording, records, runner, store
from cocolib.workflow.results.parameters import (
    PRESETS,
    name_of,
    parameter_class,
    read,
    resolve,
    unset,
)
from cocolib.workflow.results.records import Run


@contextlib.contextmanager
def brief_errors() -> Iterator[None]:
    """In a notebook, show a fault in the input or an interrupt as its message alone."""
    try:
        yield
    except KeyboardInterrupt as error:
        _show_as(error, ["Interrupted. Finished work is kept: run this cell again to go on."])
        raise
    except (ValueError, OSError) as error:
        message = f"{type(error).__name__}: {error}"
        _show_as(error, [message, "Run %debug in a new cell to see where."])
        raise


def _show_as(error: BaseException, lines: list[str]) -> None:
    """Have IPython print these lines in place of the error's traceback."""
    vars(error)["_render_traceback_"] = lambda: lines


class Chapter:
    """The checked parameters of a notebook.

    Args:
        namespace: The notebook's ``globals()``.
        experiment: The name of the experiment that the chapter runs, if it runs one.
        also: Parameters of the notebook itself, which it reads with `value`.

    Examples:
        >>> Chapter({"preset": "smoke", "m": "1e3"}, "invariance").parameters.m
        1000
    """

    @brief_errors()
    def __init__(
        self,
        namespace: Mapping[str, Any],
        experiment: str | None = None,
        *,
        also: Sequence[str] = (),
    ) -> None:
        names = ["preset", *(field.name for field in fields(parameter_class(experiment)))]
        if experiment:
            names += ["cache", "record", "labels"]
        spelling.check(namespace, [*names, *also])

        given = {name: namespace[name] for name in names if not unset(namespace.get(name))}
        self.preset = choice("preset", given.pop("preset", "quick"), PRESETS)
        self._record = read(given.pop("record", False), bool, "record")
        chosen_folder = given.pop("cache", None)
        folder = chosen_folder or user_folder("units")
        self._cache = store.Cache(Path(str(folder)).expanduser())
        given_labels = given.pop("labels", None)
        self._experiment = experiment or ""
        self._also = {name: namespace.get(name) for name in also}

        self.parameters: Any = resolve(experiment, self.preset, given)
        self.labels = labels.read(given_labels, [store.fields(self.parameters)])
        if self._record and usercode.LIVE in repr(self.parameters):
            raise ValueError("A record must be repeatable, so name your code as file.py:name.")
        self._units = self.parameters.checked_units() if experiment else []
        if chosen_folder:
            unlisted.check_units(self._cache, self._units)

    @brief_errors()
    def value(self, name: str, kind: type, default: Any = None) -> Any:
        """Read one of the parameters in `also` as an experiment's would be read.

        None gives the `default`. Where `kind` is `str`, a network, a function or a data set may
        stand in place of its name.

        >>> Chapter({"gamma": None}, also=["gamma"]).value("gamma", float, 1.0)
        1.0
        """
        value = self._also[name]
        if unset(value):
            return default
        if kind is str:
            value = name_of(value, name)
        return read(value, kind, name)

    @one_run()
    def seconds(self) -> float:
        """Roughly how long the units that the cache lacks will take."""
        return sum(unit.seconds() for unit in self._units if self._cache.get(unit) is None)

    @brief_errors()
    @one_run()
    def run(self) -> Run:
        """Compute what the cache lacks. With ``record`` set, the run becomes the record."""
        if self._record:
            paper = records.is_paper(self._experiment, self.preset)
            return recording.record(self._experiment, self.parameters, self._cache, paper=paper)
        results = runner.run(self._units, self.parameters.device, self._cache)
        return Run(self._experiment, store.fields(self.parameters), list(results))

    def keep(self, suffix: str, unit: int = 0) -> None:
        """After recording, copy a file that this unit left in the cache to beside the record."""
        if not self._record:
            return
        in_cache = self._cache.checkpoint(self._units[unit]).with_suffix(suffix)
        if in_cache.exists():  # a unit that was taken from the record leaves none
            with atomic(records.path_of(self._experiment).with_suffix(suffix)) as partial:
                shutil.copyfile(in_cache, partial)
