"""A `SparseCNN`'s outputs, computed only where it sees ink.

An output position depends on a 4x4 window of pixels. In MNIST three windows in five hold nothing
but background, and all of those give the same channels. So a layer is kept as one vector for the
background, and a table of differences from it with a row for each position near ink. A convolution
is then one matrix product on that table. The result is exact for any images and any background.

Every layer numbers its positions as the pixels are numbered. Those past a layer's own edge hold
values that no output depends on.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

SIDE = 28  # of an image
LAST_SIDE = 25  # of the last layer's maps
TAPS = 0, 1, SIDE, SIDE + 1  # how far past a position each one that it reads is numbered
_REACH = TAPS[-1]
_NOWHERE = SIDE**2 - 1  # a position past every layer's edge


class Layer(NamedTuple):
    """One layer's parameters. The last layer has no gain."""

    gain: Tensor | None
    direction: Tensor
    bias: Tensor | None

    def weight(self) -> Tensor:
        """The effective weight: the direction, at the length of the gain if there is one."""
        if self.gain is None:
            return self.direction
        return self.direction * (self.gain / self.direction.norm())


def tensors(model: Any) -> list[Layer]:
    """The network's own parameters, layer by layer."""
    *convolutions, head = (module for module in model if hasattr(module, "bias"))
    layers = []
    for convolution in convolutions:
        parts = convolution.parametrizations.weight
        layers.append(Layer(parts.original0, parts.original1, convolution.bias))
    return [*layers, Layer(None, head.weight, head.bias)]


def near_ink(images: Tensor, background: Tensor) -> Tensor:
    """For each image and position, whether the window there holds anything but background."""
    live = F.pad(images[:, 0] != background, (0, 3, 0, 3))
    for step in (1, 2):  # the window grows from 1 to 2, and then to 4
        live = live[:, step:] | live[:, :-step]
        live = live[:, :, step:] | live[:, :, :-step]
    return live.flatten(1)


class _Gather(torch.autograd.Function):
    """Rows of a table. Given where each row goes, the gradient gathers too and never scatters."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, destinations: Tensor) -> Tensor:
        context.save_for_backward(destinations)
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (destinations,) = context.saved_tensors
        if gradient.is_cpu:
            return F.embedding_bag(destinations, gradient, mode="sum"), None, None
        return gradient[destinations].sum(1), None, None


def _affine(x: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
    """``x @ matrix.T + shift``, in the quickest form for its shape and type."""
    if x.dtype != torch.float16:
        is_tall = len(x) > x.shape[1]  # a wide product is quicker on a CPU when turned over
        return F.linear(x, matrix, shift) if is_tall else (matrix @ x.T).T + shift
    width = len(matrix)
    extra_columns = -x.shape[1] % 8  # tensor cores want multiples of 8
    padded = F.pad(matrix.half(), (0, extra_columns, 0, -width % 8))
    return (F.pad(x, (0, extra_columns)) @ padded.T)[:, :width] + shift


def everywhere(layers: list[Layer], images: Tensor, *_: object) -> Tensor:
    """What `outputs` gives, with no tables. A CPU is quicker so, if there is no background."""
    *convolutions, head = layers
    maps = images
    for layer in convolutions:
        maps = F.conv2d(maps, layer.weight(), layer.bias).relu_()
    return F.linear(maps.flatten(1), head.direction, head.bias)


def _table_indices(live: Tensor, room: int) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """How a table of `room` rows is laid over the batch's positions, of which some are `live`.

    Returns:
        Each position's row; each row's position; whether each row is in use; the four rows that
        each row's window reads, flattened; and the four places in that list that hold each row.
    """
    count = live.numel()
    rows = live.cumsum(0) * live
    positions = rows.new_zeros(room).scatter_(0, rows, torch.arange(count, device=rows.device))
    numbers = torch.arange(room, device=rows.device)
    used = (numbers > 0) & (numbers <= live.sum())
    padded_rows = F.pad(rows, (_REACH, 2 * _REACH + 1))
    centres = positions.where(used, count + _REACH)  # spare rows see zeros
    taps = torch.stack([padded_rows[_REACH + s :].index_select(0, centres) for s in TAPS], 1)
    readers = torch.stack([padded_rows[_REACH - s :].index_select(0, centres) for s in TAPS], 1)
    destinations = 4 * readers + numbers[:4]
    return rows, positions.where(used, _NOWHERE), used, taps.flatten(), destinations


def outputs(
    layers: list[Layer],
    images: Tensor,
    background: Tensor,
    live: Tensor,
    room: int,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """``model(images)``, with tables of `room` rows: at least 4, and more than are `live`.

    Row 0 and the spare rows stand for the background. They hold zeros, and get no gradient.
    """
    rows, positions, used, taps, destinations = _table_indices(live.flatten(), room)
    ink = images.flatten().index_select(0, positions) - background  # mps has no `take`
    table = (ink * used)[:, None]
    level = background.view(1)  # each channel's value on the background
    for layer in layers[:-1]:
        kernel = layer.weight().permute(0, 2, 3, 1).flatten(1, 2)
        on_background = (kernel * level).sum((1, 2)) + (0 if layer.bias is None else layer.bias)
        patches = _Gather.apply(table.to(dtype), taps, destinations).view(room, -1)  # type: ignore[no-untyped-call]
        level = on_background.relu()
        activations = _affine(patches, kernel.flatten(1), on_background).relu_()
        table = activations + level.neg()  # which has a quicker gradient than a subtraction

    head = layers[-1]
    weight = head.direction.view(10, -1, LAST_SIDE, LAST_SIDE)
    on_background = (weight.sum((2, 3)) * level).sum(1) + (0 if head.bias is None else head.bias)
    maps = _Gather.apply(table.to(dtype), rows, positions[:, None]).view(len(images), -1)  # type: ignore[no-untyped-call]
    on_every_position = F.pad(weight.permute(0, 2, 3, 1), (0, 0, 0, 3, 0, 3)).flatten(1)
    return _affine(maps, on_every_position, on_background)
