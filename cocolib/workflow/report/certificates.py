"""The certificates: how often they fail, how low they go, and their verdicts."""

import itertools

import pandas as pd
from scipy import stats

from cocolib.experiments.certificates.compression import BROKEN, SOUND
from cocolib.experiments.certificates.worth import MATCHED
from cocolib.generalization.certificates.formulas import percent
from cocolib.workflow.report.cocomplexity import established, replicated
from cocolib.workflow.report.figures import NAMES
from cocolib.workflow.report.verdicts import (
    NotRun,
    Status,
    Verdict,
    holds,
    rule,
    span,
    whole_record,
)
from cocolib.workflow.results.records import DATA_NAMES, Run

_RARE = 1e-3
_DELTA, _CHANCE = 0.01, 0.9
_TRAINING_IMAGES = {"mnist": 60_000, "fashion-mnist": 60_000, "stl10": 5000}
_MOVES = {"upright": ["scale", "shear", "translation"], "turned": ["rotation"]}  # of Table 1
_BUILT_IN = [("upright", "cnn", "mlp"), ("upright", "se-cnn", "cnn"), ("turned", "re-cnn", "cnn")]
_AXES = {  # the labels of a certificate at one value, and of the steps between values
    "random_labels": (
        "Certificate with {:.0%} random labels, mean over sample sizes",
        "Steps to more random labels that raise it",
    ),
    "size": ("Certificate with {:,} examples", "Steps to a larger sample that lower it"),
}


def _cases(found: Verdict, names: list[str]) -> pd.DataFrame:
    rows = whole_record("compression").table.set_index("case").loc[names]
    found["Share of trials that may fail, δ"] = f"{rows.delta.iloc[0]:.0%}"
    for row in rows.itertuples():
        found[f"Trials that fail with {row.Index}"] = f"{row.failed} of {row.trials}"
    return rows


@rule("certificate-covers")
def _covers(found: Verdict) -> Status:
    rows = _cases(found, list(SOUND))
    return holds(int((rows.rate <= rows.delta).all()))


@rule("rules-matter")
def _rules_matter(found: Verdict) -> Status:
    rows = _cases(found, list(BROKEN))
    chances = stats.binom.sf(rows.failed - 1, rows.trials, rows.delta)
    return holds(int((chances < _RARE).sum()), len(rows))


def priced(run: Run) -> pd.DataFrame:
    """The rows of `worth`, with each task's own augmentation under the name ``matched``."""
    rows = run.table
    own = rows["transform"] == rows.task.map(MATCHED)
    return rows.assign(transform=rows["transform"].mask(own, "matched"))


def _by_seed(column: str) -> pd.DataFrame:
    """The certificates of `worth`, with a column for each value of one setting."""
    keys = [key for key in ("task", "architecture", "transform", "seed") if key != column]
    return priced(whole_record("worth")).set_index([*keys, column]).bound.unstack()


def _lower_with_every_seed(found: Verdict, changes: dict[str, pd.Series]) -> Status:
    """Each comparison has a difference for each seed, which the claim says is negative."""
    agree = [name for name, change in changes.items() if (change < 0).all()]
    against = [name for name, change in changes.items() if (change > 0).all()]
    found["Seeds"] = max(map(len, changes.values()))
    found["Comparisons that go this way with every seed"] = f"{len(agree)} of {len(changes)}"
    if against:
        found["Those that go the other way with every seed"] = "; ".join(against)
    if len(changes) in (len(agree), len(against)):
        return holds(len(agree), len(changes))
    return Status.MIXED if agree or against else Status.UNDECIDED


@rule("equivariance-pays")
def _equivariance_pays(found: Verdict) -> Status:
    bounds = _by_seed("architecture").xs("plain", level="transform")
    changes = {
        f"{NAMES[ours]} against {NAMES[other]}, {task}": (bounds[ours] - bounds[other]).loc[task]
        for task, ours, other in _BUILT_IN
    }
    return _lower_with_every_seed(found, changes)


@rule("augmentation-pays", "matched", "plain")
@rule("mirror-hurts", "plain", "mirror")
def _augmentation_pays(found: Verdict, lower: str, higher: str) -> Status:
    bounds = _by_seed("transform")
    cells = (bounds[lower] - bounds[higher]).groupby(["task", "architecture"])
    return _lower_with_every_seed(found, {f"{NAMES[net]}, {task}": c for (task, net), c in cells})


