"""The findings of the chapter ``normbounds/audit``."""

import math

import pandas as pd

from cocolib.experiments.normbounds.shared.judging import largest
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span, whole_record


def _pixels() -> pd.DataFrame:
    return whole_record("audit").table.query("kind == 'Pixels'").set_index("pixels")


def margin_lemma(m: int, constant: float, delta: float = 1e-3) -> float:
    """The right side of the margin lemma, on the space that is 1.001 γ sure of any subset.

    Of m examples, N₊ and N₋ have the flips (+, −) and (−, +). The complexity is at most 1.001 γ / m
    times the mean of the larger, which is m/4 + E|N₊ − N₋| / 2.
    """
    share = 1 / 4 + math.comb(2 * m, m) / 4**m / 2
    return constant * 1.001 * share + 3 * math.sqrt(math.log(2 / delta) / (2 * m))


@claim(
    "data-term",
    title="Section 3",
    says="the data term is at most m",
    expected="false (for the pixels that the network sees)",
)
def judge_data_term(found: Verdict) -> Status:
    unit, seen = _pixels().energy[["unit", "standardised"]]
    found["Data term over the sample size m, on pixels in [0, 1]"] = f"{unit:.3f}"
    found["On the standardised pixels that the network sees"] = f"{seen:.3f}"
    found["Factor missing from the bound's main term"] = f"{(seen / unit) ** 0.5:.2f}"
    found.qualifier = "for the pixels that the network sees"
    return verdicts.holds(seen <= 1)


@claim(
    "margin-error",
    title="Section 4",
    says="the training error may stand in for the margin error",
    expected="false",
)
def judge_margin_error(found: Verdict) -> Status:
    rows = largest("noise")[1]
    found["Training error of Figure 2's networks"] = span(rows.train_error)
    found["Their margin error at γ = 1"] = span(rows.margin_error)
    return verdicts.holds((rows.margin_error - rows.train_error <= CLOSE).all())


@claim(
    "rademacher-bound",
    title="Section 3, NeurIPS Proposition 3.1",
    says="the bound on Rademacher complexity",
    expected="false",
)
def judge_rademacher_bound(found: Verdict) -> Status:
    row = _pixels().loc["unit"]
    found[f"Complexity allowed at norm 1, on {row.images:,.0f} digits"] = f"{row.printed:.3f}"
    found["Attained by a real network"] = f"{row.value:.3f}"
    found["Allowed by our repair"] = f"{row.repaired:.3f}"
    return Status.FALSE if row.low > row.printed else Status.UNDECIDED


@claim(
    "margin-lemma",
    title="Section 3, NeurIPS Lemma 2.2",
    says="2√2/γ times the complexity bounds the gap",
    expected="false",
)
def judge_margin_lemma(found: Verdict) -> Status:
    allowed, gap = margin_lemma(1000, 8**0.5), 0.999  # on a million points
    found["Gap of our counterexample, on every sample of 1,000"] = f"at least {gap}"
    found["Allowed by the lemma"] = f"{allowed:.3f}"
    found["Allowed with 4 in place of 2√2"] = f"{margin_lemma(1000, 4):.3f}"
    return verdicts.holds(gap <= allowed)


@claim(
    "norm-bound",
    title="Section 3, NeurIPS Theorem 3.2",
    says="the bound on the error, in general and for convolutions",
    expected="false (in general; on MNIST it is unproved)",
    story="norms",
    headline="The norm of the weights bounds the error, by the printed formula",
)
def judge_norm_bound(found: Verdict) -> Status:
    row = whole_record("audit").table.query("kind == 'Memoriser'").iloc[0]
    total = row.margin_error + row.printed
    found[f"True error of a classifier that memorises {row.examples:,.0f} coin flips"] = "0.50"
    found["The most that the printed bound allows it"] = f"{total:.2f}"
    found.qualifier = "in general; on MNIST it is unproved"
    return Status.FALSE if total < 0.5 else Status.UNDECIDED
