"""The machine code of a narrow `SparseCNN`'s three convolutions, and of their gradient.

A library's convolution takes a whole batch through one layer at a time. With few channels it then
spends most of its time in moving maps to and from memory. This code takes one image through all
the layers, so its maps never leave the cache. The gradient computes them again for that reason.

A channel's map is a **plane** of the kernel's memory, whose positions are numbered as the pixels
are. So each tap of a 2x2 filter reads the plane at a fixed shift. The positions past a layer's own
edge hold values that no output depends on, and their gradient is 0.

Each thread claims the next image until none is left. An image gets a gradient of its own, so the
numbers do not depend on the threads.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from cocolib.core.jit import FLOAT, INT, Target, Writer, loaded
from cocolib.training.sparse_forward import LAST_SIDE, SIDE, TAPS

_LAYERS = 3
_WIDEST_ROW = 32  # numbers, on any processor
_MARGIN = 32  # numbers on each side of a plane's positions, more than any tap reaches
_PLANE = _MARGIN + _WIDEST_ROW * math.ceil((SIDE - 1) * SIDE / _WIDEST_ROW) + _MARGIN
"""The numbers in a plane: the first layer's positions, in whole rows, and the margins."""


class Pass(NamedTuple):
    """What the threads share, each an integer or an address."""

    claimed: Any
    """How many images have been taken. The threads count here."""
    started: Any
    """Likewise, how many threads have taken a part of the memory."""
    n_images: Any
    images: Any
    parameters: Any
    """For each layer its weights, shaped (outputs, inputs, taps), and then its biases."""
    features: Any
    """The last layer's maps, shaped (images, width, 25, 25), or the gradient by them."""
    gradients: Any
    """For each image, the gradient by the parameters."""
    memory: Any
    """For each thread `memory_size` numbers, which start at 0."""


def memory_size(width: int) -> int:
    """How many numbers a thread works in: the image, each layer's maps, and their gradients."""
    return _PLANE * (1 + 2 * _LAYERS * width)


class _Layer(NamedTuple):
    """Where a layer's numbers are: offsets in the parameters, and addresses of first planes.

    A name that starts with ``by_`` is the gradient by those numbers, taken before their ReLU.
    """

    channels: int
    """The number of input channels."""
    positions: int
    """The number of output positions, up to the last within the layer's edge."""
    weights: int
    biases: int
    inputs: Any
    outputs: Any
    by_inputs: Any
    by_outputs: Any


def _largest_divisor(number: int, most: int) -> int:
    return max(divisor for divisor in range(1, most + 1) if number % divisor == 0)


