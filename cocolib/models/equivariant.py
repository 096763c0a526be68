"""Equivariant convolutions.

Each layer returns maps of shape ``(images, channels, 4, height, width)``. The third axis runs over
the four quarter turns or the four scales, so ``nn.BatchNorm3d`` and ``nn.MaxPool3d`` keep the
equivariance. Weights start as those of ``nn.Conv2d`` do: uniform on ±1/sqrt(fan-in).
"""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import handle_torch_function, has_torch_function_unary

SCALES = tuple(0.7 * 2.2 ** (step / 3) for step in range(4))
"""Gaussian widths of the four pathways, in pixels. Equal ratios span Table 4's factor of 2.2."""


class _Equivariant(nn.Module):
    """Free weights, and one bias that the four maps of a channel share."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        limit = float(np.prod(shape[1:])) ** -0.5
        self.weight = nn.Parameter(torch.empty(shape).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.empty(shape[0]).uniform_(-limit, limit))

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {self.weight.shape[0]}"


def turned_filters(weight: Tensor) -> Tensor:
    """Weights (..., out, in, turns, 3, 3) as an ordinary convolution's, with all four turns."""
    turns = [weight.rot90(r, (-2, -1)).roll(r, -3) for r in range(4)]
    return torch.stack(turns, -5).flatten(-6, -5).flatten(-4, -3)


def turn_conv(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """What `P4Conv` computes."""
    if has_torch_function_unary(x):  # a tracer sees one operator
        return handle_torch_function(turn_conv, (x,), x, weight, bias)
    filters = turned_filters(weight)
    maps = F.conv2d(x.flatten(1, -3), filters, bias.repeat_interleave(4), padding=1)
    return maps.unflatten(1, (-1, 4))


class P4Conv(_Equivariant):
    """A convolution that commutes with quarter turns (Cohen and Welling, 2016).

    With ``lift=True`` it reads plain images (Table 4's P4ConvZ2), and otherwise the output of
    another ``P4Conv`` (P4ConvP4). Turning the input turns each output map and moves it one place
    along the third axis:

    >>> layer, x = P4Conv(1, 2, lift=True), torch.rand(1, 1, 5, 5)
    >>> turned = layer(x).rot90(1, (3, 4)).roll(1, 2)
    >>> torch.allclose(layer(x.rot90(1, (2, 3))), turned, atol=1e-6)
    True
    """

    def __init__(self, in_channels: int, out_channels: int, *, lift: bool = False) -> None:
        super().__init__(out_channels, in_channels, 1 if lift else 4, 3, 3)

    def forward(self, x: Tensor) -> Tensor:
        """Maps shaped (n, channels, 4 turns, height, width), as high and wide as the input."""
        return turn_conv(x, self.weight, self.bias)


def hermite_profiles() -> Tensor:
    """The functions ``h_a``, shaped (scale, degree, offset), of unit norm at the least scale."""
    widths = np.array(SCALES)[:, None]
    offsets = np.arange(-5, 6) / widths
    polynomials = np.polynomial.hermite_e.hermevander(offsets, 3).swapaxes(1, 2)
    gaussians = np.exp(-(offsets**2) / 2) / widths
    profiles = polynomials * gaussians[:, None]
    profiles /= np.linalg.norm(profiles[0], axis=1, keepdims=True)
    return torch.tensor(profiles, dtype=torch.float32, device="cpu")


@functools.lru_cache(maxsize=32)
@torch.inference_mode(False)
def profile_matrices(size: int, device: torch.device) -> Tensor:
    """Correlation with each Hermite profile on a line, as matrices: (scale, degree, to, from)."""
    profiles = hermite_profiles()
    start = profiles.shape[-1] // 2 + 1
    bands = F.pad(profiles, (size, size)).unfold(2, size, 1)
    return bands[:, :, start : start + size].flip(2).contiguous().to(device)


def scale_conv(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """What `ScaleConv` computes, taken one axis at a time, which is less arithmetic."""
    if has_torch_function_unary(x):
        return handle_torch_function(scale_conv, (x,), x, weight, bias)
    down, across = (profile_matrices(size, x.device).to(x.dtype) for size in x.shape[-2:])
    if x.dim() == 4:  # plain images feed all four pathways
        x = x[:, :, None].expand(-1, -1, 4, -1, -1)
    # n: image, i: channel, s: scale, a and b: degrees, from pixel (u, v) to pixel (y, x)
    x = torch.einsum("sbxv,nisuv->sbxniu", across, x)
    x = torch.einsum("sayu,sbxniu->snyxiab", down, x)
    return F.linear(x.flatten(4), weight.flatten(1), bias).permute(1, 4, 0, 2, 3)


class ScaleConv(_Equivariant):
    """An 11x11 convolution that applies each filter at four scales (Sosnovik et al., 2019).

    A filter is a weighted sum of the 16 products ``h_a(y) h_b(x)``, where ``h_a`` is the Hermite
    polynomial of degree ``a < 4`` under a Gaussian. Every pathway has the same weights and its own
    width, from `SCALES`. Enlarging the input by the ratio of two widths therefore enlarges each
    map and moves it to the next pathway, up to the error of sampling on pixels.

    Plain images feed all four pathways. After that, each pathway reads only itself.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(out_channels, in_channels, 4, 4)

    def filters(self) -> Tensor:
        """The filters, shaped (scale, output, input, 11, 11)."""
        profiles = hermite_profiles().to(self.weight)
        return torch.einsum("oiab,say,sbx->soiyx", self.weight, profiles, profiles)

    def forward(self, x: Tensor) -> Tensor:
        """Maps shaped (n, channels, 4 scales, height, width), as high and wide as the input."""
        return scale_conv(x, self.weight, self.bias)
