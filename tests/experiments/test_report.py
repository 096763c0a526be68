import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

import cocolib as cc
from cocolib.data import pictures as image_files
from cocolib.experiments.manual import report_findings as findings
from cocolib.experiments.manual.report import example
from cocolib.experiments.manual.shared import changes
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results import store
from cocolib.workflow.sweep import sweepfile

SMALL = {"preset": "smoke", "transforms": "rotation(45)", "only": "margin, distance"}


def report(**given):
    return Chapter(SMALL | given, "report")


def test_the_rates_are_those_of_the_librarys_curve():
    row = report(examples=1000).run().table.iloc[0]
    images = cc.load_dataset(split="test").images
    curve = cc.consistency_curve(example(), images, cc.transforms.Rotation, [45], control=True)
    assert [row.changed, row.back] == pytest.approx([curve.changed[0], curve.back[0]])


def test_the_hold_out_bound_is_the_librarys():
    expected = cc.holdout_bound(example(), cc.load_dataset(split="test")).bound
    assert report().run().table.holdout_bound[0] == pytest.approx(expected)


def test_the_pictures_get_the_classes_that_are_written_above_them():
    chapter = report(examples=1000)
    (unit,) = chapter.parameters.units()
    row = findings.row_to_picture(chapter.run())
    pictures = changes.pictures(row, unit.examined(), unit.seed)
    before, after = (example()(torch.stack(images)).argmax(1) for images in pictures)
    assert [before.tolist(), after.tolist()] == [row["log"]["before"], row["log"]["after"]]
    assert (before != after).tolist() == [True] * changes.SHOWN


def test_a_curve_has_the_identity_each_fixed_value_and_one_control():
    run = report(transforms="rotation(45), rotation(10), scale(0.8), shear(0, 30)").run()
    rows = findings.curves(run)
    assert rows[["family", "at", "back"]].to_numpy().tolist() == [
        ["rotation", 0, False],
        ["rotation", 10, False],
        ["rotation", 45, False],
        ["rotation", 45, True],
        ["scale", 0.8, False],
        ["scale", 1, False],
        ["scale", 0.8, True],
    ]
    measured = run.table
    assert rows.value.tolist()[:4] == [
        0,
        measured.changed[1],
        measured.changed[0],
        measured.back[0],
    ]


def test_random_transforms_give_no_curve():
    assert findings.curves(report(transforms="shear(0, 30)").run()).empty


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
    assert seen.holdout_bound is None
    assert "needs a test split" in seen.missing
    assert unseen.holdout_n == 4000
    assert "a bias" in unseen.missing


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


def first_row(**given):
    return report(**{"model": brightness, "preprocess": standardise} | given).run().table.iloc[0]


def standardise(pixels):
    return (pixels - 0.5) / 0.1


