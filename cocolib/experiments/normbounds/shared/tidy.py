"""Tidy tables of training runs, and the items of the paper that are made of them.

A table has a column for each setting, and then ``quantity`` and ``value``. The value is a mean over
seeds. Where there are several seeds, ``low`` and ``high`` are the least and the largest.
"""

import functools
from collections.abc import Iterable, Sequence

import pandas as pd

from cocolib.experiments.normbounds.shared import published
from cocolib.experiments.normbounds.shared.summaries import at_published_size
from cocolib.workflow.report import trained
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.shown import Origin
from cocolib.workflow.results.records import Run

_SETTINGS = [*published.SIZE, "epochs", *published.SETTINGS, "equal_steps"]


def over_seeds(
    rows: pd.DataFrame, quantities: Iterable[str], settings: Sequence[str]
) -> pd.DataFrame:
    """The tidy table of those `quantities` that the runs have values for.

    Args:
        rows: A row for each run, or for each epoch of each run.
        quantities: Their columns. ``repaired_bound`` is the margin error plus the repaired gap.
        settings: The columns that tell runs apart, other than the seed.

    >>> rows = pd.DataFrame({"width": [8, 8, 16], "rho": [1, 3, 5]})
    >>> over_seeds(rows, ["rho"], ["width"])
       width quantity  value  low  high
    0      8      rho    2.0  1.0   3.0
    1     16      rho    5.0  NaN   NaN
    """
    if "repaired_gap" in rows and "margin_error" in rows:
        rows = rows.assign(repaired_bound=rows.margin_error + rows.repaired_gap)
    present = [name for name in quantities if name in rows and rows[name].notna().any()]
    if not present:
        return pd.DataFrame(columns=[*settings, "quantity", "value", "low", "high"])

    in_order = rows.sort_values(list(settings))
    values = in_order.melt(list(settings), present, var_name="quantity")
    values = values.astype({"value": float}).dropna(subset="value")
    groups = values.groupby([*settings, "quantity"], sort=False).value
    table = groups.agg(value="mean", low="min", high="max")
    table.loc[groups.size() == 1, ["low", "high"]] = float("nan")
    return table.reset_index()


def finals(run: Run, quantities: Iterable[str], settings: Sequence[str]) -> pd.DataFrame:
    """The tidy table of these quantities at the end of training."""
    return over_seeds(trained.finals(run), quantities, settings)


def ours(rows: pd.DataFrame) -> pd.DataFrame:
    """A tidy table without its published rows."""
    return rows[rows.source != Origin.PUBLISHED] if "source" in rows else rows


def last_epoch(rows: pd.DataFrame) -> pd.DataFrame:
    """An item's rows for the end of training. A row that states no epoch is one of them."""
    if "epoch" not in rows:
        return rows
    return rows[rows.epoch.isna() | (rows.epoch == rows.epochs)]


def both_schedules(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with the run on all the images also listed among those at equal steps, if any.

    That run is made once, since equal epochs and equal steps are the same for it.
    """
    if not rows.equal_steps.any():
        return rows
    on_all_images = ours(rows).query("fraction == 1")
    return pd.concat([rows, on_all_images.assign(equal_steps=True)], ignore_index=True)


def one_schedule(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows at equal epochs, or all of them if the run was only at equal steps."""
    at_equal_epochs = rows[~rows.equal_steps]
    chosen = at_equal_epochs if (at_equal_epochs.fraction != 1).any() else rows
    return chosen.reset_index(drop=True)


def extremes(rows: pd.DataFrame, quantity: str, setting: str) -> pd.Series:
    """Our values on the least noisy labels, at the least and at the largest value of a setting."""
    rows = ours(rows)
    chosen = rows[(rows.quantity == quantity) & (rows.random_labels == rows.random_labels.min())]
    values = chosen.set_index(setting).value.sort_index()
    return values.iloc[[0, -1]] if len(values) > 1 else values


def _our_rows(run: Run, quantities: Sequence[str], by_epoch: bool) -> pd.DataFrame:
    if by_epoch:
        return over_seeds(run.log, quantities, [*_SETTINGS, "epoch"])
    return finals(run, quantities, _SETTINGS)


def _published_rows(runs: Sequence[published.PublishedRun]) -> pd.DataFrame:
    table = pd.DataFrame(runs).assign(**published.SIZE, equal_steps=False)
    table = table.astype({"random_labels": float, "fraction": float})
    settings = [name for name in [*_SETTINGS, "epoch"] if name in table]
    return table.melt(settings, var_name="quantity").dropna(subset="value")


def item(
    *,
    name: str,
    shows: str,
    claims: Sequence[str],
    quantities: Sequence[str],
    by_epoch: bool,
    published_runs: Sequence[published.PublishedRun],
) -> Item:
    """One of the paper's figures.

    Args:
        name: Its fixed name, such as ``rethought-figure-1``.
        shows: What the figure shows, in a few words.
        claims: The names of the claims that rest on it.
        quantities: What it draws.
        by_epoch: Whether it shows the course of training, and not only the end.
        published_runs: Its values, with ``epoch`` and ``epochs`` wherever those are known.
    """
    return Item(
        name=name,
        shows=shows,
        claims=claims,
        settings=[*_SETTINGS, "epoch", "quantity"] if by_epoch else [*_SETTINGS, "quantity"],
        ours=functools.partial(_our_rows, quantities=quantities, by_epoch=by_epoch),
        published=functools.partial(_published_rows, published_runs),
        comparable=at_published_size,
    )
