"""The findings of the chapter ``normbounds/steps``."""

import numpy as np
import pandas as pd

from cocolib.experiments.normbounds.shared.summaries import labelled, setting
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record
from cocolib.workflow.results.records import Run


def batch_effects(run: Run) -> pd.DataFrame:
    """ρ at the largest batch over ρ at the least, at equal epochs and at equal steps."""
    rows, sizes = trained.finals(run), run.parameters["batch_size"]
    rho = rows.pivot_table("rho", ["random_labels", "decay"], ["batch_size", "epochs"])
    largest_batch, base = rho[max(sizes)], rho[min(sizes)].iloc[:, 0]
    ratios = {"equal epochs": largest_batch.iloc[:, 0], "equal steps": largest_batch.iloc[:, -1]}
    return pd.DataFrame(ratios).div(base, axis=0)


@claim(
    "steps-explain-batch",
    title="Ours",
    says="the effect of the batch on ρ is one of the number of steps",
    expected="mixed at this size",
)
def judge_steps_explain_batch(found: Verdict) -> Status:
    ratios = batch_effects(whole_record("steps"))
    for (share, decay), pair in ratios.iterrows():
        label = f"ρ at batch size 128 divided by ρ at 32, {setting(share, decay)}"
        found[label] = labelled(pair, ".2f", "at {}")
    epochs, steps = np.log(ratios).abs().T.to_numpy()
    return verdicts.holds(int((steps < epochs / 3).sum()), len(ratios))
