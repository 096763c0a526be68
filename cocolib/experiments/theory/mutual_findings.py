"""The paper's results on mutual co-complexity, as claims: Theorem 5 and its corollary."""

from cocolib.experiments.theory.shared.judging import ExactTests
from cocolib.workflow.report.claims import Claim
from cocolib.workflow.report.verdicts import Status

THEOREM_5 = Claim(
    "theorem-5",
    title="Theorem 5",
    says="independent generator spaces share at most the classifiers' complexity",
    expected="holds (with a new proof, but applies only in trivial cases)",
    rule=ExactTests(
        tests=["theorem-5", "independence-is-trivial"],
        if_passed="with a new proof, but applies only in trivial cases",
    ),
)


REMARK_4 = Claim(
    "remark-4",
    title="Remark 4",
    says="mutual co-complexity behaves like mutual information",
    expected="mixed (an analogy in part)",
    rule=ExactTests(
        tests=["self-information"],
        survives=["mutual-range"],
        if_failed="an analogy in part",
        failure=Status.MIXED,
    ),
)


COROLLARY_5_1 = Claim(
    "corollary-5-1",
    title="Corollary 5.1",
    says="mutual co-complexity may be taken off Theorem 2's bound",
    expected="false (when read uniformly over both spaces)",
    rule=ExactTests(
        tests=["corollary-5.1"],
        survives=["corollary-5.1-one-generator"],
        if_failed="when read uniformly over both spaces",
    ),
)
