"""The user's images and labels, by every route."""

import warnings

import numpy as np
import pytest
import torch
from PIL import Image, features
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import cocolib as cc
from cocolib.workflow.base import dataset

LOSSLESS = {"png": {}, "bmp": {}, "tga": {}, "pnm": {}, "tif": {}, "sgi": {}}
LOSSLESS |= {"tiff": {"compression": "tiff_lzw"}}
LOSSLESS |= {"webp": {"lossless": True}} if features.check("webp") else {}
LOSSLESS |= {"jp2": {}} if features.check("jpg_2000") else {}


def put(root, name, picture=None, **options):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (picture or Image.new("L", (6, 5), 200)).save(root / name, **options)
    return root


def quietly(source, **options):
    with warnings.catch_warnings(action="error"):
        return cc.load_dataset(source, **options)


def draw(seed):
    """Bytes shaped (n, height, width, channels), and labels in sorted order."""
    rng = np.random.default_rng(seed)
    n, height, width = rng.integers(5, 12, 3)
    pixels = rng.integers(256, size=(n, height, width, (1, 3)[seed % 2]), dtype="u1")
    return pixels, np.sort(np.r_[0, 1, 2, rng.integers(3, size=n - 3)])


def expected(pixels):
    return torch.tensor(pixels.transpose(0, 3, 1, 2) / 255, dtype=torch.float32)


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


@pytest.mark.parametrize("seed", range(6))
def test_every_route_gives_the_same_tensors(tmp_path, seed):
    pixels, labels = draw(seed)
    names, first = np.array(["ash", "elm", "oak"])[labels], pixels.transpose(0, 3, 1, 2)
    pictures = [Image.fromarray(image.squeeze()) for image in pixels]
    np.savez(tmp_path / "a.npz", x=pixels, y=names)
    np.savez_compressed(tmp_path / "b.npz", images=first / 255, labels=labels[:, None])
    torch.save((torch.tensor(first), torch.tensor(labels)), tmp_path / "c.pt")
    tensors = TensorDataset(torch.tensor(first), torch.tensor(labels))
    one_hot = torch.eye(3)[labels]
    routes = [
        *tmp_path.iterdir(),
        (pixels.squeeze(), names.tolist()),
        (pixels.astype("u2") * 257, labels.astype(float)),
        (pixels, one_hot),
        (pictures, labels),
        tensors,
        TensorDataset(torch.tensor(first), one_hot),
        Stream(tensors),
        DataLoader(tensors, batch_size=4),
        DataLoader(tensors, batch_size=None),
        DataLoader(Stream(zip(pixels, names.tolist(), strict=True)), batch_size=2),
        list(zip(pixels, labels, strict=True)),
        list(zip(pictures, names, strict=True)),
        [(p.convert(p.mode + "A"), y) for p, y in zip(pictures, labels, strict=True)],
    ]
    for route in routes:
        data = quietly(route)
        assert torch.equal(data.images, expected(pixels)), route
        assert data.labels.tolist() == labels.tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("suffix", LOSSLESS)
def test_every_lossless_format_gives_the_same_tensors(tmp_path, suffix, seed):
    pixels, labels = draw(seed)
    for index, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        picture = Image.fromarray(image.squeeze())
        put(tmp_path, f"{label}/{index:02}.{suffix}", picture, **LOSSLESS[suffix])
    data, wanted = quietly(tmp_path), expected(pixels)
    wanted = wanted.expand(-1, 3, -1, -1) if suffix == "webp" else wanted  # which has no grey
    assert torch.equal(data.images, wanted) and data.labels.tolist() == labels.tolist()


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_kept(tmp_path, suffix):
    levels = np.random.default_rng(0).integers(2**16, size=(7, 9), dtype="u2")
    picture = Image.fromarray(levels)
    put(tmp_path, f"a/deep.{suffix}", picture.convert("I") if suffix == "pgm" else picture)
    for route in (tmp_path, [(picture, 0)], (levels[None], [0])):
        assert np.array_equal((quietly(route).images[0, 0] * 65535).round(), levels)


def test_floats_are_kept_or_their_range_is_named(tmp_path):
    values = np.random.default_rng(0).random((5, 6), dtype="f4")
    put(tmp_path, "a/x.tif", Image.fromarray(values))
    assert np.array_equal(quietly(tmp_path).images[0, 0], values)
    put(tmp_path, "a/x.tif", Image.fromarray(np.array([[-3, 40]], "f4")))
    with pytest.raises(ValueError, match=r"x\.tif.*from -3 to 40"):
        cc.load_dataset(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "tif", "tiff"])
