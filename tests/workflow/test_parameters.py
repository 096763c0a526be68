import contextlib
import typing

import pytest

from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results.parameters import EXPERIMENTS, parameter_class, resolve


@pytest.mark.parametrize(
    "experiment, name, spellings, meant",
    [
        ("generators", "widths", ["[8,16]", "8,16", "8, 16,", "(8, 16)", "8 16", [8, 16]], (8, 16)),
        ("generators", "widths", [8, "8", 8.0], (8,)),
        ("invariance", "balanced", ["false", "False", "no", 0, False], (False,)),
        ("invariance", "m", ["1e3", 1e3, "1,000", " 1000 "], 1000),
        ("invariance", "dataset", ["MNIST", "mnist", "['Mnist']"], ("mnist",)),
        ("invariance", "dataset", ["STL-10", "stl_10"], ("stl10",)),
        ("invariance", "architectures", ["CNN,SE-CNN", '["cnn", "se_cnn"]'], ("cnn", "se-cnn")),
        ("invariance", "device", ["CPU"], "cpu"),
        ("report", "layer", [0, "0"], "0"),
        ("report", "layer", [2.0, "2.0"], "2.0"),
        ("invariance", "m", [None, "None", "null"], 200),
    ],
)
def test_parameters_are_read_as_meant(experiment, name, spellings, meant):
    for typed in spellings:
        assert getattr(resolve(experiment, "Quick", {name: typed}), name) == meant


def test_a_given_value_overrides_only_itself():
    found = resolve("curves", "paper", {"m": 7})
    assert (found.m, found.n_networks, found.batches, found.dataset) == (7, 1000, 100, ("mnist",))


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"m": 0}, "m must be a whole number, at least 1"),
        ({"m": "many"}, "m must be a whole number"),
        ({"m": "10,100"}, "Give one, with no comma"),
        ({"m": "0,001"}, "Give one, with no comma"),
        ({"classes": "1,024"}, "is 1,024 one number or several"),
        ({"n_networks": "1e9"}, "n_networks is 1,000,000,000, and the limit is 100,000"),
        ({"replicates": 1001}, "the limit is 1,000"),
        ({"batches": 2.5}, "batches must be a whole number"),
        ({"architectures": "mlp,cn"}, "Did you mean 'cnn'"),
        ({"transforms": "[]"}, "transforms is empty"),
        ({"classes": "3,3"}, "two different classes"),
        ({"classes": "3,12"}, "no class 12"),
        ({"device": "cuda:99"}, "CUDA devices"),
        ({"preset": "ful"}, "Did you mean 'full'"),
        ({"record": "maybe"}, "true or false"),
        ({"dataset": "mnist"}, "cocolib data mnist"),
        ({"In": ["# Parameters\nbathces = 3\n"]}, "Did you mean 'batches'"),
        ({"architectures": "se-cnn", "transforms": "rotation", "blank_batches": 0}, "nothing to"),
    ],
)
def test_a_fault_shows_before_any_work(given, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_DATA", str(tmp_path))
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        Chapter({"batches": None} | given, "invariance")


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_size_has_a_limit(experiment):
    no_sizes = {"seed", "classes", "outputs", "shifts", "depths", "blank_batches"}
    for name, kind in typing.get_type_hints(parameter_class(experiment)).items():
        whole = kind in (int, int | None, tuple[int, ...], tuple[int, ...] | None)
        if whole and name not in no_sizes:
            with pytest.raises(ValueError, match="the limit is"):
                resolve(experiment, "smoke", {name: 10**12})


def test_a_name_that_arrives_as_a_fraction_is_refused_since_it_may_have_lost_a_zero():
    with pytest.raises(ValueError, match="-r layer"):
        resolve("report", "smoke", {"layer": 1.10})


FIRST_CELL = 'preset = "smoke"\nm = None\nbatches = None\nseed = None\n'
CALL = 'Chapter(globals(), "invariance")'


def chapter_after(*cells):
    """The chapter, in a kernel that has run these cells. Its earlier calls are only noted."""
    namespace = {"In": ["", *cells, CALL]}
    for cell in cells:
        if cell != CALL:
            with contextlib.suppress(SyntaxError):
                exec(cell, namespace)
    return Chapter(namespace, "invariance")


@pytest.mark.parametrize(
    "cells, meant",
    [
        (['presett = "smoke"'], "preset"),
        (['preset="quick"\nsede = 3'], "seed"),
        (["m = 5; bathces: int = 3"], "batches"),
        (["m, Seed = 5, 3"], "seed"),
        ([FIRST_CELL.replace("batches", "batchs")], "batches"),
        ([FIRST_CELL, FIRST_CELL.replace("seed", "sed")], "seed"),
        ([FIRST_CELL + "sede = 3", CALL], "seed"),
        ([FIRST_CELL + "sede = 3", "# Parameters\nm = 5"], "seed"),
        ([FIRST_CELL + "sede = 3", "m = 5", "def make(): pass"], "seed"),
        ([FIRST_CELL, "sede = 3"], "seed"),
    ],
)
def test_a_misspelt_parameter_is_refused_with_the_name_that_was_meant(cells, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        chapter_after(*cells)


@pytest.mark.parametrize(
    "cells",
    [
        [FIRST_CELL + "few = 3\nm = few"],
        [FIRST_CELL + "few = 3", "m = few"],
        [FIRST_CELL + "m = 3", "notes = 'mine'"],
        [FIRST_CELL + "sede = 3", CALL, FIRST_CELL + "m = 3"],
        [FIRST_CELL, "mm = 3\nsede = 1", CALL, "m = 3"],
        [FIRST_CELL + "m = 3", "m = = 4"],
    ],
)
def test_a_readers_own_variable_or_a_corrected_slip_is_allowed(cells):
    assert chapter_after(*cells).parameters.m == 3