def beside_table_1(run: Run, orderings: Run) -> pd.DataFrame:
    """The certificate without augmentation, and the invariance co-complexity over replicates."""
    values = replicated(orderings, _MOVES).rename_axis(index={"group": "task"}).groupby("task")
    measure = pd.DataFrame({"measure": values.mean().stack(), "stderr": values.sem().stack()})
    bounds = priced(run).query("transform == 'plain'").groupby(["task", "architecture"]).bound
    return bounds.agg(["mean", "min", "max"]).join(measure, how="inner").reset_index()


def _on_one_draw(bounds: pd.DataFrame) -> str:
    measures = replicated(whole_record("invariance"), _MOVES).groupby("group").mean()
    same = pd.concat(
        (measures[a] - measures[b]) * (bounds[a] - bounds[b]) > 0
        for a, b in itertools.combinations(measures, 2)
    )
    return f"{same.sum()} of {len(same)} in the same order"


@rule("measure-foresees")
def _measure_foresees(found: Verdict) -> Status:
    """A pair counts if the measure orders it over replicates, and the certificate with every seed.

    The claim holds if all pairs count and agree, and is otherwise undecided if none disagrees. It
    is mixed if more agree than disagree, and otherwise false.
    """
    bounds, pairs = _by_seed("architecture").xs("plain", level="transform"), []
    signs = established(replicated(whole_record("orderings"), _MOVES))
    for (task, first, second), sign in signs.items():
        change = sign * (bounds[first] - bounds[second]).loc[task]
        pairs.append({"task": task, "same": (change > 0).all(), "opposite": (change < 0).all()})
    table = pd.DataFrame(pairs)
    for task, rows in table.groupby("task"):
        same, opposite = rows.same.sum(), rows.opposite.sum()
        counts = f"{same} in the same order, {opposite} opposite"
        found[f"Pairs of networks on {task} digits"] = f"{counts}, of {len(rows)}"
    found["By our first rule, on Table 1's one draw"] = _on_one_draw(bounds.groupby("task").mean())
    same, opposite = table.same.sum(), table.opposite.sum()
    if not opposite and same < len(table):
        return Status.UNDECIDED
    return holds(same if same > opposite else 0, same + opposite)


@rule("certificate-rises", "random_labels", 1)
@rule("certificate-falls", "size", -1)
def _monotone(found: Verdict, axis: str, sign: int) -> Status:
    rows = whole_record("again").table
    rows = rows[rows.random_labels == 0] if axis == "size" else rows
    bounds = rows.set_index(["size", "random_labels", "seed"]).bound.unstack(axis)
    steps = sign * bounds.diff(axis=1).iloc[:, 1:] > 0
    setting, step = _AXES[axis]
    for value, bound in bounds.mean().items():
        found[setting.format(value)] = f"{bound:.1%}"
    found[step] = f"{steps.sum().sum()} of {steps.size}"
    return holds(int(steps.sum().sum()), steps.size)


@rule("only-certificate-bites")
def _only_certificate_bites(found: Verdict) -> Status:
    rows = whole_record("again").table.query("random_labels == 0")
    found[f"Certificates on true labels, where guessing errs on {_CHANCE:.0%}"] = span(
        rows.bound, ".1%"
    )
    found["Norm bounds of the same networks, where 1 is 100%"] = span(rows.norm, ",.0f")
    return holds(int(((rows.bound < _CHANCE) & (rows.norm > 1)).sum()), len(rows))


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


@rule("below-two-percent", "mnist", 0.02, False)
@rule("below-pac-bayes", "mnist", 0.0155)
@rule("fashion-below-14", "fashion-mnist", 0.14)
@rule("stl-beats-chance", "stl10", _CHANCE)
def _below(found: Verdict, dataset: str, target: float, drawn: bool = True) -> Status:
    bound = (best := _best_on(dataset, drawn)).bound
    found[f"Certificate on {DATA_NAMES[dataset]}, at δ = {_DELTA}"] = percent(bound)
    if dataset == "mnist":
        found["Drawn digits in its training"] = f"{best.drawn_digits:,}"
    found["Target"] = f"below {percent(target)}"
    found["Size"] = f"{best.n:,} images, {best.rounds} rounds, {best.steps} final steps"
    return holds(int(bound < target))


@rule("holdout-wins")
def _holdout_wins(found: Verdict) -> Status:
    best = {DATA_NAMES[dataset]: _best_on(dataset) for dataset in _TRAINING_IMAGES}
    for name, row in best.items():
        found[name] = f"hold-out bound {percent(row.holdout)}, certificate {percent(row.bound)}"
    found["Size"] = "the best run on each whole training set"
    return holds(sum(row.holdout < row.bound for row in best.values()), len(best))
