import copy
import math
import random
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import cocolib as cc
from cocolib.core import progress
from cocolib.data.handwriting import drawn_digits
from cocolib.generalization.certificates import binomial, compression, picking
from cocolib.generalization.certificates.learner import Learner

SHORT = {"rounds": 3, "picks": 4, "steps": 5, "lr": 0.03, "batch_size": 8, "device": "cpu"}


def line():
    return nn.Linear(2, 2)


def small_cnn():
    layers = nn.Conv2d(1, 4, 5, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(256, 10))


def jitter(image):
    """A user's augmentation, which draws from all three global generators."""
    return image * random.uniform(0.9, 1) * np.random.uniform(0.9, 1) + 0.01 * torch.rand(())


def same_weights(a, b):
    pairs = zip(a.model.state_dict().values(), b.model.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


class Changed(nn.Linear):
    """A line in the plane, whose outputs go through a function."""

    def __init__(self, change):
        super().__init__(2, 2)
        self.change = change

    def forward(self, x):
        return self.change(super().forward(x))


@pytest.fixture
def plane():
    x = torch.randn(300, 2)
    return x, (x[:, 0] > 0).long()


@pytest.fixture(params=["digits", "rehearsing", "copies"])
def problem(request, digits):
    """A function that certifies a part of a sample, and the sample."""
    if request.param != "copies":
        x, y = digits.images[:300], digits.labels[:300]
        factory, options = small_cnn, {"augment": [cc.transforms.Elastic(), jitter]}
        if request.param == "rehearsing":
            drawn = drawn_digits(30)
            options["rehearse"] = drawn.images, drawn.labels
    else:  # 25 points, with copies that have the same label and copies that have another
        x = torch.randint(-2, 3, (300, 2)).float()
        y, factory, options = ((x[:, 0] > 0) ^ (torch.rand(300) < 0.1)).long(), line, {}

    def run(part=slice(None), **given):
        return cc.certify(factory, x[part], y[part], **SHORT | options | given)

    return run, x, y


def test_a_shuffle_changes_nothing(problem):
    run, x, y = problem
    shuffle = torch.randperm(len(y))
    first, second = run(), run(shuffle)
    assert same_weights(first, second) and first.history == second.history
    assert torch.equal(x[first.picked], x[shuffle][second.picked])
    assert not same_weights(first, run(seed=1))


@pytest.mark.parametrize("stop", ["best", "last"])
def test_deleting_outside_the_compression_changes_nothing(problem, stop):
    run, _, y = problem
    c = run(stop=stop)
    inside = torch.cat([c.picked, c.missed])
    assert len(inside) == len(inside.unique()) < len(y)
    some = torch.cat([inside, torch.randperm(len(y))[:100]]).unique()
    for part in (inside, some):
        again = run(part, rounds=c.round, stop="last")
        assert same_weights(c, again) and len(again.picked) + len(again.missed) == len(inside)
    assert same_weights(c, run(c.picked, rounds=c.round, stop="last"))
    assert not same_weights(c, run(c.picked[1:], rounds=c.round, stop="last"))


def test_rehearsed_examples_fill_half_of_each_batch_and_are_not_counted(plane):
    seen = []

    class Watched(nn.Linear):
        def forward(self, x):
            seen.extend(x[:, 1].tolist() if self.training else [])
            return super().forward(x)

    free = np.array([[1, 100.0], [-1, 100]]), [1, 0]
    options = SHORT | {"steps": 40, "stop": "last"}
    c = cc.certify(lambda: Watched(2, 2), *plane, rehearse=free, **options)
    assert seen.count(100) / len(seen) == pytest.approx(0.5, abs=0.05)
    assert set(seen) == {100, *plane[0][c.picked, 1].tolist()}
    assert c.bound == compression(len(c.picked) + len(c.missed), 300, 0.01)
    assert "The 2 rehearsed examples" in repr(c)


def test_rehearsal_teaches_what_one_pick_cannot(plane):
    free = torch.randn(200, 2)
    options = SHORT | {"rounds": 1, "picks": 1, "steps": 200}
    c = cc.certify(line, *plane, rehearse=(free, free[:, 0] > 0), **options)
    assert c.bound < 0.2 and c.bound < cc.certify(line, *plane, **options).bound


@pytest.mark.parametrize(
    "free, cause",
    [
        (lambda x, y: (x[:5].double().numpy(), y[:5]), "5 of the examples to rehearse are in"),
        (lambda x, y: (torch.randn(5, 3), y[:5]), r"shaped \(3,\), and the sample's \(2,\)"),
        (lambda x, y: (torch.randn(2, 2), [0, 7]), "a label is 7"),
        (lambda x, y: (torch.randn(2, 2), [0]), "one label for each of 2"),
        (lambda x, y: (torch.eye(2).byte(), [0, 1]), "are torch.uint8, and the sample's"),
        (lambda x, y: torch.randn(2, 2), "must be a pair"),
    ],
)
def test_bad_examples_to_rehearse_are_refused(plane, free, cause):
    with pytest.raises(ValueError, match=cause):
        cc.certify(line, *plane, rehearse=free(*plane), **SHORT)


def test_a_checkpoint_knows_what_was_rehearsed(plane, tmp_path):
    options = SHORT | {"checkpoint": tmp_path / "run.pt"}
    cc.certify(line, *plane, rehearse=(torch.randn(2, 2), [0, 1]), **options)
    for other in (None, (torch.randn(2, 2), [0, 1])):
        with pytest.raises(ValueError, match="another rehearse"):
            cc.certify(line, *plane, rehearse=other, **options)


def test_a_new_error_changes_the_compression(plane):
    x, y = plane
    c = cc.certify(line, x, y, stop="last", **SHORT)
    inside, new = torch.cat([c.picked, c.missed]), torch.randn(20, 2)
    for point, wrong in zip(new, c.model(new).argmin(1), strict=True):
        more = torch.cat([x[inside], point[None]]), torch.cat([y[inside], wrong[None]])
        again = cc.certify(line, *more, stop="last", **SHORT)
        assert len(inside) in [*again.picked, *again.missed]


def test_the_errors_are_those_of_a_plain_count(problem):
    run, x, y = problem
    c = run()
    wrong = {i for i in range(len(y)) if c.model(x[i, None]).argmax() != y[i]}
    assert set(c.missed.tolist()) == wrong - set(c.picked.tolist())
    assert len(c.picked) + len(c.missed) == min(r["picked"] + r["missed"] for r in c.history)


def test_the_best_round_need_not_be_the_last(plane):
    x, _ = plane
    noise, options = torch.randint(2, (len(x),)), SHORT | {"picks": 40}
    c = cc.certify(line, x, noise, **options)
    assert c.round < 3 and len(c.picked) == 40 * c.round
    assert same_weights(c, cc.certify(line, x, noise, **options | {"rounds": c.round}))


@pytest.mark.parametrize(
    "stop, recipes, choices", [("last", 1, 1), ("best", 1, 3), ("best", 7, 21)]
)
def test_every_choice_is_paid_for(plane, stop, recipes, choices):
    c = cc.certify(line, *plane, stop=stop, recipes=recipes, delta=0.05, **SHORT)
    assert c.bound == compression(len(c.picked) + len(c.missed), 300, 0.05 / choices)
    assert f"{math.ceil(c.bound * 1e4) / 100:.2f}%, with probability at least 1 - 0.05" in str(c)
    assert "independent" in str(c) and (f"{choices} choices" in str(c)) == (choices > 1)


@pytest.mark.parametrize("cheats", [False, True])
def test_the_bound_fails_at_most_as_often_as_delta_unless_it_trains_on_all(cheats, monkeypatch):
    """Under a normal law, a half-space at an angle θ to the true one has an error of θ/π."""
    trials, delta, failures, bounds = 40 if cheats else 300, 0.1, 0, []
    options = {"rounds": 2, "picks": 1 if cheats else 8, "steps": 30 if cheats else 5, "lr": 0.3}
    train = Learner.train
    for seed in range(trials):
        x = torch.randn(80, 40, generator=torch.Generator().manual_seed(seed))
        y = (x[:, 0] > 0).long()
        if cheats:

            def on_all(self, picks, *rest, sample=(x, y)):
                train(self, sample, *rest)

            monkeypatch.setattr(Learner, "train", on_all)
        c = cc.certify(
            lambda: nn.Linear(40, 1, bias=False), x, y, delta=delta, device="cpu", **options
        )
        weights = c.model.weight.detach()[0]
        failures += math.acos(weights[0] / weights.norm()) / math.pi > c.bound
        bounds.append(c.bound)
    assert (failures > delta * trials) == cheats and np.mean(bounds) < 0.65


def test_a_near_tie_is_settled_alone():
    class Rounding(nn.Module):  # a batch tips each tie the other way
        def forward(self, x):
            return x + torch.tensor([0, 1e-6 if len(x) > 1 else -1e-6])

    ties = torch.rand(300, 1).expand(-1, 2)
    assert cc.holdout_bound(Rounding(), ties, torch.zeros(300)).errors == 0
    assert cc.holdout_bound(nn.Identity(), ties, torch.ones(300)).errors == 300


@pytest.mark.parametrize(
    "flatten",
    [
        lambda maps: maps.flatten(1),
        lambda maps: maps.view(len(maps), -1),  # which refuses the channels last
        lambda maps: maps.as_strided((len(maps), 48), (48, 1)),  # which misreads them
    ],
)
def test_the_order_of_the_channels_in_memory_changes_no_class(flatten):
    class Network(nn.Conv2d):
        def forward(self, x):
            return flatten(super().forward(x))

    network = Network(3, 3, 2)
    images = torch.randn(200, 3, 5, 5)
    assert cc.holdout_bound(network, images, network(images).argmax(1)).errors == 0


def test_the_size_of_a_scoring_batch_changes_nothing(digits, monkeypatch):
    given = small_cnn, digits.images[:200], digits.labels[:200]
    first = cc.certify(*given, **SHORT)
    monkeypatch.setattr(picking, "_SEARCHED_AT_ONCE", 7)
    second = cc.certify(*given, **SHORT)
    assert same_weights(first, second) and torch.equal(first.missed, second.missed)


def test_a_network_learns_nothing_from_being_scored(plane):
    class Counting(nn.Linear):
        seen = 0

        def forward(self, x):
            self.seen += 0 if self.training else len(x)
            return super().forward(x)

    assert cc.certify(lambda: Counting(2, 2), *plane, **SHORT).model.seen == 0


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 8), nn.LazyLinear(3)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, tokens):
        return SimpleNamespace(logits=self.head(self.layer(self.embed(tokens))[:, 0]))


