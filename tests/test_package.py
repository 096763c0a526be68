"""The names of the package, each of which is imported on first use."""

import ast
import pkgutil
from pathlib import Path

import pytest

import cocolib


def test_a_type_checker_is_told_of_the_objects_that_a_program_gets():
    tree = ast.parse(Path(cocolib.__file__).read_bytes())
    (for_type_checkers,) = [node for node in tree.body if isinstance(node, ast.If)]
    declared = {
        name.name: pkgutil.resolve_name(f"{statement.module}.{name.name}")
        for statement in for_type_checkers.body
        for name in statement.names
    }
    assert declared == {name: getattr(cocolib, name) for name in cocolib.__all__}


def test_dir_lists_a_name_that_has_not_been_used(monkeypatch):
    monkeypatch.delitem(vars(cocolib), "certify", raising=False)
    assert "certify" in dir(cocolib)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="certfy"):
        _ = cocolib.certfy
