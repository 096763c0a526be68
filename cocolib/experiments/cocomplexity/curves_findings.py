"""The findings of the chapter ``cocomplexity/curves``."""

import pandas as pd

from cocolib.experiments.cocomplexity.shared.comparisons import (
    all_lower,
    compared,
    paired_differences,
    simultaneous_means,
    tally,
)
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run


def _over_replicates(found: Verdict, run: Run, findings: pd.Series) -> Status:
    if run.parameters["replicates"] == 1:  # it has no intervals, so nothing is lower or higher
        found.qualifier = "one draw of networks"
    else:
        found["Comparisons over replicates"] = tally(findings)
    return all_lower(findings)


@claim(
    "quarter-turn-dips",
    title="Figure 2",
    says="the RE-CNN's curve dips at quarter turns",
    expected="mixed at this size",
)
def judge_quarter_turn_dips(found: Verdict) -> Status:
    query = "not balanced and architecture == 're-cnn' and transform == 'rotation'"
    curves = (
        (run := whole_record("curves"))
        .table.query(query)
        .pivot_table("value", "replicate", "amount")
    )
    angles = curves.columns
    quarter = angles[angles % 90 == 0]
    dips = {(t,): curves[t] - curves[angles[abs(angles - t) == 15]].min(axis=1) for t in quarter}
    tested = simultaneous_means(dips, ["amount"])
    for angle in quarter:
        found[f"Its invariance co-complexity at {angle:g}°"] = f"{curves[angle].mean():.3f}"
    found["At the other angles"] = span(curves.drop(columns=quarter).mean())
    for dip in tested.dropna().itertuples():
        label = f"That at {dip.amount:g}° less the lower of its neighbours (corrected interval)"
        found[label] = f"{dip.value:+.3f} ({dip.low:+.3f} to {dip.high:+.3f})"
    return _over_replicates(found, run, tested.finding)


@claim(
    "equivariant-curves",
    title="Figure 2",
    says="the equivariant networks are low for most values of a transform",
    expected="undecided at this size",
)
def judge_equivariant_curves(found: Verdict) -> Status:
    paired = paired_differences(run := whole_record("curves")).query(
        "not balanced and second == 'cnn'"
    )
    for name, value in zip(compared(paired), paired.value, strict=True):
        found[f"{name}, mean over the amounts"] = f"{value:+.3f}"
    return _over_replicates(found, run, paired.finding)
