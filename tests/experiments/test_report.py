import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.experiments.manual.report import example
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results import store
from cocolib.workflow.sweep import sweepfile

SMALL = {"preset": "smoke", "transforms": "rotation(45)", "only": "margin, distance"}


def report(**given):
    return Chapter(SMALL | given, "report")


def test_the_report_is_the_librarys_numbers_and_its_pictures_really_change():
    chapter, test = report(examples=1000), cc.load_dataset(split="test")
    (row,), model = chapter.run().units[0]["rows"], example()
    curve = cc.consistency_curve(model, test.images, cc.transforms.Rotation, [45], control=True)
    assert [row["changed"], row["back"]] == pytest.approx([curve.changed[0], curve.back[0]])
    held = cc.holdout_bound(model, test.images, test.labels).bound
    assert row["holdout_bound"] == pytest.approx(held) and held < 0.15 and row["sharper_gap"] > 1
    pictures, log = chapter.parameters.units()[0].pictures(row["transform"]), row["log"]
    before, after = (model(images[log["index"]]).argmax(1) for images in pictures)
    assert [before.tolist(), after.tolist()] == [log["before"], log["after"]]
    assert len(before) == 6 and (before != after).all()


def test_a_model_gets_the_callers_preprocessing_and_no_bound_without_unseen_images():
    class Hub(nn.Sequential):
        def forward(self, pixel_values):
            return SimpleNamespace(logits=super().forward(pixel_values))

    given = {
        "model": Hub(nn.Flatten(), nn.Linear(3 * 784, 1000)),
        "preprocess": lambda images: 2 * images.expand(-1, 3, -1, -1) - 1,
        "dataset": cc.load_dataset(),
    }
    seen, unseen = (report(unseen=flag, **given).run().table.iloc[0] for flag in (False, True))
    assert seen.holdout_bound is None and "needs a test split" in seen.missing
    assert unseen.holdout_n == 40 and "a bias" in unseen.missing


def test_a_sweep_over_checkpoints_reads_each_file_and_notices_a_new_one(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(store.usercode.sys.path))
    code = "from torch import nn\nmake = lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 10))"
    (tmp_path / "net.py").write_text(code)

    def save(name, value):
        state = {"1.weight": torch.full((10, 784), value), "1.bias": torch.zeros(10)}
        torch.save(state, tmp_path / name)

    for value in (0, 1, 2):
        save(f"{value}.pt", float(value))
    (tmp_path / "sweep.yaml").write_text(
        "chapter: report\npreset: smoke\ngrid:\n weights: [1.pt, 2.pt]\nfixed:\n"
        " {model: net.py:make, initial: 0.pt, only: distance, transforms: scale(2)}"
    )
    units = [p.parameters.units()[0] for p in sweepfile.load(tmp_path / "sweep.yaml").points]
    distances = [unit.run("cpu")[0]["distance"] for unit in units]
    assert distances == pytest.approx([math.sqrt(7840), 2 * math.sqrt(7840)])
    for name in ("1.pt", "0.pt"):
        before = store.identity(units[0])
        save(name, 5.0)
        assert store.identity(units[0]) != before


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"model": "resnet18"}, "file.py:name or module:name"),
        ({"weights": "absent.pt"}, "there is no file"),
        ({"preprocess": lambda images: {"images": images}}, "must return a tensor"),
        ({"model": nn.Conv2d(3, 1, 1)}, "fails on inputs of"),
    ],
)
def test_a_fault_shows_before_any_work(given, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        report(**given)


def brightness():
    """Class 1 for a standardised image whose pixels are brighter than 0.3."""
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 1))
    network[2].weight.data.fill_(1)
    network[2].bias.data.fill_(2.0)
    return network


def dark_and_light(n):
    labels = torch.arange(n) % 2
    return 0.1 + 0.6 * labels.view(n, 1, 1, 1) + 0.05 * torch.rand(n, 1, 8, 8), labels


def test_a_transform_acts_on_pixels_before_the_preprocessing():
    given = {
        "model": brightness,
        "dataset": dark_and_light(20),
        "preprocess": lambda pixels: (pixels - 0.5) / 0.1,
        "transforms": lambda pixels: pixels.clamp(0, 1),
    }
    row = report(**given).run().table.iloc[0]
    assert (row.changed, row.classes) == (0, 2)


@pytest.mark.parametrize("new, counted", [(5, 5), (0, None)])
def test_test_images_that_are_training_images_serve_in_no_bound(new, counted):
    images, labels = dark_and_light(20 + new)
    splits = {"train": (images[:20], labels[:20]), "test": (images[10:], labels[10:])}
    row = report(model=brightness, dataset=splits).run().table.iloc[0]
    assert row.get("holdout_n") == counted


def test_a_test_split_that_cannot_be_read_is_not_replaced_by_the_training_split(tmp_path):
    images, labels = (part.numpy() for part in dark_and_light(20))
    splits = {"x_train": images, "y_train": labels, "x_test": images * np.nan, "y_test": labels}
    np.savez(tmp_path / "d.npz", **splits)
    with pytest.raises(ValueError, match="NaN"):
        report(model=brightness, dataset=tmp_path / "d.npz", unseen=True)
