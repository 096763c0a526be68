"""The findings of the chapter ``cocomplexity/architectures``."""

from cocolib.models import ARCHITECTURES
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.verdicts import Status, Verdict

TABLE_4 = {"mlp": "15.8", "cnn": "16.1", "se-cnn": "15.9", "re-cnn": "16"}
"""Thousands of parameters, to the digits printed: Table 4 of "Co-complexity"."""
PUBLISHED = {"table-4": TABLE_4}


@claim(
    "table-4",
    title="Table 4",
    says="the four networks have about 16,000 parameters",
    expected="reproduced (a matching architecture exists)",
)
def judge_table_4(found: Verdict) -> Status:
    printed = TABLE_4
    counts = {a: sum(p.numel() for p in ARCHITECTURES[a]().parameters()) for a in printed}
    same = [f"{counts[a] / 1000:.{len(k.partition('.')[2])}f}" == k for a, k in printed.items()]
    found.values = {NAMES[name]: f"{count:,} parameters" for name, count in counts.items()}
    found.qualifier = "a matching architecture exists"  # our choices were made to match the counts
    return verdicts.reproduced(sum(same), len(same))
