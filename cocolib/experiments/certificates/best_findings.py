"""The claims of the chapter ``certificates/best``. The experiment's module has their rules."""

import pandas as pd

from cocolib.experiments.certificates.shared import comparison
from cocolib.experiments.certificates.shared.judging import CHANCE
from cocolib.experiments.certificates.shared.published import CERTIFICATES
from cocolib.generalization.certificates.formulas import percent
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import NotRun, Status, Verdict, holds, whole_record
from cocolib.workflow.results.records import DATA_NAMES

PUBLISHED = {"certificates": CERTIFICATES}

_DELTA = 0.01
_TRAINING_IMAGES = {"mnist": 60_000, "fashion-mnist": 60_000, "stl10": 5000}
_LABELLED = {"mnist": 43_200, "fashion-mnist": 43_200, "cifar10": 36_000}
_AIMS = [
    ("mnist", "disagreement", 0.01),
    ("fashion-mnist", "disagreement", 0.09),
    ("cifar10", "disagreement", 0.1736),
    ("cifar10", "progressive", 0.1404),
]
_BITS = "Bits of tuning that this could pay for"
_SECOND_RECIPE = "by a second recipe"  # the first missed, as the book's table of deviations says


def _ordinary(dataset: str, labelled: int) -> pd.DataFrame:
    """The rows of the last recipe that was fixed for so many labels."""
    rows = comparison.ordinary(whole_record("best"))
    rows = rows[(rows.dataset == dataset) & (rows.labelled == labelled) & (rows.delta <= _DELTA)]
    if rows.empty:
        raise NotRun(f"The record has no run on {labelled:,} labels of {DATA_NAMES[dataset]}.")
    return rows[rows.recipes == rows.recipes.max()]


def _bound(rows: pd.DataFrame, method: str) -> float:
    return float(rows.set_index("method").bound[method])


def _ordinary_below(
    found: Verdict, dataset: str, labelled: int, method: str, target: float
) -> Status:
    rows = _ordinary(dataset, labelled)
    bound = _bound(rows, method)
    found[f"Bound on {DATA_NAMES[dataset]}, at δ = {_DELTA}"] = percent(bound)
    found["Target"] = f"below {percent(target)}"
    if bound < target:
        found[_BITS] = comparison.bits_of_ordinary(rows, method, target)
    found["Size"] = f"{labelled:,} labelled images, one seed"
    return holds(int(bound < target))


@claim(
    "mnist-below-published",
    title="Ours",
    says="with 43,200 labels of MNIST, an ordinary network is certified below Bazinet "
    "et al.'s 1.78%",
    expected="holds",
    story="certificates",
    headline="An ordinary CNN is certified on MNIST below the published 1.78%",
)
def judge_mnist(found: Verdict) -> Status:
    """Whether the last network's bound meets MNIST's target."""
    return _ordinary_below(found, "mnist", _LABELLED["mnist"], "disagreement", 0.0178)


@claim(
    "all-of-mnist",
    title="Ours",
    says="with all 60,000 labels of MNIST, the progressive bound is below 0.8%",
    expected="holds (by a second recipe)",
)
def judge_all_of_mnist(found: Verdict) -> Status:
    """Whether the mixture's bound meets the target for the whole training split."""
    found.qualifier = _SECOND_RECIPE
    return _ordinary_below(found, "mnist", _TRAINING_IMAGES["mnist"], "progressive", 0.008)


@claim(
    "fashion-below-11",
    title="Ours",
    says="an ordinary network is certified on Fashion-MNIST below 11%",
    expected="holds",
)
def judge_fashion(found: Verdict) -> Status:
    """Whether the last network's bound meets Fashion-MNIST's target."""
    return _ordinary_below(found, "fashion-mnist", _LABELLED["fashion-mnist"], "disagreement", 0.11)


@claim(
    "cifar-below-25",
    title="Ours",
    says="an ordinary network is certified on CIFAR-10 below 25%",
    expected="holds",
)
def judge_cifar(found: Verdict) -> Status:
    """Whether the last network's bound meets CIFAR-10's target."""
    return _ordinary_below(found, "cifar10", _LABELLED["cifar10"], "disagreement", 0.25)


@claim(
    "harder-aims",
    title="Ours",
    says="the bounds are also below 1.0% on MNIST, 9% on Fashion-MNIST, and the two "
    "lowest published figures for CIFAR-10",
    expected="mixed",
)
def judge_aims(found: Verdict) -> Status:
    """How many of `_AIMS` are met."""
    met = 0
    for dataset, method, aim in _AIMS:
        bound = _bound(_ordinary(dataset, _LABELLED[dataset]), method)
        found[f"{DATA_NAMES[dataset]}, {method}"] = f"{percent(bound)} against {percent(aim)}"
        met += bound < aim
    found["Size"] = "one seed on each data set"
    return holds(met, len(_AIMS))


