"""Tensors that wait in a temporary file, so that keeping many takes little memory."""

import os
import tempfile
import weakref

import torch
from torch import Tensor

_BYTES_IN_MEMORY = 2**24  # a spool that is no larger never touches the disk


class Spool:
    """A mapping from integers to CPU tensors. Its file is in ``TMPDIR``, and goes when it does.

    >>> spool = Spool()
    >>> spool[7] = torch.arange(3)
    >>> spool[7], 8 in spool
    (tensor([0, 1, 2]), False)
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._entries: dict[int, tuple[int, torch.Size, torch.dtype]] = {}
        weakref.finalize(self, self._file.close)

    def __contains__(self, number: int) -> bool:
        return number in self._entries

    def __setitem__(self, number: int, tensor: Tensor) -> None:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(raw_bytes(tensor))
        self._entries[number] = offset, tensor.shape, tensor.dtype

    def __getitem__(self, number: int) -> Tensor:
        offset, shape, dtype = self._entries[number]
        tensor = torch.empty(shape, dtype=dtype)
        self._file.seek(offset)
        self._file.readinto(raw_bytes(tensor))
        return tensor


def raw_bytes(tensor: Tensor) -> memoryview:
    """The values of a CPU tensor of any type. Of a contiguous tensor, it is the memory itself."""
    flat = tensor.contiguous().as_strided([tensor.numel()], [1])  # a lone value may have any stride
    return flat.view(torch.uint8).numpy().data
