"""Fetch and verify the named data sets. Only ``cocolib data`` uses the network."""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np

from cocolib.core.checks import choice
from cocolib.core.files import atomic, user_folder
from cocolib.data import conversions, named
from cocolib.data.datasets import NAMES

MIRRORS = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    "stl10": ("https://ai.stanford.edu/~acoates/stl10/", "http://ai.stanford.edu/~acoates/stl10/"),
    "fashion-mnist": ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",),
    "cifar10": ("https://www.cs.toronto.edu/~kriz/",),
}

ARCHIVES = {
    "stl10": ("stl10_binary.tar.gz", "91f7769df0f17e558f3565bffb0c7dfb"),
    "cifar10": ("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"),
}
"""The published file of each data set that we convert, with its MD5."""

CIFAR10_FOLDER = "CIFAR-10-dataset"
"""CIFAR-10's images under this name in the data folder are used in place of a download."""

_CONVERT = {"stl10": conversions.stl10_from_archive, "cifar10": conversions.cifar10_from_archive}

Report = Callable[[str], None]


def download(
    name: str, *, mirrors: Sequence[str] = (), timeout: float = 30, report: Report = print
) -> None:
    """Make a named data set ready for `load_dataset`. A damaged file is set aside and got again.

    Args:
        name: The data set.
        mirrors: Addresses of folders that have its files, in place of the usual ones.
        timeout: For how many seconds a mirror may be silent before the next is tried.
        report: What to call with each line for the user.
    """
    name = choice("data set", name, NAMES)
    if _is_ready(name):  # before anything is written, so that a read-only folder works
        return
    folder = user_folder("data")
    folder.mkdir(parents=True, exist_ok=True)
    source = _Source(mirrors or MIRRORS[name], timeout, report)
    with filelock.FileLock(folder / f".{name}.lock"):
        if _is_ready(name):  # another process held the lock, and has done the work
            return
        if name in named.IDX_FILES:
            _get_idx_files(name, folder / named.IDX_FOLDERS[name], source)
        else:
            _make_converted(name, folder, source)


def _is_ready(name: str) -> bool:
    try:
        for split in ("train", "test"):
            named.read(name, split)
    except (ValueError, FileNotFoundError):
        return False
    return True


@dataclass(frozen=True)
class _Source:
    """The mirrors of one data set."""

    mirrors: Sequence[str]
    timeout: float
    report: Report

    def fetch(self, path: Path, md5: str) -> None:
        """Put the file of this name and checksum at `path`, from the first mirror that has it."""
        import pooch  # a GPU host, which has no network either, lacks it

        if path.is_file() and pooch.file_hash(str(path), "md5") == md5:
            return
        pooch.get_logger().setLevel("WARNING")  # it would repeat our lines
        downloader = pooch.HTTPDownloader(
            progressbar=sys.stderr.isatty(), chunk_size=2**16, timeout=self.timeout
        )
        faults = []
        for mirror in self.mirrors:
            url = f"{mirror.rstrip('/')}/{path.name}"
            self.report(f"Downloading {url}")
            with _scratch_beside(path) as scratch:
                try:
                    pooch.retrieve(url, f"md5:{md5}", path.name, scratch, downloader=downloader)
                except (OSError, ValueError) as error:
                    faults.append(f"  {url}: {error}")
                else:
                    _install(Path(scratch, path.name), path, self.report)
                    return
        advice = (
            f"Get {path.name} (MD5 {md5}) some other way, put it in {path.parent}, and run again."
        )
        raise OSError("\n".join([f"No mirror gave {path.name}:", *faults, advice]))


def _scratch_beside(path: Path) -> tempfile.TemporaryDirectory[str]:
    """A folder for one download. Any that a killed download left is removed."""
    prefix = f".{path.name}.cocolib-download-"
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale in path.parent.glob(f"{prefix}*"):
        shutil.rmtree(stale)
    return tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent)


def _install(fetched: Path, path: Path, report: Report) -> None:
    fetched.chmod(path.parent.stat().st_mode & 0o666)  # pooch lets only its owner read it
    _set_aside(path, report)
    fetched.replace(path)


def _set_aside(path: Path, report: Report) -> None:
    """Rename a file that is in the way. It is not ours as we wrote it, so it may be the user's."""
    if not path.exists():
        return
    names = (path.with_name(f"{path.name}.old{number}") for number in itertools.count(1))
    aside = next(name for name in names if not name.exists())
    path.rename(aside)
    report(f"{path} was damaged, or another file. It is kept as {aside.name}.")


def _get_idx_files(name: str, folder: Path, source: _Source) -> None:
    for file, md5 in named.IDX_FILES[name].items():
        if named.unpacked(folder / file, md5.unpacked) is None:
            source.fetch(folder / file, md5.as_published)


def _make_converted(name: str, folder: Path, source: _Source) -> None:
    if name == "cifar10" and (folder / CIFAR10_FOLDER).is_dir():
        original = folder / CIFAR10_FOLDER
        source.report(f"Reading the images in {original}")
        arrays = conversions.cifar10_from_folder(original)
    else:
        file, md5 = ARCHIVES[name]
        original = folder / file
        source.fetch(original, md5)
        arrays = _CONVERT[name](original)
    target = folder / named.CONVERTED[name]
    with atomic(target) as partial:
        np.savez_compressed(partial, **arrays)  # type: ignore[arg-type]
        _set_aside(target, source.report)
    source.report(f"{original} is no longer needed, and you may delete it.")
