"""How often does a bound fail, with the rules kept and with each one broken?

Inputs are standard normal, and the label is the sign of the first coordinate. A linear classifier
at an angle θ to that axis then has a true error of exactly θ/π.

Decided before the recorded run. The certificate *covers* if it fails in at most a share δ of the
trials in every case that keeps the rules. Breaking a rule *shows* if a bound that failed with
probability δ would fail so often less than once in a thousand runs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from cocolib.core.checks import choice, probability
from cocolib.core.seeds import derive, seeded
from cocolib.generalization.certificates import binomial, certify, compression
from cocolib.workflow import base
from cocolib.workflow.base import Count, Row, at_most
from cocolib.workflow.presets import Presets

_RECIPE: dict[str, Any] = {"rounds": 4, "picks": 4, "steps": 6, "lr": 0.3, "device": "cpu"}
_CANDIDATES = 10_000
_COPIES = 10

Outcome = tuple[float, float]
"""A bound, and the true error."""


def true_error(weights: Tensor, noise: float = 0) -> float:
    """The exact error of a linear classifier, against labels of which `noise` are flipped."""
    cosine = float(weights[0] / weights.norm())
    angle = math.acos(max(-1, min(1, cosine)))
    return noise + (1 - 2 * noise) * angle / math.pi


def _errors(weights: Tensor, inputs: Tensor, labels: Tensor) -> int:
    return int(((inputs @ weights > 0) != labels).sum())


@dataclass(frozen=True)
class Trials(base.Unit):
    """One case, on many samples."""

    tolerances = {"failed": 1, "rate": 0.1}

    case: str
    trials: int
    n: int
    dimension: int
    delta: float
    seed: int

    def _draw(self, noise: float = 0) -> tuple[Tensor, Tensor]:
        inputs = torch.randn(self.n, self.dimension)
        is_flipped = torch.rand(self.n) < noise
        return inputs, (inputs[:, 0] > 0) ^ is_flipped

    def held_out(self) -> Outcome:
        """The hold-out bound for a random classifier."""
        inputs, labels = self._draw()
        weights = torch.randn(self.dimension)
        bound = binomial(_errors(weights, inputs, labels), self.n, self.delta)
        return bound, true_error(weights)

    def picked(self, stop: str, noise: float = 0, copies: int = 1, paid: bool = True) -> Outcome:
        """`certify`, on a sample with so many `copies` of each example.

        Unless it is `paid` for, the choice of a round does not divide δ.
        """
        inputs, labels = self._draw(noise)
        places = torch.arange(self.n) // copies
        found = certify(
            partial(nn.Linear, self.dimension, 1, bias=False),
            inputs[places],
            labels[places],
            stop=stop,
            delta=self.delta,
            seed=self.seed,
            independent=True,  # which is false of the copies
            **_RECIPE,
        )
        error = true_error(found.model.state_dict()["weight"][0], noise)
        if paid:
            return found.bound, error
        return compression(len(found.picked) + len(found.missed), self.n, self.delta), error

    def chosen(self, paid: bool) -> Outcome:
        """The best of many untrained classifiers, on random labels. Each has no picks."""
        inputs, labels = self._draw(0.5)
        candidates = torch.randn(_CANDIDATES, self.dimension)
        errors = ((candidates @ inputs.T > 0) != labels).sum(1)
        delta = self.delta / _CANDIDATES if paid else self.delta
        return compression(int(errors.min()), self.n, delta), 0.5

    def everything(self) -> Outcome:
        """Least squares on the whole sample, of which only the errors are counted."""
        inputs, labels = self._draw()
        weights = inputs.pinverse() @ (2.0 * labels - 1)
        bound = compression(_errors(weights, inputs, labels), self.n, self.delta)
        return bound, true_error(weights)

    def seconds(self) -> float:
        """Roughly how long the trials take on a CPU."""
        return 0.02 * self.trials

    def run(self, device: str) -> list[Row]:
        """One row, with the count of failures, and the mean bound and true error."""
        with seeded(derive(self.seed, "trials")):
            outcomes = [CASES[self.case](self) for _ in range(self.trials)]
        bounds, errors = torch.tensor(outcomes).T
        failed = int((errors > bounds).sum())
        means = {"bound": float(bounds.mean()), "error": float(errors.mean())}
        return [{"failed": failed, "rate": failed / self.trials} | means]


SOUND: dict[str, Callable[[Trials], Outcome]] = {
    "last-round": partial(Trials.picked, stop="last"),
    "best-round": partial(Trials.picked, stop="best"),
    "noisy-labels": partial(Trials.picked, stop="best", noise=0.2),
    "best-recipe": partial(Trials.chosen, paid=True),
}
BROKEN: dict[str, Callable[[Trials], Outcome]] = {
    "unpaid-round": partial(Trials.picked, stop="best", paid=False),
    "unpaid-recipe": partial(Trials.chosen, paid=False),
    "train-on-all": Trials.everything,
    "repeated-examples": partial(Trials.picked, stop="last", copies=_COPIES),
}
CASES = {"hold-out": Trials.held_out, **SOUND, **BROKEN}


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """A unit for each of the simulation's cases."""

    main = base.MainResult("rate", label="share of trials that fail")
    counts = {"trials": "trial"}

    trials: Count
    n: Annotated[int, at_most(10**5)] = 100
    dimension: Annotated[int, at_most(1000)] = 30
    delta: Annotated[float, probability] = 0.1
    cases: tuple[Annotated[str, lambda value, _: choice("case", value, CASES)], ...] = tuple(CASES)

    presets = Presets(
        canary={"trials": 10},
        smoke={"trials": 2},
        quick={"trials": 60},
        full={"trials": 400},
    )

    def units(self) -> list[Trials]:
        """A unit for each case."""
        return [
            Trials(case, self.trials, self.n, self.dimension, self.delta, self.seed)
            for case in self.cases
        ]
