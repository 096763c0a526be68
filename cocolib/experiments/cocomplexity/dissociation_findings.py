"""Tables 2 and 3 and the verdicts on them: the chapter ``cocomplexity/dissociation``."""

import functools

import numpy as np
import pandas as pd
from scipy import stats

from cocolib.cocomplexity import bounds
from cocolib.experiments.cocomplexity.shared import comparisons, words
from cocolib.experiments.cocomplexity.shared.published import judge_values, with_published
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.shown import Origin, Shown
from cocolib.workflow.report.tables import over_replicates
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

TABLE_2 = {
    "mnist": {"mlp": 0.4415, "cnn": 0.44, "se-cnn": 0.438, "re-cnn": 0.438},
    "stl10": {"mlp": 0.4295, "cnn": 0.436, "se-cnn": 0.4375, "re-cnn": 0.43},
}
"""Dissociation by data set and architecture: Table 2 of "Co-complexity"."""
TABLE_3 = {
    "mnist": {"mlp": 0.4492, "cnn": 0.4589, "se-cnn": 0.4479, "re-cnn": 0.4472},
    "stl10": {"mlp": 0.4352, "cnn": 0.4465, "se-cnn": 0.4405, "re-cnn": 0.457},
}
"""Anchored dissociation by data set and architecture: Table 3 of "Co-complexity"."""
PUBLISHED = {"table-2": TABLE_2, "table-3": TABLE_3}
PUBLISHED_SIZE = {"n_networks": 1000, "m": 1000}
"""The size of the paper's runs. It gives the networks in section 4.2, and m in section 4.1."""

_ALIKE = 0.1
"""The architectures are alike if their range is at most this share of their mean."""


def ceiling(n: int, m: int) -> float:
    """The most dissociation that `n` networks, drawn in advance, can have on `m` pairs."""
    return min(0.5, bounds.proposition_1(n, m=m))


def independent_patterns(n: int, m: int) -> float:
    """The mean best score of `n` independent random patterns of signs, on `m` coin flips.

    >>> round(independent_patterns(2, 1), 6)  # one of the two matches, three times in four
    0.25
    """
    matches = np.arange(m + 1)
    best_is_at_most = stats.binom.cdf(matches, m, 0.5) ** n
    best_is_exactly = np.diff(best_is_at_most, prepend=0)
    scores = matches / m - 0.5
    return float(best_is_exactly @ scores)


def estimates(run: Run) -> pd.DataFrame:
    """Dissociation at the run's own m, plain and anchored, with its errors.

    The column ``balanced_images`` is empty, except in the controls that this parameter adds.
    """
    rows = run.table.query("pairs == m")
    cells = over_replicates(rows, ["dataset", "balanced", "anchored", "architecture"])
    cells["balanced_images"] = pd.Series(pd.NA, cells.index, "Int64")
    has_controls = "images" in rows
    if has_controls:
        cells.loc[cells.balanced, "balanced_images"] = run.parameters["balanced_images"]
    return cells


def published_cells(anchored: bool) -> pd.DataFrame:
    """A row for each cell of the paper's Table 2, or with `anchored` of its Table 3."""
    table = TABLE_3 if anchored else TABLE_2
    rows = []
    for dataset, by_architecture in table.items():
        for architecture, value in by_architecture.items():
            rows.append([dataset, False, architecture, value])
    return pd.DataFrame(rows, columns=["dataset", "balanced", "architecture", "value"])


def _our_cells(run: Run, anchored: bool) -> pd.DataFrame:
    """A row for each cell of a run's Table 2, or with `anchored` of its Table 3."""
    cells = estimates(run)
    return cells[cells.anchored == anchored].drop(columns="anchored")


def has_published_size(run: Run) -> bool:
    """Whether a run's values may be compared with the paper's. They turn on the size above all."""
    return PUBLISHED_SIZE.items() <= run.parameters.items()


def _item(number: int, shows: str, *, anchored: bool) -> Item:
    return Item(
        name=f"cocomplexity-table-{number}",
        shows=shows,
        claims=[f"table-{number}", "dissociation-alike"],
        settings=["dataset", "balanced", "balanced_images", "architecture"],
        ours=functools.partial(_our_cells, anchored=anchored),
        published=functools.partial(published_cells, anchored),
        comparable=has_published_size,
    )


