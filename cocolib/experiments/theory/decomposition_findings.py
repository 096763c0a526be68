"""The paper's path from invariance to error, as claims: Lemma 1, Theorem 6 and Proposition 1."""

from cocolib.experiments.theory.shared.judging import ExactTests
from cocolib.workflow.report.claims import Claim
from cocolib.workflow.report.verdicts import Status

LEMMA_1 = Claim(
    "lemma-1",
    title="Lemma 1",
    says="co-complexity is at most a mixture of invariance and dissociation",
    expected="holds (proof repaired)",
    rule=ExactTests(
        tests=["lemma-1", "lemma-1-without-smoothness"], note_if_upheld="proof repaired"
    ),
)


REMARK_5 = Claim(
    "remark-5",
    title="Remark 5",
    says="the weight α grows with the invariances",
    expected="mixed (usual, but not always)",
    rule=ExactTests(
        tests=["more-invariances-raise-alpha"],
        note_if_refuted="usual, but not always",
        status_if_refuted=Status.MIXED,
    ),
)


THEOREM_6 = Claim(
    "theorem-6",
    title="Theorem 6",
    says="invariance and dissociation bound the best fit's error",
    expected="false",
    rule=ExactTests(tests=["theorem-6"], repairs=["theorem-6-repaired"]),
)


REMARK_6 = Claim(
    "remark-6",
    title="Remark 6",
    says="the first term of Theorem 6 bounds the training error",
    expected="false",
    rule=ExactTests(tests=["training-error"]),
)


PROPOSITION_1 = Claim(
    "proposition-1",
    title="Proposition 1",
    says="growth functions bound invariance and dissociation",
    expected="holds (for the signed invariance)",
    rule=ExactTests(tests=["proposition-1"], note_if_upheld="for the signed invariance"),
)


UNSIGNED_INVARIANCE = Claim(
    "unsigned-invariance",
    title="Beyond Proposition 1",
    says="growth functions also bound invariance co-complexity, equation 6",
    expected="false",
    rule=ExactTests(tests=["proposition-1-for-equation-6"]),
)


REMARK_7 = Claim(
    "remark-7",
    title="Remark 7",
    says="a smaller growth function lowers invariance while dissociation stays",
    expected="mixed (possible, but not for the reason given)",
    rule=ExactTests(
        tests=["proposition-1-for-equation-6"],
        repairs=["twist-keeps-dissociation"],
        note_if_refuted="possible, but not for the reason given",
        status_if_refuted=Status.MIXED,
    ),
)
