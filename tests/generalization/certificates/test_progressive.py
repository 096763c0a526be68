"""Progressive validation, the bound by disagreement, and guarantees as files."""

import functools
import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import cocolib as cc
from cocolib.generalization.certificates import (
    Mixture,
    binomial,
    disagreement,
    disagreement_bound,
    load_guarantee,
    progressive,
    progressive_bound,
    stages,
)

DIMENSION = 20


def line(weights=None):
    layer = nn.Linear(DIMENSION, 1, bias=False)
    if weights is not None:
        layer.weight.data = weights[None].clone()
    return layer


def mean_direction(x, y):
    return line((2.0 * y - 1) @ x)


def draw(n, seed=0):
    """Normal points, labelled by the sign of their first coordinate."""
    x = torch.randn(n, DIMENSION, generator=torch.Generator().manual_seed(seed))
    return x, (x[:, 0] > 0).long()


def true_error(model):
    """A half-space at an angle θ to the true one errs with probability θ/π."""
    if isinstance(model, Mixture):
        return np.average([true_error(network) for network in model.networks], weights=model.counts)
    weights = model.weight.detach()[0]
    return math.acos(weights[0] / weights.norm()) / math.pi


def test_each_block_is_scored_by_the_network_that_has_not_seen_it():
    x, y = draw(200)
    parts = []

    def learn(images, labels):
        parts.append((images, labels))
        return mean_direction(images, labels)

    found = progressive_bound(learn, x, y, stages=4)
    errors = 0
    for (seen, seen_labels), (images, labels) in itertools.pairwise(parts):
        assert torch.equal(images[: len(seen)], seen)
        answers = mean_direction(seen, seen_labels)(images[len(seen) :])[:, 0] > 0
        errors += int((answers != labels[len(seen) :]).sum())
    assert [len(images) for images, _ in parts] == [100, 125, 150, 175, 200]
    assert (found.errors, found.n, found.bound) == (errors, 100, progressive(errors, 100, 0.01))
    torch.testing.assert_close(found.last.weight, mean_direction(x, y).weight)


def test_a_sample_sorted_by_class_is_shuffled():
    x, y = draw(1000)
    order = y.argsort()
    assert progressive_bound(mean_direction, x[order], y[order], stages=5).bound < 0.15


class Perceptron:
    """A learner that goes on training one module."""

    def __init__(self):
        self.network = line(torch.zeros(DIMENSION))

    def __call__(self, x, y):
        self.network.weight.data += (2.0 * y - 1) @ x
        return self.network

    def state_dict(self):
        return self.network.state_dict()

    def load_state_dict(self, state):
        self.network.load_state_dict(state)


def test_a_module_that_goes_on_training_is_copied_when_it_is_scored():
    found = progressive_bound(Perceptron(), *draw(200), stages=3)
    weights = torch.cat([network.weight for network in [*found.model.networks, found.last]])
    assert len(weights.unique(dim=0)) == 4


def test_a_module_that_an_earlier_call_trained_on_the_sample_is_refused():
    learn = Perceptron()
    progressive_bound(learn, *draw(200), stages=3)
    with pytest.raises(ValueError, match="an earlier call trained"):
        progressive_bound(learn, *draw(200), stages=3)
    assert progressive_bound(learn, *draw(200, seed=1), stages=3).n == 100


def test_a_learner_that_memorises_a_repeated_sample_gets_no_false_bound():
    x, _ = draw(10)
    coins = torch.arange(10) % 2

    def interpolate(images, labels):
        return line(images.pinverse(1e-4) @ (2.0 * labels - 1))

    repeated = x.repeat(50, 1), coins.repeat(50)
    assert progressive_bound(interpolate, *repeated, stages=2).bound == 1
    assert progressive_bound(interpolate, *repeated, stages=2, independent=True).errors == 0


def test_an_interrupted_run_resumes_to_the_same_end(tmp_path):
    class Interrupted(Perceptron):
        def __call__(self, x, y):
            if len(x) > 150:
                raise KeyboardInterrupt
            return super().__call__(x, y)

    class Resumed(Perceptron):
        def __call__(self, x, y):
            assert len(x) > 150
            return super().__call__(x, y)

    options = {"stages": 4, "checkpoint": tmp_path / "run.pt"}
    with pytest.raises(KeyboardInterrupt):
        progressive_bound(Interrupted(), *draw(200), **options)
    resumed = progressive_bound(Resumed(), *draw(200), **options)
    whole = progressive_bound(Perceptron(), *draw(200), stages=4)
    assert resumed.history == whole.history
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())
    with pytest.raises(ValueError, match="another sample"):
        progressive_bound(Perceptron(), *draw(200, seed=1), **options)


