"""Search an architecture's weights by gradient ascent, where `measures` samples them.

The definitions take a supremum over all weights. Each batch here gets a new search, on the very
pairs and signs that the sampling estimate draws from the same seed. The search climbs a smooth
surrogate, and is scored on hard signs. It may stop short, so the result is a lower estimate.

The surrogate is ``log(1.02 + w s(z) s(z'))``, where w is the sign wanted of the pair and s is the
tanh of a margin. Margins are scaled to unit size, and then sharpened as the search goes on. Without
the logarithm a constant network would be a trap, since it has no gradient.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.cocomplexity import intervals
from cocolib.cocomplexity.sampling import TransformedPool, UnlikePairs, batch_signs
from cocolib.core.checks import count
from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.calling import Convention
from cocolib.core.contract.networks import batch_norms, refresh
from cocolib.core.devices import measuring
from cocolib.core.estimate import Estimate
from cocolib.core.progress import counted
from cocolib.core.seeds import derive, generator
from cocolib.data.readers import check_size
from cocolib.data.transforms import Transform
from cocolib.ensemble import Ensemble
from cocolib.ensemble.drawing import has_trained_parts

_STEP_PAIRS = 32
_SCORING_PAIRS = 128  # that run at once. Batch norm is fitted to as many.
_SCORINGS = 8  # in one search


def check_memory(inputs: Tensor, m: int) -> None:
    """Refuse `m` pairs of such inputs, if a search could not hold them."""
    check_size((m, 2, *inputs.shape[1:]), "A search holds its m pairs at once, and so")


def whole_pairs(pool: TransformedPool, convention: Convention, seed: int, m: int) -> Tensor:
    """The pairs that `invariance` draws from this seed, as a network takes them: (m, 2, ...)."""
    parts = []
    for picks, moved in pool.parts(seed, m):
        first = moved[:, 0] if pool.moves_both else pool.inputs[picks]
        parts.append(torch.stack([convention.prepare(first), convention.prepare(moved[:, -1])], 1))
    return torch.cat(parts)


class Search:
    """Lower estimates of the co-complexities of all networks that `factory` could make.

    Args:
        steps: Steps of Adam in one search, each on 32 pairs. The rate falls from `lr` to 0.
        restarts: Searches for each batch, from new weights. The best counts.
        tolerance: A pair counts against the network if either of its margins is within this share
            of the outputs' size. Rounding near a tie then never passes for a disagreement.
        options: `device` and `outputs`, as for an `Ensemble`.

    >>> line = torch.linspace(0, 1, 101).view(-1, 1, 1, 1)
    >>> thresholds = Search(lambda: nn.Sequential(nn.Flatten(), nn.Linear(1, 1)), lr=0.1)
    >>> round(thresholds.invariance(line, lambda x: 1 - x, m=50, batches=2).value, 1)
    1.0
    """

    def __init__(
        self,
        factory: Callable[[], nn.Module],
        *,
        steps: int = 400,
        restarts: int = 1,
        lr: float = 0.003,
        tolerance: float = 1e-3,
        **options: Any,
    ) -> None:
        if not (0 < lr < math.inf and 0 <= tolerance < 1):
            raise ValueError(f"need lr > 0 and a tolerance from 0 to 1; got {lr} and {tolerance}")
        self.factory = factory
        self.steps = count(steps, "steps")
        self.restarts = count(restarts, "restarts", most=1000)
        self.lr = lr
        self.tolerance = tolerance
        self._options: dict[str, Any] = options | {"backend": "loop"}

    def invariance(
        self,
        images: Any,
        transform: Transform,
        *,
        m: int = 1000,
        batches: int = 5,
        seed: int = 0,
        pairs: str = "original",
        pool_error: bool = True,
        channel_axis: int | None = None,
    ) -> Estimate:
        """The largest share of pairs on which the class changes. See `cocolib.invariance`.

        A search can memorise an image that a batch holds twice. So the interval reaches further
        down, by the share of such repeats.
        """
        pool, convention = self._pool(images, transform, pairs, channel_axis)
        (searched,) = self._rates(pool, convention, m, batches, seed, pool_error, fresh=False)
        return searched

    def with_fresh_pairs(
        self,
        images: Any,
        transform: Transform,
        *,
        m: int = 1000,
        batches: int = 5,
        seed: int = 0,
        pairs: str = "original",
        pool_error: bool = True,
        channel_axis: int | None = None,
    ) -> tuple[Estimate, Estimate]:
        """`invariance`, and what the networks that it found score on `m` new pairs each.

        The second is the rate of a fixed network. The first also has what it fitted to its batch.
        The new pairs come from the same pool, so the second's interval reaches further down, by the
        share of the pool that a search has seen.
        """
        pool, convention = self._pool(images, transform, pairs, channel_axis)
        searched, fresh = self._rates(pool, convention, m, batches, seed, pool_error, fresh=True)
        return searched, fresh

    def dissociation(
        self,
        images: Any,
        labels: Any,
        *,
        m: int = 1000,
        batches: int = 5,
        seed: int = 0,
        pool_error: bool = True,
    ) -> Estimate:
        """Equation 7: half the best fit to random signs, on pairs from different classes."""
        inputs = as_inputs(images)
        m = count(m, "m")
        batches = count(batches, "batches", most=10**6)
        check_memory(inputs, m)
        unlike = UnlikePairs(labels, len(inputs))
        convention = self._draw(seed).convention(inputs)
        draws = []
        for batch in counted(range(batches), batches, "searches"):
            rng, noise = batch_signs(seed, batch, m)
            sides = unlike.draw(rng, m, anchored=False)
            pairs = torch.stack([convention.prepare(inputs[side]) for side in sides], 1)
            (share,) = self._best([pairs], noise, derive(seed, "batch", batch))
            draws.append(share - 0.5)
        estimate = Estimate.of(draws)
        if not pool_error:
            return estimate
        return intervals.fit_with_pool_error(estimate, pool=unlike.effective_pool)

    def _draw(self, seed: int) -> Ensemble:
        return Ensemble.random(self.factory, 1, seed=seed, balance=False, **self._options)

    def _pool(
        self, images: Any, transform: Transform, pairs: str, channel_axis: int | None
    ) -> tuple[TransformedPool, Convention]:
        inputs = as_inputs(images)
        example = self._draw(0)
        pool = TransformedPool(example, inputs, transform, pairs=pairs, channel_axis=channel_axis)
        return pool, example.convention(inputs)

    def _rates(
        self,
        pool: TransformedPool,
        convention: Convention,
        m: int,
        batches: int,
        seed: int,
        pool_error: bool,
        *,
        fresh: bool,
    ) -> list[Estimate]:
        """The rate of disagreement on the searched pairs and, if asked for, on `fresh` ones."""
        m = count(m, "m")
        batches = count(batches, "batches", most=10**6)
        check_memory(pool.inputs, m)
        shares = []
        for batch in counted(range(batches), batches, "searches"):
            batch_seed = derive(seed, "batch", batch)
            samples = [whole_pairs(pool, convention, batch_seed, m)]
            if fresh:
                samples.append(whole_pairs(pool, convention, derive(batch_seed, "fresh"), m))
            shares.append(self._best(samples, -torch.ones(m), batch_seed))
        estimates = [Estimate.of_rate(draws, trials=m) for draws in zip(*shares, strict=True)]
        if not pool_error:
            return estimates
        n = len(pool.inputs)
        biases = intervals.repeated_share(m=m, pool=n), intervals.seen_share(m=m, pool=n)
        return [
            intervals.rate_with_pool_error(estimate, pool=n, bias=bias)
            for estimate, bias in zip(estimates, biases, strict=False)
        ]

    def _best(self, samples: list[Tensor], wanted: Tensor, seed: int) -> list[float]:
        """Search on the first sample, and give the best network's share of each sample.

        A share is that of the pairs on which ``f(z) f(z')`` has the `wanted` sign.
        """
        seeds = [derive(seed, "search", restart) for restart in range(self.restarts)]
        climbs = [self._climb(samples, wanted, restart_seed) for restart_seed in seeds]
        return max(climbs, key=lambda shares: shares[0])

    def _start(self, pairs: Tensor, seed: int) -> Ensemble:
        """One new network, with its batch norm fitted: a constant one would have no gradient."""
        space = self._draw(seed)
        inputs = pairs[:_SCORING_PAIRS].flatten(0, 1)
        space.signs(inputs)  # checks that it is a fixed function of two classes
        (network,) = space.networks
        if has_trained_parts(network) or not batch_norms(network):
            return space
        return Ensemble([network], fit_batch_norm=inputs, centre_outputs=False, **self._options)

    @measuring()
    @torch.enable_grad()
    def _climb(self, samples: list[Tensor], wanted: Tensor, seed: int) -> list[float]:
        """One search. It is scored now and then, and its best score on the first sample counts."""
        searched, *others = samples
        climber = _Climber(self._start(searched, seed), searched, wanted, self.tolerance)
        optimiser = torch.optim.Adam(climber.network.parameters())
        rng = generator(seed, "order")
        steps_between_scorings = math.ceil(self.steps / _SCORINGS)
        best = [-1.0]
        for step in range(self.steps):
            remaining = 1 - step / self.steps
            picks = torch.randperm(len(searched), generator=rng)[:_STEP_PAIRS]
            optimiser.zero_grad()
            climber.loss(picks, softness=0.1 + 0.9 * remaining).backward()
            optimiser.param_groups[0]["lr"] = self.lr * remaining
            optimiser.step()
            steps_left = self.steps - 1 - step
            if steps_left % steps_between_scorings == 0:
                share = climber.share(searched)
                if share > best[0]:
                    best = [share, *map(climber.share, others)]
        return best


class _Climber:
    """The one network of an ensemble, with the pairs that it climbs on and their wanted signs."""

    def __init__(self, space: Ensemble, pairs: Tensor, wanted: Tensor, tolerance: float) -> None:
        self._space = space
        self._convention = space.convention(pairs[0])
        self._pairs = pairs.to(space.device)
        self._wanted = wanted.to(space.device)
        self._tolerance = tolerance
        self.network = space.networks[0].to(space.device)

    def _logits(self, pairs: Tensor) -> Tensor:
        """Shaped (pairs, classes, 2)."""
        refresh(self.network)
        inputs = self._convention.prepare(pairs.flatten(0, 1)).to(self._space.device)
        return self._convention.logits(self.network, inputs).reshape(len(pairs), 2, -1).mT

    def loss(self, picks: Tensor, *, softness: float) -> Tensor:
        """The surrogate on the pairs with these indices, negated."""
        margins = self._space.margins(self._logits(self._pairs[picks]))
        size = (margins.square().mean() + 1e-24).sqrt()
        soft_signs = torch.tanh(margins / size / softness)
        return -(1.02 + self._wanted[picks] * soft_signs.prod(1)).log().mean()

    @torch.no_grad()
    def share(self, pairs: Tensor) -> float:
        """The share of these pairs whose signs are clear, and have the wanted product."""
        logits = torch.cat([self._logits(part) for part in pairs.split(_SCORING_PAIRS)])
        margins = self._space.margins(logits)
        is_clear = margins.abs().amin(1) > self._tolerance * logits.abs().mean()
        is_wanted = margins.sign().prod(1) == self._wanted
        return int((is_clear & is_wanted).sum()) / len(pairs)
