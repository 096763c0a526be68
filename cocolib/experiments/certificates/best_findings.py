"""The findings of the chapter ``certificates/best``."""

import pandas as pd

from cocolib.experiments.certificates.shared.judging import CHANCE
from cocolib.generalization.certificates.formulas import percent
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import NotRun, Status, Verdict, holds, whole_record
from cocolib.workflow.results.records import DATA_NAMES, Run

CERTIFICATES = {
    "mnist": [
        {
            "method": "Compressed weights (Lotfi et al.)",
            "data": "none set aside",
            "delta": 0.05,
            "bound": 0.116,
        },
        {
            "method": "Pick-to-Learn (Bazinet et al.)",
            "data": "some set aside",
            "delta": 0.005,
            "bound": 0.0306,
        },
        {
            "method": "PAC-Bayes (Pérez-Ortiz et al.)",
            "data": "half trains a prior",
            "delta": 0.035,
            "bound": 0.0155,
        },
    ],
    "fashion-mnist": [
        {
            "method": "Compressed weights (Lotfi et al.)",
            "data": "none set aside",
            "delta": 0.05,
            "bound": 0.328,
        }
    ],
}
"""Published certificates that use no other data. The chapter says where each was read."""
PUBLISHED = {"certificates": CERTIFICATES}

_DELTA = 0.01
_TRAINING_IMAGES = {"mnist": 60_000, "fashion-mnist": 60_000, "stl10": 5000}


def certified(run: Run) -> pd.DataFrame:
    """The rows of `best`, where a run without drawn digits has 0 of them."""
    rows = run.table
    return rows.assign(drawn_digits=rows.reindex(columns=["drawn_digits"]).fillna(0).astype(int))


def _best_on(dataset: str, drawn: bool = True) -> pd.Series:
    rows = certified(whole_record("best"))
    rows = rows if drawn else rows[rows.drawn_digits == 0]
    whole = (rows.dataset == dataset) & (rows.n == _TRAINING_IMAGES[dataset])
    if (rows := rows[whole & (rows.delta <= _DELTA)]).empty:
        raise NotRun(f"The record has no run on all of {DATA_NAMES[dataset]} at δ = {_DELTA}.")
    return rows.loc[rows.bound.idxmin()]


def _below(found: Verdict, dataset: str, target: float, drawn: bool = True) -> Status:
    bound = (best := _best_on(dataset, drawn)).bound
    found[f"Certificate on {DATA_NAMES[dataset]}, at δ = {_DELTA}"] = percent(bound)
    if dataset == "mnist":
        found["Drawn digits in its training"] = f"{best.drawn_digits:,}"
    found["Target"] = f"below {percent(target)}"
    found["Size"] = f"{best.n:,} images, {best.rounds} rounds, {best.steps} final steps"
    return holds(int(bound < target))


@claim(
    "below-two-percent",
    title="Ours",
    says=(
        "our certificate on MNIST, with no training image set aside and no drawn "
        "digits, is below 2.0%"
    ),
    expected="holds",
    story="certificates",
    headline="MNIST can be certified below our target of 2.0%",
)
def judge_below_two_percent(found: Verdict) -> Status:
    return _below(found, dataset="mnist", target=0.02, drawn=False)


@claim(
    "below-pac-bayes",
    title="Ours",
    says=("with drawn digits, our certificate is below the 1.55% of PAC-Bayes with a learnt prior"),
    expected="holds",
)
def judge_below_pac_bayes(found: Verdict) -> Status:
    return _below(found, dataset="mnist", target=0.0155)


@claim(
    "fashion-below-14",
    title="Ours",
    says="our certificate on Fashion-MNIST is below 14%",
    expected="holds",
    story="certificates",
    headline="Fashion-MNIST can be certified below our target of 14%",
)
def judge_fashion_below_14(found: Verdict) -> Status:
    return _below(found, dataset="fashion-mnist", target=0.14)


@claim(
    "stl-beats-chance",
    title="Ours",
    says="our certificate on STL-10, in grey at 28 × 28, is below the 90% of guessing",
    expected="holds",
)
def judge_stl_beats_chance(found: Verdict) -> Status:
    return _below(found, dataset="stl10", target=CHANCE)


@claim(
    "holdout-wins",
    title="Ours",
    says="a hold-out bound for the same network is below our certificate",
    expected="holds",
)
def judge_holdout_wins(found: Verdict) -> Status:
    best = {DATA_NAMES[dataset]: _best_on(dataset) for dataset in _TRAINING_IMAGES}
    for name, row in best.items():
        found[name] = f"hold-out bound {percent(row.holdout)}, certificate {percent(row.bound)}"
    found["Size"] = "the best run on each whole training set"
    return holds(sum(row.holdout < row.bound for row in best.values()), len(best))
