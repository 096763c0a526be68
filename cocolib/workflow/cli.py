"""The options of the ``cocolib`` command. Its code is imported only once they have been read."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import cocolib


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Give a command papermill's option ``-p NAME VALUE``."""
    words = "override one of the preset's parameters"
    parser.add_argument(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help=words
    )


def _build(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", default="quick", help="smoke, quick, full, paper")
    add("--only", action="append", default=[], metavar="CHAPTER", help="execute just this chapter")
    add("--out", type=Path, default=Path("_build"), metavar="DIR", help="the site goes in DIR/html")
    add("--record", action="store_true", help="make this run the record")
    add("--timeout", type=float, metavar="SECONDS", help="the limit for one cell")
    add("--repository", metavar="URL", help="on GitHub; adds launch buttons")
    add("--pdf", action="store_true", help="also make DIR/cocolib.pdf, by LaTeX")
    add_overrides(parser)


def _copy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="your work there is kept")


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    words = "an executed notebook or a sweep's folder; by default the book"
    add("paths", nargs="*", type=Path, metavar="PATH", help=words)
    add("--out", type=Path, required=True, metavar="DIR", help="for the files")
    add("--only", action="append", default=[], metavar="NAME", help="just this item or chapter")
    add("--labels", metavar="TEXT", help="for a sweep's folder, such as 'net.py:make=ResNet'")


def _sweep(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the sweep, in YAML")
    add("--out", type=Path, metavar="DIR", help="the folder for the results")
    add("--jobs", type=int, default=1, metavar="N", help="points to run at once")
    add("--slurm", action="store_true", help="submit the points as a job array")
    add("--dry-run", action="store_true", help="check the file, list the points")


def _data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME", help="mnist, stl10, fashion-mnist, cifar10")
    add("--mirror", action="append", default=[], metavar="URL", help="use this and not the usual")
    add("--timeout", type=float, default=30, metavar="SECONDS", help="wait so long for a mirror")


def _benchmark(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", default="full", help="the sizes; by default the published")
    add_overrides(parser)


def _record(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME", help="experiments")
    add("--from", dest="folder", type=Path, required=True, metavar="DIR", help="finished units")
    add("--preset", default="full", help="the one that they were computed at")
    add("--drop", action="store_true", help="drop units no longer asked for")
    add_overrides(parser)


def _stamp(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="experiments; by default all")


_COMMANDS = {
    "build": ("execute the chapters and make the site", _build),
    "copy": ("write the chapters and the manual as notebooks", _copy),
    "export": ("write figures and tables as files", _export),
    "sweep": ("run a chapter at every point of a grid", _sweep),
    "data": ("download and verify a data set", _data),
    "benchmark": ("time the back ends against the usual ways", _benchmark),
}
"""Each command's summary, and what adds its options. Its code has its name in `commands`."""

_FOR_MAINTAINERS = {
    "record": ("Turn a folder of finished units into the book's records.", _record),
    "stamp": ("Renew the canaries of the book's records, after their definition changed.", _stamp),
}
"""Likewise, for the commands that ``--help`` only names, in its last line."""


@contextlib.contextmanager
def _quick_imports() -> Iterator[None]:
    """Spare imports the search for garbage, and a parser of addresses that no notebook needs."""
    # If JupyterLab has installed this module, jsonschema imports it, which takes over a second.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="cocolib",
        description="Build and run the cocolib book.",
        epilog=f"Maintainers of the book's records also have: {', '.join(_FOR_MAINTAINERS)}.",
    )
    parser.add_argument("--version", action="version", version=cocolib.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_options) in _COMMANDS.items():
        add_options(subparsers.add_parser(name, help=summary))
    for name, (summary, add_options) in _FOR_MAINTAINERS.items():
        add_options(subparsers.add_parser(name, description=summary))
    options = parser.parse_args(arguments)

    # These take seconds to import, which --help and a mistyped option need not wait for.
    with _quick_imports():
        from cocolib.workflow import commands
        from cocolib.workflow.results.runner import exit_status

    return exit_status(lambda: getattr(commands, options.command)(options))