@claim(
    "split-wins",
    title="Ours",
    says="from the same labels, a plain split gives a lower bound than disagreement does",
    expected="holds",
    story="certificates",
    headline="A hold-out set still gives a lower number, for a network that learnt from less",
)
def judge_split_wins(found: Verdict) -> Status:
    """On how many data sets the plain split has the lower bound."""
    wins = 0
    for dataset, labelled in _LABELLED.items():
        rows = _ordinary(dataset, labelled)
        split = _bound(rows, "split")
        last = _bound(rows, "disagreement")
        found[DATA_NAMES[dataset]] = f"plain split {percent(split)}, disagreement {percent(last)}"
        wins += split < last
    found["Size"] = "one seed on each data set"
    return holds(wins, len(_LABELLED))


def _best_picking(dataset: str, *, drawn: bool = True) -> pd.Series:
    """The least certificate by picking from a whole training split."""
    rows = comparison.picking(whole_record("best"))
    if not drawn:
        rows = rows[rows.drawn_digits == 0]
    is_whole = (rows.dataset == dataset) & (rows.n == _TRAINING_IMAGES[dataset])
    rows = rows[is_whole & (rows.delta <= _DELTA)]
    if rows.empty:
        raise NotRun(f"The record has no run on all of {DATA_NAMES[dataset]} at δ = {_DELTA}.")
    return rows.loc[rows.bound.idxmin()]


def _picking_below(found: Verdict, dataset: str, target: float, *, drawn: bool = True) -> Status:
    best = _best_picking(dataset, drawn=drawn)
    found[f"Certificate on {DATA_NAMES[dataset]}, at δ = {_DELTA}"] = percent(best.bound)
    if dataset == "mnist":
        found["Drawn digits in its training"] = f"{best.drawn_digits:,}"
    found["Target"] = f"below {percent(target)}"
    if best.bound < target < CHANCE:  # beating chance survives any tuning
        found[_BITS] = comparison.bits_of_picking(best, target)
    found["Size"] = f"{best.n:,} images, {best.rounds} rounds, {best.steps} final steps"
    return holds(int(best.bound < target))


@claim(
    "below-two-percent",
    title="Ours",
    says="picking, with no synthetic digits, certifies MNIST below 2.0%",
    expected="holds (by a second recipe)",
    story="certificates",
    headline="A network trained on a few hundred digits that it picks is certified below 2.0%",
)
def judge_below_two_percent(found: Verdict) -> Status:
    """Whether picking meets MNIST's first target."""
    found.qualifier = _SECOND_RECIPE
    return _picking_below(found, "mnist", 0.02, drawn=False)


@claim(
    "below-pac-bayes",
    title="Ours",
    says="picking, with synthetic digits, is below the 1.55% of PAC-Bayes with a learnt prior",
    expected="holds (by a second recipe)",
)
def judge_below_pac_bayes(found: Verdict) -> Status:
    """Whether picking meets MNIST's second target."""
    found.qualifier = _SECOND_RECIPE
    return _picking_below(found, "mnist", 0.0155)


@claim(
    "fashion-below-14",
    title="Ours",
    says="picking certifies Fashion-MNIST below 14%",
    expected="holds",
)
def judge_fashion_below_14(found: Verdict) -> Status:
    """Whether picking meets Fashion-MNIST's target."""
    return _picking_below(found, "fashion-mnist", 0.14)


@claim(
    "stl-beats-chance",
    title="Ours",
    says="picking certifies STL-10, in grey at 28 × 28, below the 90% of guessing",
    expected="holds",
)
def judge_stl_beats_chance(found: Verdict) -> Status:
    """Whether picking beats guessing on STL-10."""
    return _picking_below(found, "stl10", CHANCE)


@claim(
    "holdout-wins",
    title="Ours",
    says="for a picked network, the test split gives a lower bound than the certificate",
    expected="holds",
)
def judge_holdout_wins(found: Verdict) -> Status:
    """On how many data sets the hold-out bound is below the best certificate by picking."""
    best = {DATA_NAMES[dataset]: _best_picking(dataset) for dataset in _TRAINING_IMAGES}
    for name, row in best.items():
        found[name] = f"hold-out bound {percent(row.holdout)}, certificate {percent(row.bound)}"
    found["Size"] = "the best run on each whole training set"
    return holds(sum(row.holdout < row.bound for row in best.values()), len(best))
