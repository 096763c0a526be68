"""What the site offers to take away: the chapters, the code and the certified weights."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from cocolib.workflow import pages
from cocolib.workflow.jupyter import lab, notebooks
from cocolib.workflow.jupyter.repository import Repository, install_cell
from cocolib.workflow.results.store import PACKAGE

# The site is public, so the code is gathered by these patterns and not as whole folders, in which
# its builder may keep files of their own.
_IN_PACKAGE = "**/*.py", "data/*.npz", "data/README.md"
_IN_SOURCE = (
    "CHANGELOG.md",
    "CITATION.cff",
    "LICENSE",
    "README.md",
    "_config.yml",
    "_toc.yml",
    "environment.yml",
    "pyproject.toml",
    "book/references.bib",
    "book/results/*.json",
    "book/results/*.pt",
    "book/static/*.*",
    "book/sweeps/*.yaml",
)
_UNDATED = 1980, 1, 1, 0, 0, 0  # so that the same files give the same archive


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """The files in a folder that match any of the patterns, other than hidden ones."""
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    return sorted(path for path in paths if not path.name.startswith("."))


def _read(folder: Path, paths: Iterable[Path]) -> dict[str, bytes]:
    """The content of each file, under its path within `folder`."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _archive(folder_name: str, contents: Mapping[str, bytes]) -> bytes:
    """A zip file that unpacks into one folder."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            member = zipfile.ZipInfo(f"{folder_name}/{name}", _UNDATED)
            member.external_attr = 0o644 << 16  # the file's permissions
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def code(source: Path) -> bytes:
    """The package and the book's source, as an archive that pip can install."""
    package = _read(PACKAGE.parent, _matching(PACKAGE, _IN_PACKAGE))
    book = _read(source, [page.path for page in pages.contents(source).values()])
    others = _read(source, _matching(source, _IN_SOURCE))
    return _archive("cocolib-source", package | book | others)


def files(source: Path, repository: Repository | None) -> dict[str, bytes]:
    """The downloads, by their paths within the site. Those paths never change."""
    copies = lab.files(source, install_cell(repository.url) if repository else "")
    made = {
        "book/chapters.zip": _archive("chapters", copies),
        "book/cocolib.zip": code(source),
    }
    for chapter in notebooks.chapters(source / "book"):  # for each page's download button
        made[f"_sources/book/{chapter}.ipynb"] = copies[f"{chapter}.ipynb"]
    return made | _read(source, _matching(source, ["book/results/*.pt"]))
