"""The user's own models, transforms and data."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn

import cocolib as cc
from cocolib.core import usercode
from cocolib.data import readers
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import resolve

NET = """
from torch import nn
{imports}
def make():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 2), nn.Softshrink(LIMIT))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(usercode.sys.path))
    return tmp_path


def cell(**given):
    return resolve("invariance", "smoke", {"transforms": "shear"} | given).units()[0]


@pytest.mark.parametrize(
    "name, imports",
    [("kit/my net.py:make", "from parts import LIMIT"), ("kit.net:make", "from .parts import *")],
)
def test_an_edit_to_an_imported_file_reaches_the_model_and_the_cache(folder, name, imports):
    (folder / "kit").mkdir()
    for file in ("my net.py", "net.py"):
        (folder / "kit" / file).write_text(NET.format(imports=imports))
    seen = []
    for limit in (0.1, 0.2, 0.1):
        (folder / "kit/parts.py").write_text(f"LIMIT = {limit}")
        unit = cell(architectures=name)
        assert unit.factory()()[2].lambd == limit
        seen.append(store.identity(unit))
    assert seen[0] == seen[2] != seen[1]


HIDDEN = """
import os, pathlib, torch
from torch import nn

def level():
    with pathlib.Path("calls").open("a") as calls:
        calls.write(".")
    return float(os.environ["LEVEL"])

def linear():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 2), nn.BatchNorm1d(2))

def statistics():
    network = linear()
    network[2].running_mean[0] = level()
    return network

def signs():
    network = linear()
    network[1].weight.data *= level()
    return network

def slope():
    return linear().append(nn.Threshold(1e9, level()))

def shift(x):
    return x.roll(int(os.environ["LEVEL"]), -1)

def data(split):
    return torch.rand(8, 28, 28) * (2 + level()) / 3, torch.arange(8) % 2
"""


@pytest.mark.parametrize(
    "parameter, name",
    [("architectures", name) for name in ("statistics", "signs", "slope")]
    + [("transforms", "shift"), ("dataset", "data")],
)
def test_the_cache_sees_what_code_does_when_its_text_is_the_same(
    folder, monkeypatch, parameter, name
):
    (folder / "hidden.py").write_text(HIDDEN)
    seen = []
    for level in ("1", "-1", "1"):
        monkeypatch.setenv("LEVEL", level)
        seen.append(store.identity(cell(**{parameter: f"hidden.py:{name}"})))
    assert seen[0] == seen[2] != seen[1]


ELSEWHERE = """
import importlib, json, pathlib, torch
from torch import nn

def network(level):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 2), nn.Threshold(1e9, level))

def configured():
    return network(json.loads(pathlib.Path("config.json").read_text()))

def imported():
    return network(importlib.import_module("late_levels").LEVEL)

def loaded():
    (made := network(0)).load_state_dict(torch.load("w.pt"))
    return made
"""


@pytest.mark.parametrize("name", ["configured", "imported", "loaded"])
def test_the_cache_sees_a_config_a_dynamic_import_and_flipped_weights(folder, monkeypatch, name):
    (folder / "elsewhere.py").write_text(ELSEWHERE)
    state, seen = nn.Sequential(nn.Flatten(), nn.Linear(784, 2)).state_dict(), []
    for level in (1, -1, 1):
        (folder / "config.json").write_text(str(level))
        (folder / "late_levels.py").write_text(f"LEVEL = {level}")
        monkeypatch.delitem(usercode.sys.modules, "late_levels", raising=False)  # a new process
        torch.save({key: level * value for key, value in state.items()}, folder / "w.pt")
        seen.append(store.identity(cell(architectures=f"elsewhere.py:{name}")))
    assert seen[0] == seen[2] != seen[1]


def test_the_key_is_worked_out_once_for_a_run(folder, monkeypatch):
    monkeypatch.setenv("LEVEL", "1")
    (folder / "hidden.py").write_text(HIDDEN)
    given = {"preset": "smoke", "architectures": "hidden.py:signs", "cache": folder / "units"}
    chapter = Chapter(given, "invariance")
    chapter.run()
    (folder / "calls").unlink()
    assert len(chapter.run().units) == 4 and (folder / "calls").read_text() == "."


@pytest.mark.parametrize(
    "source, name, cause",
    [
        ("", "absent.py:make", "no file"),
        ("", "net.py", "must name something in the file"),
        ("", "absent.module:make", "No module named 'absent'"),
        ("def make(): ...", "net.py:maek", "Did you mean 'make'"),
        ("def make(:", "net.py:make", "SyntaxError"),
        ("def make(): ...", "net.py:make", "must be an nn.Module"),
        ("def make(width): ...", "net.py:make", "no arguments"),
        (NET.format(imports="LIMIT = 0").replace("2)", "10)"), "net.py:make", "10 outputs"),
        (NET.format(imports="LIMIT = 0").replace("784", "9"), "net.py:make", "fails on inputs"),
    ],
)
def test_a_fault_in_a_model_is_named_before_any_work(folder, source, name, cause):
    (folder / "net.py").write_text(source)
    with pytest.raises((ValueError, OSError), match=cause):
        cell(architectures=name)


@pytest.fixture
def photos(folder):
    rng = np.random.default_rng(0)
    for index in range(8):
        (kind := folder / "photos" / ("cat", "dog")[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(32, 40, 3), dtype="u1")).save(kind / f"{index}.png")
    return "photos"


