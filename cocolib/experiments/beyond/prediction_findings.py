"""The findings of the chapter ``beyond/prediction``."""

import itertools
from collections.abc import Sequence

import pandas as pd

from cocolib.experiments.beyond.prediction import PLAIN
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.beyond import mean_tau, with_interval
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record
from cocolib.workflow.results.records import Run

PREDICTORS = {
    "maximum": "maximum (the paper's)",
    "mean": "mean",
    "balanced_maximum": "maximum, balanced",
    "trained": "after training",
    "dissociation": "dissociation",
    "parameters": "parameter count",
}


def predictors(run: Run, names: Sequence[str] = tuple(PREDICTORS)) -> pd.DataFrame:
    """Each predictor's τ with the gap, on invariant and plain tasks, with and without MLPs."""
    rows, found = run.table, []
    for invariant, mlps in itertools.product((True, False), repeat=2):
        kept = mlps | ~rows.architecture.str.startswith("mlp")
        if len(part := rows[kept & ((rows.task != PLAIN) == invariant)]):
            wide = part.pivot_table([*names, "gap"], ["dataset", "task", "size"], "architecture")
            found += [
                {"measure": name, "invariant": invariant, "mlps": mlps}
                | mean_tau(wide[name].to_numpy(), wide["gap"].to_numpy())
                for name in names
            ]
    return pd.DataFrame(found)


@claim(
    "predicts",
    title="Ours",
    says="invariance co-complexity at initialisation predicts the gap",
    expected="undecided at this size",
    story="invariance",
    headline="Invariance before training predicts the gap after it",
)
def judge_predicts(found: Verdict) -> Status:
    rows = predictors(whole_record("prediction"), ["maximum"]).query("invariant")
    labels = "Kendall's τ with the gap (95% interval)", "The same without the MLPs"
    found.values = dict(zip(labels, map(with_interval, rows.to_dict("records")), strict=True))
    if verdicts.clearly_above(rows.low, 0).all():
        return Status.HOLDS
    return Status.FALSE if verdicts.clearly_below(rows.high, 0).all() else Status.UNDECIDED
