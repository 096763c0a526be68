"""The tables and claims of the chapter ``certificates/progressive``."""

import pandas as pd

from cocolib.experiments.certificates.shared.kinds import of_kind
from cocolib.experiments.certificates.shared.simulation import SOUND
from cocolib.experiments.certificates.shared.trials import RARE, with_intervals
from cocolib.generalization.certificates.formulas import percent
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import NotRun, Status, Verdict, holds, span, whole_record
from cocolib.workflow.results.records import Run

_FITS = 0.01  # the most training error of a network that fits its labels
_CLOSE = 0.05  # between a bound and the test error
_USEFUL = 0.1  # the most that a bound may be, on true labels
_FAULTS = {"shown-early": 1.0, "progressive": 0.9, "exact-reference": 0.98}
"""The cases in which a fault must show, each with the factor that multiplies its bound."""

_SETTINGS = ["dataset", "width", "random_labels", "seed"]


def networks(run: Run) -> pd.DataFrame:
    """A row for each of the norm paper's networks, with its errors and its bounds at the end.

    ``bound`` is that by disagreement. ``norm_bound`` is the margin error plus the printed gap.
    """
    rows = of_kind(run, "Fitted").table
    rows["norm_bound"] = rows.margin_error + rows.published_gap
    rows = rows.rename(columns={"errors": "disagreements", "n": "unlabelled"})
    errors = ["train_error", "test_error"]
    counts = ["disagreements", "unlabelled", "labelled", "reference_bound", "delta"]
    bounds = ["bound", "labelled_bound", "norm_bound", "repaired_gap"]
    return rows[[*_SETTINGS, "size", *errors, *counts, *bounds]]


def training_curves(run: Run) -> pd.DataFrame:
    """The training and test error after each epoch: the mean over seeds, and their range."""
    epochs = of_kind(run, "Fitted").log
    epochs["train_error"] = 1 - epochs.train_accuracy
    epochs["test_error"] = 1 - epochs.test_accuracy
    settings = ["dataset", "width", "random_labels", "epoch"]
    errors = epochs.melt(settings, ["train_error", "test_error"], var_name="quantity")
    over_seeds = errors.groupby([*settings, "quantity"], sort=False).value
    return over_seeds.agg(value="mean", low="min", high="max").reset_index()


def failures(run: Run) -> pd.DataFrame:
    """The share of the simulation's trials that fail, with its exact 95% interval."""
    rows = with_intervals(of_kind(run, "Coverage").table)
    settings = ["case", "factor", "delta", "n", "dimension", "trials"]
    return rows[[*settings, "failed", "value", "low", "high", "chance", "bound", "error"]]


@claim(
    "any-network-covers",
    title="Ours",
    says="the progressive bound and the bound by disagreement fail no more often than δ",
    expected="holds",
    story="certificates",
    headline="Progressive validation and disagreement fail no more often than they promise",
)
def judge_coverage(found: Verdict) -> Status:
    """Whether each sound case fails in at most a share δ of its trials."""
    rows = failures(whole_record("progressive"))
    sound = rows[rows.case.isin(list(SOUND)) & (rows.factor == 1)]
    found["Share of trials that may fail, δ"] = f"{sound.delta.iloc[0]:.0%}"
    for row in sound.itertuples():
        found[f"Trials that fail with {row.case}"] = f"{row.failed} of {row.trials}"
    found.any_size = True  # what is reduced is the training of the other units
    found.states_size = True
    return holds(int((sound.value <= sound.delta).all()))


@claim(
    "simulation-is-tight",
    title="Ours",
    says="the simulation catches a learner that sees its blocks early, and a formula too small",
    expected="holds",
)
def judge_tightness(found: Verdict) -> Status:
    """Whether each of `_FAULTS` fails far more often than a valid bound could."""
    rows = failures(whole_record("progressive")).set_index(["case", "factor"])
    caught = 0
    for case, factor in _FAULTS.items():
        row = rows.loc[case, factor]
        fault = case if factor == 1 else f"{case} times {factor}"
        found[f"Trials that fail with {fault}"] = f"{row.failed:.0f} of {row.trials:.0f}"
        caught += int(row.chance < RARE)
    found.any_size = True
    found.states_size = True
    return holds(caught, len(_FAULTS))


def _recorded_networks(found: Verdict) -> pd.DataFrame:
    """The record's networks. Their size goes into the evidence."""
    rows = networks(whole_record("progressive"))
    first = rows.iloc[0]
    seeds = rows.seed.nunique()
    found["Size"] = f"{first['size']:,} training images, width {first.width}, {seeds} seeds"
    return rows


@claim(
    "bound-is-close",
    title="Ours",
    says="for networks that fit their labels, true or random, the bound is above the test error "
    "by less than 0.05",
    expected="holds at this size",
    story="certificates",
    headline="The bound stays close to the error of networks that have memorised random labels",
)
def judge_closeness(found: Verdict) -> Status:
    """Whether the bound is just above the test error in each run that fits."""
    rows = _recorded_networks(found)
    fitting = rows[rows.train_error <= _FITS]
    if fitting.empty:
        raise NotRun("No recorded network fits its labels.")
    slack = fitting.bound - fitting.test_error
    found["Networks with a training error of at most 1%"] = f"{len(fitting)} of {len(rows)}"
    found["Their bound less their test error"] = span(slack)
    return holds(int(slack.between(0, _CLOSE, inclusive="neither").sum()), len(fitting))


@claim(
    "bound-follows-noise",
    title="Ours",
    says="the bound rises with each step in the share of random labels",
    expected="holds at this size",
)
def judge_rise(found: Verdict) -> Status:
    """Whether the bound rises from each share of random labels to the next, for each seed."""
    rows = _recorded_networks(found).sort_values("random_labels")
    for share, runs in rows.groupby("random_labels"):
        ends = f"{percent(runs.bound.min())} to {percent(runs.bound.max())}"
        found[f"Bound with {share:.0%} of the labels random"] = ends
    steps = rows.groupby("seed").bound.diff().dropna()
    return holds(int((steps > 0).sum()), len(steps))


@claim(
    "useful-where-norms-are-not",
    title="Ours",
    says="on true labels the bound is below 10%, where the repaired norm bound is above 100%",
    expected="holds at this size",
)
def judge_usefulness(found: Verdict) -> Status:
    """Whether each run on true labels has a useful bound, and a repaired gap above 1."""
    rows = _recorded_networks(found)
    true = rows[rows.random_labels == 0]
    found["Largest bound by disagreement"] = percent(true.bound.max())
    found["Least gap that the repaired norm bound allows"] = f"{true.repaired_gap.min():,.0%}"
    return holds(int(((true.bound < _USEFUL) & (true.repaired_gap > 1)).sum()), len(true))