@pytest.mark.filterwarnings("error")
def test_a_transformer_on_tokens_with_logits_and_a_lazy_layer():
    tokens = torch.randint(50, (400, 6))
    tokens[:, 0] %= 3
    assert cc.certify(Transformer, tokens, tokens[:, 0], **SHORT | {"steps": 20}).bound < 0.3


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_arrays_lists_and_other_precisions(plane, dtype):
    x, y = plane
    with torch.no_grad():
        options = SHORT | {"steps": [10, 20, 30], "lr": 0.2}
        c = cc.certify(lambda: line().to(dtype), x.double().numpy(), y.tolist(), **options)
    assert c.bound < 0.3 and c.model.weight.dtype == dtype


def test_labels_keep_their_numbers_and_a_right_network_needs_no_picks():
    def sure():
        network = nn.Linear(2, 5)
        network.bias.data[3] = 100
        return network

    c = cc.certify(sure, torch.randn(50, 2), [3] * 50, stop="last", **SHORT)
    assert len(c.picked) == len(c.missed) == 0 and c.bound == compression(0, 50, 0.01)


def test_the_callers_generators_data_and_network_are_left_alone(plane):
    (x, y), network = plane, nn.Sequential(nn.ReLU(inplace=True), nn.Linear(2, 2))
    before = torch.get_rng_state(), x.clone(), network[1].weight.clone()
    cc.certify(lambda: network, x, y, pretrained=True, **SHORT)
    cc.holdout_bound(network, x, y)
    assert all(map(torch.equal, before, (torch.get_rng_state(), x, network[1].weight)))
    assert network.training


