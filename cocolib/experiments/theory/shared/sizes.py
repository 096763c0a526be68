"""Exact results over a range of sample sizes, as far as they can be computed."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from cocolib.cocomplexity.exact.sums import TooLarge
from cocolib.core.progress import counted, say

Result = TypeVar("Result")


def affordable(compute: Callable[[int], Result], sizes: Sequence[int]) -> dict[int, Result]:
    """An exact result for each sample size, up to the first that would take too long.

    A figure that follows the reader's own problem uses this, and so shows as much as it can.

    Raises:
        TooLarge: If even the first size is out of reach.
    """
    results: dict[int, Result] = {}
    for size in counted(sizes, len(sizes), "sample sizes"):
        try:
            results[size] = compute(size)
        except TooLarge:
            if not results:
                raise
            break
    if len(results) < len(sizes):
        say(f"This stops at m = {max(results)}. Beyond that, the exact sums take over a minute.")
    return results
