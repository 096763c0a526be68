"""Make the site and the PDF from executed chapters, with Jupyter Book in a scratch folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import nbformat
import yaml  # type: ignore[import-untyped]
from sphinx.util.console import strip_colors

from cocolib.workflow import pages
from cocolib.workflow.jupyter import assets, downloads, notebooks, previews
from cocolib.workflow.jupyter.publish import publish
from cocolib.workflow.jupyter.repository import Repository

FRONT_FILES = (
    ".buildinfo",
    "genindex.html",
    "index.html",
    "objects.inv",
    "prf-prf.html",
    "py-modindex.html",
    "search.html",
    "searchindex.js",
)
FOLDERS = "book", "_downloads", "_images", "_sources", "_sphinx_design_static", "_static"
"""Every file of the site is one of `FRONT_FILES`, or is in one of these."""

_JUPYTER_BOOK = """
import gc, sys
sys.modules["rfc3987_syntax"] = None  # jsonschema would spend a second on it, as `cli` explains
gc.set_threshold(100_000)  # the pages' trees live to the end, so searching them often is in vain
from jupyter_book.cli.main import main
main()
"""


def _configuration(source: Path, book: Path, repository: Repository | None) -> str:
    """The book's ``_config.yml``, with the settings that belong to this build."""
    config = yaml.safe_load((source / "_config.yml").read_bytes())
    settings = config["sphinx"]["config"]
    settings |= assets.install(book / "static")
    listed = pages.contents(source).values()
    settings["cocolib_main_path"] = [f"book/{page.name}" for page in listed if page.on_main_path]
    if repository:
        settings["html_theme_options"] |= repository.theme_options
        settings["cocolib_colab"] = repository.on_colab
    return yaml.safe_dump(config, sort_keys=False)


def prepare(
    stage: Path, source: Path, executed: Mapping[str, Path], repository: Repository | None
) -> None:
    """Lay the book out in the empty folder `stage`, as Jupyter Book is to read it.

    Args:
        stage: The scratch folder.
        source: The folder that holds ``book/``.
        executed: The executed notebook of each chapter that has one.
        repository: Where the book is published, if the pages are to link there.
    """
    book = stage / "book"
    left_out = shutil.ignore_patterns("*.ipynb", ".*", "results")
    shutil.copytree(source / "book", book, ignore=left_out)
    shutil.copyfile(source / "_toc.yml", stage / "_toc.yml")
    (stage / "_config.yml").write_text(_configuration(source, book, repository), encoding="utf-8")

    paths = notebooks.chapters(source / "book") | dict(executed)
    chapters = {chapter: nbformat.read(path, 4) for chapter, path in paths.items()}
    items = previews.of_chapters(chapters)
    for chapter, notebook in chapters.items():
        publish(notebook, chapter, book, items, executed=chapter in executed)


def render(stage: Path, builder: str) -> Path:
    """Run Jupyter Book's ``html`` or ``latex`` builder, and return the folder that it fills."""
    # Each builder reads the pages afresh (--all), since the PDF has fewer of them than the site.
    options = ["--builder", builder, "--all", "-W", "-n", "--keep-going", "-q"]
    command = [sys.executable, "-c", _JUPYTER_BOOK, "build", str(stage), *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        complaints = done.stderr.partition("Traceback")[0] or done.stderr or done.stdout
        # The stage will soon be gone, so each file is named by its path in the book's source.
        complaints = strip_colors(complaints).replace(f"{stage}{os.sep}", "")
        raise ValueError(f"Jupyter Book could not make the site:\n{complaints}")
    return stage / "_build" / builder


def files(stage: Path, source: Path, repository: Repository | None) -> dict[str, bytes]:
    """Every file of the site, by its path within the site."""
    html = render(stage, "html")
    made = {}
    for path in html.rglob("*"):
        if path.is_file():
            made[path.relative_to(html).as_posix()] = path.read_bytes()
    return made | downloads.files(source, repository)
