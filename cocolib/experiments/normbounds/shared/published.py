"""The end of each run in "Rethought Generalization", read off its figures to about 2%.

``plotted_gap`` is the bound that they plot. Where several figures show one setting, the value is
that of Figures 2 and 3, or else of Figures 5 and 6. The others differ from it by up to 13%.
"""

from collections.abc import Sequence


def _run(
    random_labels: float,
    fraction: float,
    batch_size: int,
    decay: float,
    norms: Sequence[float] = (),
    **values: float,
) -> dict[str, float]:
    """A run's setting and its published values, under the names of our own runs' columns."""
    setting = {
        "random_labels": random_labels,
        "fraction": fraction,
        "batch_size": batch_size,
        "decay": decay,
    }
    layers = {f"norm_{layer}": norm for layer, norm in enumerate(norms, 1)}
    return setting | values | layers


RUNS = [
    _run(0, 0.1, 32, 0.0001, rho=1255, plotted_gap=1344),
    _run(0, 0.25, 32, 0.0001, rho=968, plotted_gap=647),
    _run(0, 0.5, 32, 0.0001, rho=555, plotted_gap=261),
    _run(0, 0.75, 32, 0.0001, rho=348, plotted_gap=130),
    _run(0, 1, 32, 0, plotted_gap=1385, norms=(8.85, 8.73, 8.73, 6.05)),
    _run(0, 1, 32, 0.0001, rho=248, plotted_gap=86, norms=(3.85, 3.95, 3.95, 4.3)),
    _run(0, 1, 32, 0.0005, plotted_gap=7.6),
    _run(0, 1, 32, 0.001, plotted_gap=3.1),
    _run(0, 1, 32, 0.003, plotted_gap=1.06),
    _run(0, 1, 64, 0, plotted_gap=1055, norms=(8.77, 8.65, 8.65, 4.73)),
    _run(0, 1, 64, 0.0001, plotted_gap=169, norms=(5.09, 5.07, 5.07, 3.81)),
    _run(0, 1, 128, 0, plotted_gap=782, norms=(8.63, 8.51, 8.51, 3.7)),
    _run(0, 1, 128, 0.0001, plotted_gap=278, norms=(6.38, 6.3, 6.3, 3.23)),
    _run(0.5, 0.1, 32, 0.0001, rho=2192, plotted_gap=2363),
    _run(0.5, 0.25, 32, 0.0001, rho=2441, plotted_gap=1653),
    _run(0.5, 0.5, 32, 0.0001, rho=2537, plotted_gap=1206),
    _run(0.5, 0.75, 32, 0.0001, rho=2813, plotted_gap=1092),
    _run(0.5, 1, 32, 0.0001, rho=3020, plotted_gap=1035, norms=(6.35, 6.65, 6.65, 10.4)),
    _run(1, 0.1, 32, 0.0001, rho=2372, plotted_gap=2547),
    _run(1, 0.25, 32, 0.0001, rho=2703, plotted_gap=1828),
    _run(1, 0.5, 32, 0.0001, rho=3047, plotted_gap=1451),
    _run(1, 0.75, 32, 0.0001, rho=3599, plotted_gap=1399),
    _run(1, 1, 32, 0, train_accuracy=0.99, plotted_gap=4930, norms=(9.9, 9.8, 9.8, 14.6)),
    _run(
        1,
        1,
        32,
        0.0001,
        rho=4137,
        plotted_gap=1415,
        train_accuracy=1,
        norms=(6.85, 7.15, 7.15, 11.55),
    ),
    _run(1, 1, 32, 0.0005, plotted_gap=62, train_accuracy=0.82),
    _run(1, 1, 32, 0.001, plotted_gap=0.37, train_accuracy=0.1),
    _run(1, 1, 32, 0.003, plotted_gap=0.37, train_accuracy=0.1),
    _run(1, 1, 64, 0, plotted_gap=3950, norms=(10.1, 10, 10, 11.5)),
    _run(1, 1, 64, 0.0001, plotted_gap=1180, norms=(7.08, 7.2, 7.2, 9.47)),
    _run(1, 1, 128, 0, plotted_gap=2360, norms=(9.7, 9.6, 9.6, 7.75)),
    _run(1, 1, 128, 0.0001, plotted_gap=1005, norms=(7.58, 7.58, 7.58, 6.8)),
]
