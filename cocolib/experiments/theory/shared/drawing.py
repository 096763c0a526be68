"""Pictures that several chapters of theory draw."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cocolib.cocomplexity import exact
from cocolib.experiments.theory.shared.sizes import affordable


def _upper_quantile(law: Mapping[Any, Any], delta: float) -> float:
    """The least value that is exceeded with probability at most δ. The values are in order."""
    at_most = 0
    for value, probability in law.items():
        at_most += probability
        if 1 - at_most <= delta:
            return float(value)
    raise ValueError(f"delta must be at least 0; got {delta}")


def bounds_beside_truth(
    axes: Axes, problem: exact.Problem, labels: Mapping[str, str], sizes: range, delta: float
) -> pd.DataFrame:
    """Draw bounds against m, over bars of the least value that is a valid bound at this δ.

    `labels` has the legend's words for each bound's name. A cross marks where one fails.

    Returns:
        The tidy table that was drawn.
    """

    def truth_and_bounds(m: int) -> list[float]:
        law = exact.bounded_law(problem, next(iter(labels)), m=m)
        values = [exact.bound(problem, name, m=m, delta=delta) for name in labels]
        return [_upper_quantile(law, delta), *values]

    results = affordable(truth_and_bounds, sizes)
    table = pd.DataFrame(list(results.values()), list(results), ["truth", *labels])
    meaning = f"the truth: exceeded with probability ≤ {delta:g}"
    axes.bar(table.index, table.truth, color="#ccc", label=meaning)
    for (name, label), marker in zip(labels.items(), "os^Dv", strict=False):
        axes.plot(table[name], marker=marker, label=label)
        failing = table[name][table[name] < table.truth]
        if len(failing):
            cross: dict[str, Any] = {"s": 70, "c": "black", "marker": "x", "zorder": 3}
            axes.scatter(failing.index, failing, label="fails", **cross)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="sample size m", ylabel="largest gap")
    return table.reset_index(names="m").melt("m", var_name="quantity").assign(delta=delta)
