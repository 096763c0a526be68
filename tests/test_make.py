import shutil
import subprocess
from pathlib import Path

import pytest


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_an_environment_from_too_old_a_python_is_made_again(tmp_path):
    for name in ("Makefile", "environment.yml", "pyproject.toml"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    for path in ("old", ".venv/bin/python"):
        program(tmp_path / path, "exit 1")
    program(tmp_path / "new", 'test "$2" != venv || cp new .venv/bin/python')
    for python, works in ("old", False), ("new", True):
        command = ["make", "CONDA=", f"PYTHON=./{python}", ".venv/ready"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert (done.returncode == 0) == works
        assert (tmp_path / ".venv/ready").exists() == works
