"""The two certified networks that lie beside the record of `best`."""

from cocolib.experiments.certificates.shared.certifying import NETWORK
from cocolib.experiments.certificates.shared.comparison import PICKING
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results.records import SOURCE, Run

GUARANTEE = ".disagreement.pt"
"""The suffix of a unit's file with its guarantee by disagreement."""

NETWORK_FILE = SOURCE / "book" / "results" / f"best{NETWORK}"
"""The weights and the picks behind the least certificate by picking."""
GUARANTEE_FILE = SOURCE / "book" / "results" / f"best{GUARANTEE}"
"""The least guarantee by disagreement, for `load_guarantee`."""


def keep_the_best(chapter: Chapter, run: Run) -> None:
    """If this run has been recorded, copy the files of its least bounds beside the record."""
    by_picking = {}
    by_disagreement = {}
    for index, unit in enumerate(run.units):
        for row in unit["rows"]:
            if unit["kind"] in PICKING:
                by_picking[index] = row["bound"]
            elif unit["kind"] == "Ordinary" and row["method"] == "disagreement":
                by_disagreement[index] = row["bound"]
    for suffix, bounds in [(NETWORK, by_picking), (GUARANTEE, by_disagreement)]:
        if bounds:
            chapter.keep(suffix, min(bounds, key=bounds.__getitem__))