@pytest.mark.parametrize("architecture", ["torchvision.models:resnet18", "cnn"])
def test_colour_oblong_images_with_a_torchvision_model_and_transform(photos, architecture):
    given = {"architectures": architecture, "dataset": photos, "outputs": "0,1", "balanced": True}
    flip = "torchvision.transforms.v2:RandomVerticalFlip"
    (row,) = cell(**given, transforms=flip, n_networks=2, m=16).run("cpu")
    assert 0 < row["value"] < 0.7


def test_a_chapter_takes_a_lazy_network(folder):
    (folder / "net.py").write_text(
        NET.format(imports="LIMIT = 0").replace("Linear(784, ", "LazyLinear(")
    )
    first, second = (store.compute(cell(architectures="net.py:make"), "cpu") for _ in range(2))
    assert (first["code"], first["rows"]) == (second["code"], second["rows"])


def test_a_touched_image_is_read_again(folder, photos):
    before = cell(dataset=photos).data()
    Image.new("RGB", (40, 32)).save(folder / "photos/cat/0.png")
    assert cell(dataset=photos).data() != before


def test_a_small_transformer_runs_in_the_loop_and_has_no_norm_bound(digits):
    def make():
        sizes = {"patch_size": 7, "num_layers": 1, "num_heads": 2, "hidden_dim": 8, "mlp_dim": 8}
        network = torchvision.models.VisionTransformer(28, dropout=0.5, num_classes=2, **sizes)
        network.heads = nn.Linear(8, 2)
        return network

    x, space = digits.images[::20].expand(-1, 3, -1, -1), cc.Ensemble.random(make, 3, device="cpu")
    expected = [network(x).diff()[:, 0].sign() for network in space.networks]
    assert not space.batched and torch.equal(space.signs(x), torch.stack(expected))
    for network in (make(), torchvision.models.resnet18(num_classes=2)):
        with pytest.raises(ValueError, match="skip connection"):
            cc.norm_bound(network, x, digits.labels[::20] % 2, strict=False)


def test_every_form_of_data_loads_alike(folder):
    x, y = torch.randint(256, (6, 3, 5, 7), dtype=torch.uint8), torch.tensor([0, 1, 2] * 2)
    torch.save((x, y), "pair.pt")
    torch.save({"Images": x, "labels": y}, "named.pt")
    (folder / "mine.py").write_text("import torch\ndef make(split): return torch.load('pair.pt')")
    pictures = [
        (Image.fromarray(a.permute(1, 2, 0).numpy()), int(b)) for a, b in zip(x, y, strict=True)
    ]
    forms = (x.numpy(), y.tolist()), torch.utils.data.TensorDataset(x / 255, y), pictures
    found = {
        cc.load_dataset(form).checksum for form in (*forms, "pair.pt", "named.pt", "mine.py:make")
    }
    assert found == {cc.Dataset("", x / 255, y).checksum}


def test_too_much_data_is_refused_before_it_is_read(photos, monkeypatch):
    class Endless(torch.utils.data.Dataset):
        def __len__(self):
            return 10**9

        def __getitem__(self, index):
            assert index == 0
            return torch.zeros(1, 28, 28), 0

    np.savez("big.npz", x=np.zeros((20, 28, 28)), y=np.zeros(20))
    monkeypatch.setattr(readers, "MOST_VALUES", 10_000)
    monkeypatch.setattr(Image.Image, "resize", None)
    monkeypatch.setattr(np.lib.npyio.NpzFile, "__getitem__", None)
    for source in (Endless(), "big.npz", photos):
        with pytest.raises(ValueError, match="the limit is 10,000"):
            cc.load_dataset(source)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model.state_dict(),
        lambda model: {"epoch": 3, "model_state_dict": nn.DataParallel(model).state_dict()},
    ],
)
def test_saved_weights_load(wrap):
    model = cc.models.MLP()
    torch.save(wrap(model), "net.pt")
    torch.testing.assert_close(
        usercode.trained("cocolib.models:MLP", "net.pt")[1].weight, model[1].weight
    )
    with pytest.raises(ValueError, match="does not fit"):
        usercode.trained("cocolib.models:CNN", "net.pt")


def test_a_pickled_module_is_refused():
    torch.save(cc.models.MLP(), "net.pt")
    with pytest.raises(ValueError, match="more than weights"):
        usercode.trained("cocolib.models:MLP", "net.pt")


def test_splits_share_their_classes_and_hidden_or_transparent_pictures_do_no_harm(folder):
    for name in ("train/ant", "train/bee", "train/bee/.ipynb_checkpoints", "val/bee"):
        (folder / "set" / name).mkdir(parents=True)
        picture = Image.new("LA", (2, 1))
        picture.putpixel((0, 0), (0, 255))
        picture.save(folder / "set" / name / "ink.png")
    train, test = (cc.load_dataset("set", split=split) for split in ("train", "test"))
    assert (train.labels.tolist(), test.labels.tolist()) == ([0, 1], [1])
    assert test.images.flatten().tolist() == [0, 1]


def test_a_package_installed_on_the_path_is_imported_once(folder, monkeypatch):
    for name in ("heavy/__init__.py", "heavy-1.dist-info/RECORD"):
        (folder / "site" / name).parent.mkdir(parents=True)
        (folder / "site" / name).write_text("heavy/__init__.py,," * name.endswith("D"))
    monkeypatch.syspath_prepend(folder / "site")
    (folder / "net.py").write_text("import heavy")
    assert usercode.load("net.py:heavy") is usercode.load("net.py:heavy")
