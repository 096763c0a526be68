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
        note_if_upheld="with a new proof, but applies only in trivial cases",
    ),
)


REMARK_4 = Claim(
    "remark-4",
    title="Remark 4",
    says="mutual co-complexity behaves like mutual information",
    expected="mixed (an analogy in part)",
    rule=ExactTests(
        tests=["self-information"],
        repairs=["mutual-range"],
        note_if_refuted="an analogy in part",
        status_if_refuted=Status.MIXED,
    ),
)


COROLLARY_5_1 = Claim(
    "corollary-5-1",
    title="Corollary 5.1",
    says="mutual co-complexity may be taken off Theorem 2's bound",
    expected="false (when read uniformly over both spaces)",
    rule=ExactTests(
        tests=["corollary-5.1"],
        repairs=["corollary-5.1-one-generator"],
        note_if_refuted="when read uniformly over both spaces",
    ),
)