class _Convolutions:
    """Writes a kernel for one width and one processor."""

    def __init__(self, width: int, target: Target) -> None:
        w = Writer(ir.FunctionType(ir.VoidType(), [INT.as_pointer()]))
        self.writer = w
        (self.shared,) = w.function.args
        fields = w.fields(self.shared, Pass)
        self.n_images = fields.n_images
        self.images = w.inttoptr(fields.images, FLOAT.as_pointer())
        self.parameters = w.inttoptr(fields.parameters, FLOAT.as_pointer())
        self.features = w.inttoptr(fields.features, FLOAT.as_pointer())
        self.gradients = w.inttoptr(fields.gradients, FLOAT.as_pointer())
        memories = w.inttoptr(fields.memory, FLOAT.as_pointer())
        thread = w.count(self.shared, Pass, "started")
        self.memory = w.at(memories, (thread, INT(memory_size(width))))

        self.width = width
        self.row = ir.VectorType(FLOAT, target.row)
        self.register = ir.VectorType(FLOAT, target.lanes)
        self.line = ir.VectorType(FLOAT, LAST_SIDE)

        # The sums of a block of channels stay in registers. A channel's output takes a row, which
        # is two. Its weights' gradient takes one for each tap, and the taps' inputs need room too.
        block = _largest_divisor(width, target.block)
        self.sums = [w.alloca(self.row) for _ in range(block)]
        block = _largest_divisor(width, target.block // 3)
        self.products = [[w.alloca(self.register) for _ in TAPS] for _ in range(block)]
        self.total = w.alloca(self.register)
        self.layers = self._lay_out()

    def _lay_out(self) -> list[_Layer]:
        def plane(index: int) -> Any:
            return self.writer.at(self.memory, index * _PLANE + _MARGIN)

        maps = [plane(0), *(plane(1 + index * self.width) for index in range(_LAYERS))]
        by_maps = [None, *(plane(1 + (_LAYERS + index) * self.width) for index in range(_LAYERS))]
        layers = []
        start = 0
        for index in range(_LAYERS):
            channels = self.width if index else 1
            side = SIDE - 1 - index
            biases = start + self.width * channels * len(TAPS)
            planes = *maps[index : index + 2], *by_maps[index : index + 2]
            layers.append(_Layer(channels, (side - 1) * SIDE + side, start, biases, *planes))
            start = biases + self.width
        return layers

    def forward(self) -> Any:
        """The kernel that writes the features, as a module."""
        w = self.writer
        with w.loop(self._claim(), self.n_images, self._claim) as image:
            self._through_layers(image)
            self._for_each_line(image, self._copy_out)
        w.ret_void()
        return w.module

    def backward(self) -> Any:
        """The kernel that reads the gradient by the features, and writes that by the parameters."""
        w = self.writer
        n_parameters = self.layers[-1].biases + self.width
        with w.loop(self._claim(), self.n_images, self._claim) as image:
            gradient = w.at(self.gradients, (image, INT(n_parameters)))
            self._through_layers(image)
            self._for_each_line(image, self._copy_in)
            for layer in reversed(self.layers):
                self._by_weights(layer, w.at(gradient, layer.weights))
                self._by_biases(layer, w.at(gradient, layer.biases))
                if layer.by_inputs is not None:
                    self._pass_gradient_back(layer)
        w.ret_void()
        return w.module

    def _claim(self, _previous: Any = None) -> Any:
        """The index of an image that no other thread has."""
        return self.writer.count(self.shared, Pass, "claimed")

    def _through_layers(self, image: Any) -> None:
        w = self.writer
        pixels = w.at(self.images, (image, INT(SIDE**2)))
        with self._steps(SIDE**2, self.register.count) as position:
            part = w.load_vector(w.at(pixels, position), self.register)
            w.store_vector(part, w.at(self.layers[0].inputs, position))
        for layer in self.layers:
            self._convolve(layer)

    def _convolve(self, layer: _Layer) -> None:
        """A layer's outputs from its inputs."""
        w = self.writer
        weights = w.at(self.parameters, layer.weights)
        per_output = layer.channels * len(TAPS)
        with (
            self._steps(layer.positions, self.row.count) as position,
            self._steps(self.width, len(self.sums)) as first,
        ):
            for index, total in enumerate(self.sums):
                bias = w.at(self.parameters, layer.biases + index, first)
                w.store(w.broadcast(bias, self.row.count), total)
            with w.loop(INT(0), INT(layer.channels)) as channel:
                inputs = w.at(layer.inputs, (channel, INT(_PLANE)), position)
                filters = w.at(weights, (first, INT(per_output)), (channel, INT(len(TAPS))))
                self._add_taps(inputs, 1, filters, per_output)
            for index, total in enumerate(self.sums):
                value = w.load(total)
                is_negative = w.fcmp_ordered("<", value, self.row(None))  # so that a NaN stays
                output = w.at(layer.outputs, (first, INT(_PLANE)), index * _PLANE, position)
                w.store_vector(w.select(is_negative, self.row(None), value), output)

    def _pass_gradient_back(self, layer: _Layer) -> None:
        """The gradient by the sums of the layer before, from that by this one's."""
        w = self.writer
        weights = w.at(self.parameters, layer.weights)
        per_output = layer.channels * len(TAPS)
        with (
            self._steps(layer.positions + TAPS[-1], self.row.count) as position,
            self._steps(layer.channels, len(self.sums)) as first,
        ):
            for total in self.sums:
                w.store(self.row(None), total)
            with w.loop(INT(0), INT(self.width)) as channel:
                by_outputs = w.at(layer.by_outputs, (channel, INT(_PLANE)), position)
                filters = w.at(weights, (channel, INT(per_output)), (first, INT(len(TAPS))))
                self._add_taps(by_outputs, -1, filters, len(TAPS))
            for index, total in enumerate(self.sums):
                place = (first, INT(_PLANE)), index * _PLANE, position
                gradient = self._through_relu(w.load(total), w.at(layer.inputs, *place))
                w.store_vector(gradient, w.at(layer.by_inputs, *place))

    def _add_taps(self, plane: Any, direction: int, filters: Any, pitch: int) -> None:
        """Add one plane under a filter to each of the sums. Their filters are `pitch` apart."""
        w = self.writer
        for tap, shift in enumerate(TAPS):
            values = w.load_vector(w.at(plane, direction * shift), self.row)
            for index, total in enumerate(self.sums):
                weight = w.broadcast(w.at(filters, index * pitch + tap), self.row.count)
                w.store(w.multiply_add(weight, values, w.load(total)), total)

    def _by_weights(self, layer: _Layer, gradient: Any) -> None:
        """Write the gradient by a layer's weights, at this address."""
        w = self.writer
        per_output = layer.channels * len(TAPS)
        with (
            self._steps(self.width, len(self.products)) as first,
            w.loop(INT(0), INT(layer.channels)) as channel,
        ):
            for totals in self.products:
                for total in totals:
                    w.store(self.register(None), total)
            with self._steps(layer.positions, self.register.count) as position:
                inputs = w.at(layer.inputs, (channel, INT(_PLANE)), position)
                self._add_products(inputs, w.at(layer.by_outputs, (first, INT(_PLANE)), position))
            filters = w.at(gradient, (first, INT(per_output)), (channel, INT(len(TAPS))))
            for index, totals in enumerate(self.products):
                for tap, total in enumerate(totals):
                    w.store(w.sum_of_lanes(w.load(total)), w.at(filters, index * per_output + tap))

    def _add_products(self, inputs: Any, by_outputs: Any) -> None:
        """Each tap's inputs, times the gradient in each of a block of planes."""
        w = self.writer
        under_taps = [w.load_vector(w.at(inputs, shift), self.register) for shift in TAPS]
        for index, totals in enumerate(self.products):
            gradient = w.load_vector(w.at(by_outputs, index * _PLANE), self.register)
            for values, total in zip(under_taps, totals, strict=True):
                w.store(w.multiply_add(gradient, values, w.load(total)), total)

    def _by_biases(self, layer: _Layer, gradient: Any) -> None:
        """Write the gradient by a layer's biases, at this address."""
        w = self.writer
        with w.loop(INT(0), INT(self.width)) as channel:
            w.store(self.register(None), self.total)
            with self._steps(layer.positions, self.register.count) as position:
                by_outputs = w.at(layer.by_outputs, (channel, INT(_PLANE)), position)
                values = w.load_vector(by_outputs, self.register)
                w.store(w.fadd(w.load(self.total), values), self.total)
            w.store(w.sum_of_lanes(w.load(self.total)), w.at(gradient, channel))

    def _for_each_line(self, image: Any, copy: Callable[[Any, Any], None]) -> None:
        """Call `copy` with each line of an image's features, and that line's offset in planes."""
        w = self.writer
        features = w.at(self.features, (image, INT(self.width * LAST_SIDE**2)))
        with w.loop(INT(0), INT(self.width)) as channel, w.loop(INT(0), INT(LAST_SIDE)) as y:
            line = w.at(features, (channel, INT(LAST_SIDE**2)), (y, INT(LAST_SIDE)))
            copy(line, w.add(w.mul(channel, INT(_PLANE)), w.mul(y, INT(SIDE))))

    def _copy_out(self, line: Any, offset: Any) -> None:
        w = self.writer
        w.store_vector(w.load_vector(w.at(self.layers[-1].outputs, offset), self.line), line)

    def _copy_in(self, line: Any, offset: Any) -> None:
        w = self.writer
        last = self.layers[-1]
        gradient = self._through_relu(w.load_vector(line, self.line), w.at(last.outputs, offset))
        w.store_vector(gradient, w.at(last.by_outputs, offset))

    def _through_relu(self, gradient: Any, outputs: Any) -> Any:
        """The gradient where the ReLU's outputs at this address are not 0, and 0 where they are."""
        w = self.writer
        zeros = gradient.type(None)
        is_off = w.fcmp_ordered("==", w.load_vector(outputs, gradient.type), zeros)
        return w.select(is_off, zeros, gradient)

    def _steps(self, stop: int, step: int) -> Any:
        """A loop from 0 to before `stop`, in steps."""
        return self.writer.loop(INT(0), INT(stop), lambda index: self.writer.add(index, INT(step)))


@functools.cache
def compiled(width: int, target: Target, *, backward: bool) -> Callable[[int], None]:
    """The forward or the backward kernel for this width. It takes the address of a `Pass`."""
    convolutions = _Convolutions(width, target)
    module = convolutions.backward() if backward else convolutions.forward()
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(loaded(module, target))
