"""Comparisons of architectures, with each other and with the published tables."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.shared.trial import in_table_1
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span
from cocolib.workflow.results.records import Run

ORDERINGS = ("cnn", "mlp"), ("se-cnn", "cnn"), ("re-cnn", "cnn")
"""The paper finds the first of each pair more invariant than the second."""
FINDINGS = {"lower": "as published", "higher": "reversed", "undecided": "undecided"}
"""Where the interval of a difference lies, and what that means for the published order."""


def row_names(cells: pd.DataFrame) -> pd.Series:
    """Each cell's data set, and whether its networks are balanced, in words."""
    return cells.dataset.map(NAMES) + np.where(cells.balanced, ", balanced", "")


def _as_published(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.query("not balanced").dropna(subset="published")


def judge_values(found: Verdict, cells: pd.DataFrame) -> Status:
    cells = _as_published(cells)
    near = int(((cells.value - cells.published).abs() <= CLOSE).sum())
    found[f"Cells within {CLOSE} of the published value"] = f"{near} of {len(cells)}"
    found["Published values"] = span(cells.published)
    found["Our values"] = span(cells.value)
    return verdicts.reproduced(near, len(cells), Status.NOT_REPRODUCED)


def simultaneous_means(samples: dict[tuple[Any, ...], pd.Series], keys: list[str]) -> pd.DataFrame:
    """Each sample's mean, with Student intervals that hold all at once with probability 0.95."""
    rows = []
    for key, sample in samples.items():
        mean = Estimate.of(sample)
        reach = mean.stderr * stats.t.isf(0.025 / len(samples), max(len(sample) - 1, 1))
        interval = {"low": mean.value - reach, "high": mean.value + reach}
        rows.append(dict(zip(keys, key, strict=True)) | as_row(mean) | interval)
    table = pd.DataFrame(rows, columns=[*keys, "value", "stderr", "low", "high"])
    table["finding"] = np.select([table.high < 0, table.low > 0], ["lower", "higher"], "undecided")
    return table


def paired_differences(run: Run) -> pd.DataFrame:
    """For each published ordering, first less second, over replicates that share their images.

    The intervals are corrected for their number. A curve counts with its mean over the amounts.
    """
    keys, rows = ["dataset", "balanced", "transform"], run.table
    if "statistic" in rows:
        rows = rows.query("statistic == 'maximum' and at == n_networks")
    wide = rows.pivot_table("value", [*keys, "replicate"], "architecture")
    samples = {
        (*key, first, second): group
        for first, second in ORDERINGS
        if first in wide and second in wide
        for key, group in (wide[first] - wide[second]).dropna().groupby(keys)
        if in_table_1(first, key[-1])
    }
    return simultaneous_means(samples, [*keys, "first", "second"])


def replicated(run: Run, moves: dict[str, list[str]]) -> pd.DataFrame:
    """Each replicate's mean on MNIST over each named group of transforms, for default networks."""
    rows = run.table.query("dataset == 'mnist' and not balanced")
    wide = rows.pivot_table("value", ["replicate", "architecture"], "transform")
    means = {name: wide[group].mean(axis=1, skipna=False) for name, group in moves.items()}
    return pd.concat(means, names=["group"]).unstack("architecture")


def established(values: pd.DataFrame) -> pd.Series:
    """For each group of `replicated` values and two architectures, the sign of first less second.

    It is 0 unless the paired interval, corrected for the number of pairs, excludes 0.
    """
    samples = {
        (group, first, second): rows[first] - rows[second]
        for group, rows in values.groupby("group")
        for first, second in itertools.combinations(rows.dropna(axis=1), 2)
    }
    table = simultaneous_means(samples, keys := ["group", "first", "second"]).set_index(keys)
    return table.finding.map({"lower": -1, "higher": 1, "undecided": 0})


def tally(findings: pd.Series) -> str:
    """How many differences lie below 0, as the paper has them, how many above, and the rest."""
    lower, higher, rest = (sum(findings == way) for way in FINDINGS)
    return f"{lower} as published, {higher} reversed and {rest} undecided"


def compared(paired: pd.DataFrame) -> pd.Series:
    """Each of the `paired_differences` in words."""
    first, second = (paired[side].map(NAMES) for side in ("first", "second"))
    return first + " − " + second + ", " + paired["transform"]


def all_lower(findings: pd.Series) -> Status:
    if set(findings) == {"undecided"}:
        return Status.UNDECIDED
    return verdicts.reproduced(sum(findings == "lower"), len(findings))


def spreads(cells: pd.DataFrame, key: str, *, balanced: bool = False) -> pd.DataFrame:
    """The range over architectures, and their mean, for each data set and value of a column."""
    cells = cells[cells.balanced == balanced].dropna(subset="published")
    groups = cells.groupby(["dataset", key]).value
    return pd.DataFrame({"spread": groups.max() - groups.min(), "level": groups.mean()})
