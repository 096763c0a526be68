"""The ordinary networks' samples, training and guarantees, and the simulation of the bounds."""

import copy
import dataclasses
import functools

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import cocolib as cc
from cocolib.data.datasets import Dataset
from cocolib.experiments.certificates.best import Picked
from cocolib.experiments.certificates.shared import samples, simulation
from cocolib.experiments.certificates.shared.ordinary import guarantee_file
from cocolib.experiments.certificates.shared.recipes import RECIPES, shift_and_mirror
from cocolib.generalization.certificates import binomial, load_guarantee, progressive
from cocolib.models.convnet import ConvNet
from cocolib.training.learner import Learner
from cocolib.training.muon import orthogonalised
from cocolib.workflow.base import one_run
from cocolib.workflow.results.parameters import resolve


def numbered(counts):
    """A data set, sorted by class, whose images are their own places in it."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return Dataset("numbered", torch.arange(len(labels)).view(-1, 1, 1, 1), labels)


@pytest.mark.parametrize("counts", [[400, 400], [500, 300]])
def test_the_two_parts_share_no_example_and_keep_their_labels(counts):
    data = numbered(counts)
    parts = samples.two_parts(data, 300, 100, seed=0)
    places = torch.cat([part.images.flatten() for part in parts])
    assert len(places.unique()) == 400
    assert torch.equal(torch.cat([part.labels for part in parts]), data.labels[places])


def test_a_balanced_set_gives_class_counts_as_variable_as_independent_draws_do():
    data = numbered([400, 400])
    ones = [samples.independent_sample(data, 560, seed).labels.sum() for seed in range(400)]
    # Drawing without replacement would give 0.3 times this variance.
    assert torch.stack(ones).double().var() == pytest.approx(560 / 4, rel=0.2)


@pytest.mark.parametrize("each, wanted", [(6000, 54_000), (5000, 45_000), (400, 2800)])
def test_the_largest_sample_is_enough_and_leaves_no_real_chance_of_running_out(each, wanted):
    most = samples.largest_sample(numbered([each] * 10))
    assert most >= wanted
    assert 10 * stats.binom.sf(each, most, 0.1) < 1e-9


def test_a_sample_that_could_run_out_is_refused():
    with pytest.raises(ValueError, match="at most 564 independent"):
        samples.independent_sample(numbered([400, 400]), 800, seed=0)


def test_unlabelled_copies_of_labelled_images_count_as_disagreements():
    scores = torch.randn(400, 2, generator=torch.Generator().manual_seed(0))
    labelled, unlabelled = scores[:207], scores[200:]
    reference = cc.holdout_bound(nn.Identity(), labelled, labelled.argmax(1))
    options = {"delta": 0.01, "recipes": 1, "seed": 0, "device": "cpu"}
    found = samples.by_disagreement(nn.Identity(), reference, labelled, unlabelled, **options)
    assert found.bound == pytest.approx(reference.bound + binomial(7, 200, 0.01))


def test_shift_and_mirror_reaches_each_shift_on_each_side():
    image = torch.zeros(1, 1, 7, 9)
    image[0, 0, 3, 2] = 1
    torch.manual_seed(0)
    moved = shift_and_mirror(image.repeat(300, 1, 1, 1), pixels=1)
    places = {tuple(place) for place in moved[:, 0].nonzero()[:, 1:].tolist()}
    assert places == {(row, column) for row in (2, 3, 4) for column in (1, 2, 3, 5, 6, 7)}


def test_a_mirrored_network_answers_an_image_as_it_does_the_mirror_image():
    network, images = ConvNet(3, 2, mirrored=True).eval(), torch.rand(4, 3, 9, 9)
    torch.testing.assert_close(network(images), network(images.flip(-1)))


def test_orthogonalising_evens_the_singular_values_and_keeps_the_directions():
    values = orthogonalised(torch.diag(torch.tensor([10.0, 3.0, 0.5])))
    torch.testing.assert_close(values, torch.diag(values.diag()))
    assert values.diag().tolist() == pytest.approx([1, 1, 1], abs=0.35)


def test_a_learner_goes_on_from_its_state_as_if_never_stopped():
    data = cc.load_dataset("mnist-sample")
    make = functools.partial(ConvNet, width=2)
    whole, resumed = (
        Learner(make, augment=torch.clone, epochs=2, later_steps=2, device="cpu") for _ in range(2)
    )
    whole(data.images[::40], data.labels[::40])
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    states = []
    for learn in (whole, resumed):
        torch.manual_seed(0)
        states.append(learn(data.images[::20], data.labels[::20]).state_dict())
    torch.testing.assert_close(*states)


def test_a_later_call_learns_from_every_new_example():
    images = torch.arange(400.0).view(-1, 1, 1, 1).repeat(1, 1, 2, 2)
    labels = torch.arange(400) % 10
    shown = []

    def watch(batch):
        shown.append(batch[:, 0, 0, 0])
        return batch

    make = functools.partial(ConvNet, width=2)
    learn = Learner(make, augment=watch, epochs=1, later_steps=1, device="cpu")
    learn(images[:100], labels[:100])
    shown.clear()
    learn(images, labels)
    assert set(torch.cat(shown).tolist()) >= set(range(100, 400))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    given = {"methods": "progressive", "size": 1000, "epochs": 6}
    (unit,) = resolve("best", "smoke", given).units()
    checkpoint = tmp_path_factory.mktemp("units") / "unit.pt"
    rows = {row["method"]: row for row in unit.resume("cpu", checkpoint, lambda _: None)}
    saved = {
        method: load_guarantee(guarantee_file(checkpoint, method), unit.network) for method in rows
    }
    return unit, rows, saved


def test_the_rows_follow_from_their_counts_with_one_percent_in_all(finished):
    _, rows, _ = finished
    split, mixture, last = rows["split"], rows["progressive"], rows["disagreement"]
    reference = progressive(mixture["errors"], mixture["n"], 0.007)
    assert split["bound"] == pytest.approx(binomial(split["errors"], split["n"], 0.01))
    assert mixture["bound"] == pytest.approx(progressive(mixture["errors"], mixture["n"], 0.01))
    assert last["bound"] == pytest.approx(reference + binomial(last["errors"], 200, 0.003))


def test_the_split_holds_out_all_that_its_network_did_not_learn_from(finished, monkeypatch):
    unit, _, saved = finished
    given = []

    def untrained(learn, images, _):
        given.append(images)
        return learn.network

    monkeypatch.setattr(Learner, "__call__", untrained)
    _, scored = unit.reference("cpu", None, lambda _: None)
    assert torch.equal(torch.cat([given[0], scored.images]), given[-1])
    assert saved["split"].check(scored.images, scored.labels)


def test_the_networks_learn(finished):
    _, rows, _ = finished
    assert all(row["test_error"] < row["bound"] < 0.7 for row in rows.values())


def test_the_saved_guarantees_are_the_rows_and_pass_their_checks(finished):
    unit, rows, saved = finished
    labelled, unlabelled = unit.parts()
    assert [each.bound for each in saved.values()] == [row["bound"] for row in rows.values()]
    assert saved["progressive"].check(labelled.images, labelled.labels)
    assert saved["disagreement"].check(unlabelled.images)


def test_picking_gets_the_labelled_images_of_the_ordinary_network():
    picking, ordinary = resolve("best", "smoke", {}).units()
    sizes = {"labelled": ordinary.labelled, "unlabelled": ordinary.unlabelled}
    picked = Picked(**dataclasses.asdict(picking) | sizes)
    assert torch.equal(picked.sample("train").images, ordinary.parts()[0].images)


@pytest.mark.parametrize(
    "dataset, whole, labelled, unlabelled",
    [
        ("mnist", 60_000, 43_200, 10_800),
        ("fashion-mnist", 60_000, 43_200, 10_800),
        ("cifar10", 50_000, 36_000, 9000),
    ],
)
def test_the_recipes_have_the_published_sizes(dataset, whole, labelled, unlabelled):
    recipe = RECIPES[dataset][0]
    assert round(whole * recipe.used) == labelled + unlabelled
    assert round(whole * recipe.used * recipe.unlabelled_share) == unlabelled


def test_the_fitted_networks_share_one_reference(monkeypatch):
    calls = []
    learn = Learner.__call__
    monkeypatch.setattr(Learner, "__call__", lambda *given: calls.append(1) or learn(*given))
    units = resolve("progressive", "smoke", {}).units()[:2]
    with one_run():
        for unit in units:
            unit.run("cpu")
    assert len(calls) == units[0].reference_unit().stages + 1


def test_more_images_than_are_labelled_are_refused():
    with pytest.raises(ValueError, match="only 160 images are labelled"):
        resolve("progressive", "smoke", {"size": 161}).units()


def test_the_simulations_true_error_is_what_many_draws_give():
    inputs = torch.randn(100_000, 3, generator=torch.Generator().manual_seed(0))
    lines = [simulation.half_space(torch.tensor(w)) for w in ([2.0, -1, 0.5], [0.1, 1, 1])]
    mixture = simulation.Mixture(lines, [3, 1])
    torch.manual_seed(0)
    measured = ((mixture(inputs)[:, 0] > 0) != (inputs[:, 0] > 0)).float().mean()
    assert simulation.true_error(mixture) == pytest.approx(measured, abs=0.005)


@pytest.mark.parametrize("case, shows", [("progressive", False), ("shown-early", True)])
def test_the_simulation_tells_a_cheat_from_a_fair_learner(case, shows):
    unshrunk, *_ = simulation.Coverage(case, 10, 1000, 300, 0.2, 0).run("cpu")
    assert (unshrunk["chance"] < 1e-3) == shows


def test_the_plain_split_counts_a_copy_of_a_learnt_image_as_a_mistake(tmp_path):
    digits = cc.load_dataset("mnist-sample")
    images, labels = digits.images[::39], digits.labels[::39]
    np.savez(tmp_path / "twice.npz", images=images.repeat(2, 1, 1, 1), labels=labels.repeat(2))
    given = {"dataset": tmp_path / "twice.npz", "methods": "progressive", "epochs": 30}
    (unit,) = resolve("best", "smoke", given).units()
    split, mixture, _ = unit.run("cpu")
    assert split["bound"] > mixture["copies"] / split["n"] > 0.3
