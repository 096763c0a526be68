"""The contributing page's example, followed step by step in a copy of the repository."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from scipy import stats

from cocolib.workflow.results import records
from cocolib.workflow.results.records import SOURCE

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
NEIGHBOUR = "      - file: book/certificates/best\n"


def blocks_of_the_example():
    page = (SOURCE / "book/manual/contributing.md").read_text(encoding="utf-8")
    section = page.split("\n## Adding an experiment\n")[1].split("\n## Adding other things\n")[0]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A copy of the repository, in which the page's steps have been followed."""
    clone = tmp_path_factory.mktemp("clone")
    for folder in ("cocolib", "book"):
        shutil.copytree(SOURCE / folder, clone / folder)
    module, title, parameters, heading, code, line, command = blocks_of_the_example()

    (clone / "cocolib/experiments/certificates/coins.py").write_text(module, encoding="utf-8")
    cells = [
        new_markdown_cell(title),
        new_code_cell(parameters, metadata={"tags": ["parameters"]}),
        new_markdown_cell(heading),
        new_code_cell(code),
    ]
    notebook = new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
    nbformat.write(notebook, clone / "book/certificates/coins.ipynb")
    contents = (SOURCE / "_toc.yml").read_text(encoding="utf-8")
    assert "\n" + NEIGHBOUR in contents
    contents = contents.replace(NEIGHBOUR, line + NEIGHBOUR)
    (clone / "_toc.yml").write_text(contents, encoding="utf-8")

    environment = os.environ | {"PYTHONPATH": str(clone)}
    arguments = [sys.executable, "-m", *shlex.split(command)]
    subprocess.run(arguments, cwd=clone, env=environment, check=True)
    return clone


def test_the_chapter_shows_the_verdict_of_its_new_claim(clone):
    card = nbformat.read(clone / "out.ipynb", 4).cells[-1].outputs[-1].data["text/html"]
    assert "data-claim='holdout-covers'" in card
    assert " holds</b>" in card


def test_the_record_has_the_exact_chance_of_failure(clone, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(clone / "book/results"))
    rates = records.load("coins").table.set_index("size").rate
    # The bound is below 10% with at most 1 error in 50, and with at most 4 in 100.
    exact = {50: stats.binom.cdf(1, 50, 0.1), 100: stats.binom.cdf(4, 100, 0.1)}
    assert rates.to_dict() == pytest.approx(exact, abs=0.01)
