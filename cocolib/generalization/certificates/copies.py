"""Keys that tell whether two inputs are the same, so that copies and overlaps can be seen.

Copies can arise in two ways. Independent draws from a small table may coincide, and then each
counts. Or distinct draws were repeated afterwards, by a rule that ignores their values, and then a
copy says nothing new. Each guarantee holds in either case, unless its caller says that the draws
are `independent`. It need not hold in a mix of the two, and near-copies are not seen.
"""

import hashlib

import numpy as np
import torch
from torch import Tensor

from cocolib.core.contract.arrays import UNSIGNED, has_channels_last, unit_scale
from cocolib.core.contract.streams import Stream, with_progress

_VALUES_AT_ONCE = 2**22


def input_keys(inputs: Tensor) -> Tensor:
    """A 64-bit digest of each input. An image has one key as bytes or floats, in either layout."""
    step = max(1, _VALUES_AT_ONCE // inputs[0].numel())
    digests = [
        hashlib.sha256(row).digest()[:8]
        for part in inputs.split(step)
        for row in _standard_rows(part)
    ]
    return torch.from_numpy(np.frombuffer(b"".join(digests), dtype="<i8").copy())


def stream_keys(stream: Stream) -> Tensor:
    """The `input_keys` of a whole stream."""
    keys: list[int] = []
    for part in with_progress(stream.parts(), stream.length):
        keys += input_keys(part.inputs).tolist()
    return torch.tensor(keys)


def _standard_rows(inputs: Tensor) -> np.ndarray:
    if has_channels_last(inputs):
        inputs = inputs.movedim(3, 1)
    if inputs.is_floating_point() or inputs.dtype in (*UNSIGNED, torch.bool):
        inputs = unit_scale(inputs) + 0.0  # which turns -0.0 into 0.0
    else:
        inputs = inputs.long()
    return inputs.reshape(len(inputs), -1).contiguous().numpy()


def is_repeat(*columns: Tensor) -> Tensor:
    """For each example, whether an earlier one has the same value in all these columns.

    >>> is_repeat(torch.tensor([7, 8, 7, 7]), torch.tensor([0, 0, 1, 0])).tolist()
    [False, False, False, True]
    """
    _, firsts = np.unique(torch.stack(columns, 1).numpy(), axis=0, return_index=True)
    repeats = torch.ones(len(columns[0]), dtype=torch.bool)
    repeats[firsts] = False
    return repeats
