"""The findings of the chapter ``normbounds/tight``."""

import pandas as pd

from cocolib.experiments.normbounds.shared import tidy
from cocolib.experiments.normbounds.shared.judging import GUESSING, WITHIN, largest
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict
from cocolib.workflow.results.records import Run


def corrections(run: Run) -> pd.DataFrame:
    """The test error, and the bound after each correction in turn, as means over the seeds."""
    rows = trained.finals(run)
    sharper_gap = rows.apply(trained.sharper_gap, axis=1)
    values = {
        "test_error": rows.test_error,
        "plotted_gap": rows.plotted_gap,
        "published_gap": rows.published_gap,
        "published_bound": rows.margin_error + rows.published_gap,
        "repaired_bound": rows.margin_error + rows.repaired_gap,
        "sharper_bound": rows.margin_error + sharper_gap,
    }
    return pd.DataFrame(values).mean().rename_axis("quantity").reset_index(name="value")


def final_values(run: Run) -> pd.DataFrame:
    """The tidy table of the end of training. ``sharper_bound`` is the bound of Theorem H."""
    rows = trained.finals(run)
    rows["sharper_bound"] = rows.margin_error + rows.apply(trained.sharper_gap, axis=1)
    quantities = "rho", "plotted_gap", "margin_error", "sharper_bound", "test_error"
    return tidy.over_seeds(rows, quantities, ["width"])


@claim(
    "bound-of-1",
    title="Section 4",
    says="a decay of 0.003 gives a bound of around 1",
    expected="reproduced (vacuous)",
)
def judge_bound_of_1(found: Verdict) -> Status:
    """At the published size, the bound must be within 10% of the published one."""
    run, rows = largest("tight")
    row = rows.iloc[0]
    total = row.margin_error + trained.sharper_gap(row)
    found[f"The paper's bound, at width {row.width}"] = f"{row.plotted_gap:.2f}"
    found["Published"] = f"{row.published_plotted_gap:.2f}"
    found["With the margin error, the pixels that the network sees and Theorem H"] = f"{total:.0f}"
    if total > GUESSING:
        found.qualifier = "vacuous"
    near = abs(row.plotted_gap / row.published_plotted_gap - 1) <= WITHIN
    return Status.UNDECIDED if run.reduced else verdicts.reproduced(near)
