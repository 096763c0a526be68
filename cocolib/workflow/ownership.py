"""The one rule for writing into a user's folder.

A command writes over a file, or deletes it, only if it can prove that it wrote the file and that
nobody has changed it since. The proof is the folder's manifest, which gives the SHA-256 of each
file that cocolib wrote there. A new digest enters the manifest before the file changes, and the
old one leaves after, so a command that is killed at any moment still owns its files.
"""

import contextlib
import enum
import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from cocolib.core.files import atomic
from cocolib.core.progress import say

FORMAT = 1
"""The version of manifests."""

MANIFEST = ".cocolib-files.json"
EARLIER = "earlier"
"""The subfolder that takes a file for which there is only `Evidence.LIKENESS`."""

_LOCK = ".lock"
_MOST_NAMED = 5  # files in one message


class Evidence(enum.Enum):
    """How far a file can be shown to be cocolib's."""

    NONE = enum.auto()
    """It is somebody else's, or has been changed. It stays where it is."""
    LIKENESS = enum.auto()
    """It looks like ours, but a change would not show. It is kept, in the subfolder `EARLIER`."""
    PROOF = enum.auto()
    """It is as we wrote it, and may be replaced."""


class InTheWay(FileExistsError):
    """Files that a command would have to replace, and may not."""

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "InTheWay":
        """The error that names these files, and the way on."""
        lines = [f"  {path}" for path in paths[:_MOST_NAMED]]
        if len(paths) > _MOST_NAMED:
            lines.append(f"  and {len(paths) - _MOST_NAMED:,} more")
        cause = "These files are in the way. They are not cocolib's, or have been changed:"
        way_on = "Move or delete them, or choose another folder. Finished work is kept."
        return cls("\n".join([cause, *lines, way_on]))


