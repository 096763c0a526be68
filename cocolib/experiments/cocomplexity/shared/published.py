"""Our values beside those that the paper prints, and the rule for a table of values."""

import pandas as pd

from cocolib.workflow.report import verdicts
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span


def with_published(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Our rows, with the paper's value for the same settings in the column ``published``.

    Args:
        ours: A tidy table.
        theirs: The paper's ``value`` for each of its settings. Where it has none, the cell is NaN.
    """
    settings = [column for column in theirs if column != "value"]
    values = theirs.rename(columns={"value": "published"})
    return ours.merge(values, how="left", on=settings, validate="many_to_one")


def judge_values(found: Verdict, cells: pd.DataFrame) -> Status:
    """A table is reproduced only if every published cell is within `CLOSE` of ours.

    Args:
        found: The verdict, which gets the evidence.
        cells: A table with our ``value`` and the ``published`` one.
    """
    compared = cells.dropna(subset="published")
    distance = (compared.value - compared.published).abs()
    near = int((distance <= CLOSE).sum())
    found[f"Cells within {CLOSE} of the published value"] = f"{near} of {len(compared)}"
    found["Published values"] = span(compared.published)
    found["Our values"] = span(compared.value)
    return verdicts.reproduced(near, len(compared), some=Status.NOT_REPRODUCED)
