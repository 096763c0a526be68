"""What the rules on the figures of "Rethought Generalization" share.

A claim is judged at the published size where the runs that it needs are recorded, and otherwise on
the reduced record. Values are held to the published ones only at the published size.
"""

import pandas as pd

from cocolib.experiments.normbounds.shared import summaries
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results import records
from cocolib.workflow.results.records import Run

WITHIN = 0.1
"""A bound or a norm is reproduced within this share. The paper's figures differ by 13%."""


def largest(experiment: str, needs: str = "seed >= 0") -> tuple[Run, pd.DataFrame]:
    """The largest record that lacks none of the runs that a query `needs`, and those runs."""
    run = records.load(experiment, paper=True)
    usable = run and not (run.missing and len(pd.DataFrame(run.missing).query(needs)))
    run = verdicts.relied_on(run, "paper") if run and usable else whole_record(experiment)
    return run, trained.finals(run).query(needs)


def published_size(experiment: str) -> Run:
    if not (run := records.load(experiment, paper=True)):
        raise verdicts.NotRun(f"`{experiment}` has no record at the published size.")
    return verdicts.relied_on(run, "paper")


def judge_values(found: Verdict, experiment: str, columns: list[str]) -> Status:
    rows = trained.finals(run := published_size(experiment))
    ratios = pd.concat([rows[name] / rows[f"published_{name}"] for name in columns]).dropna()
    near = int(((ratios - 1).abs() <= WITHIN).sum())
    found[f"Values within {WITHIN:.0%} of the published ones"] = f"{near} of {len(ratios)}"
    found["Our value divided by the published one"] = span(ratios, ".2f")
    found.qualifier = f"{len(run.missing)} more runs are not recorded" if run.missing else ""
    return verdicts.reproduced(near, len(ratios))


def norm_ratios(low: pd.Series, high: pd.Series) -> tuple[float, float]:
    """The factors by which the three convolutions together, and the last layer, differ."""
    ratio = high[list(summaries.NORMS)] / low[list(summaries.NORMS)]
    return ratio.iloc[:3].prod(), ratio.iloc[3]