def test_a_repeated_sample_gets_the_certificate_of_its_distinct_examples(plane):
    x, y = plane
    once = cc.certify(line, x, y, **SHORT)
    repeated = cc.certify(line, x.repeat(9, 1), y.repeat(9), **SHORT)
    assert same_weights(once, repeated)
    assert (repeated.bound, repeated.copies) == (once.bound, 2400)


def test_a_repeated_test_set_gets_the_bound_of_its_distinct_examples(plane):
    x, y = plane
    network = line()
    repeated = cc.holdout_bound(network, x.repeat(9, 1), y.repeat(9))
    assert repeated.bound == cc.holdout_bound(network, x, y).bound


def test_copies_that_are_wrong_count_against_the_network():
    scores = torch.cat([torch.rand(100, 2) + torch.tensor([1, 0]), torch.eye(2)[[1] * 50]])
    found = cc.holdout_bound(nn.Identity(), scores, [0] * 150)
    assert found.bound == binomial(50, 150, 0.05)


def test_independent_draws_from_a_small_table_all_count():
    x = torch.randint(2, (1000, 2)).float()
    found = cc.holdout_bound(nn.Identity(), x, x.argmax(1), independent=True)
    assert found.bound == binomial(0, 1000, 0.05)


def frozen(network):
    return network.requires_grad_(False)


