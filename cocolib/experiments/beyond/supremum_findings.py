"""Sampled values beside searched ones, and their verdicts: the chapter ``beyond/supremum``."""

import itertools

import numpy as np
import pandas as pd

from cocolib.experiments.beyond.supremum import NO_TRANSFORM
from cocolib.experiments.cocomplexity import dissociation_findings, invariance_findings
from cocolib.experiments.cocomplexity.shared.comparisons import replicate_means, significant_signs
from cocolib.experiments.cocomplexity.shared.published import with_published
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.tables import over_replicates
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

_CELL = ["dataset", "balanced", "measure", "transform", "architecture"]
_OUTCOMES = ["kept", "tied", "reversed"]


def searched(run: Run) -> pd.DataFrame:
    """Each cell's value: ``sampled``, ``searched``, and after a ``shorter`` search.

    The shorter search has a quarter of the steps. ``stderr`` is that of the searched value.
    """
    rows = over_replicates(run.table, [*_CELL, "climbed"]).set_index(_CELL)
    steps = sorted(rows.climbed.unique())  # with one step, the shorter search is the whole
    sampled = rows[rows.climbed == 0]
    shorter = rows[rows.climbed == steps[1]]
    whole = rows[rows.climbed == steps[-1]]
    columns = {
        "sampled": sampled.value,
        "shorter": shorter.value,
        "searched": whole.value,
        "stderr": whole.stderr,
    }
    return pd.DataFrame(columns).reset_index()


def beside_published(run: Run) -> pd.DataFrame:
    """The `searched` cells, with the values of Tables 1 and 2 if the run has the paper's size."""
    cells = searched(run)
    if not dissociation_findings.has_published_size(run):
        return cells
    table_1 = invariance_findings.published_cells()
    table_2 = dissociation_findings.published_cells(anchored=False).assign(transform=NO_TRANSFORM)
    cells = with_published(cells, pd.concat([table_1, table_2]))
    return cells if cells.published.notna().any() else cells.drop(columns="published")


def _outcome(before: float, after: float, tie: float) -> str:
    """What became of an order, from the difference of two architectures before and after."""
    if abs(after) <= tie:
        return "tied"
    return "kept" if before * after > 0 else "reversed"


def _counts(outcomes: list[str] | pd.Series) -> pd.Series:
    return pd.Series(outcomes).value_counts().reindex(_OUTCOMES, fill_value=0)


def orderings(cells: pd.DataFrame, tie: float) -> pd.Series:
    """How many of the sampled orders the search keeps, ties and reverses, by the first rule.

    That rule takes every two architectures under one transform, or in dissociation, in the order
    that this one draw gives them. They tie if their searched values are within `tie`.
    """
    outcomes = []
    for _, column in cells.groupby("transform"):
        for first, second in itertools.combinations(column.itertuples(), 2):
            before = first.sampled - second.sampled
            after = first.searched - second.searched
            outcomes.append(_outcome(before, after, tie))
    return _counts(outcomes)


def survival(run: Run, replicates: Run) -> pd.DataFrame:
    """What the search makes of the order of each two architectures in a column of Table 1.

    An order is ``kept`` or ``reversed`` only if the replicates have ``established`` it, and the
    searched values differ by more than the ``tie``. That is the larger of 0.03 and their two 95%
    half-widths, added in quadrature. Any other order is ``tied``.

    Args:
        run: A run of this chapter's search.
        replicates: A run of the experiment ``orderings``, which gives the ``sampled`` differences.
    """
    ends = run.table.query("climbed == steps").set_index(["transform", "architecture"])
    each_alone = {name: [name] for name in replicates.parameters["transforms"]}
    sampled = replicate_means(replicates, each_alone)
    rows = []
    for (transform, first, second), sign in significant_signs(sampled).items():
        keys = [(transform, first), (transform, second)]
        if not set(keys) <= set(ends.index):
            continue
        pair = ends.loc[keys]
        half_widths = (pair.high - pair.value).astype(float)
        tie = max(CLOSE, np.hypot(*half_widths))
        difference = pair.value.iloc[0] - pair.value.iloc[1]
        rows.append(
            {
                "transform": transform,
                "first": first,
                "second": second,
                "sampled": (sampled[first] - sampled[second])[transform].mean(),
                "established": sign != 0,
                "searched": difference,
                "tie": tie,
                "order": _outcome(sign, difference, tie) if sign else "tied",
            }
        )
    return pd.DataFrame(rows)


@claim(
    "near-supremum",
    title="Ours",
    says="the best of 1000 random networks is near the supremum over all weights",
    expected="false at this size",
)
def judge_near_supremum(found: Verdict) -> Status:
    """The search must add at most 0.03 in every cell."""
    cells = searched(whole_record("supremum"))
    for measure in ("invariance", "dissociation"):
        rows = cells[cells.measure == measure]
        ranges = f"{span(rows.sampled, '.2f')} sampled, {span(rows.searched, '.2f')} searched"
        found[f"{measure.capitalize()}, over {len(rows)} cells"] = ranges
    is_near = cells.searched - cells.sampled <= CLOSE
    return verdicts.holds(int(is_near.sum()), len(cells))


@claim(
    "rankings-survive",
    title="Ours",
    says="the order of the architectures in Table 1 survives a search over their weights",
    expected="undecided at this size",
)
def judge_rankings_survive(found: Verdict) -> Status:
    """No order may be reversed, by the rule of `survival`. If most are tied, it is undecided."""
    run = whole_record("supremum")
    counts = _counts(survival(run, whole_record("orderings")).order)
    found["Pairs of architectures in Table 1 that keep their order"] = counts["kept"]
    found["Pairs that the search reverses"] = counts["reversed"]
    found["Pairs that sampling or the search cannot tell apart"] = counts["tied"]
    by_first_rule = orderings(searched(run), CLOSE)
    in_words = ", ".join(f"{count} {outcome}" for outcome, count in by_first_rule.items())
    found["By our first rule, which also ranks dissociation"] = in_words

    decided = counts["kept"] + counts["reversed"]
    if counts["tied"] > decided:
        return Status.UNDECIDED
    return verdicts.holds(counts["kept"], decided)
