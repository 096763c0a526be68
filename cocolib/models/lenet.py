"""LeNet for two classes, written in the two usual ways. The benchmark compares them."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn


class LeNet(nn.Module):
    """LeNet with a ``forward`` of its own, which calls functions as well as layers."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, 6, 5, padding=2)
        self.second = nn.Conv2d(6, 16, 5)
        self.dense = nn.ModuleList([nn.Linear(400, 120), nn.Linear(120, 84)])
        self.head = nn.Linear(84, 2)

    def forward(self, x: Tensor) -> Tensor:
        """Two logits for each grey 28x28 image."""
        x = F.max_pool2d(F.relu(self.first(x)), 2)
        x = F.max_pool2d(F.relu(self.second(x)), 2).view(x.size(0), -1)
        for layer in self.dense:
            x = F.relu(layer(x))
        return self.head(x)


def sequential_lenet() -> nn.Module:
    """The same network as an ``nn.Sequential``."""
    net = LeNet()
    convolutions = [net.first, nn.ReLU(), nn.MaxPool2d(2), net.second, nn.ReLU(), nn.MaxPool2d(2)]
    dense = [net.dense[0], nn.ReLU(), net.dense[1], nn.ReLU(), net.head]
    return nn.Sequential(*convolutions, nn.Flatten(), *dense)


LENETS: dict[str, Callable[[], nn.Module]] = {"lenet": LeNet, "lenet-sequential": sequential_lenet}
