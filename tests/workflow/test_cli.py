import subprocess
import sys

import pytest

from cocolib.data.datasets import NAMES
from cocolib.workflow.cli import main
from cocolib.workflow.results.parameters import PRESETS


def test_help_imports_none_of_the_slow_libraries():
    script = """
import sys
slow = ["torch", "numpy", "pandas", "nbformat", "IPython", "matplotlib"]
sys.modules.update(dict.fromkeys(slow))
from cocolib.workflow.cli import main
main(["--help"])
"""
    assert "sweep" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize("command, names", [("build", PRESETS), ("data", NAMES[1:])])
def test_help_lists_the_names_that_a_command_takes(capsys, command, names):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert ", ".join(names) in capsys.readouterr().out


def test_help_names_the_maintainers_commands_only_at_its_end(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    for_users, _, last_words = capsys.readouterr().out.partition("Maintainers")
    assert "stamp" not in for_users
    assert "stamp" in last_words
