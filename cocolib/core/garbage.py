"""Pause Python's search for garbage."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def not_collected() -> Iterator[None]:
    """For a block that makes many small objects and keeps them, as a thousand networks are.

    Each search would visit them all and find nothing, in up to a fifth of the block's time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
