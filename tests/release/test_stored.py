"""What a release stored still opens whole: records, cached units, checkpoints and sweep folders.

Each folder here is named after a release, whose own code wrote the files. They are never edited.
The checkpoints were stopped one step before the end, and a JSON file beside them says how the
same run ended when it was not stopped.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.models.classifiers import CLASSIFIERS
from cocolib.training import Protocol, Recipe, train
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.sweep import sweepfile, sweepfolder

OLDER = Path(__file__).with_name("ad384f7")
NEWER = Path(__file__).with_name("810eb6b")
each_release = pytest.mark.parametrize("release", [OLDER, NEWER], ids=lambda path: path.name)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def small_network():
    return nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(49, 10))


def network_of_exact_weights():
    """A recipe is known by the bytes of its first weights. These are the same on any processor."""
    network = small_network()
    for weight in network.parameters():
        weight.data = torch.randint(-8, 9, weight.shape) / 64
    return network


@pytest.fixture(scope="module")
def splits():
    return cc.load_dataset(), cc.load_dataset(split="test")


@pytest.mark.parametrize(
    ("release", "name", "version"),
    [(OLDER, "generators", 1), (OLDER, "noise", 1), (NEWER, "audit", 2)],
)
def test_a_record_opens_whole_and_sealed(release, name, version, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(release / "records"))
    stored = read_json(release / "records" / f"{name}.json")
    assert stored.pop("format") == version

    run = records.load(name)

    assert {key: getattr(run, key) for key in stored} == stored
    assert run.sealed
    assert len(run.table) == sum(len(unit["rows"]) for unit in stored["units"])


@each_release
def test_a_sweep_folder_gives_the_table_that_it_gave(release, tmp_path):
    sweepfolder.write_csv(cc.load_sweep(release / "sweep"), tmp_path / "results.csv")
    then = pd.read_csv(release / "sweep/results.csv")
    now = pd.read_csv(tmp_path / "results.csv")
    pd.testing.assert_frame_equal(now[then.columns], then)


@each_release
def test_a_sweep_file_names_the_points_that_it_named(release):
    points = sweepfile.load(release / "sweep.yaml").points
    folders = (release / "sweep/points").iterdir()
    assert {point.name for point in points} == {folder.name for folder in folders}


@each_release
def test_a_cached_unit_is_read_by_the_code_that_it_names(release, monkeypatch):
    stored = [read_json(path) for path in (release / "sweep/units").iterdir()]
    monkeypatch.setattr(store, "source_digest", lambda module: stored[0]["code"])
    for result in stored:
        given = {"architectures": "mlp", "transforms": "rotation", "m": result["unit"]["m"]}
        (unit,) = resolve("invariance", "smoke", given).units()
        assert store.Cache(release / "sweep/units").get(unit)["rows"] == result["rows"]


def assert_resumed_to(log, epochs_run, expected):
    assert [row["epoch"] for row in epochs_run] == [3]
    for row, then in zip(log, expected, strict=True):
        assert {name: row[name] for name in then} == pytest.approx(then, rel=1e-4)


def test_a_checkpoint_of_the_published_protocol_resumes_to_the_same_end(splits, tmp_path):
    then = read_json(OLDER / "checkpoint.json")
    path = shutil.copy(OLDER / "checkpoint.pt", tmp_path)
    protocol = Protocol(**then["protocol"])
    epochs_run = []
    done = train(protocol, *splits, device="cpu", checkpoint=path, report=epochs_run.append)
    assert_resumed_to(done.log, epochs_run, then["log"])


def test_a_checkpoint_of_a_recipe_resumes_to_the_same_end(splits, tmp_path):
    epochs_run = []
    done = train(
        Protocol(size=128, epochs=3, lr=0.01),
        *splits,
        recipe=Recipe(
            factory=network_of_exact_weights, optimiser=torch.optim.Adam, loss=nn.CrossEntropyLoss()
        ),
        device="cpu",
        checkpoint=shutil.copy(NEWER / "recipe.pt", tmp_path),
        report=epochs_run.append,
    )
    assert_resumed_to(done.log, epochs_run, read_json(NEWER / "outcomes.json")["recipe"]["log"])


def test_a_checkpoint_of_a_certificate_resumes_to_the_same_end(splits, tmp_path):
    then = read_json(NEWER / "outcomes.json")["certificate"]
    data, _ = splits
    rounds_run = []
    certificate = cc.certify(
        small_network,
        data.images[::10],
        data.labels[::10],
        augment=cc.transforms.Rotation(-10, 10),
        rounds=3,
        picks=20,
        steps=20,
        lr=0.05,
        device="cpu",
        checkpoint=shutil.copy(NEWER / "certificate.pt", tmp_path),
        report=rounds_run.append,
    )
    assert [row["round"] for row in rounds_run] == [3]
    assert certificate.picked.tolist() == then["picked"]
    assert certificate.bound == pytest.approx(then["bound"], abs=0.005)  # a near-tie may flip


def test_the_network_file_of_a_certificate_still_makes_its_errors(splits):
    then = read_json(NEWER / "outcomes.json")["network"]
    data, _ = splits
    stored = torch.load(NEWER / "certified.network.pt", weights_only=True)
    network = CLASSIFIERS[then["architecture"]]().eval()
    network.load_state_dict(stored["model"])

    wrong = network(data.images).argmax(1) != data.labels
    wrong[stored["picked"]] = False

    differences = set(wrong.nonzero().flatten().tolist()) ^ set(stored["missed"].tolist())
    assert len(differences) <= 2  # near-ties, on another processor
    size = len(stored["picked"]) + len(stored["missed"])
    assert cc.certificates.compression(size, len(data), 0.01) == pytest.approx(then["bound"])
