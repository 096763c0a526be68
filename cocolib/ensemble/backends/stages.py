"""Turn a plan into stages: each a linear map, a maximum, a gain and shift, and a ReLU, in one pass.

An activation's rows are ordered by map, height, width and channel. So the inputs under one line of
a convolution's window are consecutive, and make one run. Taps in the padding are in no run, and
positions that pooling drops are in no window, so neither is computed.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from cocolib.ensemble.plan import Plan, Shape, Sizes, Step
from cocolib.models.equivariant import hermite_profiles, turned_filters

Place = tuple[int, int, int]  # map, row and column
Run = tuple[int, int, int]  # the first input row, the first weight row, and the length
_NARROW = 4  # up to this width, a ScaleConv is cheapest as a plain convolution
_FEW_TAPS = 32  # up to here, computing a sum again for overlapping windows beats storing it


@dataclass
class Stage:
    """A linear map, and the maximum, gain, shift and ReLU that follow it."""

    weight: Tensor
    """(networks, channels, weight rows), with one network if all share it."""
    runs: Callable[[Place], Iterable[Run]]
    """What the linear map reads, for a place of its result."""
    shape: Shape
    """The shape of the linear map's result."""
    depthwise: int = 0
    """If not 0, each input channel alone gives this many output channels."""
    pitch: int = 1
    """The rows from one input of a run to the next."""
    by_map: bool = False
    """Whether each map of the next stage's sums reads only the same map of this one."""
    pool: Step | None = None
    gain: Tensor = field(default_factory=lambda: torch.ones(1, 1))
    shift: Tensor = field(default_factory=lambda: torch.zeros(1, 1))
    relu: bool = False

    @property
    def result(self) -> Shape:
        """The shape of what the whole stage gives."""
        return self.pool.shape if self.pool else self.shape

    @property
    def pools_maps(self) -> bool:
        """Whether the pooling joins or skips maps."""
        return bool(self.pool and (self.pool.window[0], self.pool.stride[0]) != (1, 1))

    @property
    def shared(self) -> bool:
        """Whether the stage is the same in all networks."""
        return len(self.weight) == len(self.gain) == len(self.shift) == 1

    def tables(self) -> list[list[Any]]:
        """The kernel's windows, members and runs."""
        windows = [0]
        members = [0]
        runs: list[Run] = []
        for place in _places(self.result):
            window = _under(self.pool, place, self.shape) if self.pool else [place]
            for member in window:
                runs += _joined(self.runs(member), self.pitch)
                members.append(len(runs))
            windows.append(len(members) - 1)
        return [windows, members, runs]

    def packed(self, block: int) -> Tensor:
        """(networks, blocks, 2 + weight rows, block): the gains, the shifts, and the weights."""
        channels = self.shape[0]
        parts = self.gain[..., None], self.shift[..., None], self.weight
        networks = max(map(len, parts))
        starts = [min(start, channels - block) for start in range(0, channels, block)]
        packed = self.weight.new_empty(networks, len(starts), 2 + self.weight.shape[2], block)
        for part, rows in zip(parts, packed.tensor_split([1, 2], 2), strict=True):
            by_channel = part.expand(networks, channels, -1)
            for index, start in enumerate(starts):
                rows[:, index] = by_channel[:, start : start + block].mT
        return packed


def _places(shape: Shape) -> Iterator[Place]:
    return itertools.product(range(shape[1]), range(shape[2]), range(shape[3]))


def _row(shape: Shape, place: Place) -> int:
    """The row of an activation that holds the first channel at this place."""
    channels, _, height, width = shape
    map_index, y, x = place
    return ((map_index * height + y) * width + x) * channels


def _under(step: Step, place: Place, shape: Shape) -> Iterable[Place]:
    """The places of `shape` that the step's window covers, for this place of its result."""
    axes = zip(_corner(step, place), step.window, shape[1:], strict=True)
    covered = [range(max(start, 0), min(start + span, size)) for start, span, size in axes]
    maps, rows, columns = covered
    return itertools.product(maps, rows, columns)


def _corner(step: Step, place: Place) -> Sizes:
    """Where the step's window starts for this place of its result. That may be in the padding."""
    axes = zip(place, step.stride, step.padding, strict=True)
    return tuple(index * stride - padding for index, stride, padding in axes)


def _joined(runs: Iterable[Run], pitch: int) -> list[Run]:
    """The runs, with each one that carries straight on from the last made part of it."""
    joined: list[Run] = []
    for source, tap, length in runs:
        if joined:
            last_source, last_tap, last_length = joined[-1]
            if source == last_source + last_length * pitch and tap == last_tap + last_length:
                joined[-1] = last_source, last_tap, last_length + length
                continue
        joined.append((source, tap, length))
    return joined


def _filter(weight: Tensor, step: Step, shape: Shape, *, depthwise: int = 0) -> Stage:
    """A convolution by (networks, channels, maps, maps read, rows, columns, inputs at a place).

    Each map of the result has its own filter, which reads all the input's maps or only its own.
    """
    maps_read, height, width, length = weight.shape[3:]
    pitch = 1
    if depthwise:  # a run then follows one channel along the filter's line
        next_place = (0, 0, 1) if width > 1 else (0, 1, 0)
        pitch = _row(shape, next_place)

    def runs(place: Place) -> Iterator[Run]:
        result_map, top, left = _corner(step, place)
        for read in range(maps_read):
            input_map = read if maps_read > 1 else result_map % shape[1]
            filter_index = result_map * maps_read + read
            for _, y, x in _under(step, (0, *place[1:]), shape):
                tap = (filter_index * height + y - top) * width + x - left
                yield _row(shape, (input_map, y, x)), tap * length, length

    return Stage(weight.flatten(2), runs, step.shape, depthwise, pitch)


