import argparse
import errno
import pathlib
import re

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

import cocolib as cc
from cocolib.core import weights
from cocolib.training import Protocol, train

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make(width=40):
    return nn.Sequential(nn.Linear(30, width), nn.BatchNorm1d(width))


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def loaded(source, factory=make):
    network = factory()
    weights.load_weights(network, source, "net")
    return network.state_dict()


def assert_same(found, state):
    torch.testing.assert_close(found, state, rtol=0, atol=0)


def averaged(state):
    network = make()
    network.load_state_dict(state)
    return AveragedModel(network).state_dict()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "w.pt"


@pytest.fixture
def state():
    return make().state_dict()


WRAPPINGS = {
    "score": lambda s: {"net": s, "best": np.float64(0.9), "curve": np.arange(3.0)},
    "a loss as a tensor": lambda s: {"net": s, "loss": torch.tensor(0.3)},
    "options": lambda s: {"model": s, "args": argparse.Namespace(out=pathlib.Path("runs"))},
    "settings under a usual key": lambda s: {"model": {"width": 40}, "weights": s},
    "compiled in parallel": lambda s: {"weights": under("module._orig_mod.", s)},
    "nested": lambda s: {"run": {"student": s, "optimiser": {"state": {0: {}}}}},
    "a tuple": lambda s: (7, s),
    "averaged, with its counter": averaged,
    "the same weights twice": lambda s: {"last": s, "best": {k: v.clone() for k, v in s.items()}},
    "a wider network first": lambda s: {"teacher": make(50).state_dict(), "student": s},
    "before batches were counted": lambda s: {k: v for k, v in s.items() if "batches" not in k},
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_weights_are_found_in_their_wrapping(path, state, name):
    torch.save(WRAPPINGS[name](state), path)
    assert_same(loaded(path), state)


def test_an_optimisers_moments_are_not_weights(path):
    network = nn.Linear(3, 2, bias=False)
    optimiser = torch.optim.Adam(network.parameters())
    network(torch.ones(3)).sum().backward()
    optimiser.step()
    torch.save({"model": network.state_dict(), "optimiser": optimiser.state_dict()}, path)
    assert_same(loaded(path, lambda: nn.Linear(3, 2, bias=False)), network.state_dict())


def test_a_lazy_network_takes_its_shape_from_the_file(path, state):
    torch.save({"model": state}, path)
    assert_same(loaded(path, lambda: nn.Sequential(nn.LazyLinear(40), nn.BatchNorm1d(40))), state)


class Renamed(nn.Linear):
    """A layer whose first version called its weight `kernel`, and whose second halved it."""

    _version = 2

    def __init__(self):
        super().__init__(3, 2, bias=False)

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata.get("version") != 2:
            state[f"{prefix}weight"] = state.pop(f"{prefix}kernel") / 2
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def test_a_networks_own_hook_reads_names_that_we_do_not_know(path):
    torch.save({"epoch": 3, "net": {"kernel": torch.ones(2, 3)}}, path)
    assert_same(loaded(path, Renamed), {"weight": torch.full((2, 3), 0.5)})


@pytest.mark.parametrize("wrap", [lambda layer: layer, lambda layer: nn.Sequential(layer)])
def test_a_layer_is_told_the_version_that_was_saved(path, wrap):
    layer = Renamed()
    torch.save({"net": wrap(layer).state_dict()}, path)
    assert_same(loaded(path, Renamed), layer.state_dict())


def one_layer_twice():
    shared = nn.Linear(4, 4)
    return nn.Sequential(shared, nn.ReLU(), shared)


def one_weight_in_two_parameters():
    network = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    network[1].weight = nn.Parameter(network[0].weight)
    return network


@pytest.mark.parametrize("factory", [one_layer_twice, one_weight_in_two_parameters])
def test_a_tied_weight_that_is_stored_once_loads(tmp_path, factory):
    network = factory()
    safetensors.torch.save_model(network, str(tmp_path / "w.safetensors"))
    assert_same(loaded(tmp_path / "w.safetensors", factory), network.state_dict())


def test_a_weight_that_is_not_tied_must_be_stored(tmp_path):
    safetensors.torch.save_model(one_weight_in_two_parameters(), str(tmp_path / "w.safetensors"))
    with pytest.raises(ValueError, match="Missing key"):
        loaded(tmp_path / "w.safetensors", lambda: nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)))


def offered(path):
    """The names that the refusal of a file gives as a way on."""
    with pytest.raises(ValueError) as refusal:
        loaded(path)
    return re.findall(rf"'({re.escape(str(path))}:.*?)'", str(refusal.value))


TWO_SETS = {
    "beside a usual key": lambda a, b: {"state_dict": a, "state_dict_ema": b},
    "nested and wrapped": lambda a, b: {"model": a, "ema": {"state": under("module.", b)}},
    "by prefix": lambda a, b: {"state_dict": under("student.", a) | under("teacher.", b)},
    "in a list": lambda a, b: [a, b],
    "under keys with dots": lambda a, b: {"ema_0.99": a, "ema_0.999": b},
}


@pytest.mark.parametrize("name", TWO_SETS)
def test_two_sets_are_refused_and_each_name_offered_loads_its_own(path, state, name):
    other = make().state_dict()
    torch.save(TWO_SETS[name](state, other), path)
    first, second = offered(path)
    assert_same(loaded(first), state)
    assert_same(loaded(second), other)


AVERAGES = {
    "a list of tensors": lambda net: {"shadow_params": [p.detach() for p in net.parameters()]},
    "parameters without buffers": lambda net: dict(net.named_parameters()),
    "a pickled network": lambda net: net,
}


