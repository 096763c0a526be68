"""The papers' 13 tables and figures, each under a name that never changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from cocolib.core.checks import choice
from cocolib.workflow import catalogue
from cocolib.workflow.report.shown import Origin, Shown
from cocolib.workflow.results.records import Run

NAMES = (
    *(f"cocomplexity-table-{number}" for number in (1, 2, 3, 4)),
    *(f"cocomplexity-figure-{number}" for number in (1, 2, 3)),
    *(f"rethought-figure-{number}" for number in (1, 2, 3, 4, 5, 6)),
)
"""Each is the paper, the kind of item, and its number there."""

_PAPERS = {"cocomplexity": "Co-complexity", "rethought": "Rethought Generalization"}


def _any_run(_: Run) -> bool:
    return True


def number_of(name: str) -> str:
    """What its paper calls the item of this name.

    >>> number_of("rethought-figure-2")
    'Figure 2'
    """
    _, kind, number = name.split("-")
    return f"{kind.capitalize()} {number}"


@dataclass(frozen=True, kw_only=True)
class Item:
    """A table or a figure of one of the papers. It is declared in its experiment's findings."""

    name: str
    """One of `NAMES`."""
    shows: str
    """What it shows, in a few words."""
    claims: Sequence[str]
    """The names of the claims that rest on it."""
    settings: Sequence[str]
    """The columns that say what a row is about. The other columns are numbers."""
    ours: Callable[..., pd.DataFrame]
    """Gives the tidy table of a run, which is empty if the run has nothing of this item. If the
    chapter runs no experiment, it takes no argument."""
    published: Callable[[], pd.DataFrame] = pd.DataFrame
    """Gives the paper's values in the same columns, less any that the paper does not state."""
    comparable: Callable[[Run], bool] = _any_run
    """Whether a user's run is of a size at which the published values may stand beside it."""
    chapter: str = ""
    """Filled in by `all_items`, from the module that holds the item."""

    def __post_init__(self) -> None:
        choice("item", self.name, NAMES)

    @property
    def paper(self) -> str:
        """The short title of its paper."""
        return _PAPERS[self.name.split("-")[0]]

    @property
    def is_table(self) -> bool:
        """Whether the paper has it as a table, and not as a figure."""
        return self.name.split("-")[1] == "table"

    @property
    def number(self) -> str:
        """What the paper calls it, such as "Table 1"."""
        return number_of(self.name)

    def table(self, *runs: Shown) -> pd.DataFrame:
        """The rows of these runs and the published rows, told apart by the column ``source``.

        Beside a record stand all the published rows. Beside a user's runs stand only those that
        are about the same settings. Several runs get a column for each parameter that they differ
        in. An item whose chapter runs no experiment takes no run.
        """
        if runs:
            ours = pd.concat([self._rows(each, runs) for each in runs], ignore_index=True)
        else:
            ours = self.ours().assign(source=Origin.THIS_RUN.value)
        if ours.empty:
            return ours
        published = self.published().assign(source=Origin.PUBLISHED.value)
        if runs and all(each.is_own for each in runs):
            if any(self.comparable(each.run) for each in runs):
                published = _matching(published, ours, self.settings)
            else:
                published = pd.DataFrame()

        first = ["source", *self.settings]
        ours = ours[[*first, *ours.columns.drop(first)]]
        if published.empty:
            return ours
        counts = ours.select_dtypes("integer").columns.difference(published.columns)
        ours = ours.astype(dict.fromkeys(counts, "Int64"))  # whole numbers, beside empty cells
        return pd.concat([ours, published], ignore_index=True)

    def _rows(self, shown: Shown, among: Sequence[Shown]) -> pd.DataFrame:
        """One run's rows, with its source and with the parameters that set it apart."""
        rows = self.ours(shown.run).assign(source=shown.origin.value)
        for name in varied([each.run for each in among]):
            if name not in rows and name.removesuffix("s") not in self.settings:
                rows[name] = _cell(shown.run.parameters.get(name))
        return rows


def of_chapter(chapter: str) -> list[Item]:
    """The items that a chapter's findings declare."""
    values = [value for module in catalogue.modules(chapter) for value in vars(module).values()]
    return [replace(value, chapter=chapter) for value in values if isinstance(value, Item)]


def all_items() -> list[Item]:
    """Every item, in the order of `NAMES`."""
    found: dict[str, Item] = {}
    for chapter in catalogue.chapters():
        for item in of_chapter(chapter):
            if item.name in found:
                raise ValueError(
                    f"{item.name} is in both {found[item.name].chapter} and {chapter}."
                )
            found[item.name] = item
    return [found[name] for name in NAMES if name in found]


def varied(runs: Sequence[Run]) -> list[str]:
    """The parameters, other than the device, in which these runs differ."""
    names = dict.fromkeys(name for run in runs for name in run.parameters if name != "device")
    return [name for name in names if len({repr(run.parameters.get(name)) for run in runs}) > 1]


def _cell(value: Any) -> Any:
    """A parameter's value in one cell. A list of one stands as its item."""
    if not isinstance(value, list):
        return value
    return value[0] if len(value) == 1 else ", ".join(map(str, value))


def _matching(published: pd.DataFrame, ours: pd.DataFrame, settings: Sequence[str]) -> pd.DataFrame:
    """The published rows for which `ours` has a row with the same settings."""
    stated = [name for name in settings if name in published]
    if not stated:
        return published
    present = set(ours[stated].itertuples(index=False, name=None))
    keys = published[stated].itertuples(index=False, name=None)
    return published.loc[[key in present for key in keys]]


def beside(rows: pd.DataFrame, settings: Sequence[str], column: str = "value") -> pd.DataFrame:
    """Our rows of a tidy table, with the published value of `column` as the column ``published``.

    >>> rows = pd.DataFrame(
    ...     {"source": ["recorded", "recorded", "published"], "m": [1, 2, 2], "value": [5, 6, 7]}
    ... )
    >>> beside(rows, ["m"]).published.tolist()
    [nan, 7.0]
    """
    is_published = rows.source == Origin.PUBLISHED
    ours = rows[~is_published]
    theirs = rows[is_published]
    if theirs.empty:
        return ours.assign(published=float("nan"))
    stated = [name for name in settings if theirs[name].notna().all()]
    values = theirs[[*stated, column]].rename(columns={column: "published"})
    return ours.merge(values, how="left", on=stated, validate="many_to_one")
