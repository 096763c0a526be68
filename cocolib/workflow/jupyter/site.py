"""Make the site and the PDF from executed chapters, with Jupyter Book in a scratch folder."""

import io
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from cocolib.workflow.jupyter import assets, lab, notebooks
from cocolib.workflow.jupyter.publish import publish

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


def buttons(repository: str | None) -> dict[str, Any]:
    """The theme's settings that link each page to its source and to Binder."""
    if not repository:
        return {}
    address = repository.strip().rstrip("/").removesuffix(".git")
    if not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+", address):
        raise ValueError(f"--repository must be https://github.com/OWNER/NAME; got {repository!r}")
    return {
        "repository_url": address,
        "repository_branch": "main",
        "use_repository_button": True,
        "launch_buttons": {
            "binderhub_url": "https://mybinder.org",
            "notebook_interface": "jupyterlab",
        },
    }


def prepare(
    stage: Path, source: Path, executed: Mapping[str, Path], theme: Mapping[str, Any]
) -> None:
    """Lay the book out in the empty folder `stage`, as Jupyter Book is to read it.

    Args:
        stage: The scratch folder.
        source: The folder that holds ``book/``.
        executed: The executed notebook of each chapter that has one.
        theme: Settings to add to the theme's.
    """
    book = stage / "book"
    shutil.copytree(
        source / "book", book, ignore=shutil.ignore_patterns("*.ipynb", ".*", "results")
    )
    for chapter, unexecuted in notebooks.chapters(source / "book").items():
        publish(executed.get(chapter, unexecuted), chapter, book, executed=chapter in executed)
    shutil.copyfile(source / "_toc.yml", stage / "_toc.yml")
    config = yaml.safe_load((source / "_config.yml").read_bytes())
    config["sphinx"]["config"]["html_theme_options"] |= theme
    config["sphinx"]["config"] |= assets.install(book / "static")
    (stage / "_config.yml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")


def render(stage: Path, builder: str) -> Path:
    """Run Jupyter Book's ``html`` or ``latex`` builder, and return the folder that it fills."""
    program = "from jupyter_book.cli.main import main; main()"
    options = ["--builder", builder, "-W", "-n", "--keep-going", "-q"]
    command = [sys.executable, "-c", program, "build", str(stage), *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        complaints = done.stderr.partition("Traceback")[0] or done.stderr or done.stdout
        raise ValueError(f"Jupyter Book could not make the site:\n{complaints}")
    return stage / "_build" / builder


def _archive(copies: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in copies.items():
            archive.writestr(f"chapters/{name}", file)
    return content.getvalue()


def files(stage: Path, source: Path) -> dict[str, bytes]:
    """Every file of the site, by its path within the site."""
    html = render(stage, "html")
    made = {}
    for path in html.rglob("*"):
        if path.is_file():
            made[path.relative_to(html).as_posix()] = path.read_bytes()
    # A page's download button gives its notebook for JupyterLab, and one archive has them all.
    copies = lab.files(source)
    for chapter in notebooks.chapters(source / "book"):
        made[f"_sources/book/{chapter}.ipynb"] = copies[f"{chapter}.ipynb"]
    made["book/chapters.zip"] = _archive(copies)
    return made
