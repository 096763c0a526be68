"""The table and the claims of the chapter ``certificates/compression``."""

import pandas as pd
from scipy import stats

from cocolib.experiments.certificates.compression import BROKEN, SOUND
from cocolib.experiments.certificates.shared.trials import RARE, with_intervals
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, holds, whole_record
from cocolib.workflow.results.records import Run


def failures(run: Run) -> pd.DataFrame:
    """For each case, the share of trials that fail, with the mean bound and the mean true error."""
    rows = with_intervals(run.table)
    rows["breaks_a_rule"] = rows.case.isin(list(BROKEN))
    settings = ["case", "breaks_a_rule", "delta", "n", "dimension", "trials"]
    return rows[[*settings, "failed", "value", "low", "high", "bound", "error"]]


def _cases(found: Verdict, names: list[str]) -> pd.DataFrame:
    rows = whole_record("compression").table.set_index("case").loc[names]
    found["Share of trials that may fail, δ"] = f"{rows.delta.iloc[0]:.0%}"
    for row in rows.itertuples():
        found[f"Trials that fail with {row.Index}"] = f"{row.failed} of {row.trials}"
    return rows


@claim(
    "certificate-covers",
    title="Ours",
    says="picking's certificate fails no more often than δ",
    expected="holds",
)
def judge_certificate_covers(found: Verdict) -> Status:
    """Whether each case that keeps the rules fails in at most a share δ of its trials."""
    rows = _cases(found, list(SOUND))
    return holds(int((rows.rate <= rows.delta).all()))


@claim(
    "rules-matter",
    title="Ours",
    says="with any one of four rules broken, picking's certificate fails more often than δ",
    expected="mixed",
)
def judge_rules_matter(found: Verdict) -> Status:
    """How many of the broken rules fail far more often than a valid bound could."""
    rows = _cases(found, list(BROKEN))
    chances = stats.binom.sf(rows.failed - 1, rows.trials, rows.delta)
    return holds(int((chances < RARE).sum()), len(rows))
