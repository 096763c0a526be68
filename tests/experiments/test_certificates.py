import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import affine_transform

import cocolib as cc
from cocolib.experiments.certificates.compression import true_error
from cocolib.experiments.certificates.shared.certifying import NETWORK, mirror
from cocolib.experiments.certificates.shared.comparison import picking
from cocolib.models.classifiers import CLASSIFIERS, Edges, Shading, Upright, glances
from cocolib.workflow import base
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results import records
from cocolib.workflow.results.parameters import resolve

OWN = """
from torch import nn
def make():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 4 * 5, {outputs}))
def dim(image):
    return 0.9 * image
"""


@pytest.fixture
def own(tmp_path):
    """Parameters for the user's network and transform, on colour images of 12 classes."""
    (tmp_path / "net.py").write_text(OWN.format(outputs=12))
    images = np.random.default_rng(0).random((60, 3, 4, 5))
    np.savez(tmp_path / "own.npz", images=images, labels=np.arange(60) % 12)
    names = {"architectures": "net.py:make", "transforms": "net.py:dim", "dataset": "own.npz"}
    paths = {key: str(tmp_path / name) for key, name in names.items()}
    return paths | {"preset": "smoke", "cache": tmp_path / "units", "device": "cpu"}


@pytest.mark.parametrize("noise", [0, 0.2])
def test_the_true_error_is_what_many_draws_give(noise):
    x, weights = torch.randn(200_000, 3), torch.tensor([2.0, -1, 0.5])
    y = (x[:, 0] > 0) ^ (torch.rand(len(x)) < noise)
    measured = ((x @ weights > 0) != y).float().mean()
    assert true_error(weights, noise) == pytest.approx(measured, abs=0.004)


def test_a_run_pays_for_every_row_beside_it():
    units = resolve("best", "quick", {"transforms": "plain,rotation,scale", "recipes": 5}).grid()
    assert [unit.options()["recipes"] for unit in units] == [30] * 6


def test_each_data_set_has_its_own_recipe_unless_one_is_given(own, monkeypatch):
    # Only a data set's size is read here, and no column below depends on it.
    sample = cc.load_dataset("mnist-sample")
    monkeypatch.setattr(base, "dataset", lambda *_: sample)

    def recipes(**given):
        grid = resolve("best", "full", given).grid()
        return [(u.architecture, u.transform, u.picks, u.steps, u.recipes) for u in grid]

    columns = ["architecture", "transform", "picks", "steps", "recipes"]
    recorded = list(picking(records.load("best"))[columns].itertuples(index=False))
    assert recipes() == recorded
    assert recipes(dataset=own["dataset"]) == [("strokes", "handwriting", 16, 1500, 1024)]
    assert {each[:3] for each in recipes(architectures="mlp", transforms="plain", picks=3)} == {
        ("mlp", "plain", 3)
    }


def test_drawn_digits_are_rehearsed_and_paid_for_as_another_recipe():
    without, drawn = resolve("best", "smoke", {"drawn_digits": "0,20"}).grid()
    assert "rehearse" not in without.options() and len(drawn.options()["rehearse"][0]) == 20
    assert without.recipes == drawn.recipes == 2


def test_glances_are_one_view_in_training_and_the_mean_of_three_after(digits):
    network, x = glances(4).eval(), digits.images[:5]
    plain, outputs = torch.nn.Sequential(*network.children()), []
    for degrees, squeeze in [(0, 1), (8, 1.15), (-8, 1 / 1.15)]:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        source = np.array([[cos, sin], [-sin, squeeze * cos]])  # of a row and a column
        offset = 13.5 - source @ [13.5, 13.5]
        view = [affine_transform(i, source, offset, order=1, mode="grid-constant") for i in x[:, 0]]
        outputs.append(plain(torch.tensor(np.array(view))[:, None]))
    assert torch.allclose(network(x), sum(outputs) / 3, atol=1e-5)
    assert not torch.allclose(network(x), outputs[0], atol=1e-4)
    network.training = True  # its layers stay as they are
    assert torch.equal(network(x), plain(x))


def test_networks_and_transforms_take_arguments():
    given = {"architectures": "resnet(width=3)", "transforms": "rotation(5, 30)"}
    (unit,) = resolve("best", "smoke", given).grid()
    assert (
        unit.factory()()[0].out_channels == 3
        and repr(unit.augment()) == "[Rotation(5, 30, fill=0)]"
    )


