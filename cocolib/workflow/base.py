"""What every experiment is made of."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from cocolib.core import usercode
from cocolib.core.checks import count, whole_number
from cocolib.core.devices import resolve_device
from cocolib.core.seeds import seeded
from cocolib.data.datasets import NAMES, Dataset, dataset_name, load_dataset
from cocolib.data.readers import files
from cocolib.data.transforms import TRANSFORMS
from cocolib.workflow.presets import Presets

Row = dict[str, Any]
"""Names and numbers. Under ``log`` a row may also hold a list for each of several names."""

_Value = TypeVar("_Value")
_known: contextvars.ContextVar[dict[object, Any]] = contextvars.ContextVar("known in this run")


@contextlib.contextmanager
def one_run() -> Iterator[None]:
    """Within this block the user's code and files are examined once. Outside, at every use."""
    token = _known.set(_known.get({}))
    try:
        yield
    finally:
        _known.reset(token)


def once(key: object, examine: Callable[[], _Value]) -> _Value:
    """What `examine` gives, or gave under this key earlier in the enclosing `one_run`."""
    known = _known.get({})
    if key not in known:
        known[key] = examine()
    return known[key]


@functools.lru_cache(maxsize=4)
def _loaded(name: str, split: str, stamp: object) -> Dataset:
    """A data set, which is kept for as long as its files have the same `stamp`."""
    return load_dataset(name, split=split)


def _read(name: str, split: str) -> Dataset:
    """A data set: the book's, one in the user's files, or what a function of theirs returns."""
    if usercode.is_own(name) and not Path(name).exists():  # a function may read anything
        with seeded(0, "data", split):
            return load_dataset(name, split=split)
    stamp = None if name in NAMES else _stamp(Path(name))
    return _loaded(name, split, stamp)


def _stamp(place: Path) -> object:
    """Something that changes whenever this file, or any in this folder, is touched."""
    paths = files(place) if place.is_dir() else [place]
    states = {path: path.stat() for path in paths if path.exists()}
    return tuple((path, state.st_size, state.st_ctime_ns) for path, state in states.items())


def dataset(name: str, split: str = "train") -> Dataset:
    """A data set. The user's files are read again if any has been touched."""
    return once((name, split), lambda: _read(name, split))


def named(what: str, known: Mapping[str, Any]) -> Callable[[str, str], str]:
    """The check of a parameter that names one of ours or the user's code, with any arguments."""
    return lambda name, _: usercode.standard_among(what, name, known)


def _transform(name: str, _: str) -> str:
    name = usercode.standard_among("transform", name, TRANSFORMS)
    if not usercode.is_own(name):
        usercode.function(name, TRANSFORMS)  # which checks its range
    return name


def at_most(most: int, *, least: int = 1) -> Callable[[int, str], int]:
    """The check of a whole number with a limit.

    A parameter takes it as in ``Annotated[int, at_most(1000)]``. A limit lies above any real use,
    and stops a slip of the hand from filling the memory.
    """
    return functools.partial(count, least=least, most=most)


def _device(name: str, _: str) -> str:
    resolve_device(name)
    return name.lower()


# A parameter's annotation gives its type, then a function of (value, name) that checks it.
Count = Annotated[int, count]
Index = Annotated[int, functools.partial(whole_number, least=0)]
Replicates = Annotated[int, at_most(1000)]
Width = Annotated[int, at_most(4096)]
Device = Annotated[str, _device]
DatasetName = Annotated[str, lambda value, _: dataset_name(value)]
TransformName = Annotated[str, _transform]


@dataclass(frozen=True)
class UserCode:
    """Code behind a unit that the user may edit, with a way to see what it does.

    The source alone would not do as a key, since the code may read any file or variable.

    Attributes:
        names: The standard names of the code. Any of cocolib's own, such as ``cnn``, add no source.
        behaviour: Tries the code on a few inputs, and gives fingerprints of what it does.
        setting: All else that the behaviour depends on. Within `one_run`, code with the same names
            and setting is examined once.
    """

    names: tuple[str, ...]
    behaviour: Callable[[], Sequence[str]]
    setting: Hashable

    def key(self) -> str:
        """Text that changes whenever the source or the behaviour does."""
        return once((UserCode, self.names, self.setting), self._examine)

    def _examine(self) -> str:
        sources = [usercode.digest(name) for name in self.names if usercode.is_own(name)]
        return " ".join([*sources, *self.behaviour()])