TABLE_2_ITEM = _item(2, "dissociation, for each architecture", anchored=False)
TABLE_3_ITEM = _item(3, "anchored dissociation, for each architecture", anchored=True)


def by_batch_size(shown: Shown, *, anchored: bool) -> pd.DataFrame:
    """A run's dissociation at each size of batch ``m``, with the two yardsticks at that size.

    The published rows that its Table 2 or 3 has are here too, at the published m.
    """
    run = shown.run
    rows = run.table[run.table.anchored == anchored]
    curves = over_replicates(rows, ["dataset", "balanced", "architecture", "pairs"])
    curves = curves.rename(columns={"pairs": "m"})
    curves.insert(0, "source", shown.origin.value)
    n = run.parameters["n_networks"]
    sizes = curves.m.unique().tolist()
    curves["ceiling"] = curves.m.map({m: ceiling(n, m) for m in sizes})
    curves["independent_patterns"] = curves.m.map({m: independent_patterns(n, m) for m in sizes})

    table = (TABLE_3_ITEM if anchored else TABLE_2_ITEM).table(shown)
    published = table[table.source == Origin.PUBLISHED].assign(m=PUBLISHED_SIZE["m"])
    published = published[["source", "dataset", "balanced", "architecture", "m", "value"]]
    return pd.concat([curves, published], ignore_index=True)


def shares_of_independent_patterns(run: Run) -> pd.DataFrame:
    """Table 2, each ``value`` divided by what as many `independent_patterns` would score."""
    cells = _our_cells(run, anchored=False)[["dataset", "balanced", "architecture", "value"]]
    n = run.parameters["n_networks"]
    if n == 1:  # one pattern scores 0 on average
        return cells.assign(value=np.nan)
    return cells.assign(value=cells.value / independent_patterns(n, run.parameters["m"]))


def _judge_table(found: Verdict, *, anchored: bool) -> Status:
    """Judge a table's values, and say whether the stated protocol could give them at all."""
    run = whole_record("dissociation")
    cells = with_published(_our_cells(run, anchored), published_cells(anchored))
    status = judge_values(found, cells)
    most = ceiling(run.parameters["n_networks"], run.parameters["m"])
    found["The most that so many networks, drawn in advance, can give"] = f"{most:.3f}"
    if cells.published.min() > most:
        found.qualifier = "impossible at the stated size"
    return status


@claim(
    "table-2",
    title="Table 2",
    says="its values of dissociation",
    expected="not reproduced (impossible at the stated size)",
)
def judge_table_2(found: Verdict) -> Status:
    """Table 2 is reproduced if each published cell is within 0.03 of the recorded one."""
    return _judge_table(found, anchored=False)


@claim(
    "table-3",
    title="Table 3",
    says="its values of anchored dissociation",
    expected="not reproduced (impossible at the stated size)",
)
def judge_table_3(found: Verdict) -> Status:
    """Table 3 is reproduced if each published cell is within 0.03 of the recorded one."""
    return _judge_table(found, anchored=True)


@claim(
    "dissociation-alike",
    title="Tables 2 and 3",
    says="all architectures have about the same dissociation",
    expected="mixed (it depends on the initialisation)",
)
def judge_dissociation_alike(found: Verdict) -> Status:
    """The range must be small in both tables, on each data set, with both kinds of network."""
    cells = estimates(whole_record("dissociation"))
    if not cells.balanced.any():
        raise verdicts.NotRun("The record of `dissociation` has no balanced networks.")
    cells = cells[cells.architecture.isin(TABLE_2["mnist"])]
    settings = ["balanced", "dataset", "anchored"]
    ranges = comparisons.ranges(cells, settings)
    means = cells.groupby(settings).value.mean()
    for balanced, shares in (ranges / means).groupby("balanced"):
        label = f"Range over the architectures, with {words.KINDS[balanced]} networks"
        found[label] = f"{span(shares, '.0%')} of their mean"
    found["The published range"] = "at most 5% of the mean"
    found["The range that we call alike"] = f"at most {_ALIKE:.0%} of the mean"

    is_alike = ranges <= _ALIKE * means
    alike_by_kind = is_alike.groupby("balanced").sum()
    if alike_by_kind.nunique() > 1:
        found.qualifier = "it depends on the initialisation"
    return verdicts.reproduced(int(is_alike.sum()), len(is_alike))
