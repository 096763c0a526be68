"""The values in the figures of "Rethought Generalization", read off its plots to about 2%.

Each figure is a list of runs, with the settings and values under the names of our own columns.
``plotted_gap`` is the bound that the figures show. Two figures that show one setting differ by up
to 13%, so each keeps its own values, and `RUNS` picks one of them for the verdicts.
"""

from collections.abc import Sequence
from typing import Any

PublishedRun = dict[str, float]

SETTINGS = ["random_labels", "fraction", "batch_size", "decay"]
"""The settings that the paper varies."""

SIZE: dict[str, Any] = {
    "dataset": "mnist",
    "size": 60_000,
    "width": 200,
    "lr": 0.01,
    "decay_factor": 1.0,
}
"""The parameters that all its runs share."""

EPOCHS = 200
"""The length of the runs in Figures 2 to 4. That of the others is not known."""


def _run(
    random_labels: float,
    *,
    fraction: float = 1.0,
    batch_size: int = 32,
    decay: float = 0.0001,
    norms: Sequence[float] = (),
    **values: float,
) -> PublishedRun:
    """A run's settings and its values. `norms` has the Frobenius norm of each layer in turn."""
    settings = {
        "random_labels": random_labels,
        "fraction": fraction,
        "batch_size": batch_size,
        "decay": decay,
    }
    layers = {f"norm_{layer}": norm for layer, norm in enumerate(norms, 1)}
    return settings | values | layers


FIGURE_1 = [
    _run(0, decay=0, plotted_gap=1400),
    _run(0, decay=0.0001, plotted_gap=92),
    _run(0, decay=0.0005, plotted_gap=7.6),
    _run(0, decay=0.001, plotted_gap=3.1),
    _run(0, decay=0.003, plotted_gap=1.06),
    _run(1, decay=0, plotted_gap=5100, train_accuracy=0.99),
    _run(1, decay=0.0001, plotted_gap=1350, train_accuracy=1),
    _run(1, decay=0.0005, plotted_gap=62, train_accuracy=0.82),
    _run(1, decay=0.001, plotted_gap=0.37, train_accuracy=0.1),
    _run(1, decay=0.003, plotted_gap=0.37, train_accuracy=0.1),
]
"""The ends of the curves. The figure's axis of epochs seems to be rescaled."""

FIGURE_2_MIDWAY = [
    _run(0, epoch=60, plotted_gap=95),
    _run(0, epoch=100, plotted_gap=90),
    _run(0.5, epoch=60, plotted_gap=800),
    _run(0.5, epoch=100, plotted_gap=965),
    _run(1, epoch=60, plotted_gap=1130),
    _run(1, epoch=100, plotted_gap=1335),
]
"""The curves of Figure 2 where the learning rate drops."""

FIGURE_2 = [
    _run(0, plotted_gap=86, train_accuracy=1, test_accuracy=0.985),
    _run(0.5, plotted_gap=1035, train_accuracy=0.995, test_accuracy=0.52),
    _run(1, plotted_gap=1415, train_accuracy=1, test_accuracy=0.1),
]

FIGURE_3 = [
    _run(0, norms=(3.85, 3.95, 3.95, 4.3)),
    _run(0.5, norms=(6.35, 6.65, 6.65, 10.4)),
    _run(1, norms=(6.85, 7.15, 7.15, 11.55)),
]

FIGURE_4 = [
    _run(0, fraction=0.1, rho=1255, plotted_gap=1344),
    _run(0, fraction=0.25, rho=968, plotted_gap=647),
    _run(0, fraction=0.5, rho=555, plotted_gap=261),
    _run(0, fraction=0.75, rho=348, plotted_gap=130),
    _run(0, fraction=1, rho=248, plotted_gap=75),
    _run(0.5, fraction=0.1, rho=2192, plotted_gap=2363),
    _run(0.5, fraction=0.25, rho=2441, plotted_gap=1653),
    _run(0.5, fraction=0.5, rho=2537, plotted_gap=1206),
    _run(0.5, fraction=0.75, rho=2813, plotted_gap=1092),
    _run(0.5, fraction=1, rho=3020, plotted_gap=1022),
    _run(1, fraction=0.1, rho=2372, plotted_gap=2547),
    _run(1, fraction=0.25, rho=2703, plotted_gap=1828),
    _run(1, fraction=0.5, rho=3047, plotted_gap=1451),
    _run(1, fraction=0.75, rho=3599, plotted_gap=1399),
    _run(1, fraction=1, rho=4137, plotted_gap=1399),
]

FIGURE_5 = [
    _run(0, decay=0, batch_size=32, plotted_gap=1385),
    _run(0, decay=0, batch_size=64, plotted_gap=1055),
    _run(0, decay=0, batch_size=128, plotted_gap=782),
    _run(0, decay=0.0001, batch_size=32, plotted_gap=90),
    _run(0, decay=0.0001, batch_size=64, plotted_gap=169),
    _run(0, decay=0.0001, batch_size=128, plotted_gap=278),
    _run(1, decay=0, batch_size=32, plotted_gap=4930),
    _run(1, decay=0, batch_size=64, plotted_gap=3950),
    _run(1, decay=0, batch_size=128, plotted_gap=2360),
    _run(1, decay=0.0001, batch_size=32, plotted_gap=1315),
    _run(1, decay=0.0001, batch_size=64, plotted_gap=1180),
    _run(1, decay=0.0001, batch_size=128, plotted_gap=1005),
]

FIGURE_6 = [
    _run(0, decay=0, batch_size=32, norms=(8.85, 8.73, 8.73, 6.05)),
    _run(0, decay=0, batch_size=64, norms=(8.77, 8.65, 8.65, 4.73)),
    _run(0, decay=0, batch_size=128, norms=(8.63, 8.51, 8.51, 3.7)),
    _run(0, decay=0.0001, batch_size=32, norms=(3.88, 3.97, 3.97, 4.32)),
    _run(0, decay=0.0001, batch_size=64, norms=(5.09, 5.07, 5.07, 3.81)),
    _run(0, decay=0.0001, batch_size=128, norms=(6.38, 6.3, 6.3, 3.23)),
    _run(1, decay=0, batch_size=32, norms=(9.9, 9.8, 9.8, 14.6)),
    _run(1, decay=0, batch_size=64, norms=(10.1, 10, 10, 11.5)),
    _run(1, decay=0, batch_size=128, norms=(9.7, 9.6, 9.6, 7.75)),
    _run(1, decay=0.0001, batch_size=32, norms=(6.73, 7.01, 7.01, 11.7)),
    _run(1, decay=0.0001, batch_size=64, norms=(7.08, 7.2, 7.2, 9.47)),
    _run(1, decay=0.0001, batch_size=128, norms=(7.58, 7.58, 7.58, 6.8)),
]


def _merged(*figures: Sequence[PublishedRun]) -> list[PublishedRun]:
    """One run for each setting, with each value from the first of these figures that has it."""
    runs: dict[tuple[float, ...], PublishedRun] = {}
    for figure in figures:
        for run in figure:
            setting = tuple(run[name] for name in SETTINGS)
            runs[setting] = run | runs.get(setting, {})
    return [runs[setting] for setting in sorted(runs)]


RUNS = _merged(FIGURE_2, FIGURE_3, FIGURE_5, FIGURE_6, FIGURE_1, FIGURE_4)
"""The end of each run. A value is that of Figures 2 and 3 if they have it, or else of 5 and 6."""
