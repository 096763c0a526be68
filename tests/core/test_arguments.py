"""Names with arguments, and objects in their place, in chapters and sweeps."""

import functools

import pandas as pd
import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.core import usercode
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.sweep import overview, sweepfile, sweepfolder

CODE = """
from torch import nn

def make(width=2, kind="relu"):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, width), nn.ReLU(), nn.Linear(width, 2))

def dim(images, factor=1):
    return images * factor

def dimmer(factor):
    return lambda images: images * factor
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "copy (1)").mkdir()
    (folder / "net.py").write_text(CODE)
    monkeypatch.chdir(folder)
    monkeypatch.setattr("sys.path", list(usercode.sys.path))
    return folder


def cells(**given):
    return resolve("invariance", "smoke", {"architectures": "mlp"} | given).checked_units()


@pytest.mark.parametrize(
    "typed",
    [
        "rotation(0, 30), scale(0.9, back=true)",
        "[Rotation( 0,30 ),scale(0.9,back=True),]",
        "('rotation (0, 30)', 'scale(0.9, back = TRUE)')",
        ["rotation(0,30)", "scale(0.9, back=true)"],
    ],
)
def test_a_list_of_calls_has_one_spelling(typed):
    names = resolve("invariance", "smoke", {"transforms": typed}).transforms
    assert names == ("rotation(0, 30)", "scale(0.9, back=True)")
    assert repr(trial.transform(names[1])) == "Scale(0.9, 0.9, back=True)"


def test_a_factory_gets_its_arguments_and_they_key_the_cache():
    names = "net.py:make(width=3, kind='a:b, c'),net.py:make(5),cnn"
    units = cells(architectures=names, transforms="shear")
    assert [unit.factory()()[1].out_features for unit in units[:2]] == [3, 5]
    assert len({str(store.identity(unit)) for unit in units}) == 3


@pytest.mark.parametrize("end", ["make", "make(3)"])
def test_brackets_in_a_path_are_no_arguments(end, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert usercode.standard(f"copy (1)/net.py:{end}") == f"{folder}/net.py:{end}"


@pytest.mark.parametrize("name", ["net.py:dim(factor=0.5)", "net.py:dimmer(0.5)"])
def test_a_function_takes_its_arguments_or_makes_the_transform(name):
    (unit,) = cells(transforms=name)
    assert trial.transform(unit.transform)(torch.ones(1)) == 0.5


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"architectures": "net.py:make(open('ran', 'w'))"}, "must be numbers"),
        ({"architectures": "net.py:make(width=8"}, "must be numbers"),
        ({"architectures": "net.py:make(width=1, width=2)"}, "each given once"),
        ({"architectures": "net.py:make(depth=8)"}, "unexpected keyword argument 'depth'"),
        ({"transforms": "rotation(30, 0)"}, "low <= high"),
        ({"transforms": "rotation(1, 2, 3)"}, "too many positional"),
        ({"transforms": "rotaton(30)"}, "Did you mean 'rotation'"),
    ],
)
def test_a_bad_call_is_refused_and_never_run(given, cause, folder):
    with pytest.raises(ValueError, match=cause):
        cells(**given)
    assert not (folder / "ran").exists()


def test_objects_give_what_their_names_do_and_are_never_cached(tmp_path):
    data, shared = cc.load_dataset(), {"preset": "smoke", "classes": [3, 7], "cache": tmp_path}
    named = {"architectures": "net.py:make(4)", "transforms": "rotation(0, 30)"}
    live = {
        "architectures": [functools.partial(usercode.load("net.py:make"), 4)],
        "transforms": cc.transforms.Rotation(0, 30),
        "dataset": (data.images, data.labels),
    }
    one, other = (Chapter(shared | given, "invariance").run().table for given in (named, live))
    assert one.value[0] == other.value[0] > 0 and other.architecture[0].endswith(":make")
    assert Chapter(shared | named, "invariance").seconds() == 0
    assert Chapter(shared | live, "invariance").seconds() > 0
    with pytest.raises(ValueError, match="must be repeatable"):
        Chapter(shared | live | {"record": True}, "invariance")


def test_two_objects_of_one_name_stay_apart():
    makers = [lambda n=n: nn.Sequential(nn.Flatten(), nn.Linear(784, n)) for n in (1, 2)]
    units = cells(architectures=makers, transforms="shear")
    assert [unit.factory()()[1].out_features for unit in units] == [1, 2]


def plan(folder, text):
    (folder / "sweep.yaml").write_text(f"chapter: invariance\npreset: smoke\n{text}")
    return sweepfile.load(folder / "sweep.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "fixed:\n architectures: net.py:make\ngrid:\n architectures.width: [16, 4, 8]",
        "grid:\n architectures: [net.py:make(width=16), 'net.py:make(width=4)',"
        " net.py:make(width=8)]",
    ],
)
def test_a_grid_over_an_argument_gets_a_numeric_column_and_axis(folder, text):
    sweep, rows = plan(folder, text + "\n transforms: [rotation(0, 30)]"), []
    for point in sweep.points:
        result = {"preset": "smoke", "parameters": store.fields(point.parameters)}
        units = [store.compute(unit, "cpu") for unit in point.parameters.units()]
        rows += sweepfolder.rows_of(point.name, result | {"units": units})
    table = pd.DataFrame(rows)
    assert table.architecture_width.tolist() == [16, 4, 8] and set(table.transform_high) == {30}
    (panel,) = overview.draw(table, "cocomplexity/invariance", sweep.axes).axes
    assert panel.get_xlabel() == "architecture_width"
    assert list(panel.lines[0].get_xdata()) == [4, 8, 16]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("grid:\n architectures.width: [4]", "line 4: .*needs `architectures` to name"),
        ("fixed:\n transforms: scale\ngrid:\n transforms.size: [4]", "line 6: .*'size'"),
        ("fixed:\n transforms: scale\ngrid:\n transforms.high:\n - 1,5", "line 7: .*no comma"),
    ],
)
def test_a_fault_in_such_a_grid_is_given_with_its_line(folder, text, cause):
    with pytest.raises(ValueError, match=cause):
        plan(folder, text)
