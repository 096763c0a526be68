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

from cocolib.ensemble.backends.jit import FLOAT, INDEX, INT, Target, Writer, loaded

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


def _layer(block: int, images: int) -> Any:
    w, row = Writer(SIGNATURE), ir.VectorType(FLOAT, images)
    fields, network, memory = w.function.args
    call, memory = w.fields(fields, Call), w.bitcast(memory, row.as_pointer())
    inputs, outputs = w.at(memory, call.inputs), w.at(memory, call.outputs)
    own = w.at(w.inttoptr(call.weights, FLOAT.as_pointer()), (network, call.network_weights))
    sums, bests = ([w.alloca(row) for _ in range(block)] for _ in range(2))
    spoilt = w.alloca(row)  # 0, or NaN once an input is not finite
    zero, lowest = row([0.0] * images), row([-math.inf] * images)
    floor = w.select(w.icmp_signed("!=", call.relu, INT(0)), zero, lowest)

    def spread(pointer: Any, index: int) -> Any:
        one = w.insert_element(zero, w.load(w.at(pointer, index)), INDEX(0))
        return w.shuffle_vector(one, zero, ir.VectorType(INDEX, images)([0] * images))

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return w.fadd(w.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    def larger(a: Any, b: Any) -> Any:
        return w.select(w.fcmp_ordered(">", a, b), a, b)

    with w.loop(call.first, call.stop) as position, w.loop(INT(0), call.blocks) as b:
        header = w.at(own, (b, call.block_weights))
        w.store(zero, spoilt)
        for best in bests:
            w.store(lowest, best)
        with w.loop(*w.entries(call.windows, position, 2)) as member:
            for total in sums:
                w.store(zero, total)
            with w.loop(*w.entries(call.members, member, 2)) as run:
                source, tap, length = w.entries(call.runs, (run, INT(3)), 3)
                with w.loop(INT(0), length) as i:
                    x = w.at(inputs, (b, call.block_inputs), source, (i, call.pitch))
                    x = w.load(x, align=4)
                    weights = w.at(header, 2 * block, (w.add(tap, i), INT(block)))
                    for c, total in enumerate(sums):
                        w.store(multiply_add(spread(weights, c), x, w.load(total)), total)
            w.store(multiply_add(w.load(sums[0]), zero, w.load(spoilt)), spoilt)
            for total, best in zip(sums, bests, strict=True):
                w.store(larger(w.load(total), w.load(best)), best)
        start, last = w.mul(b, INT(block)), w.sub(call.channels, INT(block))
        start = w.select(w.icmp_signed("<", start, last), start, last)  # the last block overlaps
        for c, best in enumerate(bests):
            y = multiply_add(spread(header, c), w.load(best), spread(header, block + c))
            y = w.fadd(larger(floor, y), w.load(spoilt))
            w.store(y, w.at(outputs, (position, call.channels), start, c), align=4)
    w.ret_void()
    return w.module


@functools.cache
def address(block: int, target: Target) -> int:
    """The kernel for blocks of so many channels."""
    return loaded(_layer(block, target.images), target)
