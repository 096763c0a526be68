"""What lies behind a cell of Table 1: every network's rate of disagreement, with no pruning."""

from dataclasses import dataclass

import numpy as np
import torch

from cocolib.core.seeds import generator
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Row
from cocolib.workflow.presets import Presets

NEARLY_CONSTANT = 0.99
"""A network is nearly constant if it gives one class to at least this share of the images."""

_SUBSETS = (1, 2, 5, 10, 20, 50, 100, 200, 500)


def expected_maximum(values: np.ndarray, n: int) -> float:
    """The mean, over rows and over all subsets of `n` columns, of the largest entry.

    >>> expected_maximum(np.array([[0.0, 3.0, 6.0]]), 2)
    5.0
    """
    total = values.shape[1]
    largest_first = np.sort(values).mean(0)[::-1]
    weight = n / total
    mean = 0.0
    for rank, value in enumerate(largest_first[: total - n + 1]):
        mean += weight * value  # `weight` is the chance that this rank is the subset's best
        weight *= (total - n - rank) / max(total - 1 - rank, 1)
    return float(mean)


@dataclass(frozen=True)
class Replicate(trial.Trial):
    transforms: tuple[str, ...]

    def seconds(self) -> float:
        return self.cost((len(self.transforms) + 1) * self.m * self.batches)

    def run(self, device: str) -> list[Row]:
        space = self.space(device)
        images = self.pool().images
        picks = torch.randint(len(images), (500,), generator=generator(self.seed, "constant"))
        signs = space.table(images).signs(torch.arange(len(space)), picks)
        commoner_share = (1 + signs.double().mean(1).abs()) / 2
        constant = float((commoner_share >= NEARLY_CONSTANT - 1e-9).double().mean())
        rows: list[Row] = []
        for name in self.transforms:
            rates = self.rates(space, images, self.transform_named(name)).numpy()
            sizes = [n for n in _SUBSETS if n < len(space)] + [len(space)]
            found = [("constant", 0, constant)]
            found += [("maximum", n, expected_maximum(rates, n)) for n in sizes]
            found += [("percentile", p, np.percentile(rates.mean(0), p)) for p in range(0, 101, 5)]
            rows += [
                {"transform": name, "statistic": statistic, "at": at, "value": float(value)}
                for statistic, at, value in found
            ]
        return rows


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    main = "value", "invariance co-complexity", "statistic == 'maximum' and at == n_networks"

    presets = Presets(
        every={"balanced": [False, True]},
        canary={"balanced": True},
        smoke={"replicates": 2, "n_networks": 6},
        quick={"replicates": 3, "n_networks": 30, "batches": 1},
        full={"dataset": "mnist", "replicates": 5, "n_networks": 200, "batches": 2},
        paper={"n_networks": 1000, "batches": 100},
    )

    def units(self) -> list[Replicate]:
        return [Replicate(**fields) for fields in self.rows()]
