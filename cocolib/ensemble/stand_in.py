"""A stand-in for a batch of inputs, which records the steps that are applied to it.

The stand-in has a shape and no values, so nothing that ``forward`` does can depend on the data. It
knows the operators below, and any other ends the recording. So does using a result that a later
step has replaced, as a skip connection must. The weights are real tensors, however the network
computes them.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.ensemble.plan import Shape, Sizes, Step, Unsupported
from cocolib.models.equivariant import scale_conv, turn_conv

_BATCH_SIZE = 331  # that the stand-in claims to have. The probe then checks a small batch.
_ZERO = torch.zeros(1, dtype=torch.float32, device="cpu")
_ONE = torch.ones(1, dtype=torch.float32, device="cpu")


@dataclass
class Recording:
    """What one network has done to its stand-in."""

    guessed: bool
    """Whether the inputs' shape is only a guess, so that sizes need not fit."""
    steps: list[Step] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # kept, in case `forward` catches the error


def _three_sizes(value: Any, axes: int, others: int) -> Sizes:
    """A size for the maps, rows and columns, from a layer's argument for the last `axes` of them.

    >>> _three_sizes(3, axes=2, others=1), _three_sizes((2, 5), axes=2, others=0)
    ((1, 3, 3), (0, 2, 5))
    """
    sizes = (value,) if isinstance(value, int) else tuple(value)
    if len(sizes) == 1:
        sizes *= axes
    return (others,) * (3 - axes) + sizes


def _is_plain_float32(tensor: Tensor) -> bool:
    return type(tensor) in (Tensor, nn.Parameter) and tensor.dtype == torch.float32


@functools.lru_cache(maxsize=16)  # a thousand networks ask for the same few
def _constant(number: float) -> Tensor:
    return _ONE * number


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else _constant(float(value))


