"""Figure 2: invariance co-complexity at fixed values of each transform's parameter.

Decided before the run with replicates. In each, a network's curve is compared with the CNN's by
their mean difference over a transform's amounts, and a dip is the value at a quarter turn less the
smaller of its neighbours. Each is judged by its interval over replicates, as in `orderings`.

Decided before the run at the published size, which is one draw, as the paper's is. It is the figure
that the chapter shows, and the same differences and dips are reported for it. It decides no
verdict, since one draw says nothing of the spread between draws.
"""

from dataclasses import dataclass

from cocolib.core.rows import as_row
from cocolib.data.transforms import TRANSFORMS
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Count, Row
from cocolib.workflow.presets import Presets

AMOUNTS: dict[str, tuple[float, ...]] = {
    "rotation": tuple(range(15, 181, 15)),
    "scale": (0.7, 0.8, 0.9, 0.95, 1.1, 1.2),
    "shear": tuple(range(15, 91, 15)),
    "translation": (0.5, 1, 1.5, 2, 3, 4),
}
"""The values measured. The identity is left out: there the measure is 0 by definition."""


@dataclass(frozen=True)
class Curve(trial.Trial):
    """One curve of Figure 2: one draw of networks, at each amount of one transform."""

    transform: str
    amounts: tuple[float, ...]

    def run(self, device: str) -> list[Row]:
        """A row for each amount, with the estimate and its errors."""
        space = self.space(device)
        images = self.pool().images
        rows = []
        for amount in self.amounts:
            move = self.with_fill(TRANSFORMS[self.transform](amount))
            estimate = self.invariance(space, images, move)
            rows.append({"amount": amount} | as_row(estimate))
        return rows

    def seconds(self) -> float:
        """Roughly how long it takes. The untouched images count as one more amount."""
        pairs = self.m * self.batches
        images_at_each_amount = min(pairs, 700) + 0.05 * pairs
        return self.cost((len(self.amounts) + 1) * images_at_each_amount)


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Figure 2. The transforms must be the paper's own."""

    also_varied = "amount", "balanced"

    step: Count = 1
    """Measure every `step`-th of the `AMOUNTS`, counted back from the last."""

    presets = Presets(
        every={"architectures": ["mlp", "cnn", "se-cnn", "re-cnn", "re-cnn-exact"]},
        canary={"step": 6},
        smoke={"step": 3},
        quick={"n_networks": 60, "batches": 3, "step": 3},
        full={"dataset": "mnist", "n_networks": 100, "batches": 1, "replicates": 6},
        # The paper's own four. Our exact RE-CNN is far slower at this size.
        paper={
            "architectures": ["mlp", "cnn", "se-cnn", "re-cnn"],
            "n_networks": 1000,
            "batches": 100,
            "replicates": 1,
        },
    )

    def units(self) -> list[Curve]:
        """A curve for each trial and transform, but none where Table 1 has a blank."""
        for name in self.transforms:
            if name not in AMOUNTS:
                raise ValueError(f"a curve needs one of {', '.join(AMOUNTS)} to vary; got {name}")
        return [
            Curve(**fields, transform=name, amounts=self._amounts(name))
            for fields in self.trials()
            for name in self.transforms
            if trial.in_table_1(fields["architecture"], name)
        ]

    def _amounts(self, transform: str) -> tuple[float, ...]:
        largest_first = AMOUNTS[transform][:: -self.step]
        return tuple(reversed(largest_first))
