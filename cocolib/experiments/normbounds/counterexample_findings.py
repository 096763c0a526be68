"""The printed norm bound beside the true error, for trained networks on ever larger images."""

import pandas as pd

from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.verdicts import NotRun, Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

QUANTITIES = {
    "rho": "norm ρ",
    "margin_error": "margin error",
    "printed_gap": "printed gap",
    "printed_bound": "their sum",
    "true_error": "true error",
    "sharper_gap": "Theorem H's gap",
}
"""What the tables give of a trained network, with the words for each."""

_ERROR_ON_COIN_FLIPS = 0.5


def networks(run: Run, kind: str) -> pd.DataFrame:
    """A row for each side and seed, of the units ``Enlarged`` or ``Fit``.

    Its ``printed_bound`` is on the true error: the margin error plus the printed gap.
    """
    rows = run.table[run.table.kind == kind]
    rows = rows.assign(printed_bound=rows.margin_error + rows.printed_gap)
    if kind == "Fit":
        return rows.assign(true_error=_ERROR_ON_COIN_FLIPS)
    return rows


def over_seeds(run: Run, kind: str) -> pd.DataFrame:
    """For each side, the mean of each of `QUANTITIES`, with its range as ``low`` and ``high``."""
    settings = ["examples", "side"]
    if kind == "Enlarged":
        settings.insert(0, "dataset")
    rows = networks(run, kind).melt(settings, list(QUANTITIES), "quantity")
    groups = rows.groupby([*settings, "quantity"]).value
    return groups.agg(value="mean", low="min", high="max").reset_index()


def size(run: Run, kind: str) -> str:
    """How many images and seeds the units of one kind have, in words."""
    images = "images of noise"
    if kind == "Enlarged":
        (dataset,) = run.parameters["dataset"]
        images = f"images of {NAMES[dataset]}"
    return f"{run.parameters['examples']:,} {images}, {_seeds(networks(run, kind))}"


def _seeds(rows: pd.DataFrame) -> str:
    count = rows.seed.nunique()
    return "1 seed" if count == 1 else f"{count} seeds"


@claim(
    "photograph-counterexample",
    title="Ours",
    says="the printed bound holds at least on real photographs with their true labels",
    expected="false (once they are enlarged)",
)
def judge_photograph_counterexample(found: Verdict) -> Status:
    """False if, at some enlargement, the bound is below the true error with every seed."""
    rows = networks(whole_record("counterexample"), "Enlarged").query("dataset == 'stl10'")
    if rows.empty:
        raise NotRun("The record of `counterexample` has no run on STL-10.")
    found["True error, over the seeds"] = span(rows.true_error, ".2f")
    for side, bounds in rows.groupby("side").printed_bound:
        found[f"Printed bound on it, for images of {side} × {side}"] = span(bounds, ".2f")
    found["Size"] = f"{rows.examples.max():,} photographs of STL-10, {rows.seed.nunique()} seeds"
    refuted = (rows.printed_bound < rows.true_error).groupby(rows.enlargement).all()
    if not refuted.any():
        return Status.UNDECIDED
    found.qualifier = "" if refuted.get(1, False) else "once they are enlarged"
    found.any_size = True
    return Status.FALSE


@claim(
    "trained-counterexample",
    title="Ours",
    says="the printed bound holds at least for trained networks of the norm paper's design",
    expected="false at this size (on large images of noise)",
)
def judge_trained_counterexample(found: Verdict) -> Status:
    """False if, at some side, the bound is below the true error of 1/2 with every seed."""
    rows = networks(whole_record("counterexample"), "Fit")
    highest = rows.groupby("side").printed_bound.max()
    found["True error, as the labels are coin flips"] = f"{_ERROR_ON_COIN_FLIPS:.2f}"
    for side, bound in highest.items():
        found[f"Printed bound on it, for images of {side} × {side}"] = f"{bound:.2f}"
    found["Size"] = (
        f"{rows.examples.max():,} images, {rows.epochs.max():.0f} epochs, {_seeds(rows)}"
    )
    found.qualifier = "on large images of noise"
    return Status.FALSE if highest.min() < _ERROR_ON_COIN_FLIPS else Status.UNDECIDED
