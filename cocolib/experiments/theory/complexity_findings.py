"""The paper's definition of co-complexity and its properties P1 to P4, as claims."""

from cocolib.experiments.theory.shared.judging import ExactTests
from cocolib.workflow.report.claims import Claim
from cocolib.workflow.report.verdicts import Status

EQUATION_1 = Claim(
    "equation-1",
    title="Equation 1",
    says="Rademacher complexity measures how well a space can match coin flips",
    expected="holds (computed)",
    rule=ExactTests(tests=["rademacher-range"], note_if_upheld="computed"),
)


EQUATION_2 = Claim(
    "equation-2",
    title="Equation 2",
    says="correlated complexity, measured on pairs of points, is at most Rademacher complexity",
    expected="holds (proof repaired)",
    rule=ExactTests(tests=["correlated-range"], note_if_upheld="proof repaired"),
)


EQUATION_3 = Claim(
    "equation-3",
    title="Equation 3",
    says="co-complexity is the correlated complexity of the patterns of mistakes",
    expected="holds (computed)",
    rule=ExactTests(tests=["co-complexity-is-correlated-product"], note_if_upheld="computed"),
)


P1 = Claim(
    "p1",
    title="P1",
    says="co-complexity is symmetric",
    expected="holds",
    rule=ExactTests(tests=["p1"]),
)


P2 = Claim(
    "p2",
    title="P2",
    says="co-complexity is at least each space's correlated complexity",
    expected="holds",
    rule=ExactTests(tests=["p2"]),
)


P3 = Claim(
    "p3",
    title="P3",
    says="co-complexity is at most the sum of the two correlated complexities",
    expected="holds (proof repaired)",
    rule=ExactTests(tests=["p3"], note_if_upheld="proof repaired"),
)


LEMMA_2 = Claim(
    "lemma-2",
    title="Lemma 2",
    says="properties P1 to P3 hold, and correlated complexity is at most Rademacher complexity",
    expected="holds (proof repaired)",
    rule=ExactTests(tests=["p1", "p2", "p3", "correlated-range"], note_if_upheld="proof repaired"),
)


P4 = Claim(
    "p4",
    title="P4",
    says="co-complexity behaves like a joint entropy",
    expected="mixed (an analogy in part)",
    rule=ExactTests(
        tests=["self-information"],
        repairs=["mutual-range"],
        note_if_refuted="an analogy in part",
        status_if_refuted=Status.MIXED,
    ),
)
