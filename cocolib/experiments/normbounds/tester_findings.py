"""The findings of the chapter ``normbounds/tester``."""

from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record

CLAIMED = {
    "neurips": "Galanti et al., NeurIPS",
    "arxiv": "Galanti et al., arXiv v1",
    "golowich": "Golowich et al.",
    "ours": "Theorem H",
}


@claim(
    "others-survive",
    title="Ours",
    says="no network exceeds the preprint's bound, Golowich et al.'s or ours",
    expected="holds",
)
def judge_others_survive(found: Verdict) -> Status:
    rows, refuted = whole_record("tester").table, []
    for column, name in CLAIMED.items():
        covered = rows.dropna(subset=column)
        refuted.append(int((covered.low > covered[column]).sum()))
        found[f"Settings in which a network exceeds {name}"] = f"{refuted[-1]} of {len(covered)}"
    return verdicts.holds(not any(refuted[1:]))
