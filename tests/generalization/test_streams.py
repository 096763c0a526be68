"""Data of every lazy form give what the same tensors give, or are refused with the cause."""

import itertools
import weakref

import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils import data
from torch.utils.data import DataLoader, TensorDataset

import cocolib as cc
from cocolib.core.contract import streams
from cocolib.data import readers
from cocolib.ensemble import ensemble

N = 45
BYTES = torch.randint(256, (N, 3, 8, 8), generator=torch.Generator().manual_seed(0)).byte()
IMAGES = BYTES / 255
LABELS = torch.arange(N) // 15
PAIRS = TensorDataset(IMAGES, LABELS)
TURN = cc.transforms.Translation(0, 3)


def network(seed=0):
    """A dense layer that gets most of the examples right, and in another way for each seed."""
    noise = torch.randn(N, 3, generator=torch.Generator().manual_seed(seed))
    layer = nn.Linear(3 * 64, 3, bias=False)
    layer.weight.data = (IMAGES.flatten(1).pinverse() @ (torch.eye(3)[LABELS] + 0.7 * noise)).T
    return nn.Sequential(nn.Flatten(), layer)


def picture(index):
    return Image.fromarray(BYTES[index].permute(1, 2, 0).numpy())


class Made:
    """A data set with a length, whose items a function makes. It counts them."""

    def __init__(self, make, length=N):
        self.make = make
        self.length = length
        self.reads = 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.reads += 1
        return self.make(index)


class Iterated(data.IterableDataset):
    def __init__(self, begin=lambda: zip(IMAGES, LABELS, strict=True)):
        self.begin = begin

    def __iter__(self):
        return iter(self.begin())


class Doubling(DataLoader):
    def __iter__(self):
        return ((2 * images, labels) for images, labels in super().__iter__())


