import numpy as np
import pytest
import torch
from PIL import Image

import cocolib as cc
from cocolib.data.datasets import MissingSplit


def downloaded(name):
    try:
        return cc.load_dataset(name)
    except FileNotFoundError:
        pytest.skip(f"needs `cocolib data {name}`")


def test_the_sample_is_balanced_and_its_splits_are_disjoint():
    train, test = (cc.load_dataset("MNIST sample", split=split) for split in ("train", "test"))
    assert train.labels.bincount().tolist() == [400] * 10
    assert test.labels.bincount().tolist() == [100] * 10
    assert (train.images.dtype, train.labels.dtype) == (torch.float32, torch.int64)
    assert len({image.numpy().tobytes() for image in [*train.images, *test.images]}) == 5000


def test_the_sample_is_the_start_of_real_mnist():
    full, sample = downloaded("mnist"), cc.load_dataset("mnist-sample")
    for digit in range(10):
        assert torch.equal(full.only([digit]).images[:400], sample.only([digit]).images)


def test_stl10_is_grey_and_balanced():
    data = downloaded("stl10")
    assert data.images.shape == (5000, 1, 28, 28)
    assert data.labels.bincount().tolist() == [500] * 10


def test_a_missing_or_truncated_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="cocolib data stl10"):
        cc.load_dataset("STL-10")
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    (tmp_path / "MNIST/raw/train-images-idx3-ubyte.gz").write_bytes(b"\x1f\x8b\x08")
    with pytest.raises(ValueError, match=r"train-images-idx3-ubyte\.gz is damaged"):
        cc.load_dataset("MNIST")
    (tmp_path / "stl10-28.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(ValueError, match=r"stl10-28\.npz is damaged"):
        cc.load_dataset("stl10")


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'mnist'"):
        cc.load_dataset("mnst")


@pytest.mark.parametrize("keys", [("images", "labels"), ("x_train", "y_train"), ("X", "y")])
def test_a_users_archive(tmp_path, keys):
    pixels = np.arange(2 * 6 * 5, dtype=np.uint8).reshape(2, 6, 5)
    np.savez(tmp_path / "my data.npz", **dict(zip(keys, (pixels, [7, 3]), strict=True)))
    data = cc.load_dataset(tmp_path / "my data.npz")
    assert torch.equal(data.images[:, 0], torch.from_numpy(pixels) / 255)
    assert data.labels.tolist() == [7, 3]


def test_an_untidy_folder_of_images(tmp_path):
    files = {"cat/a.PNG": ("L", 8, 255), "cat/b.png": ("RGB", 8, "red"), "dog/c.JPG": ("L", 8, 0)}
    for name, (mode, side, colour) in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new(mode, (side, side), colour).save(tmp_path / name)
    for junk in (".DS_Store", "cat/.DS_Store", "cat/._a.PNG", "dog/notes.txt"):
        (tmp_path / junk).write_text("junk")
    data = cc.load_dataset(tmp_path)
    assert data.images.shape == (3, 3, 8, 8) and data.labels.tolist() == [0, 0, 1]
    assert data.images.mean((2, 3)).tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]


def test_cifar10_has_its_published_colours():
    data = downloaded("cifar10")
    assert data.images.shape == (50_000, 3, 32, 32)
    assert data.images.mean((0, 2, 3)).tolist() == pytest.approx([0.4914, 0.4822, 0.4465], abs=1e-4)
    assert len(data.only("truck")) == 5000


def test_the_checksum_that_records_hold_is_unchanged():
    assert cc.load_dataset("mnist-sample").checksum == "9003592355729d1d"


def test_an_archive_without_a_test_split_says_so(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.ones((2, 5, 5)), labels=[0, 1])
    torch.save((torch.ones(2, 5, 5), [0, 1]), tmp_path / "a.pt")
    for name in ("a.npz", "a.pt"):
        with pytest.raises(MissingSplit):
            cc.load_dataset(tmp_path / name, split="test")


@pytest.mark.parametrize(
    "rest",
    [
        {"x_test": np.ones((2, 5, 5))},
        {"test_x": np.ones((2, 5, 5)), "test_y": [0, 1]},
        {"x_test": np.full((2, 5, 5), np.nan), "y_test": [0, 1]},
        {"x_test": np.ones((2, 5, 5)), "y_test": [0]},
    ],
)
def test_a_faulty_test_split_is_not_a_missing_one(tmp_path, rest):
    np.savez(tmp_path / "a.npz", x_train=np.ones((2, 5, 5)), y_train=[0, 1], **rest)
    with pytest.raises(ValueError, match=r"a\.npz") as caught:
        cc.load_dataset(tmp_path / "a.npz", split="test")
    assert not isinstance(caught.value, MissingSplit)


def test_a_function_says_that_it_has_no_test_split_by_raising(tmp_path):
    (tmp_path / "a.py").write_text(
        "from cocolib.data.datasets import MissingSplit\n"
        "def make(split): raise MissingSplit('only training images')"
    )
    with pytest.raises(MissingSplit, match="only training images"):
        cc.load_dataset(tmp_path / "a.py:make", split="test")


def test_fashion_mnist_has_six_thousand_of_each_class():
    assert downloaded("fashion-mnist").labels.bincount().tolist() == [6000] * 10
