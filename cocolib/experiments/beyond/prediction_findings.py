"""The findings of the chapter ``beyond/prediction``."""

import itertools
from collections.abc import Sequence

import pandas as pd

from cocolib.core import usercode
from cocolib.experiments.beyond.prediction import PLAIN
from cocolib.experiments.beyond.shared.correlation import mean_tau, with_interval
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import (
    Status,
    Verdict,
    clearly_above,
    clearly_below,
    whole_record,
)
from cocolib.workflow.results.records import Run

PREDICTORS = {
    "maximum": "maximum (the paper's)",
    "mean": "mean",
    "balanced_maximum": "maximum, balanced",
    "trained": "after training",
    "dissociation": "dissociation",
    "parameters": "parameter count",
}
"""Each measure that is compared with the gap, and its name as the book prints it."""

_FAMILIES = "mlp", "cnn", "se-cnn", "re-cnn"


def family(architecture: str) -> str:
    """Which of the paper's four networks this is a variant of. Any other is its own family.

    >>> family("se-cnn-2"), family("lenet")
    ('se-cnn', 'lenet')
    """
    if usercode.is_own(architecture):
        return architecture
    return next((name for name in _FAMILIES if architecture.startswith(name)), architecture)


def _invariant_tasks(run: Run) -> pd.DataFrame:
    rows = run.table
    return rows[rows.task != PLAIN]


def measure_and_gap(run: Run) -> pd.DataFrame:
    """The paper's measure and the gap, for each invariant task and architecture.

    Both are means over the sample sizes and the replicates. Their standard errors are over the
    replicates alone, since the sizes of one replicate share its measure.
    """
    settings = ["dataset", "task", "architecture"]
    by_replicate = _invariant_tasks(run).groupby([*settings, "replicate"], sort=False)
    groups = by_replicate[["maximum", "gap"]].mean().groupby(settings, sort=False)
    return groups.mean().join(groups.sem(), rsuffix="_stderr").reset_index()


def by_architecture(run: Run) -> pd.DataFrame:
    """Each architecture's means over the invariant tasks, with the least gap first."""
    columns = ["parameters", "maximum", "mean", "balanced_maximum", "trained", "train_error", "gap"]
    means = _invariant_tasks(run).groupby("architecture")[columns].mean()
    return means.astype({"parameters": int}).sort_values("gap").reset_index()


def positive_control(run: Run) -> pd.DataFrame:
    """The mean gap of the CNN and of each equivariant network, on the tasks that those suit."""
    rows = run.table
    rows = rows[rows.task.isin(["rotation", "scale"])]
    rows = rows[rows.architecture.isin(["cnn", "se-cnn", "re-cnn"])]
    gaps = rows.groupby(["task", "size", "architecture"], sort=False).gap.mean()
    return gaps.reset_index(name="value")


def predictors(run: Run, names: Sequence[str] = tuple(PREDICTORS)) -> pd.DataFrame:
    """Each measure's τ with the gap, as a tidy table.

    ``invariant`` says whether a row is of the invariant tasks or of the plain one, and ``mlps``
    whether the MLPs are among its architectures.
    """
    rows = run.table
    is_invariant = rows.task != PLAIN
    is_mlp = rows.architecture.map(family) == "mlp"
    found = []
    for invariant, mlps in itertools.product((True, False), repeat=2):
        kept = rows[(is_invariant == invariant) & (mlps | ~is_mlp)]
        if kept.empty:
            continue
        means = kept.pivot_table([*names, "gap"], ["dataset", "task", "size"], "architecture")
        for name in names:
            estimate = mean_tau(means[name].to_numpy(), means["gap"].to_numpy())
            found.append({"measure": name, "invariant": invariant, "mlps": mlps, **estimate})
    return pd.DataFrame(found)


def passing(taus: pd.DataFrame) -> list[str]:
    """Those of the `predictors` that predict the gap on the invariant tasks, by the rule."""
    invariant = taus[taus.invariant]
    passes = clearly_above(invariant.low, 0).groupby(invariant.measure, sort=False).all()
    return passes.index[passes].tolist()


@claim(
    "predicts",
    title="Ours",
    says="invariance co-complexity at initialisation predicts the gap",
    expected="undecided at this size",
    story="invariance",
    headline="Invariance before training predicts the gap after it",
)
def judge_predicts(found: Verdict) -> Status:
    """Judge the paper's measure on the invariant tasks, both with the MLPs and without them.

    The claim holds if both intervals of τ lie clearly above 0, and is false if both lie clearly
    below.
    """
    taus = predictors(whole_record("prediction"), ["maximum"]).query("invariant")
    with_mlps, without_mlps = (row.to_dict() for _, row in taus.iterrows())
    found["Kendall's τ with the gap (95% interval)"] = with_interval(with_mlps)
    found["The same without the MLPs"] = with_interval(without_mlps)
    if passing(taus):
        return Status.HOLDS
    return Status.FALSE if clearly_below(taus.high, 0).all() else Status.UNDECIDED
