"""Where the printed norm bound fails: its three statements, its pixels and its margin error."""

import math

import pandas as pd

from cocolib.experiments.normbounds.shared.judging import largest
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, span, whole_record
from cocolib.workflow.results.records import Run

_PERCENTILES = range(0, 101, 5)  # of the margins, which a record of training keeps


def pixels(run: Run) -> pd.DataFrame:
    """The rows of the unit `Pixels`, under ``unit`` and ``standardised``."""
    return run.table.query("kind == 'Pixels'").set_index("pixels")


def complexities(run: Run) -> pd.DataFrame:
    """The Rademacher complexity at ρ = 1 on pixels in [0, 1]: both bounds, and what is attained."""
    row = pixels(run).loc["unit"]
    setting = {"dataset": row.dataset, "images": int(row.images)}
    estimate = row[["value", "stderr", "low", "high"]].to_dict()
    return pd.DataFrame(
        [
            setting | {"quantity": "printed", "value": row.printed},
            setting | {"quantity": "attained", **estimate},
            setting | {"quantity": "repaired", "value": row.repaired},
        ]
    )


def data_terms(run: Run) -> pd.DataFrame:
    """One row: the data term D over m at both scales, and the factor that this puts in a bound."""
    unit = pixels(run).loc["unit"]
    standardised = pixels(run).loc["standardised"]
    row = {
        "dataset": unit.dataset,
        "images": int(unit.images),
        "unit": unit.energy,
        "standardised": standardised.energy,
        "factor": math.sqrt(standardised.energy / unit.energy),
    }
    return pd.DataFrame([row])


def memoriser(run: Run) -> pd.DataFrame:
    """One row: the norm and margins of the classifier of coin flips, and both bounds on its gap."""
    rows = run.table.query("kind == 'Memoriser'")
    columns = ["examples", "rho", "least_margin", "margin_error", "printed", "repaired"]
    return rows[columns].astype({"examples": int}).reset_index(drop=True)


def margin_errors(training: Run) -> pd.DataFrame:
    """For each share of random labels in a record of training, the margin error against γ.

    Each ``gamma`` is a percentile of the training margins, averaged over the seeds.
    """
    means = training.table.groupby("random_labels").mean(numeric_only=True)
    rows = []
    for share, mean in means.iterrows():
        for percent in _PERCENTILES:
            gamma = mean[f"margin_{percent}"]
            rows.append({"random_labels": share, "gamma": gamma, "margin_error": percent / 100})
    return pd.DataFrame(rows)


def margin_lemma(m: int, constant: float, delta: float = 1e-3) -> float:
    """The right side of the margin lemma, on the space that is 1.001 γ sure of any subset.

    Of m examples, N₊ and N₋ have the flips (+, −) and (−, +). The complexity is at most 1.001 γ / m
    times the mean of the larger, which is m/4 + E|N₊ − N₋| / 2.
    """
    commoner_share = 1 / 4 + math.comb(2 * m, m) / 4**m / 2
    confidence = 3 * math.sqrt(math.log(2 / delta) / (2 * m))
    return constant * 1.001 * commoner_share + confidence


@claim(
    "data-term",
    title="Section 3",
    says="the data term is at most m",
    expected="false (for the pixels that the network sees)",
)
def judge_data_term(found: Verdict) -> Status:
    """Holds if the data term is at most m on the standardised pixels, which the network sees."""
    row = data_terms(whole_record("audit")).iloc[0]
    found["Data term over the sample size m, on pixels in [0, 1]"] = f"{row.unit:.3f}"
    found["On the standardised pixels that the network sees"] = f"{row.standardised:.3f}"
    found["Factor missing from the bound's main term"] = f"{row.factor:.2f}"
    found.qualifier = "for the pixels that the network sees"
    return verdicts.holds(row.standardised <= 1)


@claim(
    "margin-error",
    title="Section 4",
    says="the training error may stand in for the margin error",
    expected="false",
)
def judge_margin_error(found: Verdict) -> Status:
    """Holds if none of Figure 2's networks has a margin error `CLOSE` above its training error."""
    _, rows = largest("noise")
    found["Training error of Figure 2's networks"] = span(rows.train_error)
    found["Their margin error at γ = 1"] = span(rows.margin_error)
    return verdicts.holds((rows.margin_error - rows.train_error <= CLOSE).all())


@claim(
    "rademacher-bound",
    title="Galanti et al., Proposition 3.1",
    says="the bound on Rademacher complexity",
    expected="false",
)
def judge_rademacher_bound(found: Verdict) -> Status:
    """False if the printed bound is below the 95% interval of the attained complexity."""
    row = pixels(whole_record("audit")).loc["unit"]
    found[f"Complexity allowed at norm 1, on {row.images:,.0f} digits"] = f"{row.printed:.3f}"
    found["Attained by a real network"] = f"{row.value:.3f}"
    found["Allowed by our repair"] = f"{row.repaired:.3f}"
    return Status.FALSE if row.low > row.printed else Status.UNDECIDED


@claim(
    "margin-lemma",
    title="Galanti et al., Lemma 2.2",
    says="2√2/γ times the complexity bounds the gap",
    expected="false",
)
def judge_margin_lemma(found: Verdict) -> Status:
    """False if the lemma allows less than the gap of the space in `margin_lemma`."""
    allowed = margin_lemma(1000, math.sqrt(8))
    gap = 0.999  # a sample of a thousand covers at most a thousandth of a million points
    found["Gap of our counterexample, on every sample of 1,000"] = f"at least {gap}"
    found["Allowed by the lemma"] = f"{allowed:.3f}"
    found["Allowed with 4 in place of 2√2"] = f"{margin_lemma(1000, 4):.3f}"
    return verdicts.holds(gap <= allowed)


@claim(
    "norm-bound",
    title="Galanti et al., Theorem 3.2",
    says="the bound on the error, in general and for convolutions",
    expected="false (in general; on MNIST it is unproved)",
    story="norms",
    headline="The norm of the weights bounds the error, by the printed formula",
)
def judge_norm_bound(found: Verdict) -> Status:
    """False if the memoriser's margin error plus printed gap is below its true error of 1/2."""
    row = memoriser(whole_record("audit")).iloc[0]
    total = row.margin_error + row.printed
    found[f"True error of a classifier that memorises {row.examples:,.0f} coin flips"] = "0.50"
    found["The most that the printed bound allows it"] = f"{total:.2f}"
    found.qualifier = "in general; on MNIST it is unproved"
    return Status.FALSE if total < 0.5 else Status.UNDECIDED
