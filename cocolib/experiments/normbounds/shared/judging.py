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
GUESSING = 0.9
"""The error of guessing among ten digits. A bound above it is vacuous."""

_EVERY_RUN = "seed >= 0"  # a query that all runs match


def _lacks(run: Run, needs: str) -> bool:
    """Whether any of the runs that the record lacks matches the query `needs`."""
    return bool(run.missing) and not pd.DataFrame(run.missing).query(needs).empty


def largest(experiment: str, needs: str = _EVERY_RUN) -> tuple[Run, pd.DataFrame]:
    """The largest record that lacks none of the runs that a query `needs`, and those runs."""
    paper = records.load(experiment, paper=True)
    if paper is None or _lacks(paper, needs):
        run = whole_record(experiment)
    else:
        run = verdicts.relied_on(paper, "paper")
    return run, trained.finals(run).query(needs)


def published_size(experiment: str) -> Run:
    """An experiment's record at the published size, which may be incomplete."""
    run = records.load(experiment, paper=True)
    if run is None:
        raise verdicts.NotRun(f"`{experiment}` has no record at the published size.")
    return verdicts.relied_on(run, "paper")


def judge_values(found: Verdict, experiment: str, columns: list[str]) -> Status:
    """Judge whether the final values in these columns are all `WITHIN` the published ones.

    `trained.finals` adds the columns ``published_NAME``, from the table `published.RUNS`.
    """
    run = published_size(experiment)
    rows = trained.finals(run)
    ratios = pd.concat([rows[name] / rows[f"published_{name}"] for name in columns]).dropna()
    near = int(((ratios - 1).abs() <= WITHIN).sum())
    found[f"Values within {WITHIN:.0%} of the published ones"] = f"{near} of {len(ratios)}"
    found["Our value divided by the published one"] = span(ratios, ".2f")
    if run.missing:
        found.qualifier = f"{near} of {len(ratios)} values match; {len(run.missing)} runs missing"
    return verdicts.reproduced(near, len(ratios))


def norm_ratios(before: pd.Series, after: pd.Series) -> tuple[float, float]:
    """The factors by which two runs differ: in the three convolutions together, and in the head."""
    layers = list(summaries.NORMS)
    ratios = after[layers] / before[layers]
    return ratios.drop("norm_4").prod(), ratios["norm_4"]