def test_a_network_that_keeps_its_learning_outside_its_state_dict_is_not_resumed(tmp_path):
    class Nearest(nn.Module):
        def __init__(self, x, y):
            super().__init__()
            self.x, self.y = x, y

        def forward(self, x):
            return 2.0 * self.y[torch.cdist(x, self.x).argmin(1)] - 1

    def run():
        x, _ = draw(100)
        coins = torch.arange(100) % 2
        return progressive_bound(lambda *part: Nearest(*part), x, coins, **options)

    options = {"stages": 2, "checkpoint": tmp_path / "run.pt"}
    assert run().bound > 0.5
    with pytest.raises(ValueError, match="do not come back from their state_dict"):
        run()


def test_a_mixture_draws_a_network_for_each_input_in_proportion():
    axis = torch.eye(DIMENSION)[0]
    x = torch.rand(4000, DIMENSION) + 1
    outputs = Mixture([line(axis), line(-axis)], [3, 1])(x)[:, 0]
    torch.testing.assert_close(outputs.abs(), x[:, 0])
    assert float((outputs > 0).float().mean()) == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"learn": line()}, "use holdout_bound or disagreement_bound"),
        ({"learn": lambda x, y: None}, "must return the network"),
        ({"skip": 1}, "skip must be"),
        ({"stages": 101}, "too few for 101 stages"),
        ({"labels": [2] * 200}, "a label is 2"),
    ],
)
def test_a_bad_argument_is_named(given, cause):
    x, y = draw(200)
    with pytest.raises(ValueError, match=cause):
        progressive_bound(**{"learn": mean_direction, "images": x, "labels": y} | given)


def worst_chance_of_failing(formula, n, delta):
    """Over all ways to choose each classifier's true error, of three, from the mistakes so far."""
    limits = [formula(errors, n, delta) for errors in range(n + 1)]

    @functools.cache
    def chance(scored, errors, tenths):
        if scored == n:
            return float(tenths / 10 / n > limits[errors])
        return max(
            risk / 10 * chance(scored + 1, errors + 1, tenths + risk)
            + (1 - risk / 10) * chance(scored + 1, errors, tenths + risk)
            for risk in (0, 1, 5)
        )

    return chance(0, 0, 0)


def test_no_adversary_makes_the_formula_fail_more_often_than_delta():
    assert worst_chance_of_failing(progressive, 40, 0.1) <= 0.1


def test_that_adversary_defeats_the_binomial_bound():
    assert worst_chance_of_failing(binomial, 40, 0.1) > 0.1


@pytest.mark.parametrize("factor, holds", [(1, True), (0.95, False)])
def test_for_a_fixed_classifier_the_formula_has_under_five_percent_to_spare(factor, holds):
    limits = factor * np.array([progressive(errors, 1000, 0.01) for errors in range(1001)])
    chances = [
        stats.binom.cdf((limits < error).sum() - 1, 1000, error)
        for error in np.linspace(0.01, 0.6, 60)
    ]
    assert (max(chances) <= 0.01) == holds


TRIALS = 300
DELTA = 0.2


def fails_too_often(outcomes, delta):
    """Whether a bound that fails with probability δ would fail so often once in a thousand runs."""
    failures = sum(true_error(found.model) > found.bound for found in outcomes)
    return stats.binom.sf(failures - 1, TRIALS, delta) < 1e-3


def progressive_trials(shown_early=False):
    for seed in range(TRIALS):
        x, y = draw(120, seed)
        learn = (lambda *_, x=x, y=y: line(x.pinverse() @ (2.0 * y - 1))) if shown_early else None
        yield progressive_bound(learn or mean_direction, x, y, stages=2, skip=0.1, delta=DELTA)


def test_the_progressive_bound_fails_no_more_often_than_delta():
    failures = sum(true_error(found.model) > found.bound for found in progressive_trials())
    assert failures <= DELTA * TRIALS


def test_the_trials_catch_a_learner_that_is_shown_a_block_before_it_is_scored():
    assert fails_too_often(progressive_trials(shown_early=True), DELTA)


def test_the_trials_catch_a_progressive_formula_that_is_too_small(monkeypatch):
    monkeypatch.setattr(stages, "progressive", lambda *counts: 0.7 * progressive(*counts))
    assert fails_too_often(progressive_trials(), DELTA)


