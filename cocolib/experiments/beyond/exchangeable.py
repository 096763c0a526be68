"""Does the paper's section 4.1 estimate its equation 6? Both kinds of pair, sampled and searched.

Decided before the recorded run. Equation 6 draws both images of a pair from one distribution, so a
fixed network changes its class on at most half of them. Section 4.1 does *not* estimate it if, on
fresh pairs of its own kind, some searched cell has its whole 95% interval above one half.
"""

from dataclasses import dataclass
from typing import Any

from cocolib.cocomplexity import measures
from cocolib.cocomplexity.sampling import PAIRS
from cocolib.cocomplexity.search import Search, check_memory
from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Count, MainResult, Row, dataset
from cocolib.workflow.presets import Presets


@dataclass(frozen=True)
class Pairing(trial.Trial):
    """One architecture and transform, on one kind of `pairs`.

    Section 4.1's ``original`` pairs transform one image, and ``exchangeable`` ones transform both.
    """

    tolerances = {"value": 0.02, "stderr": 0.02, "low": 0.1, "high": 0.1}

    transform: str
    pairs: str
    steps: int

    def run(self, device: str) -> list[Row]:
        """A row for each ``score``: sampled, searched, and searched but on fresh pairs."""
        images = self.pool().images
        move = self.transform_named(self.transform)
        options: dict[str, Any] = self.estimate_options() | {"pairs": self.pairs, "channel_axis": 1}
        sampled = measures.invariance(self.space(device), images, move, **options)
        search = Search(self.factory(), steps=self.steps, **self.options(device))
        searched, fresh = search.with_fresh_pairs(images, move, **options)
        scores = {"sampled": sampled, "searched": searched, "fresh": fresh}
        return [{"score": name, **as_row(score)} for name, score in scores.items()]

    def seconds(self) -> float:
        """Roughly how long it takes."""
        return self.cost(1000) + self.search_cost(self.steps)


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Table 1, and the number of steps in a search."""

    main = MainResult(
        "value",
        label="invariance co-complexity",
        where="score == 'fresh' and pairs == 'exchangeable'",
    )
    counts = trial.Parameters.counts | {"steps": "step"}

    steps: Count

    presets = Presets(
        every={"architectures": ["mlp", "cnn"], "transforms": ["rotation", "translation"]},
        canary={
            "architectures": "mlp",
            "transforms": "rotation",
            "balanced": False,
            "steps": 12,
            "batches": 1,
            "m": 128,
        },
        smoke={"architectures": "mlp", "transforms": "rotation", "steps": 4},
        quick={"architectures": "mlp", "steps": 100, "batches": 3},
        full={"dataset": "mnist", "steps": 400, "batches": 3},
        paper={"architectures": ["mlp", "cnn", "se-cnn", "re-cnn"], "steps": 2000, "batches": 100},
    )

    def units(self) -> list[Pairing]:
        """A unit for each trial, transform and kind of pair."""
        for name in self.dataset:
            check_memory(dataset(name).images, self.m)
        return [
            Pairing(**fields, transform=name, pairs=pairs, steps=self.steps)
            for fields in self.trials()
            for name in self.transforms
            for pairs in PAIRS
        ]
