"""The findings of the chapter ``beyond/measures``.

Their rule is in the docstring of the experiment. It was tightened after the run, as the book's
table of deviations says, and `measures.ranking` applies the tighter rule.
"""

import pandas as pd

from cocolib.workflow.report import measures
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.verdicts import (
    Status,
    Verdict,
    clearly_above,
    clearly_below,
    whole_record,
)
from cocolib.workflow.results.records import Run

SLIGHT = 0.05
"""A gain in τ that is too small to matter."""

AXIS_NAMES = {
    "architecture": "architecture",
    "width": "width",
    "decay": "weight decay",
    "shift": "augmentation",
    "size": "training images",
}


def _best_first(ranking: pd.DataFrame) -> pd.DataFrame:
    """The rows of a ranking, by each measure's mean τ over the data sets."""
    mean_tau = ranking.groupby("measure").tau.transform("mean")
    return ranking.loc[mean_tau.sort_values(ascending=False, kind="stable").index]


def scores(ranking: pd.DataFrame) -> pd.DataFrame:
    """The two scores of a `measures.ranking` as a tidy table, with the best measure first."""
    ranking = _best_first(ranking)
    tables = [
        ranking[["dataset", "measure"]].assign(
            score=score,
            value=ranking[score],
            low=ranking[f"{score}_low"],
            high=ranking[f"{score}_high"],
        )
        for score in ("tau", "sign_error")
    ]
    return pd.concat(tables, ignore_index=True)


def along_axes(ranking: pd.DataFrame) -> pd.DataFrame:
    """Each measure's τ along each axis that the run varies, as a mean over the data sets."""
    means = _best_first(ranking).groupby("measure", sort=False)[list(measures.AXES)].mean()
    varied = means.dropna(axis="columns", how="all")
    return varied.reset_index().melt("measure", var_name="axis")


def _with_interval(row: pd.Series, score: str) -> str:
    """A score and its interval as text."""
    low = row[f"{score}_low"]
    high = row[f"{score}_high"]
    interval = "none" if pd.isna(low) else f"{low:z.2f} to {high:z.2f}"
    return f"{row[score]:.2f} ({interval})"


def _finding(row: pd.Series) -> str:
    """What a row of a ranking establishes, in a word."""
    if row.predicts:
        return "predicts"
    return "fails" if row.fails else "undecided"


def _over_data_sets(found: Verdict, run: Run, passes: pd.Series, fails: pd.Series) -> Status:
    """The status of a claim that passes on some data sets and fails on some."""
    control = measures.ranking(run, ["labelled"])
    if not control.predicts.all():
        found.qualifier = "the positive control fails"
        return Status.UNDECIDED
    if passes.all():
        return Status.HOLDS
    if fails.all():
        return Status.FALSE
    return Status.MIXED if passes.any() and fails.any() else Status.UNDECIDED


def _judge_measure(found: Verdict, measure: str) -> Status:
    """Whether a measure predicts the gap on every data set."""
    run = whole_record("measures")
    ranking = measures.ranking(run, [measure])
    is_untrained = measure in measures.UNTRAINED
    for _, row in ranking.iterrows():
        name = NAMES[row.dataset]
        found[f"On {name}"] = f"{_finding(row)}, from {row.runs} networks"
        found[f"Granulated τ on {name} (95% interval)"] = _with_interval(row, "tau")
        found[f"Sign error on {name} (95% interval)"] = _with_interval(row, "sign_error")
        if not is_untrained:
            found[f"τ within an architecture, on {name}"] = _with_interval(row, "tau_within")
    architectures = len(run.parameters["architectures"])
    if is_untrained and architectures < measures.FEWEST_OBSERVATIONS:
        found.qualifier = f"only {architectures} architectures"
    return _over_data_sets(found, run, ranking.predicts, ranking.fails)


def _gains(run: Run) -> pd.DataFrame:
    """For each data set, what adding consistency to the baseline does to τ, with intervals."""
    gains = {}
    for dataset, rows in measures.candidates(run).groupby("dataset"):
        change = measures.resampled(rows, "combined") - measures.resampled(rows, "labelled")
        gains[dataset] = measures.intervals(change[["tau", "tau_within"]])
    return pd.DataFrame.from_dict(gains, orient="index")


@claim(
    "consistency-ranks",
    title="Ours",
    says="a trained network's invariance ranks the gaps of many networks",
    expected="undecided",
)
def judge_consistency_ranks(found: Verdict) -> Status:
    """Judge how often a turn changes the trained network's class on spare images."""
    return _judge_measure(found, "consistency")


@claim(
    "consistency-adds",
    title="Ours",
    says="a trained network's invariance adds to what a labelled set of the same size tells",
    expected="undecided",
)
def judge_consistency_adds(found: Verdict) -> Status:
    """Judge whether the baseline plus consistency has a higher τ than the baseline alone."""
    run = whole_record("measures")
    gains = _gains(run)
    for dataset, gain in gains.iterrows():
        label = f"Gain in τ over the baseline alone, on {NAMES[dataset]} (95% interval)"
        found[label] = _with_interval(gain, "tau")
    low, high = measures.deciding_ends(gains, "tau")
    adds = clearly_above(low, 0)
    fails = clearly_below(high, SLIGHT) & ~adds
    return _over_data_sets(found, run, adds, fails)


@claim(
    "co-complexity-ranks",
    title="Ours",
    says="invariance co-complexity ranks the gaps of many networks by architecture and width",
    expected="undecided (only 3 architectures)",
)
def judge_co_complexity_ranks(found: Verdict) -> Status:
    """Judge invariance co-complexity, which is measured before training."""
    return _judge_measure(found, "co_complexity")


@claim(
    "norm-bound-ranks",
    title="Ours",
    says="the norm bound ranks the gaps of many networks",
    expected="undecided",
)
def judge_norm_bound_ranks(found: Verdict) -> Status:
    """Judge the norm bound by its printed formula."""
    return _judge_measure(found, "published_gap")
