"""Tables that several parts of the book use."""

import functools
from typing import Any

import pandas as pd

from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.workflow import catalogue

_ESTIMATE = ["value", "stderr", "low", "high"]


@functools.cache
def published() -> dict[str, Any]:
    """The values that the papers print, under keys such as ``table-1``.

    They are gathered from the dictionary ``PUBLISHED`` of every chapter that has one.
    """
    values: dict[str, Any] = {}
    for chapter in catalogue.chapters():
        for module in catalogue.modules(chapter):
            values |= getattr(module, "PUBLISHED", {})
    return values


def _pooled(group: pd.DataFrame) -> dict[str, Any]:
    """The mean of a group's values, with its errors. A single row keeps any errors of its own."""
    if len(group) == 1 and "stderr" in group:
        return group.iloc[0][_ESTIMATE].astype(float).to_dict()
    return as_row(Estimate.of(group["value"]))


def over_replicates(rows: pd.DataFrame, keys: list[str], *, rate: bool = False) -> pd.DataFrame:
    """Average the column ``value`` over the rows that have the same `keys`.

    The standard error and the 95% interval are over those rows. Where there is only one, they are
    that row's own. The interval of a `rate` is cut at 0 and 1.
    """
    estimates = []
    for key, group in rows.groupby(keys, sort=False):
        setting = dict(zip(keys, key, strict=True))
        estimates.append(setting | _pooled(group))
    table = pd.DataFrame(estimates, columns=[*keys, *_ESTIMATE])
    if rate:
        return table.assign(low=table.low.clip(0, 1), high=table.high.clip(0, 1))
    return table