@dataclass(frozen=True)
class Unit:
    """A piece of work whose rows depend only on its fields, its data and its code."""

    timed: ClassVar[tuple[str, ...]] = ()
    """Columns that measure the machine. A unit that has any is never answered from the cache."""

    threadsafe: ClassVar[bool] = False
    """Whether several may run in one process, as they must in order to share a GPU well."""

    tolerances: ClassVar[dict[str, float]] = {}
    """For columns that count near-ties: how far another processor's rounding may move them at the
    canary's size. A name may hold a ``*``. Other columns must agree to three digits."""

    reads: ClassVar[tuple[str, ...]] = ()
    """The splits that it reads, of the data set in its field ``dataset``."""

    def data(self) -> str | None:
        """The checksum of the data that the unit reads, if any."""
        if not self.reads:
            return None
        name = vars(self)["dataset"]
        return "+".join(dataset(name, split).checksum for split in self.reads)

    def user_code(self) -> list[UserCode]:
        """The user's code that the unit runs, if any."""
        return []

    def own_code(self) -> str:
        """The key of all the `user_code`. Making it tries that code, so a fault in it raises."""
        return " ".join(code.key() for code in self.user_code())

    def probe(self) -> list[float]:
        """Numbers for the canary that its rows depend on, but hardly show."""
        return []

    def routes(self, recorded: Mapping[str, Any]) -> list["Route"]:
        """How to run this unit of a canary, so that it reaches the code behind a `recorded` result.

        Most units take one route through the code, whatever their size and device.
        """
        return [Route(self)]

    def first_epoch(self, device: str) -> Row | None:
        """For a training run, the first row of its log, without the rest of the run."""
        return None

    def seconds(self) -> float:
        """Roughly how long it takes on two cores."""
        raise NotImplementedError

    def run(self, device: str) -> list[Row]:
        """Do the work on this device, and give its rows."""
        raise NotImplementedError

    def resume(
        self, device: str, checkpoint: Path | None, report: Callable[[float], None]
    ) -> list[Row]:
        """Like `run`. A long unit keeps its state in a file, and reports the share done."""
        return self.run(device)


@dataclass(frozen=True)
class Route:
    """A form of a canary's unit that goes through other code, but must give the same numbers."""

    unit: Unit
    name: str = ""
    """For messages, such as "in float16"."""
    first_epoch_only: bool = False
    """Whether its rounding grows so fast that the later epochs cannot be compared."""


class MainResult(NamedTuple):
    """The column of an experiment's rows that stands for a run."""

    column: str
    label: str
    where: str = ""
    """A pandas query for the rows that count, if not all do."""


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """What every chapter takes."""

    main: ClassVar[MainResult]
    """The result that a sweep draws."""

    rates: ClassVar[tuple[str, ...]] = ()
    """The columns that lie between 0 and 1, so that a sweep cuts their intervals there."""

    also_varied: ClassVar[tuple[str, ...]] = ()
    """Columns that tell one setting from another within a run, so that a sweep never averages over
    them. One that is named after a parameter which always holds a list need not be given."""

    counts: ClassVar[dict[str, str]] = {}
    """The parameters that say how large a run is, each with the noun for what it counts. One that
    is named by a single letter is a symbol, and is written as in "m = 1000"."""

    ranges: ClassVar[tuple[str, ...]] = ()
    """The parameters that list sizes. A run is as large as the largest in each."""

    why_no_units: ClassVar[str] = "they ask for no units"
    """What to tell a user whose parameters give no work."""

    presets: ClassVar[Presets] = Presets(canary={"device": "cpu"})
    """The values at each preset. Those of a subclass are laid over those of its parents."""

    seed: Index = 0
    device: Device = "auto"

    @classmethod
    def defaults(cls, preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values at a preset. Override this where one depends on what the user has `given`."""
        values: dict[str, Any] = {}
        for ancestor in reversed(cls.__mro__):
            if "presets" in vars(ancestor):
                values |= vars(ancestor)["presets"].at(preset)
        return values

    @classmethod
    def ranges_in(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        """Those of the `ranges` that have any effect on a run with these parameters."""
        return cls.ranges

    @classmethod
    def main_for(cls, kinds: Collection[str]) -> MainResult:
        """The `main` result of a sweep whose units are of the classes with these names."""
        return cls.main

    def units(self) -> Sequence[Unit]:
        """The pieces of work that these parameters ask for."""
        return []

    @one_run()
    def checked_units(self) -> Sequence[Unit]:
        """The units, or an error if the data, the user's code or the parameters are at fault."""
        units = self.units()
        if not units:
            raise ValueError(f"These parameters leave nothing to compute: {self.why_no_units}.")
        return units
