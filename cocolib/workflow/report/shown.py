"""A run as a page shows it: where it comes from, its label, and the command that makes it."""

import dataclasses
import enum
import functools
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cocolib.core.usercode import LIVE
from cocolib.workflow import catalogue
from cocolib.workflow.report.destination import Destination, destination
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import PRESETS, resolve
from cocolib.workflow.results.records import Run


class Origin(enum.StrEnum):
    """Where numbers come from. These are the values of a CSV's column ``source``."""

    PUBLISHED = "published"
    RECORDED = "recorded"
    THIS_RUN = "this run"


_TITLES = {
    Origin.PUBLISHED: "Published",
    Origin.RECORDED: "Recorded run",
    Origin.THIS_RUN: "This run",
}


def _differences(run: Run, preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's parameters, other than its device, that this preset and `given` do not set."""
    expected = store.fields(resolve(run.experiment, preset, given))
    expected.pop("device")
    shared = [name for name in run.parameters if name in expected]
    return {name: run.parameters[name] for name in shared if run.parameters[name] != expected[name]}


def nearest_preset(run: Run) -> tuple[str, dict[str, Any]]:
    """The preset that is nearest to a run's parameters, and the overrides that lead to them."""
    candidates = {}
    for preset in PRESETS:
        overrides = _differences(run, preset, {})
        if not any(value in (None, []) for value in overrides.values()):  # which -p cannot say
            candidates[preset] = overrides
    if not candidates:
        raise ValueError(f"No preset of {run.experiment} leads to the parameters {run.parameters}.")
    preset = min(candidates, key=lambda name: len(candidates[name]))
    overrides = candidates[preset]
    overrides |= _differences(run, preset, overrides)  # one parameter may set another's default
    if run.parameters["device"] != "auto":
        overrides["device"] = run.parameters["device"]
    return preset, overrides


def command(chapter: str, parameters: Mapping[str, Any]) -> str:
    """The shell command that runs a chapter with these parameters.

    >>> print(command("normbounds/decay", {"preset": "full", "decay": [0, 0.001]}))
    papermill book/normbounds/decay.ipynb out.ipynb -p preset full -p decay '0, 0.001'
    """
    words = ["papermill", f"book/{chapter}.ipynb", "out.ipynb"]
    for name, value in parameters.items():
        items = value if isinstance(value, list) else [value]
        words += ["-p", name, ", ".join(map(str, items))]
    return shlex.join(words)


@dataclass(frozen=True, eq=False)
class Shown:
    """A run on a page. Figures and tables take it as their argument ``run``."""

    run: Run
    origin: Origin
    folded: bool = False
    """Whether its figures and tables stay closed until the reader opens them."""
    described: str = ""
    """Words in place of the run's size, for a figure that shows only a part of the run."""

    @property
    def is_own(self) -> bool:
        """Whether the notebook computed this run itself."""
        return self.origin is Origin.THIS_RUN

    @property
    def size(self) -> str:
        """What was run, in words."""
        return self.described or self.run.size

    @property
    def label(self) -> str:
        """The title of its figures and tables, such as "Recorded run (MNIST, 20 replicates)"."""
        title = _TITLES[self.origin]
        has_size = self.origin is not Origin.PUBLISHED and self.size
        return f"{title} ({self.size})" if has_size else title

    def sized(self, words: str) -> "Shown":
        """The same run, with these words for its size."""
        return dataclasses.replace(self, described=words)

    @functools.cached_property
    def _nearest(self) -> tuple[str, dict[str, Any]]:
        return nearest_preset(self.run)

    @property
    def preset(self) -> str:
        """The preset that is nearest to its parameters. Published values have none."""
        return "" if self.origin is Origin.PUBLISHED else self._nearest[0]

    @property
    def command(self) -> str:
        """The shell command that computes its numbers.

        It is empty for published values, and for a run that was given an object and not a name.
        """
        if self.origin is Origin.PUBLISHED or LIVE in repr(self.run.parameters):
            return ""
        preset, overrides = self._nearest
        return command(catalogue.experiments()[self.run.experiment], {"preset": preset} | overrides)


PUBLISHED = Shown(Run("", {}, []), Origin.PUBLISHED)
"""Stands for the run of a figure or a table that has only published values."""


def recorded(experiment: str) -> list[Shown]:
    """An experiment's records, the largest first. A sweep's point gets none."""
    if destination() is Destination.SWEEP:
        return []
    loaded = [records.load(experiment, paper=paper) for paper in (True, False)]
    return [Shown(run, Origin.RECORDED) for run in loaded if run is not None]


def unedited_presets() -> tuple[str, ...]:
    """The presets that are no choice of the reader's. A build may also use ``smoke``."""
    is_build = destination() in (Destination.SITE, Destination.FILES)
    return ("quick", "smoke") if is_build else ("quick",)


def is_edited(run: Run) -> bool:
    """Whether the reader chose anything about this run, other than its device."""
    return all(_differences(run, preset, {}) for preset in unedited_presets())


@dataclass(frozen=True)
class Results:
    """The runs that a chapter has to show.

    Iterating gives the largest record and the chapter's own run. The own run comes first if the
    reader changed a parameter, and otherwise second and folded.
    """

    records: Sequence[Shown]
    """The recorded runs, the largest first."""
    own: Shown | None
    """The chapter's own run, unless there is nothing of it to show."""

    @classmethod
    def of(cls, run: Run) -> "Results":
        """A chapter's own run, beside the records of its experiment."""
        found = recorded(run.experiment)
        if found and destination() is Destination.FILES:
            return cls(found, None)
        folded = bool(found) and not is_edited(run)
        return cls(found, Shown(run, Origin.THIS_RUN, folded))

    @property
    def largest(self) -> list[Shown]:
        """The largest record alone, or nothing if there is none."""
        return list(self.records[:1])

    @property
    def unfolded(self) -> list[Shown]:
        """The runs that iterating gives, without the small run of an unedited page."""
        return [each for each in self if not each.folded]

    @property
    def every(self) -> list[Shown]:
        """The runs that iterating gives, with the smaller records too."""
        return self._with_own(self.records)

    def __iter__(self) -> Iterator[Shown]:
        return iter(self._with_own(self.largest))

    def _with_own(self, records: Sequence[Shown]) -> list[Shown]:
        if self.own is None:
            return list(records)
        return [*records, self.own] if self.own.folded else [self.own, *records]
