"""Which number each class gets, and which name each number keeps."""

import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import cocolib as cc

IMAGES = torch.ones(3, 1, 5, 5)


def tree(root, folders):
    for folder in folders.split():
        (root / folder).mkdir(parents=True)
        Image.new("L", (6, 5), 200).save(root / folder / "x.png")
    return root


def labels_of(source, **options):
    return cc.load_dataset(source, **options).labels.tolist()


@pytest.mark.parametrize("folders", ["dog Cat ant", "0 1 2", "00 01 02", "747 bus"])
def test_folders_with_one_numbering_have_that_of_image_folder(tmp_path, folders):
    theirs = ImageFolder(tree(tmp_path, folders))
    ours = cc.load_dataset(tmp_path)
    assert ours.labels.tolist() == theirs.targets
    assert list(ours.classes) == theirs.classes


@pytest.mark.parametrize(
    "folders", ["0 1 2 3 4 5 6 7 8 9 10 11", "404 7", "1 2 3", "0 1 01", "-1 0 1", "1.0 2.0"]
)
def test_folders_with_two_numberings_need_the_callers_word(tmp_path, folders):
    tree(tmp_path, folders)
    with pytest.raises(ValueError, match="two ways"):
        cc.load_dataset(tmp_path)
    assert labels_of(tmp_path, classes="sorted") == ImageFolder(tmp_path).targets


@pytest.mark.parametrize("classes", ["numbers", range(1000), {"7": 7, "404": 404}])
def test_folders_may_be_named_by_their_outputs(tmp_path, classes):
    data = cc.load_dataset(tree(tmp_path, "404 7"), classes=classes)
    assert data.labels.tolist() == [404, 7]
    assert data.classes[404] == "404"


@pytest.mark.parametrize(
    "folders, cause", [("7 007", "both number 7"), ("7 cat", "not a number"), ("-1 1", "least 0")]
)
def test_names_that_are_no_distinct_outputs_are_refused(tmp_path, folders, cause):
    with pytest.raises(ValueError, match=cause):
        cc.load_dataset(tree(tmp_path, folders), classes="numbers")


@pytest.mark.parametrize(
    "content, labels",
    [
        (b"numbers\n", [10, 2]),
        (b"Sorted", [0, 1]),
        (b"2\nunseen\n10\n", [2, 0]),
        (b"\xef\xbb\xbf2 \r\nunseen\r\n10\r\n\r\n", [2, 0]),
    ],
)
def test_a_file_in_the_folder_says_which(tmp_path, content, labels):
    (tree(tmp_path, "10 2") / "classes.txt").write_bytes(content)
    assert labels_of(tmp_path) == labels


def test_the_argument_comes_before_the_file(tmp_path):
    (tree(tmp_path, "ant bee") / "classes.txt").write_text("\n\nnot a list\n\nat all")
    assert labels_of(tmp_path, classes=["bee", "ant"]) == [1, 0]


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"ant\n\nbee", "blank line"),
        (b"\nant\nbee", "blank line where output 0"),
        (b"ant\nbea", "'bee' is not among"),
        (b"ant\nbee\nant", "more than once"),
        ("ant\nbee".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, content, cause):
    (tree(tmp_path, "ant bee") / "classes.txt").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        cc.load_dataset(tmp_path)


@pytest.mark.parametrize("classes", [2, {"ant", "bee"}, "ant"])
def test_classes_without_an_order_are_refused(tmp_path, classes):
    with pytest.raises(ValueError, match="classes must"):
        cc.load_dataset(tree(tmp_path, "ant bee"), classes=classes)


def test_accents_match_however_they_are_stored(tmp_path):
    tree(tmp_path, unicodedata.normalize("NFD", "café thé"))
    assert labels_of(tmp_path, classes=["thé", "café"]) == [1, 0]


def test_a_class_that_training_lacks_must_be_listed(tmp_path):
    tree(tmp_path, "train/elm train/oak test/ash test/oak")
    with pytest.raises(ValueError, match=r"\['ash'\], which training lacks"):
        cc.load_dataset(tmp_path, split="test")
    assert labels_of(tmp_path, split="test", classes=["elm", "oak", "ash"]) == [2, 1]