def test_a_small_resnet_beats_chance():
    given = {"architectures": "resnet", "rounds": 3, "steps": 30, "stop": "last"}
    (row,) = resolve("best", "quick", given).units()[0].run("cpu")
    assert row["test_error"] < row["bound"] < 0.6


def test_the_users_code_and_images_with_no_test_split(own, tmp_path):
    (unit,) = Chapter(own, "best").run().units
    assert unit["rows"][0]["bound"] > 11 / 12 and unit["rows"][0]["holdout"] is None
    (tmp_path / "net.py").write_text(OWN.format(outputs=10))
    with pytest.raises(ValueError, match="a label is 11"):
        Chapter(own, "best").run()


def test_only_recording_keeps_the_network(own, tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    monkeypatch.setattr("cocolib.workflow.results.canaries.units_of", lambda _: [])
    moves = ["mirror", own["transforms"]]
    for record in (False, True):
        chapter = Chapter(own | {"record": record, "transforms": moves}, "best")
        run = chapter.run()
        chapter.keep(NETWORK, 1)
        assert (tmp_path / "best.network.pt").exists() == record
    kept = torch.load(tmp_path / "best.network.pt", weights_only=True)
    assert [len(kept["picked"]), len(kept["missed"])] == [run.table.picked[1], run.table.missed[1]]
    (_, unit), data = chapter.parameters.units(), cc.load_dataset(own["dataset"])
    again = cc.certify(unit.factory(), data.images, data.labels, device="cpu", **unit.options())
    assert torch.equal(kept["model"]["1.weight"], again.model[1].weight)


def test_upright_undoes_a_shift_a_slant_and_a_change_of_size(digits):
    x = F.avg_pool2d(digits.images[:20], 3, 1, 1)
    for move in (cc.transforms.Translation(2), cc.transforms.Shear(20), cc.transforms.Scale(0.8)):
        moved = move(x, seed=0)
        assert (Upright()(moved) - Upright()(x)).norm() < 0.3 * (moved - x).norm()
    assert not Upright()(torch.zeros(1, 1, 28, 28)).any()


def test_edges_give_the_slope_of_a_ramp_in_each_direction():
    ramp = torch.arange(28.0).expand(1, 1, 28, 28)
    expected = 2 * (torch.arange(8) * torch.pi / 4).cos().relu()
    assert torch.allclose(Edges()(ramp)[0, :, 7, 7], expected, atol=1e-5)


def test_shading_ignores_the_contrast_and_takes_square_roots():
    ramp = (torch.arange(28.0) / 27).square().expand(1, 1, 28, 28)
    maps = Shading()(0.3 * ramp)[0, :, 7, 7]
    assert maps[[0, 4, 8]].tolist() == pytest.approx([(2 / 27) ** 0.5, 0, 14.5 / 27], abs=1e-3)
    assert not Shading()(torch.zeros(1, 1, 28, 28)).any()


@pytest.mark.parametrize(
    "name, count", [("mlp", 15950), ("cnn", 16310), ("se-cnn", 16046), ("re-cnn", 16212)]
)
def test_table_4s_networks_gain_only_eight_outputs(name, count, digits):
    network = CLASSIFIERS[name]()
    assert sum(p.numel() for p in network.parameters()) == count
    assert network(digits.images[:1]).shape == (1, 10)


def test_mirror_flips_half_of_the_images():
    x = torch.tensor([[1.0, 0], [0, 0]]).expand(400, 1, 2, 2)
    lit = cc.transforms.apply(mirror, x, seed=0).sum(0)[0]
    assert 160 < lit[0, 1] < 240 and lit[0].sum() == 400


@pytest.mark.parametrize("experiment, size", [("worth", "size"), ("again", "sizes")])
def test_the_other_experiments_take_the_users_code_and_images(own, experiment, size):
    with pytest.raises(ValueError, match="has 60 examples, so the size cannot be 61"):
        Chapter(own | {size: 61}, experiment)
    more = {"tasks": "upright"} if experiment == "worth" else {}
    rows = Chapter(own | more | {size: 50}, experiment).run().table
    assert (rows.n == 50).all() and (rows.bound > 11 / 12).all() and rows.holdout.isna().all()
    assert experiment == "worth" or rows.norm.isna().all()  # the network has biases