def reusing_memory():
    buffer = torch.empty(3, 8, 8)
    return Made(lambda index: (buffer.copy_(IMAGES[index]), LABELS[index]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for index, label in enumerate(LABELS.tolist()):
        (root / "abc"[label]).mkdir(exist_ok=True)
        picture(index).save(root / "abc"[label] / f"{index:02}.png")
    return root


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    """So that these few images make several batches, of 11."""
    monkeypatch.setattr(streams, "_MOST_VALUES", 2000)


@pytest.fixture(scope="module")
def reference():
    """A guarantee for a random mixture, whose draws go by each input's place."""
    networks = map(network, itertools.count(1))
    others = torch.rand(30, 3, 8, 8, generator=torch.Generator().manual_seed(1))
    return cc.progressive_bound(lambda *_: next(networks), others, [0, 1, 2] * 10, stages=3)


def noisy(image):
    return image + 0.1 * torch.randn_like(image)


def results(source, reference, *labels):
    model = network()
    found = {
        "holdout": cc.holdout_bound(model, source, *labels),
        "disagreement": cc.disagreement_bound(model, reference, source),
        "ours": cc.consistency(model, source, TURN, draws=2),
        "own": cc.consistency(model, source, noisy),
        "norm": cc.norm_bound(model, source, *labels),
    }
    row = cc.as_row(found) | cc.diagnose(model, source, *labels, draws=1).to_dict()
    return pd.Series(row)


@pytest.fixture
def expected(reference):
    return results(IMAGES, reference, LABELS)


FORMS = {
    "data set": lambda _: cc.load_dataset((IMAGES, LABELS)),
    "Dataset": lambda _: PAIRS,
    "Pillow's images": lambda _: Made(lambda index: (picture(index), int(LABELS[index]))),
    "dictionaries": lambda _: Made(lambda i: {"pixel_values": IMAGES[i], "labels": LABELS[i]}),
    "a processor's": lambda _: Made(lambda i: ({"pixel_values": [IMAGES[i].numpy()]}, LABELS[i])),
    "reused memory": lambda _: reusing_memory(),
    "batches of 1": lambda _: DataLoader(PAIRS, 1),
    "shuffled": lambda _: DataLoader(PAIRS, 7, shuffle=True),
    "last batch dropped": lambda _: DataLoader(PAIRS, 32, drop_last=True),
    "no batches": lambda _: DataLoader(PAIRS, None),
    "a loader's own pass": lambda _: Doubling(TensorDataset(IMAGES / 2, LABELS), 7),
    "iterable": lambda _: Iterated(),
    "iterable, last batch dropped": lambda _: DataLoader(Iterated(), 7, drop_last=True),
    "path": str,
    "Folder": cc.open_folder,
    "Folder in a loader": lambda path: DataLoader(cc.open_folder(path), 4),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_exactly_what_tensors_give(form, folder, reference, expected):
    found = results(FORMS[form](folder), reference)
    pd.testing.assert_series_equal(found, expected, check_exact=True)


def test_the_examples_tell_the_results_apart(expected):
    assert expected[["holdout_errors", "disagreement_disagreements", "ours_changed"]].all()
    assert expected[["own_changed", "mixup", "flatness", "augmentation"]].gt(0).all()


def test_the_librarys_own_batch_size_changes_no_result(reference, expected, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_VALUES", 2**22)
    pd.testing.assert_series_equal(results(PAIRS, reference), expected, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_a_loaders_workers_do_the_reading():
    def in_worker(index):
        reads_here.append(index)
        return PAIRS[index]

    reads_here = []
    loader = DataLoader(Made(in_worker), 8, num_workers=1, multiprocessing_context="fork")
    assert cc.holdout_bound(network(), loader) == cc.holdout_bound(network(), IMAGES, LABELS)
    assert len(set(reads_here)) <= 16


def test_a_sampler_says_which_examples_there_are():
    loader = DataLoader(PAIRS, 4, sampler=data.SubsetRandomSampler(range(5, 35)))
    found = cc.holdout_bound(network(), loader)
    assert found.check(IMAGES[5:35], LABELS[5:35])


@pytest.mark.parametrize(
    "sampler, cause",
    [
        (data.RandomSampler(PAIRS, replacement=True), "more than once"),
        (data.WeightedRandomSampler(1.0 + LABELS, N), "more than once"),
        (data.WeightedRandomSampler(1.0 + LABELS, 9, replacement=False), "at random"),
        (itertools.cycle(range(N)), "more than once"),
    ],
)
def test_no_bound_rests_on_resampled_examples(sampler, cause):
    with pytest.raises(ValueError, match=cause):
        cc.holdout_bound(network(), DataLoader(PAIRS, 4, sampler=sampler))


def flipped_at_random(index):
    return IMAGES[index].flip(-1) if torch.rand(()) < 0.5 else IMAGES[index], LABELS[index]


def centred(items):
    images, labels = data.default_collate(items)
    return images - images.mean(), labels


@pytest.mark.parametrize(
    "source",
    [
        Made(flipped_at_random),
        DataLoader(Made(flipped_at_random), 4),
        DataLoader(PAIRS, 4, collate_fn=centred),
    ],
)
def test_no_bound_rests_on_examples_that_change(source):
    with pytest.raises(ValueError, match="augments at random"):
        cc.holdout_bound(network(), source)


def used_up():
    examples = zip(IMAGES, LABELS, strict=True)
    return Iterated(lambda: examples)


def shuffled():
    return Iterated(lambda: (PAIRS[index] for index in torch.randperm(N)))


@pytest.mark.parametrize("make", [used_up, shuffled])
def test_a_bound_needs_only_one_pass(make):
    assert cc.holdout_bound(network(), make()) == cc.holdout_bound(network(), IMAGES, LABELS)


@pytest.mark.parametrize("make", [used_up, shuffled])
def test_consistency_refuses_a_stream_that_does_not_repeat_itself(make):
    with pytest.raises(ValueError, match="reads the data more than once"):
        cc.consistency(network(), make(), TURN)


def test_a_stream_that_gives_each_example_twice_earns_no_lower_bound():
    twice = Iterated(lambda: itertools.chain(Iterated(), Iterated()))
    once = cc.holdout_bound(network(), PAIRS)
    assert cc.holdout_bound(network(), twice).bound == once.bound


@pytest.mark.parametrize(
    "call, passes",
    [
        (lambda source: cc.holdout_bound(network(), source), 1),
        (lambda source: cc.consistency(network(), source, TURN), 2),
        (lambda source: cc.diagnose(network(), source, only="margin"), 1),
        (lambda source: cc.diagnose(network(), source, only="path_norm"), 0),
    ],
)
def test_only_what_is_needed_is_read_and_little_is_held(call, passes):
    alive = weakref.WeakSet()
    most_alive = 0

    def make(index):
        nonlocal most_alive
        image = IMAGES[index % N] + index / 1000
        alive.add(image)
        most_alive = max(most_alive, len(alive))
        return image, index % 3

    source = Made(make, 300)
    call(source)
    assert 300 * passes <= source.reads <= 300 * passes + 40
    assert most_alive < 20


@pytest.mark.parametrize(
    "source, cause",
    [
        (Made(PAIRS.__getitem__, 0), "is empty"),
        (Iterated(list), "is empty"),
        (TensorDataset(IMAGES), "must give pairs"),
        (Made(lambda index: {"x": IMAGES[index], "label": 0}), "under one of"),
        (Made(lambda index: (IMAGES[index, :, : 8 - (index == 20)], 0)), "one shape"),
        (Made(lambda index: (IMAGES[index] / (index != 20), 0)), "NaN or infinite"),
        (Made(lambda index: (IMAGES[index], 3 * (index == 20))), "a label is 3"),
        ("mnist", "is no folder"),
    ],
)
def test_a_fault_in_a_stream_is_named(source, cause):
    with pytest.raises(ValueError, match=cause):
        cc.holdout_bound(network(), source)
    with pytest.raises(ValueError, match=cause):
        cc.diagnose(network(), source, only="margin")


def test_a_folder_that_lacks_a_class_is_not_numbered_by_its_sorted_names(folder):
    with pytest.raises(ValueError, match="has 3 classes and the network 4"):
        cc.holdout_bound(nn.Sequential(nn.Flatten(), nn.Linear(192, 4)), folder)


def test_a_path_does_not_say_which_split(folder, tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).symlink_to(folder)
    with pytest.raises(ValueError, match="Say which"):
        cc.holdout_bound(network(), tmp_path)
    assert cc.holdout_bound(network(), cc.open_folder(tmp_path, split="test")).n == N


def test_a_folder_of_unlabelled_images_loads(folder):
    assert torch.equal(cc.load_images(folder / "b"), IMAGES[15:30])
    assert torch.equal(cc.open_folder(folder / "b")[1], IMAGES[16])


def test_a_folder_of_unlabelled_images_carries_a_bound(folder, reference):
    found = cc.disagreement_bound(network(), reference, folder / "b")
    assert found.check(IMAGES[15:30])


def test_a_folder_that_is_too_large_to_load_still_streams(folder, monkeypatch):
    monkeypatch.setattr(readers, "MOST_VALUES", 1000)
    with pytest.raises(ValueError, match="a batch at a time"):
        cc.load_dataset(folder)
    assert cc.holdout_bound(network(), folder).n == N


def test_a_loader_that_is_too_large_to_load_is_refused_at_its_first_batch():
    source = Made(lambda _: PAIRS[0], 10**8)
    with pytest.raises(ValueError, match="the limit is"):
        cc.load_dataset(DataLoader(source, 4))
    assert source.reads == 4


@pytest.mark.parametrize(
    "call",
    [
        lambda source: cc.certify(network, source, None),
        lambda source: cc.progressive_bound(lambda *_: network(), source, None),
        lambda source: cc.invariance(cc.Ensemble([network()], outputs=(0, 1)), source, TURN),
        lambda source: cc.attained_complexity(network, source),
    ],
)
def test_what_must_hold_its_data_says_so_before_it_reads_any(call, folder):
    source = Made(PAIRS.__getitem__)
    for given in (DataLoader(source), source, folder):
        with pytest.raises(ValueError, match="needs all its examples in memory"):
            call(given)
    assert source.reads == 0


def test_an_ensemble_refuses_more_signs_than_it_can_hold(monkeypatch):
    monkeypatch.setattr(ensemble, "MOST_SIGNS", 2 * N - 1)
    with pytest.raises(ValueError, match="a part of the inputs at a time"):
        cc.Ensemble([network(), network(1)], outputs=(0, 1)).signs(IMAGES)
