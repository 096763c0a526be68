"""The verdicts on Table 1's orderings: the chapter ``cocomplexity/orderings``.

The rule is in the docstring of ``orderings.py``.
"""

from cocolib.experiments.cocomplexity.shared import comparisons, words
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record


def _judge_ordering(found: Verdict, more_invariant: list[str]) -> Status:
    """Judge the pairs whose ``first`` network, which the paper calls more invariant, is listed."""
    run = whole_record("orderings")
    differences = comparisons.paired_differences(run)
    differences = differences[differences["first"].isin(more_invariant)]
    default_findings = differences.query("not balanced").finding
    balanced_findings = differences.query("balanced").finding
    replicates = run.table.query("balanced").replicate.nunique()
    found["Comparisons with default networks"] = words.tally(default_findings)
    label = f"With balanced networks, in {replicates} replicates (no part of the verdict)"
    found[label] = words.tally(balanced_findings)
    return comparisons.judge_all_lower(default_findings)


@claim(
    "cnn-below-mlp",
    title="Table 1",
    says="the CNN is more invariant than the MLP in every case",
    expected="not reproduced",
    story="invariance",
    headline="A convolutional network always measures as more invariant than a plain one",
)
def judge_cnn_below_mlp(found: Verdict) -> Status:
    """The CNN must be below the MLP under each of the four transforms."""
    return _judge_ordering(found, ["cnn"])


@claim(
    "equivariant-below-cnn",
    title="Table 1",
    says="the equivariant networks are more invariant still",
    expected="mixed",
)
def judge_equivariant_below_cnn(found: Verdict) -> Status:
    """Each equivariant network must be below the CNN, under each transform that it has."""
    return _judge_ordering(found, ["se-cnn", "re-cnn"])
