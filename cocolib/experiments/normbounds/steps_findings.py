"""The findings of the chapter ``normbounds/steps``."""

import numpy as np
import pandas as pd

from cocolib.experiments.normbounds.shared import tidy
from cocolib.experiments.normbounds.shared.summaries import labelled, setting
from cocolib.experiments.normbounds.steps import equal_step_epochs
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record
from cocolib.workflow.results.records import Run


def batch_effects(run: Run) -> pd.DataFrame:
    """ρ at the largest batch over ρ at the least, at equal epochs and at equal steps."""
    sizes = run.parameters["batch_size"]
    epochs = run.parameters["epochs"]
    more_epochs = equal_step_epochs(epochs, max(sizes), sizes)
    rows = trained.finals(run)
    rho = rows.pivot_table("rho", ["random_labels", "decay"], ["batch_size", "epochs"])
    least_batch = rho.get((min(sizes), epochs), np.nan)  # absent if all its runs diverged
    ratios = {
        "equal epochs": rho.get((max(sizes), epochs), np.nan) / least_batch,
        "equal steps": rho.get((max(sizes), more_epochs), np.nan) / least_batch,
    }
    return pd.DataFrame(ratios, index=rho.index)


def explained(ratios: pd.DataFrame) -> pd.Series:
    """For each setting of `batch_effects`, whether equal steps leave under a third of it."""
    effects = np.log(ratios).abs()
    return effects["equal steps"] < effects["equal epochs"] / 3


def final_rho(run: Run) -> pd.DataFrame:
    """The tidy table of the final ρ, with each run's number of steps."""
    rows = trained.finals(run)
    rows["steps"] = rows.epochs * np.ceil(rows.images / rows.batch_size).astype(int)
    return tidy.over_seeds(
        rows, ["rho"], ["random_labels", "decay", "batch_size", "epochs", "steps"]
    )


@claim(
    "steps-explain-batch",
    title="Ours",
    says="the effect of the batch on ρ is one of the number of steps",
    expected="mixed at this size",
)
def judge_steps_explain_batch(found: Verdict) -> Status:
    """In every setting, equal steps must leave under a third of the effect on log ρ."""
    ratios = batch_effects(whole_record("steps"))
    for (share, decay), pair in ratios.iterrows():
        label = f"ρ at batch size 128 divided by ρ at 32, {setting(share, decay)}"
        found[label] = labelled(pair, ".2f", "at {}")
    return verdicts.holds(int(explained(ratios).sum()), len(ratios))
