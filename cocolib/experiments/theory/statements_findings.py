"""The counts of the search for counterexamples, and the words for each statement."""

import pandas as pd

from cocolib.workflow.results.records import Run

TITLES = {
    "theorem-1": "Theorem 1",
    "theorem-2": "Theorem 2",
    "theorem-3": "Theorem 3",
    "theorem-3-repaired": "Theorem B, for the gap",
    "theorem-3-repaired-by-co-complexity": "Theorem C's bound on the gap",
    "corollary-3.1": "Corollary 3.1",
    "theorem-4": "Theorem 4",
    "theorem-4-repaired": "Theorem B, for the reverse gap",
    "corollary-5.1": "Corollary 5.1",
    "equation-23": "Equation 23",
    "theorem-6": "Theorem 6",
    "theorem-6-repaired": "Theorem F",
    "theorem-7": "Theorem 7",
    "rademacher-range": "Range of Rademacher complexity",
    "correlated-range": "Range of correlated complexity",
    "co-complexity-is-correlated-product": "Co-complexity is the products' correlated complexity",
    "generators-are-invariant": "Generators have invariance co-complexity 0",
    "invariance-range": "Range of invariance co-complexity",
    "dissociation-range": "Range of dissociation",
    "anchored-range": "Range of anchored dissociation",
    "matched-range": "Range of the matched complexity",
    "smooth": "Every space is smooth",
    "p1": "P1: symmetry",
    "p2": "P2: at least as rich as either",
    "p3": "P3: no richer than both",
    "mutual-range": "Range of mutual co-complexity",
    "self-information": "Remark 4: a space shares all",
    "gap-within-product": "Mean gap ≤ the products' complexity",
    "product-within-co-complexity": "Theorem C's bound on the products' complexity",
    "gap-within-co-complexity": "Mean gap ≤ co-complexity",
    "fixed-generator-gap": "Mean gap ≤ Rademacher complexity, for one generator",
    "theorem-3-one-pair": "Theorem 3, for one classifier and one generator",
    "corollary-3.1-one-labelling": "Corollary 3.1, one classifier",
    "theorem-5": "Theorem 5",
    "independence-is-trivial": "Proposition D",
    "corollary-5.1-one-generator": "Corollary 5.1, for one generator",
    "lemma-1": "Lemma 1",
    "lemma-1-without-smoothness": "Lemma E",
    "more-invariances-raise-alpha": "Remark 5: merging raises α",
    "training-error": "Remark 6: training error",
    "proposition-1": "Proposition 1",
    "proposition-1-for-equation-6": "Proposition 1 for equation 6",
    "twist-keeps-dissociation": "A twist keeps dissociation",
}
"""What each statement of `cocolib.exact` is called in the book."""


def failures(run: Run) -> pd.DataFrame:
    """For each statement, how many of its tests ``failed``, and how many were ``tested``."""
    counts = run.table.groupby("statement", sort=False)[["failed", "tested"]].sum()
    return counts.reset_index()