class Tempered(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network, self.temperature = network, nn.Parameter(torch.ones(()))

    def forward(self, x):
        return self.network(x) / self.temperature


def shaken(network):
    for weight in network.parameters():
        weight.data += 1e-4 * torch.randn_like(weight)
    return network


@pytest.mark.parametrize(
    "wrap",
    [lambda n: n, shaken, lambda n: Tempered(frozen(n)), lambda n: nn.Sequential(n, line())],
)
def test_a_factory_of_trained_weights_is_refused_unless_it_is_declared(plane, wrap):
    trained = line()

    def factory():
        return wrap(copy.deepcopy(trained))

    with pytest.raises(ValueError, match="pretrained=True"):
        cc.certify(factory, *plane, **SHORT)
    assert cc.certify(factory, *plane, pretrained=True, **SHORT).n == 300


def test_a_frozen_backbone_stays_frozen_and_is_named_among_the_assumptions(plane):
    backbone = frozen(nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout()))
    c = cc.certify(lambda: nn.Sequential(copy.deepcopy(backbone), nn.Linear(8, 2)), *plane, **SHORT)
    torch.testing.assert_close(c.model[0].state_dict(), backbone.state_dict(), rtol=0, atol=0)
    assert "pretrained weights must have been learnt from other data" in repr(c)


def test_float16_is_named_as_the_cause(plane):
    with pytest.raises(ValueError, match="float16 weights"):
        cc.certify(lambda: line().half(), *plane, **SHORT)


def test_certify_leaves_tf32_as_the_caller_set_it(plane, monkeypatch):
    seen = set()

    def noting(logits):
        seen.add(torch.backends.cudnn.allow_tf32)
        return logits

    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    cc.certify(lambda: Changed(noting), *plane, **SHORT)
    assert seen == {False}


def test_runs_in_several_threads_are_those_of_one(digits):
    def run(seed):
        return cc.certify(small_cnn, digits.images[:60], digits.labels[:60], seed=seed, **SHORT)

    with ThreadPoolExecutor(3) as pool:
        threaded = list(pool.map(run, range(3)))
    assert all(same_weights(run(seed), threaded[seed]) for seed in range(3))


def test_a_replay_gives_the_network_and_no_bound(plane):
    x, _ = plane
    noise = torch.randint(2, (len(x),))
    recipe = SHORT | {"picks": 40, "steps": [3, 4, 5]}
    c = cc.certify(line, x, noise, **recipe)
    network = cc.certificates.replay(c, line, x, noise, **recipe)
    assert c.round < 3
    torch.testing.assert_close(network.state_dict(), c.model.state_dict(), rtol=0, atol=0)


def test_the_holdout_bound_is_scipys_and_pays_for_candidates(plane):
    (x, y), network = plane, line()
    errors = int((network(x).argmax(1) != y).sum())
    found = cc.holdout_bound(network, x, y, recipes=5)
    assert found.errors == errors and "5 candidates" in str(found)
    assert found.bound == pytest.approx(stats.beta.isf(0.01, errors + 1, 300 - errors))


FAULTS = [
    ({"network": lambda: Changed(lambda z: z * math.nan)}, "outputs hold NaN"),
    ({"network": lambda: Changed(lambda z: z + torch.rand_like(z))}, "not a fixed function"),
    ({"network": lambda: Changed(lambda z: z - z.mean(0))}, "not a fixed function"),
    ({"network": lambda: Changed(lambda z: (z, z))}, "must give logits"),
    ({"network": lambda: Changed(lambda z: z.sum(0, keepdim=True))}, "a row for each"),
    ({"network": lambda: Changed(lambda z: z[:, :, None].expand(-1, 2, 5))}, "one set of logits"),
    ({"labels": [2] * 300}, "a label is 2.* from 0 to 1"),
    ({"labels": [-1] * 300}, "from 0, but one is -1"),
    ({"labels": [0.5] * 300}, "whole numbers, but one is 0.5"),
    ({"labels": ["cat"] * 300}, "'cat' is a name"),
    ({"labels": [0] * 299}, "one label for each"),
    ({"images": torch.zeros(0, 2), "labels": []}, "empty"),
    ({"images": torch.full((300, 2), math.nan)}, "images hold NaN"),
    ({"delta": 1}, "delta must be"),
    ({"delta": 0}, "delta must be"),
    ({"recipes": 0.5}, "recipes must be"),
]


