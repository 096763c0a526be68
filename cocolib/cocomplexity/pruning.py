"""Find each batch's largest disagreement without running every network on every pair.

A pilot sample, separate from the batches, gives each network's rate of disagreement roughly. In a
batch the pilot's leader runs on all pairs, which sets a count to beat. The others run block by
block, and one is dropped as soon as beating that count would take an incredible run of luck. One
that is on course to beat it runs to the end at once, and may raise it.

"Incredible" is Fisher's exact test. A network's pairs are independent and alike, so given the total
number of disagreements, the number that fell among the pairs seen is hypergeometric. We drop the
network if even the least count that would beat the leader makes that test's p-value at most α.
A wrong drop implies that the test on the true counts is significant too, which has probability at
most α however the leader was chosen. There are at most networks × batches × looks × blocks such
tests, all fixed in advance, so α is the failure probability divided by that product.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cocolib.core.devices import measuring
from cocolib.core.estimate import log_choose

Pairs = Callable[[Tensor, slice], Tensor]
"""A sample of pairs: how many in a slice of it each of the given networks disagrees on."""

_FIRST_LOOK = 32  # pairs in the pilot's first sample
_BLOCKS = 10  # the most parts that a batch is run in


def _counts(pairs: Pairs, networks: np.ndarray, span: slice = slice(None)) -> np.ndarray:
    """Each network's disagreements in the span, in NumPy, which is quicker on so few numbers."""
    return pairs(torch.from_numpy(networks), span).numpy()


def log_tail(hits: np.ndarray, seen: np.ndarray, needed: np.ndarray, unseen: int) -> np.ndarray:
    """An upper bound on the log of Fisher's p-value, for `hits` of `seen` and `needed` of `unseen`.

    The terms of the tail shrink at least as fast as its first two do, so a geometric series bounds
    it. Where `needed` exceeds `unseen` the event is impossible.
    """
    x = needed.clip(0, unseen)
    log_first_term = (
        log_choose(seen, hits) + log_choose(unseen, x) - log_choose(seen + unseen, hits + x)
    )
    ratio = hits / (seen - hits + 1) * (unseen - x) / (x + 1)  # of the second term to the first
    with np.errstate(divide="ignore"):  # a series that does not shrink bounds nothing
        bound = log_first_term - np.log1p(-np.minimum(ratio, 1))
    return np.where(needed > unseen, -math.inf, np.minimum(bound, 0))


class Race:
    """The pilot's findings about `n` networks, for `batches` batches of `m` pairs.

    ``pilot(look, size)`` draws a fresh sample. With probability at least ``1 - failure``, every
    result of `largest` is the true maximum.
    """

    def __init__(
        self, n: int, pilot: Callable[[int, int], Pairs], *, m: int, batches: int, failure: float
    ) -> None:
        # The pilot grows to at most an eighth of the pairs in all the batches.
        most_growth = max(m * batches / (8 * _FIRST_LOOK), 1)
        looks = 1 + math.floor(math.log2(most_growth))
        tests = n * batches * looks * _BLOCKS
        self._m = m
        self._log_alpha = math.log(failure / tests)
        self._hits = np.zeros(n, dtype=np.int64)  # disagreements in the pilot
        self._seen = np.zeros(n, dtype=np.int64)  # pairs in the pilot
        active = np.arange(n)
        for look in range(looks):
            size = _FIRST_LOOK * 2 ** max(look - 1, 0)  # each look doubles the pairs seen
            self._hits[active] += _counts(pilot(look, size), active)
            self._seen[active] += size
            self._leader = active[self._hits[active].argmax()]
            active = self._worth_piloting(active)

    def _worth_piloting(self, active: np.ndarray) -> np.ndarray:
        """Those of the active networks that would survive a batch where the leader does poorly.

        This guess affects only the time taken: `largest` tests every network again, against the
        real count.
        """
        hits = self._hits[active]
        seen = self._seen[active]
        leading_rate = float(hits.max() / seen[0])
        poor_rate = leading_rate - 1 / math.sqrt(self._m) - 0.5 / math.sqrt(seen[0])
        needed = np.full_like(hits, int(self._m * poor_rate))
        return active[log_tail(hits, seen, needed, self._m) > self._log_alpha]

    @measuring()  # once, and not for each of its many small passes
    def largest(self, pairs: Pairs) -> int:
        """The largest number of these pairs on which any one network disagrees."""
        best = _counts(pairs, self._leader[None]).item()
        counts = np.zeros_like(self._hits)  # disagreements in this batch so far
        everyone = np.arange(len(self._hits))
        alive = everyone[everyone != self._leader]
        block = _FIRST_LOOK * math.ceil(self._m / (_BLOCKS * _FIRST_LOOK))
        for done in range(0, self._m, block):
            hits = self._hits[alive] + counts[alive]
            seen = self._seen[alive] + done
            rates = hits / seen
            unfinished = np.ones_like(alive, dtype=bool)
            if done and rates.max() > best / self._m:
                front = rates.argmax()  # it is on course to win, so it runs to the end now
                rest = _counts(pairs, alive[front, None], slice(done, None)).item()
                best = max(best, int(counts[alive[front]]) + rest)
                unfinished[front] = False
            needed = best + 1 - counts[alive]
            may_win = log_tail(hits, seen, needed, self._m - done) > self._log_alpha
            alive = alive[unfinished & may_win]
            if len(alive) == 0:
                break
            counts[alive] += _counts(pairs, alive, slice(done, done + block))
        return max(best, int(counts.max()))
