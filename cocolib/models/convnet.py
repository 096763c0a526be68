"""An ordinary convolutional network, small enough to train on one CPU core."""

import torch
from torch import Tensor, nn


def _convolution(before: int, after: int, *, pool: bool) -> nn.Sequential:
    """A 3x3 convolution, batch norm and ReLU. With `pool` it halves the maps' height and width."""
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1, bias=False),
        nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity(),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = _convolution(width, width, pool=False)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.branch(maps)


class ConvNet(nn.Module):
    """Five convolutions and a linear layer, for images of any size with pixels from 0 to 1.

    Args:
        channels: The images' number of channels.
        width: The first layer's number of channels. The later ones have twice and four times that.
        classes: The number of outputs.
        mirrored: Whether, in evaluation mode, to average over the image and its mirror image.

    >>> ConvNet(channels=3, width=4)(torch.rand(2, 3, 32, 32)).shape
    torch.Size([2, 10])
    """

    def __init__(
        self, channels: int = 1, width: int = 16, classes: int = 10, *, mirrored: bool = False
    ) -> None:
        super().__init__()
        self.mirrored = mirrored
        self.layers = nn.Sequential(
            _convolution(channels, width, pool=True),
            _convolution(width, 2 * width, pool=True),
            _Residual(2 * width),
            _convolution(2 * width, 4 * width, pool=True),
            _Residual(4 * width),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(4 * width, classes),
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """The logits. In evaluation mode, `mirrored` averages them with the mirror image's."""
        centred = (images - 0.5).contiguous(memory_format=torch.channels_last)
        outputs = self.layers(centred)
        if self.mirrored and not self.training:
            return (outputs + self.layers(centred.flip(-1))) / 2
        return outputs
