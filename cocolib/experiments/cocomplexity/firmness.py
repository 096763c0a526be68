"""What lies behind a cell of Table 1: every network's rate of disagreement, with no pruning."""

from dataclasses import dataclass

import numpy as np
import torch

from cocolib.core.seeds import generator
from cocolib.ensemble import Ensemble
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import MainResult, Row
from cocolib.workflow.presets import Presets

NEARLY_CONSTANT = 0.99
"""A network is nearly constant if it gives one class to at least this share of the images."""

_SUBSET_SIZES = (1, 2, 5, 10, 20, 50, 100, 200, 500)
_PERCENTILES = range(0, 101, 5)
_CONSTANCY_IMAGES = 500
_ROUNDING = 1e-9  # so that a share of exactly 0.99 counts


def expected_maximum(values: np.ndarray, n: int) -> float:
    """The mean, over rows and over all subsets of `n` columns, of the largest entry.

    >>> expected_maximum(np.array([[0.0, 3.0, 6.0]]), 2)
    5.0
    """
    columns = values.shape[1]
    largest_first = np.sort(values).mean(0)[::-1]
    mean = 0.0
    # The entry of a rank is a subset's largest with chance C(columns-1-rank, n-1) / C(columns, n).
    chance = n / columns
    for rank, value in enumerate(largest_first[: columns - n + 1]):
        mean += chance * value
        chance *= (columns - n - rank) / max(columns - 1 - rank, 1)
    return float(mean)


@dataclass(frozen=True)
class Replicate(trial.Trial):
    """One draw of networks of one architecture, each evaluated in full under each transform."""

    transforms: tuple[str, ...]

    def run(self, device: str) -> list[Row]:
        """For each transform, rows with the ``value`` of three kinds of ``statistic``.

        - ``constant`` is the share of the networks that are nearly constant.
        - ``maximum`` is the expected largest rate of disagreement, among ``at`` of the networks.
        - ``percentile`` is the rate of the network at the percentile ``at``.
        """
        space = self.space(device)
        images = self.pool().images
        constant_share = self._constant_share(space, images)
        sizes = [size for size in _SUBSET_SIZES if size < len(space)] + [len(space)]
        rows = []
        for name in self.transforms:
            rates = self.rates(space, images, self.transform_named(name)).numpy()
            rows.append(_row(name, "constant", 0, constant_share))
            for size in sizes:
                rows.append(_row(name, "maximum", size, expected_maximum(rates, size)))
            for percentile in _PERCENTILES:
                rate = float(np.percentile(rates.mean(0), percentile))
                rows.append(_row(name, "percentile", percentile, rate))
        return rows

    def _constant_share(self, space: Ensemble, images: torch.Tensor) -> float:
        """The share of the networks that are nearly constant, on a random sample of the images."""
        rng = generator(self.seed, "constant")
        picks = torch.randint(len(images), (_CONSTANCY_IMAGES,), generator=rng)
        signs = space.table(images).signs(torch.arange(len(space)), picks)
        majority_share = (1 + signs.double().mean(1).abs()) / 2  # signs are +1 or -1
        is_constant = majority_share >= NEARLY_CONSTANT - _ROUNDING
        return float(is_constant.double().mean())

    def seconds(self) -> float:
        """Roughly how long it takes. The untouched images count as one more transform."""
        return self.cost((len(self.transforms) + 1) * self.m * self.batches)


def _row(transform: str, statistic: str, at: int, value: float) -> Row:
    return {"transform": transform, "statistic": statistic, "at": at, "value": value}


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Table 1, by default with both kinds of network and with replicates."""

    main = MainResult(
        "value",
        label="invariance co-complexity",
        where="statistic == 'maximum' and at == n_networks",
    )

    presets = Presets(
        every={"balanced": [False, True]},
        canary={"balanced": True},
        smoke={"replicates": 2, "n_networks": 6},
        quick={"replicates": 3, "n_networks": 30, "batches": 1},
        full={"dataset": "mnist", "replicates": 5, "n_networks": 200, "batches": 2},
        paper={"n_networks": 1000, "batches": 100},
    )

    def units(self) -> list[Replicate]:
        """A replicate for each trial, under the transforms that Table 1 has for it."""
        return [Replicate(**fields) for fields in self.trials_with_transforms()]
