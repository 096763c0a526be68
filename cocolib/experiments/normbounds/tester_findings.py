"""Four claimed bounds on Rademacher complexity, against what networks attain."""

from collections.abc import Iterable

import pandas as pd

from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record

CLAIMED = {
    "neurips": "Galanti et al., NeurIPS",
    "arxiv": "Galanti et al., arXiv v1",
    "golowich": "Golowich et al.",
    "ours": "Theorem H",
}
"""The column of each claimed bound, and whose it is."""

_SETTINGS = ["dataset", "outputs", "depth", "side"]


def complexities(attempts: pd.DataFrame, claimed: Iterable[str] = CLAIMED) -> pd.DataFrame:
    """A row for the attained complexity in each setting, and one for each bound that covers it.

    Args:
        attempts: The table of a run.
        claimed: The columns that hold claimed bounds.

    Returns:
        The ``quantity`` is ``attained``, which has an interval, or the name of a bound's column.
        The ``ratio`` is its ``value`` over the attained complexity.
    """
    parts = [attempts[[*_SETTINGS, "value", "low", "high"]].assign(quantity="attained")]
    for name in claimed:
        if name in attempts:
            parts.append(attempts[_SETTINGS].assign(quantity=name, value=attempts[name]))
    rows = pd.concat([part.assign(ratio=part.value / attempts.value) for part in parts])
    rows = rows.dropna(subset="value").sort_values(_SETTINGS, kind="stable", ignore_index=True)
    return rows[[*_SETTINGS, "quantity", "value", "low", "high", "ratio"]]


@claim(
    "others-survive",
    title="Ours",
    says="no network exceeds the preprint's bound, Golowich et al.'s or ours",
    expected="holds",
)
def judge_others_survive(found: Verdict) -> Status:
    """Holds if only the NeurIPS bound is ever below the interval of the attained complexity."""
    rows = whole_record("tester").table
    exceeded = {}
    for column, name in CLAIMED.items():
        covered = rows.dropna(subset=column)
        count = int((covered.low > covered[column]).sum())
        found[f"Settings in which a network exceeds {name}"] = f"{count} of {len(covered)}"
        exceeded[column] = count
    del exceeded["neurips"]  # it is reported, but is no part of this claim
    return verdicts.holds(not any(exceeded.values()))