def disagreement_trials():
    """With a perfect reference, whose own bound is nearly 0, the theorem has no slack."""
    axes = torch.eye(DIMENSION)
    reference = cc.holdout_bound(line(axes[0]), *draw(20_000, seed=TRIALS), delta=1e-3)
    for seed in range(TRIALS):
        unlabelled, _ = draw(400, seed)
        yield disagreement_bound(line(axes[0] + axes[1]), reference, unlabelled, delta=DELTA)


def test_the_disagreement_bound_fails_no_more_often_than_delta():
    failures = sum(true_error(found.model) > found.bound for found in disagreement_trials())
    assert DELTA * TRIALS / 2 < failures <= DELTA * TRIALS


def test_the_trials_catch_a_disagreement_formula_that_is_a_little_too_small(monkeypatch):
    bound = disagreement.Tally.bound
    monkeypatch.setattr(disagreement.Tally, "bound", lambda *given: 0.95 * bound(*given))
    assert fails_too_often(disagreement_trials(), DELTA)


@pytest.fixture(scope="module")
def references():
    x, y = draw(300)
    return {
        "holdout": cc.holdout_bound(mean_direction(*draw(50, seed=2)), x, y),
        "picking": cc.certify(line, x, y, rounds=2, picks=8, steps=10, lr=0.1),
        "progressive": progressive_bound(mean_direction, x, y, stages=3),
    }


KINDS = ["holdout", "picking", "progressive"]


@pytest.mark.parametrize("kind", KINDS[:2])
def test_the_disagreement_bound_adds_a_plain_count_and_the_deltas(references, kind):
    reference, model = references[kind], mean_direction(*draw(300))
    unlabelled, _ = draw(500, seed=1)
    differences = int(((model(unlabelled) > 0) != (reference.model(unlabelled) > 0)).sum())
    found = disagreement_bound(model, reference, unlabelled, delta=0.02)
    assert (found.disagreements, found.n) == (differences, 500)
    assert found.bound == pytest.approx(reference.bound + binomial(differences, 500, 0.02))
    assert found.delta == pytest.approx(reference.delta + 0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_unlabelled_inputs_that_overlap_the_sample_are_refused(references, kind):
    unlabelled = torch.cat([draw(100, seed=1)[0], draw(300)[0][:1]]).double().numpy()
    with pytest.raises(ValueError, match="overlap the reference's sample"):
        disagreement_bound(line(), references[kind], unlabelled)


def test_a_loader_gives_what_tensors_do_at_any_batch_size(references):
    x, y = draw(100, seed=1)
    model, mixture = line(), references["progressive"]
    expected = disagreement_bound(model, mixture, x).bound, cc.holdout_bound(model, x, y).bound
    pairs = TensorDataset(x, y)
    for source in (pairs, DataLoader(pairs, 1), DataLoader(pairs, 33)):
        found = disagreement_bound(model, mixture, source), cc.holdout_bound(model, source)
        assert tuple(each.bound for each in found) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_guarantee_is_read_and_checked_against_its_data(references, kind, tmp_path):
    x, y = draw(300)
    references[kind].save(tmp_path / "g.pt")
    assert repr(load_guarantee(tmp_path / "g.pt")) == repr(references[kind])
    loaded = load_guarantee(tmp_path / "g.pt", line)
    assert loaded.check(x, y)
    with pytest.raises(ValueError, match="does not hold up"):
        loaded.check(x, 1 - y)
    with pytest.raises(ValueError, match="not the guarantee's inputs"):
        loaded.check(*draw(300, seed=1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_bound_that_was_lowered_in_the_file_does_not_pass(references, kind, tmp_path):
    references[kind].save(tmp_path / "g.pt")
    content = torch.load(tmp_path / "g.pt", weights_only=True)
    content["guarantee"]["fields"]["bound"] -= 0.001
    torch.save(content, tmp_path / "g.pt")
    with pytest.raises(ValueError, match="does not hold up"):
        load_guarantee(tmp_path / "g.pt", line).check(*draw(300))


def test_a_saved_disagreement_bound_carries_a_reference_of_another_architecture(
    references, tmp_path
):
    def make():
        return nn.Sequential(nn.Linear(DIMENSION, 2), nn.Softmax(1))

    unlabelled, _ = draw(200, seed=1)
    disagreement_bound(make(), references["progressive"], unlabelled).save(tmp_path / "g.pt")
    loaded = load_guarantee(tmp_path / "g.pt", make, reference_factory=line)
    assert loaded.check(unlabelled)
    assert loaded.reference.check(*draw(300))
    with pytest.raises(ValueError, match="Give load_guarantee the network's factory"):
        load_guarantee(tmp_path / "g.pt").check(unlabelled)
