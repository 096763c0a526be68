"""Where cocolib keeps things, and how it writes them."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path


def user_folder(name: str) -> Path:
    """The folder in ``COCOLIB_<NAME>``, or else one of that name in the user's cache."""
    chosen = os.environ.get(f"COCOLIB_{name.upper()}")
    if chosen:
        return Path(chosen).expanduser()
    import platformdirs  # a GPU host sets the variable, and need not have this

    return platformdirs.user_cache_path("cocolib") / name


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
