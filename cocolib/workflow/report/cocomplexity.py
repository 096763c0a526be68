"""The experiments of "Co-complexity": each table, and the rules that judge its claims."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cocolib.cocomplexity import bounds
from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.trial import in_table_1
from cocolib.models import ARCHITECTURES
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.figures import NAMES
from cocolib.workflow.report.tables import over_replicates, published
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, rule, span, whole_record
from cocolib.workflow.results.records import DATA_NAMES, Run

ORDERINGS = ("cnn", "mlp"), ("se-cnn", "cnn"), ("re-cnn", "cnn")
"""The paper finds the first of each pair more invariant than the second."""
FINDINGS = {"lower": "as published", "higher": "reversed", "undecided": "undecided"}
"""Where the interval of a difference lies, and what that means for the published order."""


def row_names(cells: pd.DataFrame) -> pd.Series:
    """Each cell's data set, and whether its networks are balanced, in words."""
    return cells.dataset.map(lambda name: DATA_NAMES.get(name, NAMES[name])) + np.where(
        cells.balanced, ", balanced", ""
    )


def table_1(run: Run) -> pd.DataFrame:
    """Each cell's estimate, and the published value if there is one."""
    cells = over_replicates(
        run.table, ["dataset", "balanced", "transform", "architecture", "batches"], rate=True
    )
    cells["published"] = [
        published()["table-1"].get(d.removesuffix("-sample"), {}).get(t, {}).get(a, np.nan)
        for d, t, a in zip(cells.dataset, cells["transform"], cells.architecture, strict=True)
    ]
    return cells


