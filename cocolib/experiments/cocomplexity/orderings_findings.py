"""The verdicts on Table 1's orderings: the chapter ``cocomplexity/orderings``.

The rule is in the docstring of ``orderings.py``.
"""

from cocolib.experiments.cocomplexity.shared import comparisons, words
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record
from cocolib.workflow.results.records import DATA_NAMES


def _judge_ordering(found: Verdict, more_invariant: list[str]) -> Status:
    """Judge the pairs whose ``first`` network, which the paper calls more invariant, is listed."""
    run = whole_record("orderings")
    differences = comparisons.paired_differences(run)
    differences = differences[differences["first"].isin(more_invariant)]
    default = differences.query("not balanced")
    for dataset, rows in default.groupby("dataset"):
        found[f"Default networks on {DATA_NAMES[dataset]}"] = words.tally(rows.finding)
    for dataset, rows in differences.query("balanced").groupby("dataset"):
        label = f"Balanced networks on {DATA_NAMES[dataset]} (no part of the verdict)"
        found[label] = words.tally(rows.finding)
    return comparisons.judge_all_lower(default.finding)


@claim(
    "cnn-below-mlp",
    title="Table 1",
    says="the CNN is more invariant than the MLP in every case",
    expected="mixed",
    story="invariance",
    headline="A convolutional network always measures as more invariant than a plain one",
)
def judge_cnn_below_mlp(found: Verdict) -> Status:
    """The CNN must be below the MLP under each of the four transforms, on both data sets."""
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