@pytest.mark.parametrize("name", AVERAGES)
def test_a_second_set_that_cannot_be_loaded_is_still_named(path, state, name):
    torch.save({"model": state, "ema": AVERAGES[name](make())}, path)
    with pytest.raises(ValueError, match=r"different sets.*'ema"):
        loaded(path)
    (way_on,) = offered(path)
    assert_same(loaded(way_on), state)


def test_a_part_of_the_saved_network_loads_only_when_it_is_named(path, state):
    torch.save({"state_dict": under("backbone.", state) | {"head.weight": torch.ones(3)}}, path)
    with pytest.raises(ValueError, match=r"no place for state_dict\.head\.weight"):
        loaded(path)
    (way_on,) = offered(path)
    assert_same(loaded(way_on), state)


def test_a_wrong_key_is_answered_with_the_right_ones(path, state):
    torch.save({"epoch": 3, "raw": state, "ema": state}, path)
    with pytest.raises(ValueError, match=r"no weights under 'best'.*'raw', 'ema'\."):
        loaded(f"{path}:best")


@pytest.mark.parametrize(
    ("given", "ending"),
    [("w.pt", "w.pt"), ("w.pt:ema", "w.pt:ema"), ("w.pt: a.b", "w.pt:a.b"), ("w.pt:", "w.pt")],
)
def test_a_name_gets_an_absolute_path(path, monkeypatch, given, ending):
    path.touch()
    monkeypatch.chdir(path.parent)
    assert weights.standard(given) == str(path.parent.resolve() / ending)


def test_a_colon_may_be_part_of_a_files_name(tmp_path, state):
    torch.save({"ema": state}, tmp_path / "10:30.pt")
    assert_same(loaded(weights.standard(f"{tmp_path}/10:30.pt")), state)
    assert_same(loaded(weights.standard(f"{tmp_path}/10:30.pt:ema")), state)


def test_a_name_with_no_file_is_refused(path):
    with pytest.raises(FileNotFoundError, match=r"initial: there is no file .*w\.pt"):
        weights.standard(f"{path}:ema", "initial")


def test_safetensors_and_the_format_before_zips(tmp_path, state):
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    torch.save(state, tmp_path / "w.pth", _use_new_zipfile_serialization=False)
    for path in list(tmp_path.iterdir()):
        assert_same(loaded(path), state)
        path.write_bytes(path.read_bytes()[:-99])
        with pytest.raises(ValueError, match="damaged"):
            loaded(path)


@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (lambda s: s | {"2.weight": torch.ones(1)}, "does not fit"),
        (lambda s: make(50).state_dict(), "size mismatch"),
        (lambda s: {"epoch": 3}, "does not fit"),
        (lambda s: torch.ones(3), "does not fit"),
        (lambda s: {"model": make()}, "more than weights"),
        (lambda s: make(), "more than weights"),
        (lambda s: s | {"0._extra_state": {"scale": np.ones(1)}}, "more than weights"),
        (lambda s: s | {"ema": make().state_dict()}, "different sets"),
    ],
)
def test_doubtful_weights_are_refused(path, state, wrap, cause):
    torch.save(wrap(state), path)
    with pytest.raises(ValueError, match=cause):
        loaded(path)


def certify_into(path):
    points = torch.randn(20, 2)
    labels = (points[:, 0] > 0).long()
    cc.certify(lambda: nn.Linear(2, 2), points, labels, rounds=1, steps=1, checkpoint=path)


def train_into(path):
    data = cc.load_dataset()
    train(Protocol(width=1, size=8, epochs=1), data, data, checkpoint=path)


USERS_FILES = {
    "weights": lambda path: torch.save(make().state_dict(), path),
    "their own checkpoint": lambda path: torch.save({"format": 1, "run": {"lr": 5}}, path),
    "their own format": lambda path: torch.save({"format": torch.ones(2)}, path),
    "a tensor": lambda path: torch.save(torch.ones(2), path),
    "text": lambda path: path.write_text("notes"),
}


@pytest.mark.parametrize("run", [certify_into, train_into])
@pytest.mark.parametrize("name", USERS_FILES)
def test_a_users_file_given_as_the_checkpoint_is_kept(path, name, run):
    USERS_FILES[name](path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="name another file") as refusal:
        run(path)
    assert "delete" not in str(refusal.value).lower()
    assert path.read_bytes() == before


def test_nothing_in_a_file_is_called(path, state):
    made = path.with_name("made")

    class Note:
        def __reduce__(self):
            return open, (str(made), "w")

    torch.save({"model": state, "note": Note()}, path)
    assert_same(loaded(path), state)
    assert not made.exists()


def test_damage_anywhere_is_noticed_or_harmless(path, state):
    weights.write(state, path)
    whole = path.read_bytes()
    noticed = 0
    for at in range(0, len(whole), 97):
        cut_short = whole[:at]
        zeroed = whole[:at] + bytes(64) + whole[at + 64 :]
        for content in cut_short, zeroed:
            path.write_bytes(content)
            try:
                assert_same(weights.read(path), state)
            except ValueError as error:
                noticed += "damaged" in str(error)
    assert noticed > 1.7 * len(whole) / 97


def test_a_full_disk_is_named_and_keeps_the_old_file(path, monkeypatch):
    def full(partial, content):
        partial.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    weights.write({"epoch": 1}, path)
    monkeypatch.setattr(pathlib.Path, "write_bytes", full)
    with pytest.raises(OSError, match=r"No space left.*w\.pt"):
        weights.write({"epoch": 2}, path)
    assert weights.read(path) == {"epoch": 1}
    assert list(path.parent.iterdir()) == [path]
