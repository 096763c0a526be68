"""The papers' networks, for 28x28 grey images.

Table 4 of "Co-complexity" gives layer sizes and parameter counts for four. We add what makes the
counts come out: "same" padding, pooling with stride 3, biases, and batch norm on every hidden
layer. A hidden layer is a linear map, pooling if any, batch norm, and ReLU. Each of the four starts
in evaluation mode, where fresh batch norm is all but the identity; call ``.train()`` to train it.

>>> [sum(p.numel() for p in net().parameters()) for net in (MLP, CNN, ScaleCNN, RotationCNN)]
[15782, 16142, 15878, 16124]
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from cocolib.models.equivariant import P4Conv, ScaleConv


class Network(nn.Sequential):
    """Convolutional blocks, then one hidden fully connected layer and two outputs."""

    def __init__(self, blocks: list[list[nn.Module]], features: int, hidden: int) -> None:
        body = [layer for block in blocks for layer in (*block, nn.ReLU())]
        head = [nn.Linear(features, hidden), nn.BatchNorm1d(hidden), nn.ReLU()]
        super().__init__(*body, nn.Flatten(), *head, nn.Linear(hidden, 2))
        self.eval()

    def __getitem__(self, index: int | slice) -> Any:
        """A layer, or a slice of the layers as a plain ``nn.Sequential``."""
        return nn.Sequential(*self)[index]


class Shrink(nn.Module):
    """Makes any images grey and 28x28, as the paper does with STL-10. Colour is read as RGB."""

    def forward(self, x: Tensor) -> Tensor:
        """From (n, channels, height, width) to (n, 1, 28, 28)."""
        channels = x.shape[1]
        shares = [0.299, 0.587, 0.114] if channels == 3 else [1 / channels] * channels
        grey = (x * x.new_tensor(shares)[:, None, None]).sum(1, keepdim=True)
        return nn.functional.interpolate(grey, (28, 28), mode="bilinear", antialias=True)


class MLP(Network):
    """One hidden layer of 20 units."""

    def __init__(self) -> None:
        super().__init__([], 28 * 28, 20)


class CNN(Network):
    """Three 3x3 convolutions of 15, 30 and 40 channels."""

    def __init__(self) -> None:
        blocks: list[list[nn.Module]] = [
            [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3), nn.BatchNorm2d(after)]
            for before, after in [(1, 15), (15, 30), (30, 40)]
        ]
        super().__init__(blocks, 40, 20)


class ScaleCNN(Network):
    """The SE-CNN: four pathways, one for each scale, joined by a maximum in the last pooling."""

    def __init__(self) -> None:
        blocks: list[list[nn.Module]] = [
            [ScaleConv(before, after), nn.MaxPool3d((scales, 3, 3)), nn.BatchNorm3d(after)]
            for before, after, scales in [(1, 10, 1), (10, 22, 1), (22, 32, 4)]
        ]
        super().__init__(blocks, 32, 20)


class RotationCNN(Network):
    """The RE-CNN: three P4 convolutions, joined by a maximum over turns in the last pooling.

    As printed it is not quite invariant to quarter turns. Its first pooling covers 27 of the 28
    rows and columns, and a turn changes which edge is left out. ``exact=True`` widens that one
    window to 4x4, at the same stride and parameter count, which makes the network invariant.
    """

    def __init__(self, *, exact: bool = False) -> None:
        side = 4 if exact else 3
        first = nn.MaxPool3d((1, side, side), stride=(1, 3, 3))
        blocks: list[list[nn.Module]] = [
            [P4Conv(1, 10, lift=True), first, nn.BatchNorm3d(10)],
            [P4Conv(10, 15), nn.MaxPool3d((1, 3, 3)), nn.BatchNorm3d(15)],
            [P4Conv(15, 19), nn.MaxPool3d((4, 3, 3)), nn.BatchNorm3d(19)],
        ]
        super().__init__(blocks, 19, 10)


class SparseCNN(nn.Sequential):
    """The network of "Rethought Generalization": three 2x2 convolutions and a linear layer.

    Each convolution's weight is a direction times one gain. As published there are biases, which
    the norm bound does not cover; ``bias=False`` leaves them out.

    >>> sum(p.numel() for p in SparseCNN().parameters())
    1571413
    """

    def __init__(
        self,
        *,
        width: int = 200,
        bias: bool = True,
        shape: tuple[int, ...] = (1, 28, 28),
        classes: int = 10,
    ) -> None:
        layers: list[nn.Module] = []
        for before in (shape[0], width, width):
            convolution = nn.Conv2d(before, width, 2, bias=bias)
            layers += [weight_norm(convolution, dim=None), nn.ReLU()]  # type: ignore[arg-type]
        features = (shape[1] - 3) * (shape[2] - 3) * width
        super().__init__(*layers, nn.Flatten(), nn.Linear(features, classes, bias=bias))

    __getitem__ = Network.__getitem__  # type: ignore[assignment]


def plain_convolutions(
    *, depth: int = 3, side: int = 28, width: int = 4, classes: int = 10
) -> nn.Sequential:
    """The `SparseCNN` as its theorem has it: no biases or gains, and any depth and image size."""
    channels = [1] + [width] * depth
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(channels):
        layers += [nn.Conv2d(before, after, 2, bias=False), nn.ReLU()]
    head = nn.Linear(channels[-1] * (side - depth) ** 2, classes, bias=False)
    return nn.Sequential(*layers, nn.Flatten(), head)


ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "mlp": MLP,
    "cnn": CNN,
    "se-cnn": ScaleCNN,
    "re-cnn": RotationCNN,
    "re-cnn-exact": functools.partial(RotationCNN, exact=True),
}
"""Table 4's networks, by name."""
