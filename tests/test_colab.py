"""A reader's notebook installs cocolib from git, in an environment that lacks it, and then runs."""

import io
import os
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from cocolib.workflow.jupyter import downloads, lab
from cocolib.workflow.jupyter.repository import install_cell
from cocolib.workflow.results.records import SOURCE

CHAPTER = "theory/mutual"


@pytest.fixture
def git_url(tmp_path):
    """A repository that holds just what the site offers as the code."""
    zipfile.ZipFile(io.BytesIO(downloads.code(SOURCE))).extractall(tmp_path)
    folder = tmp_path / "cocolib-source"
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "--all"], [*author, "commit", "--message", "All"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return folder.as_uri()


@pytest.fixture
def environment(tmp_path):
    """A virtual environment that sees every installed package but cocolib, as Colab's does."""
    others = tmp_path / "others"
    others.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "cocolib" not in path.name:
            (others / path.name).symlink_to(path)
    folder = tmp_path / "environment"
    venv.create(folder, symlinks=True)
    (site_packages,) = folder.glob("lib/*/site-packages")
    (site_packages / "others.pth").write_text(str(others))
    return folder


def test_a_chapter_installs_cocolib_and_runs(git_url, environment, tmp_path):
    notebook = lab.notebooks(setup=install_cell(git_url))[CHAPTER]
    notebook.cells.append(new_code_cell("import cocolib\nprint('Ran with', cocolib.__file__)"))
    nbformat.write(notebook, tmp_path / "chapter.ipynb")

    variables = os.environ | {"PYTHONPATH": "", "IPYTHONDIR": str(tmp_path / "ipython")}
    command = [environment / "bin/python", "-m", "IPython", "chapter.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert f"Ran with {environment}" in done.stdout, done.stdout[-2000:] + done.stderr[-2000:]
