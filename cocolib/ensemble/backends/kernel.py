"""The machine code of a layer in the compiled back end.

One kernel runs every layer. Its unit of data is a **row**: one number for each of a few dozen
images, which fills two vector registers. For each output position, and each block of channels::

    best = -infinity
    for each member of the position's pooling window:
        sums = 0
        for each run (input row, weight row, length) of the member:
            for i in range(length):
                sums += weights[weight row + i] * inputs[input row + i * pitch]
        best = maximum(best, sums)
    outputs = gain * best + shift, and then ReLU if asked

The sums of a block stay in registers. The runs come from tables (see `stages`), so the code depends
only on the block's size and on the processor. A processor's maximum may lose a NaN. But the
weights are finite, and an input that is not spoils every sum, so one sum is watched for all.
"""

import functools
import math
from typing import Any, NamedTuple

from llvmlite import ir

from cocolib.core.jit import FLOAT, INT, Target, Writer, loaded

SIGNATURE = ir.FunctionType(ir.VoidType(), [INT.as_pointer(), INT, FLOAT.as_pointer()])
"""A `Call`, the index of a network, and the thread's memory."""


class Call(NamedTuple):
    """The arguments of a kernel, each an integer or an address."""

    kernel: int
    windows: int
    """Where each output position's members start."""
    members: int
    """Where each member's runs start."""
    runs: int
    channels: int
    blocks: int
    block_inputs: int
    """Rows from one block's inputs to the next's: 1 if each block reads its own channel, or 0."""
    block_weights: int
    """Numbers in a block's weights. They begin with its gains and its shifts."""
    pitch: int
    relu: int
    first: int
    stop: int
    """The output positions to compute."""
    weights: int
    network_weights: int
    """Numbers from one network's weights to the next's, or 0 if all share them."""
    inputs: int
    outputs: int
    """Rows of the thread's memory."""
    place: int
    """Which of a group of networks it is for."""


class _Kernel:
    """Writes the kernel for blocks of so many channels, and rows of so many images."""

    def __init__(self, block: int, images: int) -> None:
        w = Writer(SIGNATURE)
        fields, network, memory = w.function.args
        row = ir.VectorType(FLOAT, images)
        call = w.fields(fields, Call)
        rows = w.bitcast(memory, row.as_pointer())
        self.writer = w
        self.block = block
        self.images = images
        self.call = call
        self.inputs = w.at(rows, call.inputs)
        self.outputs = w.at(rows, call.outputs)
        all_weights = w.inttoptr(call.weights, FLOAT.as_pointer())
        self.weights = w.at(all_weights, (network, call.network_weights))
        self.sums = [w.alloca(row) for _ in range(block)]
        self.bests = [w.alloca(row) for _ in range(block)]
        self.spoilt = w.alloca(row)  # 0, or NaN once an input is not finite
        self.zero = row([0.0] * images)
        self.lowest = row([-math.inf] * images)
        self.floor = w.select(w.icmp_signed("!=", call.relu, INT(0)), self.zero, self.lowest)

    def write(self) -> Any:
        """The whole kernel, as a module."""
        w = self.writer
        call = self.call
        with w.loop(call.first, call.stop) as position, w.loop(INT(0), call.blocks) as block_index:
            header = w.at(self.weights, (block_index, call.block_weights))
            w.store(self.zero, self.spoilt)
            for best in self.bests:
                w.store(self.lowest, best)
            with w.loop(*w.entries(call.windows, position, 2)) as member:
                self._sum_runs(member, block_index, header)
                self._keep_maxima()
            self._store_outputs(position, block_index, header)
        w.ret_void()
        return w.module

    def _sum_runs(self, member: Any, block_index: Any, header: Any) -> None:
        """The linear map at one member of a pooling window."""
        w = self.writer
        call = self.call
        for total in self.sums:
            w.store(self.zero, total)
        with w.loop(*w.entries(call.members, member, 2)) as run:
            source, tap, length = w.entries(call.runs, (run, INT(3)), 3)
            with w.loop(INT(0), length) as i:
                input_row = w.at(
                    self.inputs, (block_index, call.block_inputs), source, (i, call.pitch)
                )
                x = w.load(input_row, align=4)
                weights = w.at(header, 2 * self.block, (w.add(tap, i), INT(self.block)))
                for channel, total in enumerate(self.sums):
                    weight = self._broadcast(weights, channel)
                    w.store(w.multiply_add(weight, x, w.load(total)), total)

    def _keep_maxima(self) -> None:
        w = self.writer
        spoilt = w.multiply_add(w.load(self.sums[0]), self.zero, w.load(self.spoilt))
        w.store(spoilt, self.spoilt)
        for total, best in zip(self.sums, self.bests, strict=True):
            w.store(self._larger(w.load(total), w.load(best)), best)

    def _store_outputs(self, position: Any, block_index: Any, header: Any) -> None:
        """The gain, the shift and the ReLU. The last block overlaps the one before it."""
        w = self.writer
        channels = self.call.channels
        start = w.least(w.mul(block_index, INT(self.block)), w.sub(channels, INT(self.block)))
        for channel, best in enumerate(self.bests):
            gain = self._broadcast(header, channel)
            maximum = w.load(best)
            shift = self._broadcast(header, self.block + channel)
            y = self._larger(self.floor, w.multiply_add(gain, maximum, shift))
            y = w.fadd(y, w.load(self.spoilt))
            w.store(y, w.at(self.outputs, (position, channels), start, channel), align=4)

    def _broadcast(self, numbers: Any, index: int) -> Any:
        """One number from memory, in every lane of a row."""
        return self.writer.broadcast(self.writer.at(numbers, index), self.images)

    def _larger(self, a: Any, b: Any) -> Any:
        return self.writer.select(self.writer.fcmp_ordered(">", a, b), a, b)


@functools.cache
def address(block: int, target: Target) -> int:
    """The address of the compiled kernel for blocks of so many channels."""
    return loaded(_Kernel(block, target.row).write(), target)
