"""Which files of a folder are read, in which split, and at what size."""

import numpy as np
import pytest
import torch
from PIL import Image

import cocolib as cc
from cocolib.data.datasets import MissingSplit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def put(root, name, picture=None, **options):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (picture or Image.new("L", (6, 5), 200)).save(root / name, **options)
    return root


def tree(root, folders):
    for folder in folders.split():
        put(root, f"{folder}/x.png")
    return root


def labels_of(source, **options):
    return cc.load_dataset(source, **options).labels.tolist()


@pytest.mark.parametrize("train, test", [("TRAINING", "Testing"), ("train", "validation")])
def test_splits_are_known_by_their_usual_names(tmp_path, train, test):
    tree(tmp_path, f"{train}/ash {train}/elm {train}/oak {test}/oak")
    assert labels_of(tmp_path) == [0, 1, 2]
    assert labels_of(tmp_path, split="test") == [2]


@pytest.mark.parametrize(
    "folders, outer",
    [
        ("check/ash check/elm fit/ash fit/elm", [0, 0, 1, 1]),
        ("ash/train ash/test elm/train elm/test", [0, 0, 1, 1]),
        ("unzipped/ash unzipped/elm", [0, 0]),
        ("fit/ash fit/elm test/ash", [0, 0, 1]),
        ("bus train/steam", [0, 1]),
    ],
)
def test_a_layout_with_two_readings_is_refused_until_its_classes_are_listed(
    tmp_path, folders, outer
):
    tree(tmp_path, folders)
    with pytest.raises(ValueError, match="may be"):
        cc.load_dataset(tmp_path)
    assert labels_of(tmp_path, classes=sorted(path.name for path in tmp_path.iterdir())) == outer


def test_train_may_be_a_class(tmp_path):
    assert labels_of(tree(tmp_path, "bus train")) == [0, 1]


def test_train_and_test_alone_are_no_classes(tmp_path):
    with pytest.raises(ValueError, match="a folder for each class"):
        cc.load_dataset(tree(tmp_path, "test train"))


@pytest.mark.parametrize("folders", ["ash elm", "train/ash train/elm", "exam quiz test"])
def test_a_folder_without_a_test_split_says_so(tmp_path, folders):
    with pytest.raises(MissingSplit):
        cc.load_dataset(tree(tmp_path, folders), split="test")


@pytest.mark.parametrize(
    "file", ["test/x.png", "val/all/x.png", "Test/oak/notes.txt", "test/oak/x.y"]
)
@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_faulty_test_split_is_not_a_missing_one(tmp_path, file):
    put(tree(tmp_path, "train/oak train/yew"), file, format="PNG")
    if file.endswith(".y"):
        (tmp_path / file).write_bytes(b"?")
    with pytest.raises(ValueError, match=tmp_path.name) as caught:
        cc.load_dataset(tmp_path, split="test")
    assert not isinstance(caught.value, MissingSplit)


def test_an_unlabelled_split_leaves_training_alone(tmp_path):
    assert labels_of(tree(tmp_path, "train/oak train/yew val/all")) == [0, 1]


def test_images_outside_the_splits_are_mentioned(tmp_path):
    with pytest.warns(UserWarning, match="Skipped 1"):
        assert labels_of(tree(tmp_path, "train/ash train/elm extra/ash")) == [0, 1]


def test_notes_are_passed_over_in_silence(tmp_path):
    tree(tmp_path, "ash elm")
    for name in ("README", "set.zip", "ash/Thumbs.db", "ash/x.json", "elm/._x.png"):
        (tmp_path / name).write_text("no image")
    assert labels_of(tmp_path) == [0, 1]


@pytest.mark.parametrize("name", ["ash/phone.raw9", "yew/scan.dcm"])
def test_an_example_that_cannot_be_read_is_never_dropped(tmp_path, name):
    path = tree(tmp_path, "ash elm") / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"?")
    with pytest.raises(ValueError, match=f"{path.name} cannot be read"):
        cc.load_dataset(tmp_path)


def test_an_image_is_known_by_its_content(tmp_path):
    for name in ("train/ash/1", "train/elm/2.download", "test/elm/3"):
        put(tmp_path, name, format="PNG")
    assert labels_of(tmp_path) == [0, 1]


@pytest.mark.parametrize("suffix", ["tif", "gif", "png"])
def test_a_file_of_several_frames_is_refused(tmp_path, suffix):
    frames = [Image.new("L", (6, 5), shade) for shade in (99, 0)]
    put(tmp_path, f"a/stack.{suffix}", frames[0], save_all=True, append_images=frames[1:])
    with pytest.raises(ValueError, match=r"stack.*several frames"):
        cc.load_dataset(tmp_path)


def test_a_cameras_preview_is_no_second_frame(tmp_path):
    photo, preview = (Image.new("RGB", (8, 8), colour) for colour in ("white", "black"))
    put(tmp_path, "a/x.jpg", photo, format="MPO", save_all=True, append_images=[preview])
    assert cc.load_dataset(tmp_path).images.min() == 1


def test_images_of_one_shape_are_scaled_to_the_commonest_size(tmp_path):
    for side in (2, 30, 31, 32, 33):
        put(tmp_path, f"a/{side}.jfif", Image.new("L", (side, side), 99), format="JPEG")
    with pytest.warns(UserWarning, match="31 x 31: 4 of"):
        assert cc.load_dataset(tmp_path).images.shape == (5, 1, 31, 31)


@pytest.fixture
def with_a_panorama(tmp_path):
    """Two squares, and last a wide image that is white in its middle third."""
    for name in ("a/1.png", "a/2.png"):
        put(tmp_path, name, Image.new("L", (8, 8), 99))
    wide = np.zeros((8, 24), "u1")
    wide[:, 8:16] = 255
    return put(tmp_path, "b/wide.png", Image.fromarray(wide))


def test_no_image_is_distorted_unasked(with_a_panorama):
    with pytest.raises(ValueError, match=r"wide\.png is 24 x 8.*resize="):
        cc.load_dataset(with_a_panorama)


@pytest.mark.parametrize("resize, brightness", [("crop", 1), ("stretch", 1 / 3)])
def test_crop_takes_the_centre_and_stretch_the_whole(with_a_panorama, resize, brightness):
    image = cc.load_dataset(with_a_panorama, resize=resize).images[-1]
    assert image.shape == (1, 8, 8)
    assert image.mean() == pytest.approx(brightness, abs=0.01)


@pytest.mark.parametrize("text, shape", [("Stretch 6x4\r\n", (4, 6)), ("crop 5", (5, 5))])
def test_a_file_in_the_folder_says_how_to_resize(with_a_panorama, text, shape):
    stated = cc.load_dataset(with_a_panorama, resize=text).images
    (with_a_panorama / "resize.txt").write_text(text)
    assert stated.shape[2:] == shape
    assert torch.equal(cc.load_dataset(with_a_panorama).images, stated)


@pytest.mark.parametrize("resize", [224, "224 x 224", "crop 0", "pad"])
def test_an_unclear_resize_is_refused(with_a_panorama, resize):
    with pytest.raises(ValueError, match="does not say how"):
        cc.load_dataset(with_a_panorama, resize=resize)


def test_resize_is_never_ignored():
    with pytest.raises(ValueError, match="for folders"):
        cc.load_dataset("mnist-sample", resize="crop 20")
