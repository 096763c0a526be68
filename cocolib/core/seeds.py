"""Random streams that depend on a seed and a purpose alone, and are drawn on the CPU."""

import contextlib
import contextvars
import hashlib
import random
import threading
from collections.abc import Iterator

import numpy as np
import torch

from cocolib.core.checks import whole_number

GLOBAL_GENERATORS = threading.RLock()
"""Held by the thread that has seeded the global generators, which all threads share."""

_ambient: contextvars.ContextVar[torch.Generator] = contextvars.ContextVar("generator")


def derive(seed: int, *purpose: object) -> int:
    """A seed for one purpose, unrelated to that for any other."""
    text = "/".join(map(str, (whole_number(seed, "seed", least=0), *purpose)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


def generator(seed: int | None, *purpose: object) -> torch.Generator:
    """A private generator. With no seed: that of the enclosing `seeded` block, else a fresh one."""
    if seed is not None:
        return torch.Generator().manual_seed(derive(seed, *purpose))
    fresh = torch.Generator()
    fresh.seed()
    return _ambient.get(fresh)


def reseed(seed: int, *purpose: object) -> int:
    """Within a `seeded` block, start the CPU's generators as a new block would. Returns their seed.

    That spares a loop the saving and restoring of their states at each turn.
    """
    value = derive(seed, *purpose)
    _ambient.set(generator(value))
    torch.default_generator.manual_seed(value)
    np.random.seed(value % 2**32)
    random.seed(value)
    return value


@contextlib.contextmanager
def seeded(seed: int, *purpose: object, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators, and any `device`'s, and put them back afterwards.

    The user's code draws from those, so blocks in several threads take turns.
    """
    gpus = [device] if device is not None and device.type in ("cuda", "mps") else []
    with GLOBAL_GENERATORS, contextlib.ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng(gpus, device_type=gpus[0].type if gpus else "cpu"))
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        undo.callback(_ambient.reset, _ambient.set(torch.Generator()))
        value = reseed(seed, *purpose)
        for gpu in gpus:
            state = torch.Generator(gpu).manual_seed(value).get_state()
            torch.get_device_module(gpu).set_rng_state(state, gpu)
        yield
