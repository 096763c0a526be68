"""A forked kernel is as new as one that was started plainly, and ends with its client."""

import ast
import os
import signal
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from cocolib.workflow.jupyter import jobs, kernels, notebooks

forking = pytest.mark.skipif(not kernels.can_fork(), reason="kernels are not forked here")

HANG = """
import os, pathlib, re, subprocess
child = subprocess.Popen(["sleep", "600"])
pathlib.Path("partial").write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
pathlib.Path("partial").rename("processes")
re.match("(a+)+b", "a" * 99)  # which lets no other thread run
"""
CLIENT = """
from pathlib import Path
from cocolib.workflow.jupyter import notebooks
notebooks.execute(Path("in.ipynb"), Path("out.ipynb"), {})
"""


def write(folder, code):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = new_notebook(cells=[new_code_cell(code)], metadata={"kernelspec": kernel})
    nbformat.write(notebook, folder / "in.ipynb")
    return folder / "in.ipynb"


@pytest.fixture
def value_of(tmp_path):
    """The value of some code's last line, in a kernel of its own."""

    def execute(code, **options):
        notebooks.execute(write(tmp_path, code), tmp_path / "out.ipynb", {}, **options)
        result = nbformat.read(tmp_path / "out.ipynb", 4).cells[0].outputs[-1]
        return ast.literal_eval(result.data["text/plain"])

    return execute


def has_ended(process):
    return subprocess.getoutput(f"ps -o stat= -p {process}")[:1] in ("", "Z")


@forking
def test_a_kernel_starts_with_the_libraries_imported(value_of):
    assert value_of("import sys; 'torch' in sys.modules")


def test_with_a_gpu_a_kernel_starts_plainly(value_of, monkeypatch):
    monkeypatch.setattr(kernels.torch.cuda, "device_count", lambda: 1)
    assert not value_of("import sys; 'torch' in sys.modules")


def test_a_kernel_sees_nothing_that_an_earlier_one_did(value_of):
    value_of("import os, torch; mine = torch.mine = os.environ['MINE'] = '1'; 0")
    code = "import os, torch; 'mine' in globals(), hasattr(torch, 'mine'), 'MINE' in os.environ"
    assert value_of(code) == (False, False, False)


def test_unseeded_draws_differ_between_kernels(value_of):
    code = "import numpy, random, torch\n"
    code += "random.random(), numpy.random.rand(), torch.rand(1, dtype=float).item()"
    assert set(value_of(code)).isdisjoint(value_of(code))


def test_a_kernel_has_the_clients_present_folder_and_variables(value_of, tmp_path, monkeypatch):
    value_of("0")
    (tmp_path / "mine.py").write_text("import os; WORD = os.environ['WORD']")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORD", "late")
    assert value_of("import mine; mine.WORD") == "late"


def test_a_figure_of_pyplot_is_shown_in_the_notebook(value_of):
    assert "inline" in value_of("import matplotlib.pyplot as plt; plt.get_backend()")


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_each_share_has_its_own_threads(value_of):
    code = "import torch; torch.ones(999, 999).square().sum(); torch.get_num_threads()"
    assert [value_of(code, environment=jobs.threads(count)) for count in (1, 2)] == [1, 2]


@forking
def test_a_server_that_was_killed_is_replaced(value_of, wait_for):
    server = value_of("import os; os.getppid()")
    os.kill(server, signal.SIGKILL)
    wait_for(lambda: has_ended(server), 30)
    assert value_of("import os; os.getppid()") != server


@forking
def test_no_process_outlives_a_killed_client(tmp_path, wait_for):
    write(tmp_path, HANG)
    with subprocess.Popen([sys.executable, "-c", CLIENT], cwd=tmp_path) as client:
        try:
            wait_for((tmp_path / "processes").exists)
        finally:
            client.kill()
    processes = (tmp_path / "processes").read_text().split()
    assert len(processes) == 3
    wait_for(lambda: all(map(has_ended, processes)), 30)