def save_photographs(folder, count, *, seed, classes=("dark", "light")):
    """Images of mixed proportions. A dark and a light one take turns."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        pixels = 20 + 150 * (index % 2) + rng.integers(20, size=(8, 8 + index % 5, 3))
        place = folder / classes[index % 2]
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(place / f"{index:03}.png")


def cropped(picture):
    grey = np.array(ImageOps.fit(picture.convert("L"), (6, 6)))
    return standardise(torch.from_numpy(grey)[None] / 255)


def test_the_bound_uses_the_whole_test_split_unless_it_is_told_otherwise():
    splits = {"train": dark_and_light(20), "test": dark_and_light(90)}
    assert first_row(dataset=splits).holdout_n == 90
    assert first_row(dataset=splits, bound_examples=30).holdout_n == 30


def test_of_a_large_folder_only_the_examples_are_read(tmp_path, monkeypatch):
    save_photographs(tmp_path, 300, seed=0)
    decoded = set()
    pixels = image_files.pixels

    def noting(picture, *arguments, **options):
        decoded.add(picture.tobytes())
        return pixels(picture, *arguments, **options)

    monkeypatch.setattr(image_files, "pixels", noting)
    row = first_row(dataset=tmp_path, preprocess=cropped, examples=10, training_examples=10)
    assert row.before_count == 10
    assert 10 <= len(decoded) <= 12


def test_photographs_of_mixed_sizes_are_shown_whole_under_their_class_names(tmp_path):
    save_photographs(tmp_path, 10, seed=0)
    given = {"dataset": tmp_path, "preprocess": cropped, "transforms": lambda pixels: 1 - pixels}
    chapter = report(model=brightness, **given)
    (row,) = chapter.run().units[0]["rows"]
    (unit,) = chapter.parameters.units()
    before, after = changes.pictures(row, unit.examined(), unit.seed)
    assert len({image.shape for image in before}) > 1
    assert all(torch.equal(1 - image, moved) for image, moved in zip(before, after, strict=True))
    names = [findings.class_name(unit, number) for number in row["log"]["before"]]
    assert names == ["light" if image.mean() > 0.5 else "dark" for image in before]


def test_a_changed_image_makes_another_report(tmp_path):
    save_photographs(tmp_path, 4, seed=0)
    (unit,) = report(model=brightness, dataset=tmp_path, preprocess=cropped).parameters.units()
    before = unit.data()
    Image.new("RGB", (9, 9), "white").save(tmp_path / "light" / "001.png")
    assert unit.data() != before


def test_a_lazy_data_set_gives_what_its_tensors_give():
    splits = {"train": dark_and_light(20), "test": dark_and_light(50)}
    lazy = {
        name: DataLoader(TensorDataset(*pair), 7, shuffle=True) for name, pair in splits.items()
    }
    columns = ["changed", "similarity", "margin", "holdout_bound"]
    assert first_row(dataset=lazy)[columns].equals(first_row(dataset=splits)[columns])


def test_only_the_training_split_may_be_resampled():
    pairs = TensorDataset(*dark_and_light(20))
    resampled = DataLoader(pairs, 4, sampler=RandomSampler(pairs, replacement=True))
    assert first_row(dataset={"train": resampled, "test": dark_and_light(9)}).holdout_n == 9
    with pytest.raises(ValueError, match="more than once"):
        first_row(dataset={"train": dark_and_light(9), "test": resampled})


@pytest.fixture
def with_reference(tmp_path):
    """A training folder, new images with no labels, and a guarantee from a third set."""
    save_photographs(tmp_path / "photos", 10, seed=0)
    save_photographs(tmp_path / "new", 30, seed=1, classes=("", ""))
    save_photographs(tmp_path / "others", 20, seed=2)
    reference = cc.holdout_bound(brightness(), tmp_path / "others", delta=0.01, preprocess=cropped)
    reference.save(tmp_path / "reference.pt")
    return {
        "dataset": tmp_path / "photos",
        "preprocess": cropped,
        "unlabelled": tmp_path / "new",
        "reference": tmp_path / "reference.pt",
    }


def test_unlabelled_images_carry_a_bound_over_from_the_reference(with_reference):
    def always_light():
        network = nn.Sequential(nn.Flatten(), nn.Linear(36, 1))
        network[1].weight.data.zero_()
        network[1].bias.data.fill_(1)
        return network

    row = first_row(model=always_light, reference_model=brightness, **with_reference)
    expected = cc.certificates.binomial(0, 20, 0.01) + cc.certificates.binomial(15, 30, 0.05)
    assert row.disagreement_bound == pytest.approx(expected, abs=1e-4)
    assert row.disagreement_delta == pytest.approx(0.06)


@pytest.mark.parametrize("folder, cause", [("photos", "training images"), ("others", "overlap")])
def test_unlabelled_images_that_are_not_new_are_refused(with_reference, tmp_path, folder, cause):
    with pytest.raises(ValueError, match=cause):
        first_row(**with_reference | {"unlabelled": tmp_path / folder})


def test_unlabelled_images_need_a_reference(with_reference):
    with pytest.raises(ValueError, match="give `reference`"):
        first_row(**with_reference | {"reference": None})