@pytest.mark.parametrize("tag, turns", [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_a_turned_picture_comes_upright(tmp_path, suffix, tag, turns):
    upright, exif = np.arange(0, 210, 6, dtype="u1").reshape(5, 7), Image.Exif()
    exif[274] = tag
    stored = Image.fromarray(np.rot90(upright, turns))
    put(tmp_path, f"a/x.{suffix}", stored, exif=exif, **LOSSLESS[suffix])
    assert np.array_equal((quietly(tmp_path).images[0, 0] * 255).round(), upright)


def test_a_dataset_of_mixed_modes_is_rgb():
    red = Image.new("RGB", (6, 5), "red")
    pictures = Image.new("L", (6, 5)), red.quantize(2), red.convert("CMYK")
    pictures += (Image.new("RGBA", (6, 5)),)
    colours = quietly([(picture, 0) for picture in pictures]).images.mean((2, 3))
    assert colours.tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_an_array_keeps_its_channels_wherever_they_stand(channels):
    x = torch.rand(2, channels, 9, 7)
    assert torch.equal(quietly((x.permute(0, 2, 3, 1), [0, 1])).images, x)


def test_a_damaged_picture_or_archive_is_named(tmp_path):
    path = put(tmp_path, "set/a/cut.png", Image.effect_noise((40, 40), 50)) / "set/a/cut.png"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match=r"cut\.png cannot be read"):
        cc.load_dataset(tmp_path / "set")
    torch.save((torch.full((9, 9, 9), 7, dtype=torch.uint8), [0] * 9), path := tmp_path / "x.pt")
    path.write_bytes(path.read_bytes().replace(b"\7" * 99, bytes(99), 1))
    with pytest.raises(ValueError, match=r"x\.pt is damaged.*checksum"):
        cc.load_dataset(path)


def test_links_are_followed_once_and_watched(tmp_path):
    put(put(tmp_path, "set/a/x.png"), "elsewhere/y.png")
    (tmp_path / "set/a/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    before = dataset(str(tmp_path / "set"))
    put(tmp_path, "elsewhere/z.png")
    assert (len(before), len(dataset(str(tmp_path / "set")))) == (2, 3)


def test_a_dataset_of_bfloat16_loads_as_its_tensors_do():
    images = torch.rand(4, 1, 5, 5).bfloat16()
    data = quietly(TensorDataset(images, torch.arange(4).bfloat16()))
    assert torch.equal(data.images, images.float())


def test_a_rounding_past_white_is_clamped_in_a_copy():
    images = torch.full((2, 1, 5, 5), 1 + 2**-23)
    assert quietly((images, [0, 1])).images.max() == 1
    assert images.max() > 1


def test_standardised_pixels_are_refused_with_their_range():
    with pytest.raises(ValueError, match="from -1 to 1"):
        cc.load_dataset((torch.linspace(-1, 1, 50).view(2, 5, 5), [0, 1]))


def test_twelve_bits_in_sixteen_are_refused_by_every_route(tmp_path):
    levels = np.full((5, 5), 4095, "u2")
    put(tmp_path, "a/x.png", Image.fromarray(levels))
    for route in (tmp_path, (levels[None], [0]), [(levels, 0)], [(Image.fromarray(levels), 0)]):
        with pytest.raises(ValueError, match="4,095 of 65,535"):
            cc.load_dataset(route)


def test_bytes_of_zero_and_one_are_refused():
    with pytest.raises(ValueError, match="1 of 255"):
        cc.load_dataset((np.eye(5, dtype="u1")[None], [0]))


def test_dark_floats_are_read_as_they_are():
    images = torch.full((2, 1, 5, 5), 0.05)
    with pytest.warns(UserWarning, match="brightest"):
        assert torch.equal(cc.load_dataset((images, [0, 1])).images, images)


@pytest.mark.parametrize("wrap", [lambda *pair: pair, TensorDataset])
@pytest.mark.parametrize("shape, axis", [((2, 16, 16, 13), -1), ((2, 30, 3, 3), 1)])
def test_many_bands_need_their_axis(wrap, shape, axis):
    images = torch.rand(shape)
    source = wrap(images, torch.arange(2))
    with pytest.raises(ValueError, match="channel_axis"):
        cc.load_dataset(source)
    data = quietly(source, channel_axis=axis)
    assert torch.equal(data.images, images.movedim(axis, 1))
    assert quietly(data).checksum == data.checksum


def test_a_loader_without_labels_is_named():
    with pytest.raises(ValueError, match="DataLoader must be a pair"):
        cc.load_dataset(DataLoader(torch.rand(4, 1, 5, 5), batch_size=2))