class Folder:
    """A folder that a command writes into. Files are named by their POSIX paths within it.

    Hold `locked` while writing. The threads of one process may share a `Folder`.

    Args:
        path: The folder, which need not exist yet.
        recognise: Judges by its content a file that the manifest does not list.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as scratch:
    ...     folder = Folder(Path(scratch))
    ...     folder.write({"a.txt": b"ours", "b.txt": b"ours"})
    ...     _ = Path(scratch, "b.txt").write_text("edited")
    ...     folder.owned(["a.txt", "b.txt"])
    ['a.txt']
    """

    def __init__(
        self, path: Path, recognise: Callable[[Path], Evidence] = lambda path: Evidence.NONE
    ) -> None:
        self.path = path
        self._recognise = recognise
        self._writing = threading.RLock()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep other commands out of it. Waits for one that is in it."""
        lock = self._lock()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(lock, timeout=0):
                pass
        except filelock.Timeout:
            say(f"Another command is using {self.path}. Waiting for it.")
        with filelock.FileLock(lock):
            yield

    def matching(self, *patterns: str) -> list[str]:
        """The names of the files that match any of these globs, and are not hidden."""
        names = set()
        for pattern in patterns:
            for path in self.path.glob(pattern):
                name = path.relative_to(self.path).as_posix()
                if not path.is_dir() and "/." not in f"/{name}":
                    names.add(name)
        return sorted(names)

    def lists(self, name: str) -> bool:
        """Whether the manifest has this file, changed or not."""
        return name in self._manifest()

    def owned(self, names: Iterable[str]) -> list[str]:
        """Those of the files that exist, and are cocolib's."""
        manifest = self._manifest()
        present = [name for name in names if (self.path / name).is_file()]
        return [name for name in present if self._evidence(name, manifest) is not Evidence.NONE]

    def check(self, names: Iterable[str]) -> None:
        """Raise `InTheWay` unless all these files may be written. Call it before long work."""
        self._lock()
        manifest = self._manifest()
        theirs = [name for name in names if self._evidence(name, manifest) is Evidence.NONE]
        if theirs:
            raise InTheWay.of([self.path / name for name in theirs])

    def offer(self, files: Mapping[str, bytes]) -> list[str]:
        """Write the files that may be written. Returns the names of the others."""
        with self._writing:
            manifest = self._manifest()
            allowed = {}
            for name, content in files.items():
                if _holds(self.path / name, content) or self._make_way(name, manifest):
                    allowed[name] = content
            if allowed:
                self._replace(allowed, manifest)
        return [name for name in files if name not in allowed]

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write the files that may be written, and then raise `InTheWay` if there are others."""
        theirs = self.offer(files)
        if theirs:
            raise InTheWay.of([self.path / name for name in theirs])

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of the files that are cocolib's, and leave the others."""
        with self._writing:
            manifest = self._manifest()
            ours = [name for name in names if self._make_way(name, manifest)]
            for name in ours:
                (self.path / name).unlink(missing_ok=True)
            if manifest.keys() & ours:
                self._save({name: manifest[name] for name in manifest.keys() - ours})

    @contextlib.contextmanager
    def log(self, name: str) -> Iterator[Callable[[str], None]]:
        """Start a text file afresh. Yields a function that adds a line, for all to see at once."""
        self.write({name: b""})
        so_far = hashlib.sha256()
        with (self.path / name).open("ab", buffering=0) as file:

            def add(line: str) -> None:
                nonlocal so_far
                content = f"{line}\n".encode(errors="replace")
                longer = so_far.copy()
                longer.update(content)
                with self._writing:
                    self._save(self._manifest() | {name: [so_far.hexdigest(), longer.hexdigest()]})
                size = os.fstat(file.fileno()).st_size
                if file.write(content) < len(content):  # half a line would match neither digest
                    file.truncate(size)
                    raise OSError(f"There is no space left for {self.path / name}.")
                so_far = longer

            yield add

    def _lock(self) -> Path:
        """The lock's file. Locking empties it, so one that holds anything is in the way."""
        lock = self.path / _LOCK
        if os.path.lexists(lock) and not _holds(lock, b""):
            raise InTheWay.of([lock])
        return lock

    def _evidence(self, name: str, manifest: Mapping[str, list[str]]) -> Evidence:
        """What speaks for writing under this name. A name that is free needs no more proof."""
        path = self.path / name
        if not os.path.lexists(path):
            return Evidence.PROOF if _can_be_made(path) else Evidence.NONE
        if path.is_symlink() or not path.is_file():
            return Evidence.NONE
        if name in manifest:
            unchanged = _digest(path.read_bytes()) in manifest[name]
            return Evidence.PROOF if unchanged else Evidence.NONE
        evidence = self._recognise(path)
        if evidence is Evidence.LIKENESS and not _can_be_made(self.path / EARLIER / name):
            return Evidence.NONE
        return evidence

    def _make_way(self, name: str, manifest: Mapping[str, list[str]]) -> bool:
        """Whether the name may be written or deleted, once any likeness has been set aside."""
        evidence = self._evidence(name, manifest)
        if evidence is Evidence.LIKENESS:
            kept = self.path / EARLIER / name
            kept.parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(kept)
            say(f"An earlier {name} is kept as {kept}.")
        return evidence is not Evidence.NONE

    def _replace(self, files: Mapping[str, bytes], manifest: dict[str, list[str]]) -> None:
        """Write the files, with both the old and the new digests in the manifest meanwhile."""
        after = {name: [_digest(content)] for name, content in files.items()}
        changed = [name for name in files if not _holds(self.path / name, files[name])]
        meanwhile = dict(after)
        for name in changed:
            if (self.path / name).exists():
                meanwhile[name] = [_digest((self.path / name).read_bytes()), *after[name]]
        self._save(manifest | meanwhile)
        for name in changed:
            with atomic(self.path / name) as partial:
                partial.write_bytes(files[name])
        if meanwhile != after:
            self._save(manifest | after)

    def _manifest(self) -> dict[str, list[str]]:
        """For each file that cocolib wrote, its digest, or both digests while it is changing."""
        path = self.path / MANIFEST
        if not os.path.lexists(path):
            return {}
        try:
            content = json.loads(path.read_bytes())
            version = content["format"]
            if version == FORMAT:
                return {name: list(digests) for name, digests in content["files"].items()}
        except (ValueError, LookupError, TypeError, AttributeError, IsADirectoryError):
            raise InTheWay.of([path]) from None
        raise ValueError(
            f"{path} has format {version}, and this cocolib reads {FORMAT}. Upgrade it."
        )

    def _save(self, manifest: Mapping[str, list[str]]) -> None:
        text = json.dumps({"format": FORMAT, "files": manifest}, indent=1, sort_keys=True)
        with atomic(self.path / MANIFEST) as partial:
            partial.write_bytes(text.encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _holds(path: Path, content: bytes) -> bool:
    """Whether there is a plain file at `path`, with just this content."""
    return path.is_file() and not path.is_symlink() and path.read_bytes() == content


def _can_be_made(path: Path) -> bool:
    """Whether nothing is at `path`, and no file stands where one of its folders must go."""
    nearest = next(part for part in (path, *path.absolute().parents) if os.path.lexists(part))
    return nearest != path and nearest.is_dir()
