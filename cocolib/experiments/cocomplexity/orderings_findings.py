"""The findings of the chapter ``cocomplexity/orderings``."""

from cocolib.experiments.cocomplexity.shared.comparisons import all_lower, paired_differences, tally
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record


def _ordering(found: Verdict, firsts: list[str]) -> Status:
    paired = paired_differences(run := whole_record("orderings")).query("first in @firsts")
    draws = run.table.query("balanced").replicate.nunique()
    found["Comparisons with default networks"] = tally(paired.finding[~paired.balanced])
    label = f"With balanced networks, in {draws} replicates (no part of the verdict)"
    found[label] = tally(paired.finding[paired.balanced])
    return all_lower(paired.finding[~paired.balanced])


@claim(
    "cnn-below-mlp",
    title="Table 1",
    says="the CNN is more invariant than the MLP in every case",
    expected="not reproduced",
    story="invariance",
    headline=("A convolutional network always measures as more invariant than a plain one"),
)
def judge_cnn_below_mlp(found: Verdict) -> Status:
    return _ordering(found, firsts=["cnn"])


@claim(
    "equivariant-below-cnn",
    title="Table 1",
    says="the equivariant networks are more invariant still",
    expected="mixed",
)
def judge_equivariant_below_cnn(found: Verdict) -> Status:
    return _ordering(found, firsts=["se-cnn", "re-cnn"])