class StandIn:
    """Takes the place of a tensor with `ndim` axes, in which each input has this `shape`.

    But for `finish`, a public method has the name and the arguments of the operator it records.
    """

    dtype = torch.float32
    device = torch.device("cpu")

    def __init__(self, recording: Recording, shape: Shape, ndim: int) -> None:
        self.ndim = ndim
        self._recording = recording
        self._shape = shape
        self._steps_before = len(recording.steps)

    def _refuse(self, why: str) -> NoReturn:
        self._recording.faults.append(why)
        raise Unsupported(why)

    def _require(self, condition: object, otherwise_uses: str) -> None:
        if not condition:
            self._refuse(f"uses {otherwise_uses}")

    def _require_fit(self, sizes_fit: bool) -> None:
        excused = self._recording.guessed
        self._require(sizes_fit or excused, "a layer or a view that mixes up the images")

    def _is_latest(self) -> bool:
        return self._steps_before == len(self._recording.steps)

    def _record(self, step: Step, ndim: int | None = None) -> "StandIn":
        """Add a step to the chain, and return the stand-in for its result."""
        self._require(self._is_latest(), "a signal twice, as a skip connection does")
        is_float32 = all(map(_is_plain_float32, step.tensors))
        is_autocast = torch.is_autocast_enabled("cpu")
        self._require(is_float32 and not is_autocast, "numbers other than float32")
        self._recording.steps.append(step)
        return StandIn(self._recording, step.shape, ndim or self.ndim)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _METHOD_FOR and args and isinstance(args[0], cls):
            method = getattr(args[0], _METHOD_FOR[function])
            return method(*args[1:], **kwargs)
        why = f"uses {getattr(function, '__name__', function)}"
        for argument in (*args, *kwargs.values()):
            if isinstance(argument, cls):
                argument._refuse(why)
        raise Unsupported(why)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse(f"uses {name}")

    def __bool__(self, *_: object) -> NoReturn:
        self._refuse("looks at the values, as a branch on the data does")

    def __getitem__(self, _: object) -> NoReturn:
        self._refuse("uses indexing")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__  # type: ignore[assignment]

    def finish(self) -> None:
        """End the chain here, with one row for each input. Refuses if a later step replaced it."""
        if self.ndim > 2 or not self._is_latest():
            self.flatten(1)

    def __len__(self) -> int:
        return _BATCH_SIZE

    @property
    def shape(self) -> torch.Size:
        channels, maps, height, width = self._shape
        later_axes = {2: (), 3: (height,), 4: (height, width), 5: (maps, height, width)}
        return torch.Size((_BATCH_SIZE, channels, *later_axes[self.ndim]))

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    def contiguous(self) -> "StandIn":
        return self

    def dropout(self, p: float = 0.5, training: bool = True, inplace: bool = False) -> "StandIn":
        self._require(not training, "dropout that is always on")
        return self

    def relu(self, inplace: bool = False) -> "StandIn":
        result = self._record(Step("relu", self._shape))
        if inplace:
            self._steps_before = result._steps_before
        return result

    def relu_(self) -> "StandIn":
        return self.relu(inplace=True)

    def _affine(self, gain: Any, shift: Any) -> "StandIn":
        """Multiply by a gain and add a shift. Each is a number, or one for each channel."""
        is_constant = StandIn not in (type(gain), type(shift))
        self._require(is_constant, "two signals, as a skip connection does")
        gain = _as_tensor(gain)
        shift = _as_tensor(shift)
        for tensor in (gain, shift):
            sizes = (1,) * (self.ndim - tensor.ndim) + tuple(tensor.shape)
            is_by_channel = len(sizes) == self.ndim and sizes[1] == tensor.numel()
            self._require(is_by_channel, "arithmetic that differs from pixel to pixel")
            self._require_fit(sizes[1] in (1, self._shape[0]))
        return self._record(Step("affine", self._shape, (gain.flatten(), shift.flatten())))

    def __add__(self, other: Any) -> "StandIn":
        return self._affine(1, other)

    def __sub__(self, other: Any) -> "StandIn":
        return self._affine(1, -other)

    def __mul__(self, other: Any) -> "StandIn":
        return self._affine(other, 0)

    def __truediv__(self, other: Any) -> "StandIn":
        return self._affine(1 / other, 0)

    def __neg__(self) -> "StandIn":
        return self._affine(-1, 0)

    __radd__ = __add__
    __rmul__ = __mul__

    def batch_norm(
        self,
        running_mean: Tensor,
        running_var: Tensor,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> "StandIn":
        self._require(not training, "the statistics of each batch")
        self._require_fit(len(running_mean) == self._shape[0])
        gain = _ONE if weight is None else weight
        shift = _ZERO if bias is None else bias
        tensors = gain, shift, running_mean, running_var, _constant(eps)
        return self._record(Step("norm", self._shape, tensors))

    def _windowed_shape(self, channels: int, window: Sizes, stride: Sizes, padding: Sizes) -> Shape:
        """The shape of what a sliding window gives."""
        sizes = []
        for size, span, step, border in zip(self._shape[1:], window, stride, padding, strict=True):
            sizes.append(max(1, (size + 2 * border - span) // step + 1))
        maps, height, width = sizes
        return channels, maps, height, width

    def _weighted(self, step: Step, bias: Tensor | None, ndim: int) -> "StandIn":
        """Record a step that has a weight, and then its bias."""
        self._require_fit(step.tensors[0].shape[1] == self._shape[0])
        self._require(bias is None or bias.shape == step.shape[:1], "a bias of another shape")
        result = self._record(step, ndim)
        if bias is None:
            return result
        return result._record(Step("affine", step.shape, (_ONE, bias)))

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> "StandIn":
        self._require(self.ndim == weight.ndim == 2, "a dense layer on a map")
        step = Step("convolution", (len(weight), 1, 1, 1), (weight[..., None, None],))
        return self._weighted(step, bias, 2)

    def conv2d(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> "StandIn":
        plain = self.ndim == 4 and groups == 1 and _three_sizes(dilation, 2, 1) == (1, 1, 1)
        self._require(plain, "a grouped or dilated convolution")
        window = (1, *weight.shape[2:])
        if isinstance(padding, str):
            is_odd = all(span % 2 for span in window)
            self._require(padding == "valid" or is_odd, "uneven padding")
            padding = 0 if padding == "valid" else [span // 2 for span in window[1:]]
        stride = _three_sizes(stride, 2, 1)
        padding = _three_sizes(padding, 2, 0)
        shape = self._windowed_shape(len(weight), window, stride, padding)
        step = Step("convolution", shape, (weight,), window, stride, padding)
        return self._weighted(step, bias, 4)

    def turn_conv(self, weight: Tensor, bias: Tensor) -> "StandIn":
        self._require(self.ndim >= 4 and weight.shape[2] == self._shape[1], "a misplaced P4Conv")
        shape = len(weight), 4, *self._shape[2:]
        step = Step("turns", shape, (weight,), (1, 3, 3), padding=(0, 1, 1))
        return self._weighted(step, bias, 5)

    def scale_conv(self, weight: Tensor, bias: Tensor) -> "StandIn":
        self._require(self.ndim >= 4 and self._shape[1] in (1, 4), "a misplaced ScaleConv")
        shape = len(weight), 4, *self._shape[2:]
        return self._weighted(Step("scales", shape, (weight,)), bias, 5)

    def _pool(self, kind: str, axes: int, window: Any, stride: Any, padding: Any) -> "StandIn":
        self._require(self.ndim == axes + 2, "pooling over the channels")
        stride = _three_sizes(stride or window, axes, 1)
        window = _three_sizes(window, axes, 1)
        padding = _three_sizes(padding, axes, 0)
        shape = self._windowed_shape(self._shape[0], window, stride, padding)
        return self._record(Step(kind, shape, (), window, stride, padding))

    def max_pool2d(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        axes: int = 2,
    ) -> "StandIn":
        plain = _three_sizes(dilation, axes, 1) == (1, 1, 1) and not (ceil_mode or return_indices)
        self._require(plain, "pooling with dilation or ceil_mode")
        return self._pool("max", axes, kernel_size, stride, padding)

    def max_pool3d(self, *arguments: Any, **options: Any) -> "StandIn":
        return self.max_pool2d(*arguments, **options, axes=3)  # type: ignore[misc]

    def avg_pool2d(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> "StandIn":
        even = count_include_pad or not any(_three_sizes(padding, 2, 0))
        self._require(even and not (ceil_mode or divisor_override), "a mean with another divisor")
        return self._pool("mean", 2, kernel_size, stride, padding)

    def adaptive_avg_pool2d(self, output_size: Any) -> "StandIn":
        axes = list(zip(self.shape[2:], _three_sizes(output_size, 2, 1)[1:], strict=True))
        even = self._recording.guessed or not any(size % wanted for size, wanted in axes)
        self._require(even, "adaptive pooling with uneven windows")
        return self.avg_pool2d([max(1, size // wanted) for size, wanted in axes])

    def mean(self, dim: Any = (), keepdim: bool = False) -> "StandIn":
        axes = sorted(axis % self.ndim for axis in dim) if isinstance(dim, Sequence) else [dim]
        self._require(axes == [2, 3], "a mean that is not over rows and columns")
        result = self.adaptive_avg_pool2d(1)
        return result if keepdim else result.flatten(1)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "StandIn":
        whole = (start_dim % self.ndim, end_dim % self.ndim) == (1, self.ndim - 1)
        self._require(whole, "a view that is not one row for each image")
        return self._record(Step("flatten", (math.prod(self._shape), 1, 1, 1)), 2)

    def view(self, *sizes: Any) -> "StandIn":
        sizes = tuple(sizes[0]) if isinstance(sizes[0], Sequence) else sizes
        keeps_rows = len(sizes) == 2 and sizes[0] in (-1, _BATCH_SIZE)
        self._require(keeps_rows, "a view that is not a flattening")
        self._require_fit(sizes[1] in (-1, math.prod(self._shape)))
        return self.flatten(1)

    reshape = view

    def softmax(self, dim: int, _stacklevel: int = 3, dtype: Any = None) -> "StandIn":
        return self._normalised("softmax", dim, dtype)

    def log_softmax(self, dim: int, _stacklevel: int = 3, dtype: Any = None) -> "StandIn":
        return self._normalised("log_softmax", dim, dtype)

    def _normalised(self, kind: str, dim: int, dtype: Any) -> "StandIn":
        is_over_outputs = self.ndim == 2 and dim in (1, -1)
        self._require(is_over_outputs and not dtype, "a softmax over another axis")
        return self._record(Step(kind, self._shape))


_UNDER_THEIR_OWN_NAMES: tuple[Any, ...] = (
    *(F.conv2d, F.linear, F.batch_norm, turn_conv, scale_conv),
    *(F.max_pool2d, F.max_pool3d, F.avg_pool2d, F.adaptive_avg_pool2d, torch.mean),
    *(F.softmax, F.log_softmax, torch.softmax, torch.log_softmax),
    *(F.relu, torch.relu, torch.relu_, torch.flatten, torch.reshape),
)
_METHOD_FOR: dict[Any, str] = {function: function.__name__ for function in _UNDER_THEIR_OWN_NAMES}
"""For each of PyTorch's functions that can be recorded, the stand-in's method that does so."""
_METHOD_FOR |= dict.fromkeys((F.dropout, F.dropout2d, F.dropout3d), "dropout")
