"""The rules that judge the norm bound itself."""

import math

import pandas as pd

from cocolib.generalization.normbound.capacity import Capacity
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.tables import published
from cocolib.workflow.report.training import largest
from cocolib.workflow.report.verdicts import (
    CLOSE,
    NotRun,
    Status,
    Verdict,
    rule,
    span,
    whole_record,
)

CLAIMED = {
    "neurips": "Galanti et al., NeurIPS",
    "arxiv": "Galanti et al., arXiv v1",
    "golowich": "Golowich et al.",
    "ours": "Theorem H",
}


def _pixels() -> pd.DataFrame:
    return whole_record("audit").table.query("kind == 'Pixels'").set_index("pixels")


@rule("constant")
def _constant(found: Verdict) -> Status:
    ours = 8**0.5 * Capacity(1, 10, (4, 4, 4), 4**3).rademacher_printed(1)
    printed = published()["norm-bound"]["constant"]
    found["The constant in the text"], found["By the report's own formula"] = printed, f"{ours:.1f}"
    found.qualifier = "" if round(ours) == printed else "a slip in the text"
    return verdicts.holds(round(ours) == printed)


@rule("data-term")
def _data_term(found: Verdict) -> Status:
    unit, seen = _pixels().energy[["unit", "standardised"]]
    found["Data term over the sample size m, on pixels in [0, 1]"] = f"{unit:.3f}"
    found["On the standardised pixels that the network sees"] = f"{seen:.3f}"
    found["Factor missing from the bound's main term"] = f"{(seen / unit) ** 0.5:.2f}"
    found.qualifier = "for the pixels that the network sees"
    return verdicts.holds(seen <= 1)


@rule("margin-error")
def _margin_error(found: Verdict) -> Status:
    rows = largest("noise")[1]
    found["Training error of Figure 2's networks"] = span(rows.train_error)
    found["Their margin error at γ = 1"] = span(rows.margin_error)
    return verdicts.holds((rows.margin_error - rows.train_error <= CLOSE).all())


@rule("rademacher-bound")
def _rademacher_bound(found: Verdict) -> Status:
    row = _pixels().loc["unit"]
    found[f"Complexity allowed at norm 1, on {row.images:,.0f} digits"] = f"{row.printed:.3f}"
    found["Attained by a real network"] = f"{row.value:.3f}"
    found["Allowed by our repair"] = f"{row.repaired:.3f}"
    return Status.FALSE if row.low > row.printed else Status.UNDECIDED


@rule("norm-bound")
def _norm_bound(found: Verdict) -> Status:
    row = whole_record("audit").table.query("kind == 'Memoriser'").iloc[0]
    total = row.margin_error + row.printed
    found[f"True error of a classifier that memorises {row.examples:,.0f} coin flips"] = "0.50"
    found["The most that the printed bound allows it"] = f"{total:.2f}"
    found.qualifier = "in general; on MNIST it is unproved"
    return Status.FALSE if total < 0.5 else Status.UNDECIDED


def margin_lemma(m: int, constant: float, delta: float = 1e-3) -> float:
    """The right side of the margin lemma, on the space that is 1.001 γ sure of any subset.

    Of m examples, N₊ and N₋ have the flips (+, −) and (−, +). The complexity is at most 1.001 γ / m
    times the mean of the larger, which is m/4 + E|N₊ − N₋| / 2.
    """
    share = 1 / 4 + math.comb(2 * m, m) / 4**m / 2
    return constant * 1.001 * share + 3 * math.sqrt(math.log(2 / delta) / (2 * m))


@rule("margin-lemma")
def _margin_lemma(found: Verdict) -> Status:
    allowed, gap = margin_lemma(1000, 8**0.5), 0.999  # on a million points
    found["Gap of our counterexample, on every sample of 1,000"] = f"at least {gap}"
    found["Allowed by the lemma"] = f"{allowed:.3f}"
    found["Allowed with 4 in place of 2√2"] = f"{margin_lemma(1000, 4):.3f}"
    return verdicts.holds(gap <= allowed)


@rule("others-survive")
def _others_survive(found: Verdict) -> Status:
    rows, refuted = whole_record("tester").table, []
    for column, name in CLAIMED.items():
        covered = rows.dropna(subset=column)
        refuted.append(int((covered.low > covered[column]).sum()))
        found[f"Settings in which a network exceeds {name}"] = f"{refuted[-1]} of {len(covered)}"
    return verdicts.holds(not any(refuted[1:]))


@rule("photograph-counterexample")
def _photograph_counterexample(found: Verdict) -> Status:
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


@rule("trained-counterexample")
def _trained_counterexample(found: Verdict) -> Status:
    rows = whole_record("counterexample").table.query("kind == 'Fit'")
    worst = (rows.margin_error + rows.printed_gap).groupby(rows.side).max()
    seeds = "1 seed" if rows.seed.nunique() == 1 else f"{rows.seed.nunique()} seeds"
    found["True error, as the labels are coin flips"] = "0.50"
    for side, value in worst.items():
        found[f"Printed bound on it, for images of {side} × {side}"] = f"{value:.2f}"
    found.qualifier = "on large images of noise"
    found["Size"] = f"{rows.examples.max():,} images, {rows.epochs.max():.0f} epochs, {seeds}"
    return Status.FALSE if worst.min() < 0.5 else Status.UNDECIDED
