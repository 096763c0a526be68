"""Comparisons of architectures with each other: paired differences, and ranges.

All architectures of a replicate see the same images. So two are compared by their difference
within each replicate, and by a Student interval for the mean of those differences.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.shared.trial import in_table_1
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.verdicts import Status
from cocolib.workflow.results.records import Run

ORDERINGS = ("cnn", "mlp"), ("se-cnn", "cnn"), ("re-cnn", "cnn")
"""The paper finds the first of each pair more invariant than the second, and so lower."""

_TAIL = 0.025  # on each side of a 95% interval


def simultaneous_means(
    samples: Mapping[tuple[Any, ...], pd.Series], keys: Sequence[str]
) -> pd.DataFrame:
    """Each sample's mean, with Student intervals that hold all at once with probability 0.95.

    Each interval gets an equal share of the 5%, which is Bonferroni's correction.

    Args:
        samples: The samples, each under the values of its settings.
        keys: The names of those settings.

    Returns:
        A row for each sample. Its ``finding`` is ``lower`` if the whole interval is below 0,
        ``higher`` if it is above, and otherwise ``undecided``. A sample of one has no interval.
    """
    rows = []
    for key, sample in samples.items():
        mean = Estimate.of(sample)
        freedom = max(len(sample) - 1, 1)
        half_width = mean.stderr * stats.t.isf(_TAIL / len(samples), freedom)
        settings = dict(zip(keys, key, strict=True))
        interval = {"low": mean.value - half_width, "high": mean.value + half_width}
        rows.append(settings | as_row(mean) | interval)
    table = pd.DataFrame(rows, columns=[*keys, "value", "stderr", "low", "high"])
    table["finding"] = np.select([table.high < 0, table.low > 0], ["lower", "higher"], "undecided")
    return table


def paired_differences(run: Run) -> pd.DataFrame:
    """The `simultaneous_means` of first less second, for each of the paper's `ORDERINGS`.

    There is a row for each data set, kind of network and transform under which the paper compares
    the two. A curve counts with its mean over the amounts of the transform.
    """
    settings = ["dataset", "balanced", "transform"]
    values = run.table.pivot_table("value", [*settings, "replicate"], "architecture")
    samples = {}
    for first, second in ORDERINGS:
        if first not in values or second not in values:
            continue
        differences = (values[first] - values[second]).dropna()
        for (dataset, balanced, transform), sample in differences.groupby(settings):
            if in_table_1(first, transform):
                samples[dataset, balanced, transform, first, second] = sample
    return simultaneous_means(samples, [*settings, "first", "second"])


def judge_all_lower(findings: pd.Series) -> Status:
    """The status of the claim that every one of these differences is below 0.

    It is undecided if all the findings are. Otherwise it is reproduced if all are ``lower``, not
    reproduced if none is, and mixed if some are.
    """
    if set(findings) == {"undecided"}:
        return Status.UNDECIDED
    lower = int((findings == "lower").sum())
    return verdicts.reproduced(lower, len(findings))


def replicate_means(run: Run, groups: Mapping[str, list[str]]) -> pd.DataFrame:
    """Each replicate's mean over each named group of transforms, for default networks on MNIST.

    The rows are indexed by ``group`` and ``replicate``, and each architecture has a column. A mean
    is NaN if the run lacks any transform of its group.
    """
    rows = run.table.query("dataset == 'mnist' and not balanced")
    values = rows.pivot_table("value", ["replicate", "architecture"], "transform")
    means = {name: values[group].mean(axis=1, skipna=False) for name, group in groups.items()}
    return pd.concat(means, names=["group"]).unstack("architecture")


def significant_signs(values: pd.DataFrame) -> pd.Series:
    """For each group of `replicate_means` and two architectures, the sign of first less second.

    It is 0 unless the paired interval, corrected for the number of pairs, excludes 0.
    """
    samples = {}
    for group, rows in values.groupby("group"):
        architectures = rows.dropna(axis="columns").columns
        for first, second in itertools.combinations(architectures, 2):
            samples[group, first, second] = rows[first] - rows[second]
    keys = ["group", "first", "second"]
    findings = simultaneous_means(samples, keys).set_index(keys).finding
    return findings.map({"lower": -1, "higher": 1, "undecided": 0})


def ranges(cells: pd.DataFrame, by: list[str]) -> pd.Series:
    """The largest value less the least, over the architectures that share the settings `by`."""
    values = cells.groupby(by).value
    return values.max() - values.min()
