"""The operations of the torch back end: each runs one layer of several networks at once.

Activations are laid out as ``(networks, channels, maps, height, width, images)``. The `maps` axis
holds the turns or scales of an equivariant layer and otherwise has length 1. With images
innermost, every copy and every maximum runs over contiguous memory, and a convolution is one
matrix product. Until a layer with weights is reached the network axis has length 1, so the
patches of the input are gathered once for all networks.

An operation takes the activations, then its tensors stacked over the networks, then its options.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.ensemble.plan import Sizes
from cocolib.models.equivariant import profile_matrices


def patches(x: Tensor, *, window: Sizes, stride: Sizes, padding: Sizes) -> Tensor:
    """Move the window around each position into the channels."""
    x = F.pad(x.flatten(1, 2), (0, 0, padding[1], padding[1], padding[0], padding[0]))
    windows = x.unfold(2, window[0], stride[0]).unfold(3, window[1], stride[1])
    return windows.permute(0, 1, 5, 6, 2, 3, 4).flatten(1, 3).unsqueeze(2)


def mix(x: Tensor, weight: Tensor, *, maps: int = 1) -> Tensor:
    """A linear map of the channels. Each run of `maps` outputs becomes one channel."""
    product = torch.bmm(weight.reshape(len(x), -1, x.shape[1]), x.flatten(2))
    return product.view(len(weight), -1, maps * x.shape[2], *x.shape[3:])


def basis_responses(x: Tensor) -> Tensor:
    """Plain images under the 16 basis functions at each scale, which all networks share."""
    down, across = (profile_matrices(size, x.device) for size in x.shape[3:5])
    rows = torch.einsum("sbxv,gcyvn->gcbsyxn", across, x[:, :, 0])
    responses = down.transpose(0, 1)[:, None] @ rows.flatten(5).unsqueeze(2)
    return responses.view(len(x), -1, 4, *x.shape[3:])


def scale_convolution(x: Tensor, weight: Tensor) -> Tensor:
    """Filter along x, mix the channels, filter along y: the basis functions are separable.

    The weight comes as (networks, outputs, degree in y, inputs, degree in x).
    """
    networks, outputs, _, inputs, _ = weight.shape
    height, width, images = x.shape[3:]
    down, across = (profile_matrices(size, x.device) for size in (height, width))

    x = x.expand(networks, -1, -1, -1, -1, -1)
    by_scale_and_column = x.permute(2, 4, 0, 1, 3, 5).reshape(4, width, -1)
    filtered = across.flatten(1, 2) @ by_scale_and_column
    filtered = filtered.view(4, 4, width, networks, inputs, height, images)
    x = filtered.permute(3, 0, 4, 1, 5, 2, 6)  # network, scale, input, degree, row, column, image

    down = down.transpose(1, 2).flatten(2)
    weight = weight.reshape(networks, 1, outputs * 4, inputs * 4)
    result = x.new_empty(networks, 4, outputs, height, width * images)
    for network, scale in itertools.product(range(networks), range(4)):  # each fits in the cache
        mixed = torch.bmm(weight[network], x[network, scale].reshape(1, inputs * 4, -1))
        mixed = mixed.view(outputs, 4 * height, -1)
        result[network, scale] = torch.bmm(down[scale].expand(outputs, -1, -1), mixed)
    return result.view(networks, 4, outputs, height, width, images).transpose(1, 2)


def pool(x: Tensor, *, window: Sizes, stride: Sizes) -> Tensor:
    """Maxima over windows of maps, rows and columns, one axis at a time."""
    for axis, span, step in zip((2, 3, 4), window, stride, strict=True):
        x, *others = x.unfold(axis, span, step).unbind(-1)
        if others:
            x = torch.maximum(x, others.pop())  # a new tensor, which the rest may overwrite
        for other in others:
            torch.maximum(x, other, out=x)
    return x


def pad(x: Tensor, *, padding: Sizes, value: float) -> Tensor:
    """A border on both sides of the maps, rows and columns."""
    maps, rows, columns = padding
    return F.pad(x, (0, 0, columns, columns, rows, rows, maps, maps), value=value)


def mean_pool(x: Tensor, *, window: Sizes, stride: Sizes) -> Tensor:
    """Means over windows of rows and columns."""
    over_rows = x.unfold(3, window[1], stride[1]).mean(-1)
    return over_rows.unfold(4, window[2], stride[2]).mean(-1)


def sort_by_window(x: Tensor, *, window: Sizes, stride: Sizes) -> Tensor:
    """Stack one smaller map for each place in the pooling window, along the rows."""
    windows = x.unfold(3, window[1], stride[1]).unfold(4, window[2], stride[2])
    return windows.permute(0, 1, 2, 6, 7, 3, 4, 5).flatten(3, 5)


def pool_sorted(x: Tensor, *, places: int) -> Tensor:
    """The maximum of the maps that `sort_by_window` stacked, in one pass over memory."""
    return x.unflatten(3, (places, -1)).amax(3)


def affine(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    """A gain and a shift for each channel: a bias, batch norm, or both."""
    return (x * gain[..., None, None, None, None]).add_(shift[..., None, None, None, None])


def flatten(x: Tensor) -> Tensor:
    """Move maps, rows and columns into the channels."""
    return x.flatten(1, 4)[:, :, None, None, None]