@pytest.mark.parametrize("given, cause", FAULTS)
def test_a_fault_is_named_by_both(plane, given, cause):
    given = {"network": line, "images": plane[0], "labels": plane[1]} | given
    factory = given.pop("network")
    with pytest.raises(ValueError, match=cause):
        cc.certify(factory, **SHORT | given)
    with pytest.raises(ValueError, match=cause):
        cc.holdout_bound(factory(), **given)


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"factory": line()}, "use holdout_bound"),
        ({"factory": nn.Identity}, "no weights"),
        ({"stop": "first"}, "Unknown stop"),
        ({"rounds": 0}, "rounds must be"),
        ({"picks": 0}, "picks must be"),
        *(({name: 1e12}, "the limit is") for name in ("rounds", "picks", "steps", "batch_size")),
        ({"steps": [1, 2]}, "or 3 of them"),
        ({"lr": 0}, "lr must be"),
        ({"lr": 1e30}, "Try an lr below"),
        ({"augment": cc.transforms.Rotation}, "transform must map"),
    ],
)
def test_a_bad_option_is_named(plane, given, cause):
    with pytest.raises(ValueError, match=cause):
        cc.certify(**{"factory": line, "images": plane[0], "labels": plane[1]} | SHORT | given)


def test_bytes_are_not_rescaled_for_training_alone(digits):
    class Scaling(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1) / 255)

    given = lambda: Scaling(784, 10), (255 * digits.images).byte(), digits.labels
    assert cc.certify(*given, **SHORT).bound < 0.5
    with pytest.raises(ValueError, match="images must be floats"):
        cc.certify(*given, augment=cc.transforms.Elastic(), **SHORT)


def test_a_long_run_says_how_far_it_has_got(plane, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    cc.certify(line, *plane, **SHORT)
    assert re.search("1 of 3 rounds .*4 picked, bound", capsys.readouterr().err)


def test_an_interrupted_run_resumes_even_after_a_shuffle(problem, tmp_path):
    def interrupt(row):
        if row["round"] == 2:
            raise KeyboardInterrupt

    (run, x, y), path, rows = problem, tmp_path / "run.pt", []
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=path, report=interrupt)
    shuffle = torch.randperm(len(y))
    resumed, whole = run(shuffle, checkpoint=path, report=rows.append), run()
    assert rows == whole.history[2:] and resumed.history == whole.history
    assert same_weights(resumed, whole) and same_weights(run(checkpoint=path), whole)
    assert torch.equal(x[shuffle][resumed.missed], x[whole.missed])


@pytest.mark.parametrize(
    "given, name",
    [
        ({"rounds": 4}, "steps"),
        ({"stop": "last"}, "stop"),
        ({"seed": 1}, "seed"),
        ({"labels": [3] * 40}, "sample"),
        ({"factory": lambda: nn.Sequential(nn.Tanh(), small_cnn())}, "factory"),
        ({"augment": jitter}, "augment"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(digits, tmp_path, given, name):
    call = {"factory": small_cnn, "images": digits.images[:40], "labels": digits.labels[:40]}
    call |= SHORT | {"checkpoint": tmp_path / "run.pt"}
    cc.certify(**call)
    before = call["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match=f"another .*{name}"):
        cc.certify(**call | given)
    assert call["checkpoint"].read_bytes() == before


def test_a_damaged_or_newer_checkpoint_is_named(plane, tmp_path):
    path = tmp_path / "run.pt"
    torch.save({"format": 2}, path)
    with pytest.raises(ValueError, match="has format 2"):
        cc.certify(line, *plane, checkpoint=path, **SHORT)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match="damaged"):
        cc.certify(line, *plane, checkpoint=path, **SHORT)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_on_cuda_the_picks_replay_and_the_generator_is_left_alone(digits):
    options, before = SHORT | {"device": "cuda", "stop": "last"}, torch.cuda.get_rng_state()
    c = cc.certify(small_cnn, digits.images, digits.labels, **options)
    assert torch.equal(before, torch.cuda.get_rng_state())
    torch.cuda.manual_seed(1)
    again = cc.certify(small_cnn, digits.images[c.picked], digits.labels[c.picked], **options)
    assert same_weights(c, again)


def test_a_best_round_that_its_state_dict_cannot_restore_is_refused():
    class Tiring(nn.Linear):
        steps = 0

        def forward(self, x):
            self.steps += self.training
            return super().forward(x) if self.steps < 60 else 0 * super().forward(x)

    points = torch.randn(300, 2)
    with pytest.raises(ValueError, match="does not come back from its state_dict"):
        cc.certify(lambda: Tiring(2, 2), points, points[:, 0] > 0, rounds=4, steps=25, lr=0.1)
