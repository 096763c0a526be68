"""The tidy tables of a run of `best`: every guarantee, and how much tuning each could afford."""

from collections.abc import Callable

import pandas as pd
from scipy import stats

from cocolib.data.datasets import NAMES
from cocolib.experiments.certificates.shared import samples
from cocolib.experiments.certificates.shared.kinds import of_kind
from cocolib.experiments.certificates.shared.ordinary import REFERENCE_SHARE
from cocolib.experiments.certificates.shared.published import CERTIFICATES
from cocolib.generalization.certificates import binomial, compression, progressive
from cocolib.workflow import base
from cocolib.workflow.report.shown import Origin, Shown
from cocolib.workflow.results.records import Run

PICKING = "Certified", "Rehearsing", "Picked"
"""The classes of the units that call `certify`."""

_EQUAL_CLASSES = {"mnist-sample": 10, "fashion-mnist": 10, "stl10": 10, "cifar10": 10}
_MOST_BITS = 1000  # δ divided by 2 so often is still a float
_COLUMNS = [
    *("source", "dataset", "method", "authors", "architecture", "transform", "width"),
    *("drawn_digits", "is_random", "labelled", "unlabelled", "delta", "recipes"),
    *("bound", "test_error"),
]


def chance_of_equal_classes(n: int, classes: int) -> float:
    """The probability that n independent draws from equally likely classes give each as many.

    >>> round(chance_of_equal_classes(4, 2), 6)
    0.375
    """
    return float(stats.multinomial.pmf([n // classes] * classes, n, [1 / classes] * classes))


def _equal_classes(dataset: str) -> int | None:
    """The number of classes of a training split, if all have exactly as many examples."""
    if dataset in NAMES:
        return _EQUAL_CLASSES.get(dataset)
    data = base.dataset(dataset)
    return len(data.labels.unique()) if samples.is_balanced(data) else None


def _share_of_delta(row: pd.Series) -> float:
    """What δ must be multiplied by, since a set with equal classes is no independent sample."""
    classes = _equal_classes(row.dataset)
    if classes is None or row.kind == "Picked":  # which draws its classes independently
        return 1.0
    return chance_of_equal_classes(row.n, classes)


def _picking_bound(row: pd.Series, choices: float) -> float:
    level = row.delta * _share_of_delta(row) / choices
    return compression(row.picked + row.missed, row.n, level)


def picking(run: Run) -> pd.DataFrame:
    """A row for each run of picking. Its ``bound`` pays for a data set with equal classes."""
    rows = of_kind(run, *PICKING).table
    if rows.empty:
        return rows
    drawn = rows.reindex(columns=["drawn_digits"]).drawn_digits
    corrected = [max(row.bound, _picking_bound(row, row.choices)) for _, row in rows.iterrows()]
    return rows.assign(
        method="picking",
        drawn_digits=drawn.fillna(0).astype(int),
        labelled=rows.n,
        unlabelled=0,
        bound=corrected,
        bound_if_independent=rows.bound,
    )


def picking_rounds(run: Run) -> pd.DataFrame:
    """The picks and the errors after each round. Errors are counted in rounds that may be kept."""
    rounds = []
    for unit in of_kind(run, *PICKING).units:
        settings = {name: unit["unit"][name] for name in ("dataset", "architecture", "transform")}
        settings["drawn_digits"] = unit["unit"].get("drawn_digits", 0)
        log = pd.DataFrame(unit["rows"][0]["log"])[["round", "picked", "missed"]]
        rounds.append(log.assign(**settings))
    return pd.concat(rounds, ignore_index=True) if rounds else pd.DataFrame()


def ordinary(run: Run) -> pd.DataFrame:
    """A row for each bound of each ordinary network. Only disagreement uses unlabelled images."""
    rows = of_kind(run, "Ordinary").table
    if rows.empty:
        return rows
    return rows.assign(unlabelled=rows.unlabelled.where(rows.method == "disagreement", 0))


def guarantees(shown: Shown) -> pd.DataFrame:
    """A run's guarantees by data set. Beside a record's stand the published ones."""
    parts = [part for part in (ordinary(shown.run), picking(shown.run)) if len(part)]
    if not parts:
        return pd.DataFrame(columns=_COLUMNS)
    ours = pd.concat(parts, ignore_index=True)
    ours = ours.assign(source=shown.origin.value, is_random=ours.method == "progressive")
    by_dataset = []
    for dataset in shown.run.parameters["dataset"]:
        by_dataset.append(ours[ours.dataset == dataset])
        if not shown.is_own and dataset in CERTIFICATES:
            theirs = pd.DataFrame(CERTIFICATES[dataset])
            by_dataset.append(theirs.assign(source=Origin.PUBLISHED.value, dataset=dataset))
    rows = pd.concat(by_dataset, ignore_index=True).reindex(columns=_COLUMNS)
    return rows.astype(dict.fromkeys(["width", "drawn_digits", "recipes"], "Int64"))


def recipes(run: Run) -> pd.DataFrame:
    """A row for each ordinary network, with its settings and the minutes that it took."""
    units = of_kind(run, "Ordinary").units
    return pd.DataFrame(unit["unit"] | {"minutes": unit["seconds"] / 60} for unit in units)


def tries(run: Run) -> pd.DataFrame:
    """A row for each recipe that was tried within a test split, with a column for each bound."""
    rows = of_kind(run, "Tuning").table
    if rows.empty:
        return rows
    settings = ["dataset", "labelled", "unlabelled", "width", "epochs", "skip", "later_lr"]
    bounds = rows.pivot_table("bound", settings, "method", sort=False)
    return bounds.reset_index().rename_axis(columns=None)


def _bits(bound: Callable[[float], float], target: float) -> int | None:
    """The most times that δ can be halved with the bound still below the target, if it is at all.

    `bound` takes the number of recipes that δ is divided by.
    """
    if bound(1) >= target:
        return None
    low, high = 0, _MOST_BITS
    while high - low > 1:
        middle = (low + high) // 2
        if bound(2.0**middle) < target:
            low = middle
        else:
            high = middle
    return low


def bits_of_picking(row: pd.Series, target: float) -> int | None:
    """The bits of tuning that a row of `picking` could pay for, and still be below the target."""
    return _bits(lambda recipes: _picking_bound(row, row.rounds * recipes), target)


def bits_of_ordinary(rows: pd.DataFrame, method: str, target: float) -> int | None:
    """The same for the progressive bound or that by disagreement, from the rows of one network."""
    by_method = rows.set_index("method")
    scored = by_method.loc["progressive"]

    def mixture(delta: float) -> float:
        return progressive(int(scored.errors), int(scored.n), delta)

    def bound(recipes: float) -> float:
        delta = scored.delta / recipes
        if method == "progressive":
            return mixture(delta)
        last = by_method.loc["disagreement"]
        disagreement = binomial(int(last.errors), int(last.n), (1 - REFERENCE_SHARE) * delta)
        return mixture(REFERENCE_SHARE * delta) + disagreement

    return _bits(bound, target)
