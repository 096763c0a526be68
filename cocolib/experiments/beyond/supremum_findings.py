"""The findings of the chapter ``beyond/supremum``."""

import itertools

import numpy as np
import pandas as pd

from cocolib.experiments.cocomplexity.shared.comparisons import established, replicated
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run


def searched(run: Run) -> pd.DataFrame:
    """Each cell's sampled value, and its searched ones at a quarter of the steps and at all."""
    rows = run.table.replace({"transform": {"": "dissociation"}})
    wide = rows.pivot_table("value", ["transform", "architecture"], "climbed", sort=False)
    columns = {"sampled": 0, "shorter": sorted(wide.columns)[1], "searched": max(wide.columns)}
    return pd.DataFrame({name: wide[steps] for name, steps in columns.items()}).reset_index()


def orderings(cells: pd.DataFrame, tie: float) -> pd.Series:
    """What the search makes of each sampled ordering of two architectures in a column."""
    found = []
    for _, column in cells.groupby("transform"):
        for a, b in itertools.combinations(column.itertuples(), 2):
            before, after = a.sampled - b.sampled, a.searched - b.searched
            found.append(
                "tied" if abs(after) <= tie else "kept" if before * after > 0 else "reversed"
            )
    return pd.Series(found).value_counts().reindex(["kept", "tied", "reversed"], fill_value=0)


def survival(run: Run, replicates: Run) -> pd.DataFrame:
    """What the search makes of each order that the `replicates` of Table 1 establish."""
    ends = run.table.query("climbed == steps").set_index(["transform", "architecture"])
    sampled = replicated(replicates, {t: [t] for t in replicates.parameters["transforms"]})
    found = []
    for (move, a, b), sign in established(sampled).items():
        if {(move, a), (move, b)} <= set(ends.index):
            pair = ends.loc[[(move, a), (move, b)]]
            tie = max(CLOSE, np.hypot(*(pair.high - pair.value).astype(float)))
            before, after = (sampled[a] - sampled[b])[move].mean(), -np.diff(pair.value).item()
            how = "tied" if abs(sign * after) <= tie else "kept" if sign * after > 0 else "reversed"
            found.append((move, a, b, before, bool(sign), after, tie, how))
    names = "transform", "first", "second", "sampled", "established", "searched", "tie", "order"
    return pd.DataFrame(found, columns=names)


@claim(
    "near-supremum",
    title="Ours",
    says="the best of 1000 random networks is near the supremum over all weights",
    expected="false at this size",
)
def judge_near_supremum(found: Verdict) -> Status:
    cells = searched(whole_record("supremum"))
    for unlike, rows in cells.groupby(cells["transform"] == "dissociation"):
        name = f"{'Dissociation' if unlike else 'Invariance'}, over {len(rows)} cells"
        found[name] = f"{span(rows.sampled, '.2f')} sampled, {span(rows.searched, '.2f')} searched"
    return verdicts.holds(int((cells.searched - cells.sampled <= CLOSE).sum()), len(cells))


@claim(
    "rankings-survive",
    title="Ours",
    says=("the order of the architectures in Table 1 survives a search over their weights"),
    expected="undecided at this size",
)
def judge_rankings_survive(found: Verdict) -> Status:
    order = survival(run := whole_record("supremum"), whole_record("orderings")).order
    kept, tied, turned = (sum(order == how) for how in ("kept", "tied", "reversed"))
    found["Pairs of architectures in Table 1 that keep their order"] = kept
    found["Pairs that the search reverses"] = turned
    found["Pairs that sampling or the search cannot tell apart"] = tied
    first = ", ".join(f"{count} {how}" for how, count in orderings(searched(run), CLOSE).items())
    found["By our first rule, which also ranks dissociation"] = first
    return Status.UNDECIDED if tied > kept + turned else verdicts.holds(kept, kept + turned)
