"""A program that follows the manual of release 810eb6b still runs, and gives the same numbers.

The files in ``810eb6b/`` were written by that release's own code, and are never edited:

- ``cells.json`` has each page's visible code cells, and the `numbers` that each one gave;
- ``names.json`` has the names that the manual shows, each with its `description`;
- ``chapters.json`` has the path and the parameters of each chapter.

A deliberate change goes into one of the two tables below, and its upgrade step into the changelog.
"""

import ast
import contextlib
import dataclasses
import inspect
import io
import json
import pkgutil
import re
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from cocolib.workflow.jupyter import notebooks

RELEASE = Path(__file__).with_name("810eb6b")

# The upgrade steps: in this cell, replace this text with that, to get the release's numbers.
UPGRADES = [
    ("README", "n=200, seed=0", "n=200, seed=0, balance=False"),
    ("README", "batches=10", "batches=10, pool_error=False"),
    (
        "library-4",
        "fit_batch_norm=data.images[:100]",
        "fit_batch_norm=data.images[:100], centre_outputs=False",
    ),
    ("library-6", "n=10, seed=1", "n=10, seed=1, balance=False"),
    ("library-6", "**options", "**options, pool_error=False"),
    ("library-10", "batches=2", "batches=2, pool_error=False"),
    ("compare-5", "fit_batch_norm=images[::8]", "fit_batch_norm=images[::8], centre_outputs=False"),
]

# The parameters whose default has changed, by the name that takes them.
NEW_DEFAULTS = {}

# Another processor rounds differently. That flips a few near-ties, and training magnifies it.
TOLERANCE = {"rel": 2e-3, "abs": 1e-3}
AFTER_TRAINING = {"rel": 0.05, "abs": 0.01}
AFTER_PICKING = {"rel": 0.25, "abs": 0.01}  # one flipped tie changes every later pick
TOLERANCES = {"certify": AFTER_PICKING, "trained": AFTER_TRAINING, "training": AFTER_TRAINING}
TOLERANCES |= {"library-10": AFTER_TRAINING, "library-16": AFTER_TRAINING}

LONGEST = 60  # of a longer array, only the length is kept
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")


def frozen(name):
    return json.loads((RELEASE / name).read_text(encoding="utf-8"))


def attributes(kind):
    """The public fields and properties of a class."""
    names = [name for name, member in inspect.getmembers(kind) if isinstance(member, property)]
    if dataclasses.is_dataclass(kind):
        names += [field.name for field in dataclasses.fields(kind)]
    names += getattr(kind, "_fields", ())
    return [name for name in names if not name.startswith("_")]


def parts(value):
    """What a container or a result holds, by name. Text and networks hold nothing."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_dict()
    if isinstance(value, dict):
        return value
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        return {name: getattr(value, name) for name in attributes(type(value))}
    if isinstance(value, list | tuple):
        items = dict(enumerate(value)) if len(value) <= LONGEST else {}
        return items | {"length": len(value)}
    return {}


def numbers(value, place):
    """Every number inside a value, under a path such as ``value/interval/0``."""
    if isinstance(value, torch.Tensor | np.ndarray):
        value = value.tolist()
    if isinstance(value, Real):
        return {place: float(f"{float(value):.7g}")} if np.isfinite(float(value)) else {}
    found = {}
    for name, part in parts(value).items():
        found |= numbers(part, f"{place}/{name}")
    return found


def run_cell(code, namespace):
    """Run a cell as a kernel does. Returns the numbers that it printed or ended with."""
    statements = ast.parse(code).body
    last = statements.pop().value if isinstance(statements[-1], ast.Expr) else ast.Constant(None)
    ending = ast.fix_missing_locations(ast.Expression(last))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(ast.Module(statements, []), "<cell>", "exec"), namespace)
        value = eval(compile(ending, "<cell>", "eval"), namespace)
    shown = [float(number) for number in NUMBER.findall(printed.getvalue())]
    return numbers(value, "value") | (numbers(shown, "printed") if shown else {})


def upgraded(cell):
    code = "\n".join(cell["code"])
    for name, old, new in UPGRADES:
        if name == cell["id"]:
            assert old in code, f"{name} has no {old!r} to upgrade"
            code = code.replace(old, new)
    return code


@pytest.mark.parametrize("page", frozen("cells.json"))
def test_a_page_gives_the_numbers_that_it_gave(page):
    namespace = {"__name__": "__main__", "examples": RELEASE}  # a hidden cell sets `examples`
    for cell in frozen("cells.json")[page]:
        found = run_cell(upgraded(cell), namespace)
        kept = {place: found.get(place) for place in cell["numbers"]}
        tolerance = TOLERANCES.get(cell["id"]) or TOLERANCES.get(page, TOLERANCE)
        assert kept == pytest.approx(cell["numbers"], **tolerance), cell["id"]


def description(thing):
    """The parameters of a function or class, its plain defaults, and a class's attributes."""
    parameters = inspect.signature(thing).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    plain = bool, int, float, str, tuple, type(None)
    return {
        "positional": [p.name for p in named if p.kind != p.KEYWORD_ONLY],
        "keywords": [p.name for p in named if p.kind == p.KEYWORD_ONLY],
        "required": [p.name for p in named if p.default is p.empty],
        "defaults": {p.name: repr(p.default) for p in named if isinstance(p.default, plain)},
        "attributes": attributes(thing) if inspect.isclass(thing) else [],
    }


def names_with(key):
    return [name for name, described in frozen("names.json").items() if described.get(key)]


def test_every_name_is_where_it_was():
    for name in frozen("names.json"):
        pkgutil.resolve_name(name)


def test_every_call_is_still_accepted():
    for name, then in frozen("names.json").items():
        if "positional" not in then:
            continue
        signature = inspect.signature(pkgutil.resolve_name(name))
        by_position = signature.bind_partial(*then["positional"]).arguments
        assert list(by_position) == then["positional"], name
        signature.bind(**dict.fromkeys(then["positional"] + then["keywords"]))
        signature.bind(**dict.fromkeys(then["required"]))


def test_only_the_listed_defaults_have_changed():
    changed = {}
    described = frozen("names.json")
    for name in names_with("defaults"):
        now = description(pkgutil.resolve_name(name))["defaults"]
        for parameter, default in described[name]["defaults"].items():
            if now.get(parameter) != default:
                changed.setdefault(name, []).append(parameter)
    assert changed == NEW_DEFAULTS


def test_every_class_keeps_its_attributes():
    described = frozen("names.json")
    for name in names_with("attributes"):
        kind = pkgutil.resolve_name(name)
        assert set(described[name]["attributes"]) <= {*attributes(kind), *dir(kind)}, name


def test_every_chapter_keeps_its_path_and_parameters():
    today = notebooks.chapters()
    for name, parameters in frozen("chapters.json").items():
        assert set(parameters) <= set(notebooks.parameter_names(today[name])), name