def _as_published(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.query("not balanced").dropna(subset="published")


def _values(found: Verdict, cells: pd.DataFrame) -> Status:
    cells = _as_published(cells)
    near = int(((cells.value - cells.published).abs() <= CLOSE).sum())
    found[f"Cells within {CLOSE} of the published value"] = f"{near} of {len(cells)}"
    found["Published values"] = span(cells.published)
    found["Our values"] = span(cells.value)
    return verdicts.reproduced(near, len(cells), Status.NOT_REPRODUCED)


@rule("table-1")
def _table_1(found: Verdict) -> Status:
    return _values(found, table_1(whole_record("invariance")))


def _together(samples: dict[tuple[Any, ...], pd.Series], keys: list[str]) -> pd.DataFrame:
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
    return _together(samples, [*keys, "first", "second"])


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
    table = _together(samples, keys := ["group", "first", "second"]).set_index(keys)
    return table.finding.map({"lower": -1, "higher": 1, "undecided": 0})


def tally(findings: pd.Series) -> str:
    """How many differences lie below 0, as the paper has them, how many above, and the rest."""
    lower, higher, rest = (sum(findings == way) for way in FINDINGS)
    return f"{lower} as published, {higher} reversed and {rest} undecided"


def compared(paired: pd.DataFrame) -> pd.Series:
    """Each of the `paired_differences` in words."""
    first, second = (paired[side].map(NAMES) for side in ("first", "second"))
    return first + " − " + second + ", " + paired["transform"]


def _all_lower(findings: pd.Series) -> Status:
    if set(findings) == {"undecided"}:
        return Status.UNDECIDED
    return verdicts.reproduced(sum(findings == "lower"), len(findings))


@rule("cnn-below-mlp", ["cnn"])
@rule("equivariant-below-cnn", ["se-cnn", "re-cnn"])
def _ordering(found: Verdict, firsts: list[str]) -> Status:
    paired = paired_differences(run := whole_record("orderings")).query("first in @firsts")
    draws = run.table.query("balanced").replicate.nunique()
    found["Comparisons with default networks"] = tally(paired.finding[~paired.balanced])
    label = f"With balanced networks, in {draws} replicates (no part of the verdict)"
    found[label] = tally(paired.finding[paired.balanced])
    return _all_lower(paired.finding[~paired.balanced])


def tables_2_and_3(run: Run, *, controls: bool = False) -> pd.DataFrame:
    """Dissociation at the run's own m, plain and anchored, beside the published values.

    The `controls` are the rows that ``balanced_images`` adds.
    """
    rows = run.table.query("pairs == m")
    rows = rows if controls or "images" not in rows else rows[rows.images.isna()]
    cells = over_replicates(rows, ["dataset", "balanced", "anchored", "architecture"])
    cells["published"] = [
        published()[f"table-{2 + flag}"].get(d.removesuffix("-sample"), {}).get(a, np.nan)
        for flag, d, a in zip(cells.anchored, cells.dataset, cells.architecture, strict=True)
    ]
    return cells


@rule("table-2", False)
@rule("table-3", True)
def _dissociation(found: Verdict, anchored: bool) -> Status:
    cells = tables_2_and_3(run := whole_record("dissociation"))
    status = _values(found, cells[cells.anchored == anchored])
    ceiling = bounds.proposition_1(run.parameters["n_networks"], m=run.parameters["m"])
    found["The most that so many networks, drawn in advance, can give"] = f"{ceiling:.3f}"
    found.qualifier = "impossible at the stated size" if cells.published.min() > ceiling else ""
    return status


def spreads(cells: pd.DataFrame, key: str, *, balanced: bool = False) -> pd.DataFrame:
    """The range over architectures, and their mean, for each data set and value of a column."""
    cells = cells[cells.balanced == balanced].dropna(subset="published")
    groups = cells.groupby(["dataset", key]).value
    return pd.DataFrame({"spread": groups.max() - groups.min(), "level": groups.mean()})


@rule("dissociation-alike")
def _dissociation_alike(found: Verdict) -> Status:
    cells, alike = tables_2_and_3(whole_record("dissociation"), controls=True), []
    if not cells.balanced.any():
        raise verdicts.NotRun("The record of `dissociation` has no balanced networks.")
    for kind, flag in ("default", False), ("balanced", True):
        rows = spreads(cells, "anchored", balanced=flag)
        share = span(rows.spread / rows.level, ".0%")
        found[f"Range over the architectures, with {kind} networks"] = f"{share} of their mean"
        alike.append(rows.spread <= 0.1 * rows.level)
    found["The published range"] = "at most 5% of the mean"
    found["The range that we call alike"] = "at most 10% of the mean"
    if alike[0].sum() != alike[1].sum():
        found.qualifier = "it depends on the initialisation"
    return verdicts.reproduced(int(pd.concat(alike).sum()), sum(map(len, alike)))


@rule("invariance-decides")
def _invariance_decides(found: Verdict) -> Status:
    inside = spreads(table_1(whole_record("invariance")), "transform").spread
    outside = spreads(tables_2_and_3(whole_record("dissociation")), "anchored").spread
    most = outside.groupby("dataset").sum().max()
    found["Range of invariance over the architectures, by data set and transform"] = span(inside)
    found["The ranges of the two dissociation terms, added"] = f"at most {most:.3f}"
    found["Settings in which invariance varies more"] = f"{(inside > most).sum()} of {len(inside)}"
    return verdicts.reproduced(int((inside > most).sum()), len(inside))


@rule("table-4")
def _parameter_counts(found: Verdict) -> Status:
    printed = published()["table-4"]
    counts = {a: sum(p.numel() for p in ARCHITECTURES[a]().parameters()) for a in printed}
    same = [f"{counts[a] / 1000:.{len(k.partition('.')[2])}f}" == k for a, k in printed.items()]
    found.values = {NAMES[name]: f"{count:,} parameters" for name, count in counts.items()}
    found.qualifier = "a matching architecture exists"  # our choices were made to match the counts
    return verdicts.reproduced(sum(same), len(same))


def _over_replicates(found: Verdict, run: Run, findings: pd.Series) -> Status:
    if run.parameters["replicates"] == 1:  # it has no intervals, so nothing is lower or higher
        found.qualifier = "one draw of networks"
    else:
        found["Comparisons over replicates"] = tally(findings)
    return _all_lower(findings)


@rule("quarter-turn-dips")
def _quarter_turn_dips(found: Verdict) -> Status:
    query = "not balanced and architecture == 're-cnn' and transform == 'rotation'"
    curves = (
        (run := whole_record("curves"))
        .table.query(query)
        .pivot_table("value", "replicate", "amount")
    )
    angles = curves.columns
    quarter = angles[angles % 90 == 0]
    dips = {(t,): curves[t] - curves[angles[abs(angles - t) == 15]].min(axis=1) for t in quarter}
    tested = _together(dips, ["amount"])
    for angle in quarter:
        found[f"Its invariance co-complexity at {angle:g}°"] = f"{curves[angle].mean():.3f}"
    found["At the other angles"] = span(curves.drop(columns=quarter).mean())
    for dip in tested.dropna().itertuples():
        label = f"That at {dip.amount:g}° less the lower of its neighbours (corrected interval)"
        found[label] = f"{dip.value:+.3f} ({dip.low:+.3f} to {dip.high:+.3f})"
    return _over_replicates(found, run, tested.finding)


@rule("equivariant-curves")
def _equivariant_curves(found: Verdict) -> Status:
    paired = paired_differences(run := whole_record("curves")).query(
        "not balanced and second == 'cnn'"
    )
    for name, value in zip(compared(paired), paired.value, strict=True):
        found[f"{name}, mean over the amounts"] = f"{value:+.3f}"
    return _over_replicates(found, run, paired.finding)


def trends(run: Run) -> pd.DataFrame:
    """For each setting of Figure 3: the gap's correlation with sqrt(H), and its rise."""
    keys, rows = ["balanced", "fit", "dimension", "m"], []
    for key, series in run.table.groupby(keys):
        first, last = series.iloc[0], series.iloc[-1]
        varies = series.value.nunique() > 1
        rise, error = last.value - first.value, np.hypot(*series.stderr.astype(float).iloc[[0, -1]])
        correlation = series.value.corr(series.width**0.5) if varies else np.nan
        found = {"correlation": correlation, "rise": rise, "rises": bool(rise > 1.96 * error)}
        rows.append(dict(zip(keys, key, strict=True), first=first.value, last=last.value) | found)
    return pd.DataFrame(rows)


@rule("figure-3")
def _generator_trend(found: Verdict) -> Status:
    rows = trends(whole_record("generators"))
    plain, control = rows[~rows.balanced], rows[rows.balanced]
    found["Settings in which the gap rises"] = f"{plain.rises.sum()} of {len(plain)}"
    found["Its correlation with the root of the width, by setting"] = span(plain.correlation, ".2f")
    rising = f"{control.rises.sum()} of {len(control)}"
    found["Settings in which it still rises with the classes held at one half each"] = rising
    if plain.rises.all():
        found["Share of the total rise that this control removes"] = (
            f"{1 - control.rise.sum() / plain.rise.sum():.0%}"
        )
        found.qualifier = "the direction"
    return verdicts.reproduced(int(plain.rises.sum()), len(plain))


@rule("figure-1")
def _sketch(found: Verdict) -> Status:
    found.qualifier = "a sketch, with no data to check"
    return Status.UNDECIDED
