"""The findings of the chapter ``normbounds/counterexample``."""

from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import NotRun, Status, Verdict, span, whole_record


@claim(
    "photograph-counterexample",
    title="Ours",
    says="the printed bound holds at least on real photographs with their true labels",
    expected="false (once they are enlarged)",
)
def judge_photograph_counterexample(found: Verdict) -> Status:
    """False if, at some enlargement, the bound is below the true error with every seed."""
    rows = whole_record("counterexample").table.query("kind == 'Enlarged' and dataset == 'stl10'")
    if rows.empty:
        raise NotRun("The record of `counterexample` has no run on STL-10.")
    rows = rows.assign(promised=rows.margin_error + rows.printed_gap)
    found["True error, over the seeds"] = span(rows.true_error, ".2f")
    for side, promised in rows.groupby("side").promised:
        found[f"Printed bound on it, for images of {side} × {side}"] = span(promised, ".2f")
    found["Size"] = f"{rows.examples.max():,} photographs of STL-10, {rows.seed.nunique()} seeds"
    refuted = (rows.promised < rows.true_error).groupby(rows.enlargement).all()
    if not refuted.any():
        return Status.UNDECIDED
    found.qualifier = "" if refuted.get(1, False) else "once they are enlarged"
    found.any_size = True
    return Status.FALSE


@claim(
    "trained-counterexample",
    title="Ours",
    says=("the printed bound holds at least for trained networks of the report's design"),
    expected="false at this size (on large images of noise)",
)
def judge_trained_counterexample(found: Verdict) -> Status:
    rows = whole_record("counterexample").table.query("kind == 'Fit'")
    worst = (rows.margin_error + rows.printed_gap).groupby(rows.side).max()
    seeds = "1 seed" if rows.seed.nunique() == 1 else f"{rows.seed.nunique()} seeds"
    found["True error, as the labels are coin flips"] = "0.50"
    for side, value in worst.items():
        found[f"Printed bound on it, for images of {side} × {side}"] = f"{value:.2f}"
    found.qualifier = "on large images of noise"
    found["Size"] = f"{rows.examples.max():,} images, {rows.epochs.max():.0f} epochs, {seeds}"
    return Status.FALSE if worst.min() < 0.5 else Status.UNDECIDED
