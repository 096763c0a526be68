"""Tables that several parts of the book use."""

import functools
from typing import Any

import pandas as pd

from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.workflow import catalogue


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


def over_replicates(rows: pd.DataFrame, keys: list[str], *, rate: bool = False) -> pd.DataFrame:
    """One estimate for each group. Its error is over replicates, or over batches if it has one."""

    def pooled(group: pd.DataFrame) -> dict[str, Any]:
        if len(group) == 1 and "stderr" in group:
            return group.iloc[0][["value", "stderr", "low", "high"]].astype(float).to_dict()
        return as_row(Estimate.of(group["value"]))

    groups = rows.groupby(keys, sort=False)
    found = [dict(zip(keys, key, strict=True)) | pooled(group) for key, group in groups]
    table = pd.DataFrame(found, columns=[*keys, "value", "stderr", "low", "high"])
    return table.assign(low=table.low.clip(0, 1), high=table.high.clip(0, 1)) if rate else table
