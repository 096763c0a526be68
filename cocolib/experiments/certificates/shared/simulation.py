"""How often do the progressive bound and the bound by disagreement fail, where the truth is known?

Inputs are standard normal, and the label is the sign of the first coordinate. A linear classifier
at an angle θ to that axis then has a true error of exactly θ/π. The learner takes the mean of the
inputs, each signed by its label. Each bound is also judged after shrinking it by each of `FACTORS`.

Decided before the recorded run. A bound *covers* if, unshrunk, it fails in at most a share δ of the
trials in every case that keeps the rules. A fault *shows* if a bound that failed with probability δ
would fail so often less than once in a thousand runs. The simulation is *tight* if ``shown-early``
shows, and so does the factor 0.9 in ``progressive`` and 0.98 in ``exact-reference``.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from scipy import special
from torch import Tensor, nn

from cocolib.core.seeds import seeded
from cocolib.generalization.certificates import (
    Guarantee,
    Mixture,
    ProgressiveBound,
    disagreement_bound,
    holdout_bound,
    progressive_bound,
)
from cocolib.generalization.certificates.stages import Learn
from cocolib.workflow import base
from cocolib.workflow.base import Row

FACTORS = (1.0, 0.99, 0.98, 0.97, 0.95, 0.93, 0.9, 0.85, 0.8)
_STAGES = 4
_SKIP = 0.1
_EXACT_SHARE = 0.01  # of δ, for a reference that makes no mistakes


def half_space(direction: Tensor) -> nn.Module:
    """The classifier that answers 1 on the side to which this direction points."""
    layer = nn.Linear(len(direction), 1, bias=False)
    layer.weight.data = direction[None].clone()
    return layer


def mean_direction(inputs: Tensor, labels: Tensor) -> nn.Module:
    """The learner: the half-space along the mean of the inputs, each signed by its label."""
    return half_space((2.0 * labels - 1) @ inputs)


def true_error(model: nn.Module) -> float:
    """The exact error of a half-space, or of a mixture of them."""
    if isinstance(model, Mixture):
        pairs = zip(model.networks, model.counts, strict=True)
        return sum(true_error(network) * count for network, count in pairs) / sum(model.counts)
    direction = model.state_dict()["weight"][0]
    return math.acos(float(direction[0] / direction.norm())) / math.pi


@dataclass(frozen=True)
class Coverage(base.Unit):
    """One case on many samples, with a row for each ``factor``.

    ``chance`` is the probability of at least ``failed`` failures, were each trial to fail with
    probability δ. ``bound`` and ``error`` are means over the trials.
    """

    tolerances = {"failed": 1, "rate": 0.4, "chance": 1, "bound": 0.005}

    case: str
    trials: int
    n: int
    dimension: int
    delta: float
    seed: int

    def _draw(self, n: int) -> tuple[Tensor, Tensor]:
        inputs = torch.randn(n, self.dimension)
        return inputs, (inputs[:, 0] > 0).long()

    def _scored(
        self, learn: Learn, sample: tuple[Tensor, Tensor], delta: float
    ) -> ProgressiveBound:
        return progressive_bound(
            learn, *sample, stages=_STAGES, skip=_SKIP, delta=delta, device="cpu"
        )

    def progressive(self) -> Guarantee:
        """Progressive validation by the rules."""
        return self._scored(mean_direction, self._draw(self.n), self.delta)

    def shown_early(self) -> Guarantee:
        """The learner reaches the whole sample, so it has seen each block that it is scored on."""
        sample = self._draw(self.n)
        return self._scored(lambda *_: mean_direction(*sample), sample, self.delta)

    def last_network(self) -> Guarantee:
        """The last network by its disagreement with the mixture, with half of δ for each term."""
        reference = self._scored(mean_direction, self._draw(self.n), self.delta / 2)
        return self._carried(reference.last, reference)

    def exact_reference(self) -> Guarantee:
        """Disagreement with the true rule, where the triangle inequality has no slack."""
        rule = half_space(torch.eye(self.dimension)[0])
        delta = _EXACT_SHARE * self.delta
        reference = holdout_bound(rule, *self._draw(self.n), delta=delta, device="cpu")
        return self._carried(mean_direction(*self._draw(self.dimension)), reference)

    def _carried(self, model: nn.Module, reference: Guarantee) -> Guarantee:
        unlabelled, _ = self._draw(self.n)
        delta = self.delta - reference.delta
        return disagreement_bound(model, reference, unlabelled, delta=delta, device="cpu")

    def seconds(self) -> float:
        """Roughly how long the trials take on a CPU."""
        return self.trials * (0.02 + 3e-8 * self.n * self.dimension)

    def run(self, device: str) -> list[Row]:
        """Run the trials, and judge their bounds at each of `FACTORS`."""
        outcomes = []
        for trial in range(self.trials):
            with seeded(self.seed, "coverage", trial):
                found = CASES[self.case](self)
            outcomes.append((found.bound, true_error(found.model)))
        bounds, errors = torch.tensor(outcomes).T
        return [self._row(factor, factor * bounds, errors) for factor in FACTORS]

    def _row(self, factor: float, bounds: Tensor, errors: Tensor) -> Row:
        failed = int((errors > bounds).sum())
        return {
            "factor": factor,
            "failed": failed,
            "rate": failed / self.trials,
            "chance": float(special.bdtrc(failed - 1, self.trials, self.delta)),
            "bound": float(bounds.mean()),
            "error": float(errors.mean()),
        }


SOUND: dict[str, Callable[[Coverage], Guarantee]] = {
    "progressive": Coverage.progressive,
    "last-network": Coverage.last_network,
    "exact-reference": Coverage.exact_reference,
}
BROKEN: dict[str, Callable[[Coverage], Guarantee]] = {"shown-early": Coverage.shown_early}
CASES = SOUND | BROKEN