def _centred_filter(weight: Tensor, shape: Shape, result: Shape, *, depthwise: int = 0) -> Stage:
    """A `_filter` with the padding that keeps the height and the width."""
    height, width = weight.shape[4:6]
    step = Step("scales", result, window=(1, height, width), padding=(0, height // 2, width // 2))
    return _filter(weight, step, shape, depthwise=depthwise)


def _profiles_within(size: int) -> Tensor:
    """The profiles along an axis of this size, shaped (scale, degree, tap, 1).

    A tap that reaches further than the size is always in the padding, and is left out.
    """
    profiles = hermite_profiles()
    middle = profiles.shape[2] // 2
    radius = min(middle, size - 1)
    return profiles[..., middle - radius : middle + radius + 1, None]


def _scales(step: Step, shape: Shape, *, shared: bool) -> Iterator[Stage]:
    """A `ScaleConv`, whose filters are sums of products of four fixed profiles along each axis.

    Along x the input may first be filtered by those, which leaves each network a filter along y.
    If the input is `shared` by all networks, y is filtered too, which leaves each a 1x1 mix.
    Each axis's remaining filter is shaped (scale, degree, tap, response).
    """
    (weight,) = step.tensors
    remaining = {"y": _profiles_within(shape[2]), "x": _profiles_within(shape[3])}
    if shared:
        filtered_first = ["x", "y"]
    elif shape[3] > _NARROW:
        filtered_first = ["x"]
    else:
        filtered_first = []

    for axis in filtered_first:
        channels = shape[0]
        by_channel = remaining[axis].transpose(0, 1).repeat(channels, 1, 1, 1)
        line = by_channel[None, :, :, None].unsqueeze(4 if axis == "x" else 5)
        responses = 4 * channels, 4, shape[2], shape[3]
        yield replace(_centred_filter(line, shape, responses, depthwise=4), by_map=not shared)
        shape = responses
        # What is left of this axis is to pick each degree's own response.
        remaining[axis] = torch.eye(4).to(weight).expand(4, 4, 4)[:, :, None]

    mix = torch.einsum("noiab,sayc,sbxd->nosyxidc", weight, remaining["y"], remaining["x"])
    yield _centred_filter(mix.flatten(5)[:, :, :, None], shape, step.shape)


def _copy(shape: Shape) -> Stage:
    """A stage that changes nothing, for a step without weights to join."""

    def runs(place: Place) -> list[Run]:
        return [(_row(shape, place), 0, 1)]

    return Stage(torch.ones(1, 1, 1), runs, shape, depthwise=1)


def _mean(step: Step, shape: Shape) -> Stage:
    def runs(place: Place) -> Iterator[Run]:
        for tap, member in enumerate(_under(step, place, shape)):
            yield _row(shape, member), tap, 1

    area = math.prod(step.window)
    weight = torch.full((1, 1, area), 1 / area)
    return Stage(weight, runs, step.shape, depthwise=1, pitch=_row(shape, (0, 0, 1)))


def _flatten(shape: Shape) -> Stage:
    """Put the rows in PyTorch's order, which has the channels outermost."""
    features = itertools.product(*map(range, shape))
    rows = [_row(shape, (m, y, x)) + channel for channel, m, y, x in features]
    return Stage(torch.ones(1, 1, 1), lambda place: [(rows[place[2]], 0, 1)], (1, 1, 1, len(rows)))


def _takes(stage: Stage, step: Step) -> bool:
    """Whether a step without weights can join the stage before it."""
    if step.kind == "max":
        overlaps = any(w > s for w, s in zip(step.window, step.stride, strict=True))
        cheap = stage.weight.shape[2] <= _FEW_TAPS * stage.shape[1]
        return not stage.pool and (cheap or not overlaps)
    return step.kind == "relu" or (not stage.relu and stage.result == step.shape)


def _join(stage: Stage, step: Step) -> None:
    if step.kind == "relu":
        stage.relu = True
    elif step.kind == "max":  # it commutes with a shift and a ReLU, but not with a negative gain
        stage.weight = stage.weight * stage.gain[..., None]
        stage.gain = torch.ones(1, 1)
        stage.pool = step
    else:
        gain, shift = step.affine()
        stage.gain = gain * stage.gain
        stage.shift = gain * stage.shift + shift


def stages_of(plan: Plan) -> list[Stage]:
    """The stages that compute a plan."""
    stages: list[Stage] = []
    for step, shape in plan.with_inputs():
        if step.kind == "convolution":
            inputs_last = step.tensors[0].movedim(2, 4)
            stages.append(_filter(inputs_last[:, :, None, None], step, shape))
        elif step.kind == "turns":
            turned = turned_filters(step.tensors[0]).unflatten(2, shape[:2]).unflatten(1, (-1, 4))
            stages.append(_filter(turned.movedim(3, 6), step, shape))
        elif step.kind == "scales":
            is_first_filter = not any(stage.weight.shape[2] > 1 for stage in stages)
            stages += _scales(step, shape, shared=is_first_filter)
        elif step.kind == "mean":
            stages.append(_mean(step, shape))
        elif step.kind == "flatten":
            in_order = math.prod(shape) == shape[0] or shape[:2] == (1, 1)
            if not in_order:
                stages.append(_flatten(shape))
        else:
            if not (stages and _takes(stages[-1], step)):
                stages.append(_copy(shape))
            _join(stages[-1], step)
    return stages or [_copy(plan.shape)]
