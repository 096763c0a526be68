"""The findings of the chapter ``cocomplexity/theorem6``."""

from cocolib.experiments.cocomplexity.dissociation_findings import tables_2_and_3
from cocolib.experiments.cocomplexity.invariance_findings import table_1
from cocolib.experiments.cocomplexity.shared.comparisons import spreads
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, span, whole_record


@claim(
    "invariance-decides",
    title="Section 4.2",
    says="invariance is what separates the architectures in Theorem 6's formula",
    expected="mixed",
)
def judge_invariance_decides(found: Verdict) -> Status:
    inside = spreads(table_1(whole_record("invariance")), "transform").spread
    outside = spreads(tables_2_and_3(whole_record("dissociation")), "anchored").spread
    most = outside.groupby("dataset").sum().max()
    found["Range of invariance over the architectures, by data set and transform"] = span(inside)
    found["The ranges of the two dissociation terms, added"] = f"at most {most:.3f}"
    found["Settings in which invariance varies more"] = f"{(inside > most).sum()} of {len(inside)}"
    return verdicts.reproduced(int((inside > most).sum()), len(inside))
