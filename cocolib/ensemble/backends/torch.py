"""The torch back end: a plan as `operations` on many networks at once, on any device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from cocolib.ensemble.backends import operations
from cocolib.ensemble.backends.runner import Tiling
from cocolib.ensemble.plan import Plan, Step, Unsupported
from cocolib.models.equivariant import turned_filters

_CPU_BUDGET = 2**21  # numbers in one activation: a cache's worth
_GPU_BUDGET = 2**27  # and 512 MB
_CPU_TILE = Tiling(networks=64, inputs=1024)
_GPU_TILE = Tiling(networks=1024, inputs=16384)
_LANES = 16  # images that fill a vector register
_IMAGE_STEP = 32  # a thread's share of the images is a multiple of this


@dataclass(frozen=True)
class _Stage:
    """One of the `operations`, with its tensors and options."""

    operation: Callable[..., Tensor]
    tensors: tuple[Tensor, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    expand: Callable[[Tensor], Tensor] = torch.Tensor.contiguous
    """Applied to the tensors of the networks in use, just before they run."""
    increasing: bool = False
    """If so, a maximum that follows may come first, which leaves this far less work."""

    def __call__(self, x: Tensor, networks: slice = slice(None)) -> Tensor:
        tensors = [tensor[networks] for tensor in self.tensors]
        return self.operation(x, *tensors, **self.options)

    def to(self, device: torch.device) -> "_Stage":
        return replace(self, tensors=tuple(tensor.to(device) for tensor in self.tensors))

    def only(self, networks: Tensor) -> "_Stage":
        """This stage for the networks with these indices, with their tensors expanded."""
        chosen = [tensor[networks.to(tensor.device)] for tensor in self.tensors]
        return replace(self, tensors=tuple(map(self.expand, chosen)))


def _translate(step: Step, *, maps: int) -> Iterator[_Stage]:
    """The stages of a step whose input has so many `maps`."""
    if step.kind in ("convolution", "turns"):
        yield from _convolution(step)
    elif step.kind == "scales" and maps == 1:
        yield _Stage(operations.basis_responses)
        yield _Stage(operations.mix, step.tensors)
    elif step.kind == "scales":
        yield _Stage(operations.scale_convolution, (step.tensors[0].transpose(2, 3),))
    elif step.kind in ("max", "mean"):
        yield from _pooling(step)
    elif step.kind in ("affine", "norm"):
        gain, shift = torch.broadcast_tensors(*step.affine())
        yield _Stage(operations.affine, (gain, shift), increasing=bool((gain > 0).all()))
    elif step.kind == "relu":
        yield _Stage(torch.relu, increasing=True)
    elif step.kind == "flatten":
        yield _Stage(operations.flatten)
    else:
        yield _Stage(getattr(torch, step.kind), options={"dim": 1})


def _convolution(step: Step) -> Iterator[_Stage]:
    geometry = {"window": step.window[1:], "stride": step.stride[1:], "padding": step.padding[1:]}
    if geometry != {"window": (1, 1), "stride": (1, 1), "padding": (0, 0)}:
        yield _Stage(operations.patches, options=geometry)
    if step.kind == "turns":
        yield _Stage(operations.mix, step.tensors, {"maps": 4}, expand=turned_filters)
    else:
        yield _Stage(operations.mix, step.tensors)


def _pooling(step: Step) -> Iterator[_Stage]:
    if any(step.padding):
        border = -math.inf if step.kind == "max" else 0.0
        yield _Stage(operations.pad, options={"padding": step.padding, "value": border})
    pool = operations.pool if step.kind == "max" else operations.mean_pool
    yield _Stage(pool, options={"window": step.window, "stride": step.stride})


def _stages(plan: Plan) -> list[_Stage]:
    """The plan's stages, with maxima moved early and neighbouring affine maps merged."""
    stages: list[_Stage] = []
    for step, shape in plan.with_inputs():
        new = list(_translate(step, maps=shape[1]))
        if step.kind == "max":
            place = len(stages)
            while place and stages[place - 1].increasing:
                place -= 1
            stages[place:place] = new
        elif stages and stages[-1].operation is new[0].operation is operations.affine:
            stages[-1] = _composed(stages[-1], new[0])
        else:
            stages += new
    return stages


