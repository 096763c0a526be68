"""The findings of the chapter ``beyond/measures``."""

import numpy as np
import pandas as pd

from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.measures import (
    FEWEST_OBSERVATIONS,
    UNTRAINED,
    candidates,
    deciding_ends,
    intervals,
    ranking,
    resampled,
)
from cocolib.workflow.report.verdicts import (
    Status,
    Verdict,
    clearly_above,
    clearly_below,
    whole_record,
)
from cocolib.workflow.results.records import DATA_NAMES, Run

SLIGHT = 0.05
"""A gain in τ that is too small to matter."""


def _written(row: pd.Series, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    interval = "none" if np.isnan(low) else f"{low:.2f} to {high:.2f}"
    return f"{row[name]:.2f} ({interval})"


def _judged(found: Verdict, run: Run, yes: pd.Series, no: pd.Series) -> Status:
    if not ranking(run, ["labelled"]).predicts.all():
        found.qualifier = "the positive control fails"
        return Status.UNDECIDED
    if yes.all() or no.all():
        return Status.HOLDS if yes.all() else Status.FALSE
    return Status.MIXED if yes.any() and no.any() else Status.UNDECIDED


def _ranks(found: Verdict, measure: str) -> Status:
    run = whole_record("measures")
    table = ranking(run, [measure])
    for _, row in table.iterrows():
        name = DATA_NAMES.get(row.dataset, row.dataset)
        finding = "predicts" if row.predicts else "fails" if row.fails else "undecided"
        found[f"On {name}"] = f"{finding}, from {row.runs} networks"
        found[f"Granulated τ on {name} (95% interval)"] = _written(row, "tau")
        found[f"Sign error on {name} (95% interval)"] = _written(row, "sign_error")
        if measure not in UNTRAINED:
            found[f"τ within an architecture, on {name}"] = _written(row, "tau_within")
    architectures = len(run.parameters["architectures"])
    if measure in UNTRAINED and architectures < FEWEST_OBSERVATIONS:
        found.qualifier = f"only {architectures} architectures"
    return _judged(found, run, table.predicts, table.fails)


@claim(
    "consistency-ranks",
    title="Ours",
    says="a trained network's invariance ranks the gaps of many networks",
    expected="undecided",
)
def judge_consistency_ranks(found: Verdict) -> Status:
    return _ranks(found, measure="consistency")


@claim(
    "consistency-adds",
    title="Ours",
    says=("a trained network's invariance adds to what a labelled set of the same size tells"),
    expected="undecided",
)
def judge_consistency_adds(found: Verdict) -> Status:
    run = whole_record("measures")
    gains = []
    for dataset, rows in candidates(run).groupby("dataset"):
        change = resampled(rows, "combined") - resampled(rows, "labelled")
        gain = pd.Series(intervals(change[["tau", "tau_within"]]))
        name = DATA_NAMES.get(str(dataset), dataset)
        label = f"Gain in τ over the baseline alone, on {name} (95% interval)"
        found[label] = _written(gain, "tau")
        gains.append(gain)
    low, high = deciding_ends(pd.DataFrame(gains), "tau")
    adds = clearly_above(low, 0)
    return _judged(found, run, adds, clearly_below(high, SLIGHT) & ~adds)


@claim(
    "co-complexity-ranks",
    title="Ours",
    says=("invariance co-complexity ranks the gaps of many networks by architecture and width"),
    expected="undecided (only 3 architectures)",
)
def judge_co_complexity_ranks(found: Verdict) -> Status:
    return _ranks(found, measure="co_complexity")


@claim(
    "norm-bound-ranks",
    title="Ours",
    says="the norm bound ranks the gaps of many networks",
    expected="undecided",
)
def judge_norm_bound_ranks(found: Verdict) -> Status:
    return _ranks(found, measure="published_gap")
