"""The findings of the chapter ``certificates/worth``."""

import itertools

import pandas as pd

from cocolib.experiments.certificates.worth import MATCHED
from cocolib.experiments.cocomplexity.shared.comparisons import established, replicated
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.verdicts import Status, Verdict, holds, whole_record
from cocolib.workflow.results.records import Run

_MOVES = {"upright": ["scale", "shear", "translation"], "turned": ["rotation"]}  # of Table 1
_BUILT_IN = [("upright", "cnn", "mlp"), ("upright", "se-cnn", "cnn"), ("turned", "re-cnn", "cnn")]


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


@claim(
    "equivariance-pays",
    title="Ours",
    says=(
        "with no augmentation, building in shifts, scales or quarter turns lowers the certificate"
    ),
    expected="mixed at this size",
)
def judge_equivariance_pays(found: Verdict) -> Status:
    bounds = _by_seed("architecture").xs("plain", level="transform")
    changes = {
        f"{NAMES[ours]} against {NAMES[other]}, {task}": (bounds[ours] - bounds[other]).loc[task]
        for task, ours, other in _BUILT_IN
    }
    return _lower_with_every_seed(found, changes)


@claim(
    "augmentation-pays",
    title="Ours",
    says=("an augmentation that suits the images lowers the certificate of every network"),
    expected="holds at this size",
    story="certificates",
    headline="Augmenting the images in a way that suits them lowers the certificate",
)
def judge_augmentation_pays(found: Verdict) -> Status:
    return _augmentation_pays(found, lower="matched", higher="plain")


@claim(
    "mirror-hurts",
    title="Ours",
    says="a wrong invariance, to mirror images, raises the certificate",
    expected="mixed at this size",
)
def judge_mirror_hurts(found: Verdict) -> Status:
    return _augmentation_pays(found, lower="plain", higher="mirror")


@claim(
    "measure-foresees",
    title="Ours",
    says="invariance co-complexity orders the networks as the certificate does",
    expected="false at this size",
)
def judge_measure_foresees(found: Verdict) -> Status:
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