def _composed(first: _Stage, second: _Stage) -> _Stage:
    """One affine stage that does the work of two."""
    first_gain, first_shift = first.tensors
    gain, shift = second.tensors
    tensors = gain * first_gain, gain * first_shift + shift
    return _Stage(operations.affine, tensors, increasing=first.increasing and second.increasing)


def _first_with_weights(stages: list[_Stage]) -> int:
    return next(place for place, stage in enumerate(stages) if stage.tensors)


def _sort_first_pool(stages: list[_Stage]) -> list[_Stage]:
    """Where pooling follows the first product, sort its input, which all networks share."""
    first = _first_with_weights(stages)
    two = stages[first : first + 2]
    if [stage.operation for stage in two] != [operations.mix, operations.pool]:
        return stages
    mix, pool = two
    window = pool.options["window"]
    if window[0] > 1 or window != pool.options["stride"]:
        return stages
    sort = replace(pool, operation=operations.sort_by_window)
    maximum = _Stage(operations.pool_sorted, options={"places": math.prod(window)})
    return [*stages[:first], sort, mix, maximum, *stages[first + 2 :]]


class Batch:
    """A plan's stages, with their weights on a device."""

    @staticmethod
    def check(plan: Plan, device: torch.device) -> None:
        """Raise `Unsupported` if this back end cannot run the plan."""
        if not any(step.tensors for step in plan.steps):
            raise Unsupported("the network has no weights")

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.check(plan, device)
        stages = [stage.to(device) for stage in _sort_first_pool(_stages(plan))]
        first = _first_with_weights(stages)
        self._device = device
        self._input_shape = plan.shape
        self._shared = stages[:first]  # these run once for all networks
        self._own = stages[first:]
        self._shared_width, self._own_width = self._widths()

    def _widths(self) -> tuple[int, int]:
        """The most numbers that one image needs at once: in the shared stages, and in the rest."""
        x = torch.zeros(1, *self._input_shape, 1, dtype=torch.float32, device=self._device)
        shared_sizes = [x.numel()]
        for stage in self._shared:
            x = stage(x)
            shared_sizes.append(x.numel())
        own_sizes = []
        for stage in self._own:
            x = stage.only(torch.tensor([0]))(x)
            own_sizes.append(x.numel())
        return max(shared_sizes), max(own_sizes)

    def tiling(self, networks: int, inputs: int) -> Tiling:
        """On a CPU each thread takes a tile. If the networks are few, the inputs are shared out."""
        if self._device.type != "cpu":
            return _GPU_TILE
        threads = torch.get_num_threads()
        tile_inputs = _CPU_TILE.inputs
        if threads > 1 and networks < 4 * threads * _CPU_TILE.networks:
            share = _IMAGE_STEP * math.ceil(inputs / (_IMAGE_STEP * threads))
            tile_inputs = min(tile_inputs, share)
        return Tiling(_CPU_TILE.networks, tile_inputs, threads)

    def outputs(self, images: Tensor, networks: Tensor, budget: int | None = None) -> Tensor:
        """The outputs of the networks with these indices, shaped (networks, outputs, images).

        An activation holds about `budget` numbers, or one network's on one image if that is more.
        """
        images = images.to(self._device).reshape(-1, *self._input_shape)
        budget = budget or (_CPU_BUDGET if images.is_cpu else _GPU_BUDGET)
        images_at_once, networks_at_once = self._chunk(len(images), len(networks), budget)
        own_stages = [stage.only(networks) for stage in self._own]
        columns = []
        for part in images.split(images_at_once):
            shared = part.movedim(0, -1).contiguous()[None]
            for stage in self._shared:
                shared = stage(shared)
            shared = shared.contiguous()
            rows = []
            for start in range(0, len(networks), networks_at_once):
                x = shared
                for stage in own_stages:
                    x = stage(x, slice(start, start + networks_at_once))
                rows.append(x.flatten(1, 4))
            columns.append(torch.cat(rows))
        return torch.cat(columns, 2)

    def _chunk(self, images: int, networks: int, budget: int) -> tuple[int, int]:
        """How many images, and how many networks, to run at once."""
        evaluations = max(1, budget // self._own_width)
        wanted = max(math.isqrt(_LANES * evaluations), evaluations // networks)
        count = max(1, min(wanted, evaluations, 2 * budget // self._shared_width))
        if count > _LANES:
            count -= count % _LANES
        count = min(count, images)
        return count, max(1, evaluations // count)
