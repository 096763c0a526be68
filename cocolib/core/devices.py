"""Choose a device, and measure exactly on it."""

import contextlib
import re
import threading
from collections.abc import Iterator
from typing import Any

import torch


def resolve_device(device: str | torch.device) -> torch.device:
    """The device named by ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``, if it is there."""
    if isinstance(device, torch.device) and device.type not in ("cuda", "mps"):
        return device
    name = str(device).strip().lower()
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        name = "cuda" if gpus else "cpu"  # nothing here is known to run on mps
    if not re.fullmatch(r"cpu|mps(:0)?|cuda(:\d+)?", name):
        raise ValueError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    found = torch.device(name)
    if found.type == "cuda" and (found.index or 0) >= gpus:
        raise ValueError(
            f"device is {name!r}, but PyTorch sees {gpus} CUDA devices. Use 'cpu' or 'auto'."
        )
    if found.type == "mps" and not torch.backends.mps.is_available():
        raise ValueError("device is 'mps', but PyTorch sees no Apple GPU. Use 'cpu' or 'auto'.")
    return found


def _turn_off_tf32(undo: contextlib.ExitStack) -> None:
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    try:
        allowing = [switch for switch in (cudnn, matmul) if switch.allow_tf32]
    except RuntimeError:  # the user has set the newer switches, and the two kinds must not mix
        for switch in (cudnn.conv, matmul):
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            switch.fp32_precision = "ieee"
    else:
        for switch in allowing:
            undo.callback(setattr, switch, "allow_tf32", True)
            switch.allow_tf32 = False


class _WithoutTF32:
    """TF32 is off while any thread is within this block, since all threads share its switches."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open_blocks = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._open_blocks == 0:
                _turn_off_tf32(self._undo)
            self._open_blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._open_blocks -= 1
            if self._open_blocks == 0:
                self._undo.close()


_WITHOUT_TF32 = _WithoutTF32()


@contextlib.contextmanager
def measuring() -> Iterator[None]:
    """No gradients, no inference mode, and no TF32, whose error is the size of our tolerances."""
    with _WITHOUT_TF32, torch.inference_mode(False), torch.no_grad():
        yield
