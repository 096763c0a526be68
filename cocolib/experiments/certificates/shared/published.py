"""Others' guarantees on the same data sets, with no pretraining. The chapter gives the sources."""

from typing import Any

_DISAGREE = "Bazinet et al. 2026"


def _entry(
    method: str, authors: str, bound: float, delta: float, labelled: int, **others: Any
) -> dict[str, Any]:
    given = {"method": method, "authors": authors, "bound": bound, "delta": delta}
    return given | {"labelled": labelled, "unlabelled": 0, "is_random": False} | others


def _by_disagreement(
    bound: float, delta: float, labelled: int, test_error: float
) -> dict[str, Any]:
    return _entry(
        "Disagreement, from a plain split",
        _DISAGREE,
        bound,
        delta,
        labelled,
        unlabelled=labelled // 4,
        test_error=test_error,
    )


CERTIFICATES = {
    "mnist": [
        _by_disagreement(0.0178, delta=0.01, labelled=43_200, test_error=0.005),
        _entry("Compressed adapter", _DISAGREE, 0.0245, delta=0.005, labelled=43_200),
        _entry("Picking", _DISAGREE, 0.0306, delta=0.005, labelled=43_200),
        _entry(
            "Picking, after training on half", "Bazinet et al. 2025", 0.0152, 0.01, labelled=60_000
        ),
        _entry("PAC-Bayes", "Pérez-Ortiz et al.", 0.0155, 0.035, labelled=60_000, is_random=True),
        _entry("Compressed weights", "Lotfi et al.", 0.116, delta=0.05, labelled=60_000),
    ],
    "fashion-mnist": [
        _entry("Compressed weights", "Lotfi et al.", 0.328, delta=0.05, labelled=60_000),
    ],
    "cifar10": [
        _by_disagreement(0.1736, delta=0.02, labelled=36_000, test_error=0.0584),
        _entry("PAC-Bayes", _DISAGREE, 0.1404, delta=0.01, labelled=36_000, is_random=True),
        _entry("Compressed adapter", _DISAGREE, 0.2015, delta=0.01, labelled=36_000),
        _entry("Picking", _DISAGREE, 0.5039, delta=0.01, labelled=36_000),
        _entry("Compressed weights", "Lotfi et al.", 0.582, delta=0.05, labelled=50_000),
    ],
}
"""For each data set, the bounds with their whole δ and the most images that they may have used."""
