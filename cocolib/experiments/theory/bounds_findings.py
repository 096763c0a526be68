"""The paper's bounds on the gap, as claims: Theorems 1 to 4 and 7, and their remarks."""

from cocolib.experiments.theory.shared.judging import ExactTests
from cocolib.workflow.report.claims import Claim
from cocolib.workflow.report.verdicts import Status

THEOREM_1 = Claim(
    "theorem-1",
    title="Theorem 1",
    says="Rademacher complexity bounds the gap",
    expected="holds",
    story="invariance",
    headline="The classical bound, by Rademacher complexity, limits the gap",
    rule=ExactTests(tests=["theorem-1"]),
)


THEOREM_2 = Claim(
    "theorem-2",
    title="Theorem 2",
    says="adding the generators' complexity covers every generator at once",
    expected="holds (proof repaired)",
    rule=ExactTests(tests=["theorem-2"], note_if_upheld="proof repaired"),
)


REMARK_1 = Claim(
    "remark-1",
    title="Remark 1",
    says="a bound needs the generators' complexity",
    expected="holds (only if the generator may depend on the sample)",
    rule=ExactTests(
        tests=["fixed-generator-gap"],
        note_if_upheld="only if the generator may depend on the sample",
        note_if_refuted="even for a fixed generator",
        status_if_refuted=Status.HOLDS,
    ),
)


THEOREM_3 = Claim(
    "theorem-3",
    title="Theorem 3",
    says="co-complexity bounds the gap",
    expected="false (when read uniformly)",
    story="invariance",
    headline="Co-complexity limits the gap, for all classifiers at once",
    rule=ExactTests(
        tests=["theorem-3"],
        repairs=[
            "theorem-3-repaired",
            "theorem-3-repaired-by-co-complexity",
            "theorem-3-one-pair",
            "product-within-co-complexity",
        ],
        note_if_refuted="when read uniformly",
    ),
)


REMARK_2 = Claim(
    "remark-2",
    title="Remark 2",
    says="co-complexity gives a tighter bound than Theorem 2",
    expected="false (the term is smaller, but is no bound)",
    rule=ExactTests(
        tests=["gap-within-co-complexity"],
        repairs=["gap-within-product"],
        note_if_refuted="the term is smaller, but is no bound",
    ),
)


COROLLARY_3_1 = Claim(
    "corollary-3-1",
    title="Corollary 3.1",
    says="co-complexity bounds the gap when classifiers and generators change places",
    expected="false (when read uniformly)",
    rule=ExactTests(
        tests=["corollary-3.1", "corollary-3.1-one-labelling"],
        repairs=["theorem-3-repaired"],
        note_if_refuted="when read uniformly",
    ),
)


THEOREM_4 = Claim(
    "theorem-4",
    title="Theorem 4",
    says="co-complexity bounds the gap from below",
    expected="false (when read uniformly)",
    rule=ExactTests(
        tests=["theorem-4"], repairs=["theorem-4-repaired"], note_if_refuted="when read uniformly"
    ),
)


REMARK_3 = Claim(
    "remark-3",
    title="Remark 3",
    says="co-complexity acts as a variance",
    expected="false (falls with Theorems 3 and 4)",
    rule=ExactTests(
        tests=["theorem-3", "theorem-4"], note_if_refuted="falls with Theorems 3 and 4"
    ),
)


EQUATION_23 = Claim(
    "equation-23",
    title="Equation 23",
    says="with one generator, correlated complexity bounds the gap",
    expected="false (when read uniformly)",
    rule=ExactTests(
        tests=["equation-23"], repairs=["theorem-1"], note_if_refuted="when read uniformly"
    ),
)


EQUATIONS_20_21 = Claim(
    "equations-20-21",
    title="Equations 20 and 21",
    says="matched complexity pairs two samples within orbits before it measures a space",
    expected="holds (computed, given a rule for ties)",
    rule=ExactTests(tests=["matched-range"], note_if_upheld="computed, given a rule for ties"),
)


THEOREM_7 = Claim(
    "theorem-7",
    title="Theorem 7",
    says="the matched complexity bounds the gap",
    expected="false (when read uniformly)",
    rule=ExactTests(
        tests=["theorem-7"], repairs=["theorem-1"], note_if_refuted="when read uniformly"
    ),
)
