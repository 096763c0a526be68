"""The paper's measures of invariance and dissociation, equations 4 to 9, as claims."""

from cocolib.experiments.theory.shared.judging import ExactTests
from cocolib.workflow.report.claims import Claim
from cocolib.workflow.report.verdicts import Status

EQUATIONS_4_5 = Claim(
    "equations-4-5",
    title="Equations 4 and 5",
    says="transforms that keep every label group the points into extended sets, or orbits",
    expected="holds (computed)",
    rule=ExactTests(tests=["generators-are-invariant"], note_if_upheld="computed"),
)


EQUATION_6 = Claim(
    "equation-6",
    title="Equation 6",
    says="invariance co-complexity measures how often a space can split a pair within an orbit",
    expected="holds (computed)",
    rule=ExactTests(tests=["invariance-range"], note_if_upheld="computed"),
)


EQUATION_7 = Claim(
    "equation-7",
    title="Equation 7",
    says="dissociation measures how well a space can match coin flips on pairs across orbits",
    expected="holds (computed)",
    rule=ExactTests(tests=["dissociation-range"], note_if_upheld="computed"),
)


EQUATION_8 = Claim(
    "equation-8",
    title="Equation 8",
    says="anchored dissociation measures a space's freedom on pairs that share their first point",
    expected="holds (computed)",
    rule=ExactTests(tests=["anchored-range"], note_if_upheld="computed"),
)


EQUATION_9 = Claim(
    "equation-9",
    title="Equation 9",
    says="co-complexity lies between its values within and across orbits (Rademacher smoothness)",
    expected="mixed (an assumption that can fail)",
    rule=ExactTests(
        tests=["smooth"],
        note_if_refuted="an assumption that can fail",
        status_if_refuted=Status.MIXED,
    ),
)
