"""Table 4's networks with other depths, pooling and groups, each near 16,000 parameters.

>>> counts = [sum(p.numel() for p in make().parameters()) for make in VARIANTS.values()]
>>> 15_000 < min(counts) and max(counts) < 17_000
True
"""

import itertools
from collections.abc import Callable

from torch import nn

from cocolib.models.equivariant import P4Conv, ScaleConv
from cocolib.models.published import Network


def _mlp(*widths: int) -> nn.Module:
    """An MLP with hidden layers of these widths."""
    blocks: list[list[nn.Module]] = [
        [nn.Flatten(), nn.Linear(before, after), nn.BatchNorm1d(after)]
        for before, after in itertools.pairwise((28 * 28, *widths[:-1]))
    ]
    return Network(blocks, widths[-2], widths[-1])


def _cnn(
    widths: tuple[int, ...], windows: tuple[int, ...], side: int, pooling: str = "max"
) -> nn.Module:
    """A CNN whose maps shrink by these `windows`, to this `side`: by max, mean or stride."""
    pool = {"max": nn.MaxPool2d, "mean": nn.AvgPool2d, "stride": nn.Identity}[pooling]
    blocks: list[list[nn.Module]] = []
    for (before, after), window in zip(itertools.pairwise((1, *widths)), windows, strict=True):
        stride = window if pooling == "stride" else 1
        convolution = nn.Conv2d(before, after, 3, stride, padding=1)
        blocks.append([convolution, pool(window), nn.BatchNorm2d(after)])
    return Network(blocks, widths[-1] * side**2, 20)


def _group(
    group: str, widths: tuple[int, ...], windows: tuple[int, ...], join: int = 4
) -> nn.Module:
    """An equivariant CNN whose last pooling is also over `join` of the four turns or scales."""
    blocks: list[list[nn.Module]] = []
    for (before, after), window in zip(itertools.pairwise((1, *widths)), windows, strict=True):
        convolution: nn.Module
        if group == "turns":
            convolution = P4Conv(before, after, lift=not blocks)
        else:
            convolution = ScaleConv(before, after)
        is_last = len(blocks) == len(widths) - 1
        pool = nn.MaxPool3d((join if is_last else 1, window, window))
        blocks.append([convolution, pool, nn.BatchNorm3d(after)])
    return Network(blocks, widths[-1] * 4 // join, 20)


VARIANTS: dict[str, Callable[[], nn.Module]] = {
    "mlp-2": lambda: _mlp(19, 40),
    "mlp-3": lambda: _mlp(19, 19, 19),
    "cnn-1": lambda: _cnn((16,), (4,), 7),
    "cnn-2": lambda: _cnn((15, 48), (3, 3), 3),
    "cnn-4": lambda: _cnn((12, 20, 28, 31), (2, 2, 2, 3), 1),
    "cnn-global": lambda: _cnn((15, 30, 40), (2, 2, 7), 1),
    "cnn-mean": lambda: _cnn((15, 30, 40), (3, 3, 3), 1, "mean"),
    "cnn-stride": lambda: _cnn((15, 28, 36), (3, 3, 3), 2, "stride"),
    "se-cnn-2": lambda: _group("scales", (14, 62), (4, 7)),
    "se-cnn-apart": lambda: _group("scales", (10, 21, 29), (3, 3, 3), join=1),
    "re-cnn-2": lambda: _group("turns", (12, 35), (4, 7)),
    "re-cnn-apart": lambda: _group("turns", (10, 14, 18), (3, 3, 3), join=1),
}
"""Factories, under names such as ``mlp-2``, ``cnn-stride`` and ``re-cnn-apart``.

A number is the depth. ``apart`` leaves out the maximum over turns or scales.
"""
