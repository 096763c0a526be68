"""The findings of the chapter ``certificates/compression``."""

import pandas as pd
from scipy import stats

from cocolib.experiments.certificates.compression import BROKEN, SOUND
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, holds, whole_record

_RARE = 1e-3


def _cases(found: Verdict, names: list[str]) -> pd.DataFrame:
    rows = whole_record("compression").table.set_index("case").loc[names]
    found["Share of trials that may fail, δ"] = f"{rows.delta.iloc[0]:.0%}"
    for row in rows.itertuples():
        found[f"Trials that fail with {row.Index}"] = f"{row.failed} of {row.trials}"
    return rows


@claim(
    "certificate-covers",
    title="Ours",
    says="the certificate fails no more often than δ",
    expected="holds",
    story="certificates",
    headline="The certificate fails no more often than it promises",
)
def judge_certificate_covers(found: Verdict) -> Status:
    rows = _cases(found, list(SOUND))
    return holds(int((rows.rate <= rows.delta).all()))


@claim(
    "rules-matter",
    title="Ours",
    says="with any one of four rules broken, the certificate fails more often than δ",
    expected="mixed",
)
def judge_rules_matter(found: Verdict) -> Status:
    rows = _cases(found, list(BROKEN))
    chances = stats.binom.sf(rows.failed - 1, rows.trials, rows.delta)
    return holds(int((chances < _RARE).sum()), len(rows))
