"""Figure 2 and the verdicts on it: the chapter ``cocomplexity/curves``.

The paper gives no values for this figure. The rules are in the docstring of ``curves.py``.
"""

import pandas as pd

from cocolib.experiments.cocomplexity.shared import comparisons, words
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.tables import over_replicates
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

_SETTINGS = ["dataset", "balanced", "transform", "architecture", "amount"]
_DEGREES_BETWEEN_ANGLES = 15


def estimates(run: Run) -> pd.DataFrame:
    """A row for each point of each curve: its value, its standard error and its 95% interval."""
    return over_replicates(run.table, _SETTINGS, rate=True)


FIGURE_2_ITEM = Item(
    name="cocomplexity-figure-2",
    shows="invariance co-complexity at each amount of each transform",
    claims=["equivariant-curves", "quarter-turn-dips"],
    settings=_SETTINGS,
    ours=estimates,
)


def against_the_cnn(run: Run) -> pd.DataFrame:
    """Each equivariant network's curve less the CNN's, on average over a transform's amounts."""
    differences = comparisons.paired_differences(run)
    return differences.query("second == 'cnn'").reset_index(drop=True)


def _turned_re_cnn(run: Run) -> pd.DataFrame:
    """The default RE-CNN under rotation: a row for each replicate, and a column for each angle."""
    rows = run.table.query("not balanced and architecture == 're-cnn' and transform == 'rotation'")
    return rows.pivot_table("value", "replicate", "amount")


def dips(run: Run) -> pd.DataFrame:
    """The RE-CNN at each quarter turn less the lower of its neighbours, with joint intervals."""
    curves = _turned_re_cnn(run)
    samples = {}
    for angle in curves.columns[curves.columns % 90 == 0]:
        is_neighbour = abs(curves.columns - angle) == _DEGREES_BETWEEN_ANGLES
        lower_neighbour = curves.loc[:, is_neighbour].min(axis="columns")
        samples[(angle,)] = curves[angle] - lower_neighbour
    return comparisons.simultaneous_means(samples, ["amount"])


def _judge_over_replicates(found: Verdict, run: Run, findings: pd.Series) -> Status:
    if run.parameters["replicates"] == 1:  # it has no intervals, so nothing is lower or higher
        found.qualifier = "one draw of networks"
    else:
        found["Comparisons over replicates"] = words.tally(findings)
    return comparisons.judge_all_lower(findings)


@claim(
    "quarter-turn-dips",
    title="Figure 2",
    says="the RE-CNN's curve dips at quarter turns",
    expected="mixed at this size",
)
def judge_quarter_turn_dips(found: Verdict) -> Status:
    """At each quarter turn, the RE-CNN's curve must be below both of its neighbours."""
    run = whole_record("curves")
    curves = _turned_re_cnn(run)
    quarter_turns = curves.columns[curves.columns % 90 == 0]
    for angle in quarter_turns:
        found[f"Its invariance co-complexity at {angle:g}°"] = f"{curves[angle].mean():.3f}"
    found["At the other angles"] = span(curves.drop(columns=quarter_turns).mean())

    depths = dips(run)
    for dip in depths.dropna().itertuples():
        label = f"That at {dip.amount:g}° less the lower of its neighbours (corrected interval)"
        found[label] = f"{dip.value:+.3f} ({dip.low:+.3f} to {dip.high:+.3f})"
    return _judge_over_replicates(found, run, depths.finding)


@claim(
    "equivariant-curves",
    title="Figure 2",
    says="the equivariant networks are low for most values of a transform",
    expected="undecided at this size",
)
def judge_equivariant_curves(found: Verdict) -> Status:
    """Each equivariant network's curve must be below the CNN's, on average over the amounts."""
    run = whole_record("curves")
    differences = against_the_cnn(run).query("not balanced")
    for name, value in zip(words.comparison(differences), differences.value, strict=True):
        found[f"{name}, mean over the amounts"] = f"{value:+.3f}"
    return _judge_over_replicates(found, run, differences.finding)
