"""Monte Carlo estimates of the measures in "Co-complexity".

Each takes a maximum over the networks of an ensemble on a batch of `m` images or pairs, and
averages over `batches`. Images are drawn from the given pool, with replacement. A finite ensemble
gives a lower bound on the measure of the whole architecture. `cocolib.exact` has the same measures
as fractions, for small domains.

The networks of `Ensemble.random` are first balanced on the pool, unless they were drawn with
``balance=False``. An estimate's error covers both the batches and the pool, as a sample of images
like its own. With ``pool_error=False`` it is over the batches alone, which is right where the pool
is the whole population. Neither covers another draw of networks.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from cocolib.cocomplexity import intervals
from cocolib.cocomplexity.pruning import Race
from cocolib.cocomplexity.sampling import PairCounter, TransformedPool, UnlikePairs, batch_signs
from cocolib.core.checks import count, probability
from cocolib.core.contract.arrays import as_inputs
from cocolib.core.estimate import Estimate
from cocolib.core.progress import counted
from cocolib.core.seeds import derive
from cocolib.data.transforms import Transform
from cocolib.ensemble import Ensemble

_MOST_SIGNS = 2**24  # that are held at once
_MOST_TERMS = 2**13  # of a sum over a batch, that are held at once
_PAIRS_WORTH_A_PILOT = 256
_CONSTANCY_INPUTS = 32  # that show whether all networks are constant


class _Space:
    """An ensemble as a measure uses it: balanced if it is to be, with its signs on the pool."""

    def __init__(self, ensemble: Ensemble, images: Any) -> None:
        if not isinstance(ensemble, Ensemble):
            raise ValueError(
                "expected an Ensemble, such as Ensemble([network]); "
                f"got a {type(ensemble).__name__}"
            )
        inputs = as_inputs(images)
        self.ensemble = ensemble.balanced_on(inputs)
        self.table = self.ensemble.table(inputs)
        self.everyone = torch.arange(len(ensemble))
        self.pool_size = len(inputs)

    def picks(self, rng: torch.Generator, m: int) -> Tensor:
        """The indices of `m` inputs, drawn with replacement."""
        return torch.randint(self.pool_size, (m,), generator=rng)

    def products(self, networks: Tensor, sides: list[Tensor]) -> Tensor:
        """f(z) for one list of indices, or f(z) f(z') for two, shaped (networks, terms)."""
        signs = self.table.signs(networks, torch.cat(sides)).split(len(sides[0]), 1)
        return (signs[0] if len(sides) == 1 else signs[0] * signs[1]).float()

    def best_fit(self, noise: Tensor, sides: list[Tensor], times: "_Space | None" = None) -> float:
        """The largest mean of the noise times a network's `products`.

        Given a second space, the maximum is also over its networks, whose products join in.
        """
        partners = 1 if times is None else len(times.everyone)
        step = min(_MOST_TERMS, _MOST_SIGNS // max(len(self.everyone), partners))
        maxima = []
        for networks in self.everyone.split(_MOST_SIGNS // partners):
            sums = noise.new_zeros(len(networks), partners)
            for start in range(0, len(noise), step):
                part = [side[start : start + step] for side in sides]
                weights = noise[None, start : start + step]
                if times is not None:
                    weights = weights * times.products(times.everyone, part)
                sums += self.products(networks, part) @ weights.T
            maxima.append(float(sums.max()))
        return max(maxima) / len(noise)

    def counter(self, pool: TransformedPool, seed: int, size: int) -> PairCounter:
        """A fresh sample of so many pairs."""
        return PairCounter(self.ensemble, self.table, pool, seed, size)

    def counters(
        self, pool: TransformedPool, seed: int, m: int, batches: int
    ) -> Iterator[PairCounter]:
        """The sample of each batch."""
        for batch in counted(range(batches), batches, "batches"):
            yield self.counter(pool, derive(seed, "batch", batch), m)

    def note_if_constant(self) -> None:
        """Warn if given networks are all constant. Drawn ones are so only at the caller's wish."""
        if self.ensemble.is_drawn or not self.table.all_constant():
            return
        spread = torch.linspace(0, self.pool_size - 1, _CONSTANCY_INPUTS).long()
        self.table.signs(self.everyone, spread)
        if self.table.all_constant():
            warnings.warn(
                "Every network gave one class to all the images it saw. The estimate is right for "
                "them, but a constant function is perfectly invariant and fits no noise. To judge "
                "an architecture, use Ensemble.random, whose networks are balanced.",
                stacklevel=3,
            )


def _fit_to_noise(
    fit: Callable[[torch.Generator, Tensor], float],
    *,
    m: int,
    batches: int,
    seed: int,
    pool_size: int | None,
) -> Estimate:
    """The mean of ``fit(generator, random signs)``, with the error of a pool if it has a size."""
    m = count(m, "m")
    batches = count(batches, "batches", most=10**6)
    each_batch = counted(range(batches), batches, "batches")
    estimate = Estimate.of([fit(*batch_signs(seed, batch, m)) for batch in each_batch])
    if pool_size is None:
        return estimate
    return intervals.fit_with_pool_error(estimate, pool=pool_size)


def rademacher(
    space: Ensemble,
    images: Any,
    *,
    m: int = 1000,
    batches: int = 100,
    seed: int = 0,
    pool_error: bool = True,
) -> Estimate:
    """Rademacher complexity, equation 1: ``E max_f (1/m) Σ σ_i f(z_i)``."""
    f = _Space(space, images)

    def fit(rng: torch.Generator, noise: Tensor) -> float:
        return f.best_fit(noise, [f.picks(rng, len(noise))])

    pool_size = f.pool_size if pool_error else None
    estimate = _fit_to_noise(fit, m=m, batches=batches, seed=seed, pool_size=pool_size)
    f.note_if_constant()
    return estimate


def correlated_rademacher(
    space: Ensemble,
    images: Any,
    *,
    m: int = 1000,
    batches: int = 100,
    seed: int = 0,
    pool_error: bool = True,
) -> Estimate:
    """Correlated Rademacher complexity, equation 2: ``½ E max_f (1/m) Σ σ_i f(z_i) f(z'_i)``."""
    f = _Space(space, images)

    def fit(rng: torch.Generator, noise: Tensor) -> float:
        sides = [f.picks(rng, len(noise)), f.picks(rng, len(noise))]
        return f.best_fit(noise, sides) / 2

    pool_size = f.pool_size if pool_error else None
    estimate = _fit_to_noise(fit, m=m, batches=batches, seed=seed, pool_size=pool_size)
    f.note_if_constant()
    return estimate


def co_complexity(
    space: Ensemble,
    generators: Ensemble,
    images: Any,
    *,
    m: int = 1000,
    batches: int = 100,
    seed: int = 0,
    pool_error: bool = True,
) -> Estimate:
    """Co-complexity, equation 3: ``½ E max_{f,g} (1/m) Σ σ_i f(z_i) f(z'_i) g(z_i) g(z'_i)``."""
    f = _Space(space, images)
    g = _Space(generators, images)

    def fit(rng: torch.Generator, noise: Tensor) -> float:
        sides = [f.picks(rng, len(noise)), f.picks(rng, len(noise))]
        return f.best_fit(noise, sides, times=g) / 2

    pool_size = f.pool_size if pool_error else None
    estimate = _fit_to_noise(fit, m=m, batches=batches, seed=seed, pool_size=pool_size)
    f.note_if_constant()
    return estimate


def dissociation(
    space: Ensemble,
    images: Any,
    labels: Any,
    *,
    m: int = 1000,
    batches: int = 100,
    seed: int = 0,
    anchored: bool = False,
    pool_error: bool = True,
) -> Estimate:
    """Dissociation co-complexity, equation 7: equation 2 on pairs from different classes.

    The paper asks for pairs that no invariance relates; a different class guarantees that. With
    ``anchored=True`` all pairs of a batch share their first image, which is equation 8.
    """
    f = _Space(space, images)
    pairs = UnlikePairs(labels, f.pool_size)

    def fit(rng: torch.Generator, noise: Tensor) -> float:
        sides = pairs.draw(rng, len(noise), anchored=anchored)
        return f.best_fit(noise, list(sides)) / 2

    pool_size = pairs.effective_pool if pool_error else None
    estimate = _fit_to_noise(fit, m=m, batches=batches, seed=seed, pool_size=pool_size)
    f.note_if_constant()
    return estimate


def disagreement_rates(
    space: Ensemble,
    images: Any,
    transform: Transform,
    *,
    m: int = 1000,
    batches: int = 100,
    seed: int = 0,
    pairs: str = "original",
    channel_axis: int | None = None,
) -> Tensor:
    """The share of pairs on which each network changes its class, shaped (batches, networks).

    The pairs are those that `invariance` draws from the same seed.
    """
    m = count(m, "m")
    batches = count(batches, "batches", most=10**6)
    f = _Space(space, images)
    pool = TransformedPool(
        f.ensemble, f.table.inputs, transform, pairs=pairs, channel_axis=channel_axis
    )
    counts = [counter(f.everyone, slice(None)) for counter in f.counters(pool, seed, m, batches)]
    f.note_if_constant()
    return torch.stack(counts).double() / m


def invariance(
    space: Ensemble,
    images: Any,
    transform: Transform,
    *,
    m: int = 1000,
    batches: int = 100,
    seed: int = 0,
    pairs: str = "original",
    prune: bool = True,
    failure: float = 1e-3,
    pool_error: bool = True,
    channel_axis: int | None = None,
) -> Estimate:
    """Invariance co-complexity: ``E max_f (1/m) #{i : f(z_i) ≠ f(τ(z_i))}``.

    This is the disagreement rate of the least invariant network, as the paper's section 4.1
    measures it. Its equation 6 draws both images from one distribution. For that,
    ``pairs="exchangeable"`` transforms both, each by its own draw, so the transform must be random.

    With `prune`, networks that are far behind are dropped early (see `pruning`). The chance that
    this changes any batch's maximum is at most `failure`, and a change can only lower the value.

    A maximum gains from the accidents of a small pool, so the interval reaches further down than
    up. `channel_axis` says where the channels are, 1 or -1, if the images' shape leaves that open.

    >>> from cocolib import load_dataset, models, transforms
    >>> space, digits = Ensemble.random(models.MLP, n=20, seed=0), load_dataset("mnist-sample")
    >>> turn = transforms.Rotation(0, 180)
    >>> fast = invariance(space, digits.images, turn, m=200, batches=5)
    >>> fast == invariance(space, digits.images, turn, m=200, batches=5, prune=False)
    True
    """
    m = count(m, "m")
    batches = count(batches, "batches", most=10**6)
    failure = probability(failure, "failure")
    f = _Space(space, images)
    pool = TransformedPool(
        f.ensemble, f.table.inputs, transform, pairs=pairs, channel_axis=channel_axis
    )

    def pilot(look: int, size: int) -> PairCounter:
        return f.counter(pool, derive(seed, "pilot", look), size)

    counters = f.counters(pool, seed, m, batches)
    if prune and len(space) > 1 and m * batches >= _PAIRS_WORTH_A_PILOT:
        race = Race(len(space), pilot, m=m, batches=batches, failure=failure)
        largest = [race.largest(counter) for counter in counters]
    else:
        largest = [int(counter(f.everyone, slice(None)).max()) for counter in counters]
    f.note_if_constant()

    estimate = Estimate.of_rate([changes / m for changes in largest], trials=m)
    if not pool_error:
        return estimate
    bias = intervals.selection_bias(networks=len(space), m=m, pool=f.pool_size)
    return intervals.rate_with_pool_error(estimate, pool=f.pool_size, bias=bias)