def test_a_folder_without_images_that_would_move_the_numbers_is_refused(tmp_path):
    (tree(tmp_path, "ant cow") / "bee").mkdir()
    with pytest.raises(ValueError, match="bee holds no images"):
        cc.load_dataset(tmp_path)
    assert labels_of(tmp_path, classes=["ant", "bee", "cow"]) == [0, 2]


@pytest.mark.parametrize(
    "train, test, numbers",
    [("bcd", "db", [2, 0]), ([-1, 0, 1], [1, 0], [1, 0]), ([3, 5, 9], [9, 4], [9, 4])],
)
def test_training_numbers_the_names_and_numbers_stay(tmp_path, train, test, numbers):
    x = np.ones((3, 5, 5))
    np.savez(tmp_path / "a.npz", x_train=x, y_train=[*train], x_test=x[:2], y_test=[*test])
    code = f"import numpy\ndef make(s): return [numpy.load({str(tmp_path / 'a.npz')!r})[k + s] "
    (tmp_path / "a.py").write_text(code + "for k in ('x_', 'y_')]")
    for route in ("a.npz", "a.py:make"):
        assert labels_of(tmp_path / route, split="test") == numbers


@pytest.mark.parametrize("labels", [[-1, 0, 1], [-1, 1, 1], [0, 1, -100]])
def test_a_negative_label_is_refused(labels):
    with pytest.raises(ValueError, match="from 0"):
        cc.load_dataset((IMAGES, labels))


def test_labels_that_start_at_one_stay_and_cannot_take_too_few_names():
    assert labels_of((IMAGES, [1, 2, 3])) == [1, 2, 3]
    with pytest.raises(ValueError, match="subtract 1"):
        cc.load_dataset((IMAGES, [1, 2, 3]), classes=["a", "b", "c"])


def test_an_archive_may_name_its_classes(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES.numpy(), y=[1, 0, 1], classes=["yes", "no"])
    torch.save({"x": IMAGES, "y": ["no", "yes", "no"], "classes": ["yes", "no"]}, tmp_path / "a.pt")
    for name in ("a.npz", "a.pt"):
        data = cc.load_dataset(tmp_path / name)
        assert data.classes == ("yes", "no")
        assert data.labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: Subset(data, [1]), DataLoader])
def test_a_torch_dataset_keeps_its_names(tmp_path, wrap):
    theirs = ImageFolder(tree(tmp_path, "10 2"), ToTensor())
    assert cc.load_dataset(wrap(theirs)).only("2").labels.tolist() == [1]


def test_names_are_dropped_where_a_dataset_changes_its_labels(tmp_path):
    swapped = ImageFolder(tree(tmp_path, "ant bee"), target_transform=lambda label: 1 - label)
    assert cc.load_dataset(swapped).classes == ()


def test_the_callers_order_applies_to_a_datasets_own_names(tmp_path):
    assert labels_of(ImageFolder(tree(tmp_path, "bee cow")), classes=["ant", "bee", "cow"]) == [
        1,
        2,
    ]


def test_a_function_whose_splits_are_numbered_differently_is_refused(tmp_path):
    tree(tmp_path, "train/ant train/bee test/bee")
    (tmp_path / "a.py").write_text(
        "from torchvision.datasets import ImageFolder\n"
        f"def make(split): return ImageFolder({str(tmp_path)!r} + '/' + split)"
    )
    with pytest.raises(ValueError, match="label 0 is 'ant' in training and 'bee'"):
        cc.load_dataset(tmp_path / "a.py:make", split="test")


@pytest.mark.parametrize("wanted", [["cow", "bee"], [1, "cow"], torch.tensor([2, 1]), range(1, 3)])
def test_only_takes_names_or_numbers_and_keeps_both(wanted):
    data = cc.load_dataset((IMAGES, ["cow", "ant", "bee"])).only(wanted)
    assert data.labels.tolist() == [2, 1]
    assert data.classes == ("ant", "bee", "cow")


def test_only_lists_the_classes_when_one_is_absent():
    with pytest.raises(ValueError, match=r"no class 'dog'.*'ant'"):
        cc.load_dataset((IMAGES, ["cow", "ant", "bee"])).only(["dog"])


def test_only_refuses_a_name_that_two_classes_have():
    data = cc.load_dataset((IMAGES, [0, 1, 2]), classes=["crane", "crane", "cow"])
    with pytest.raises(ValueError, match="Give a number"):
        data.only("crane")
