import warnings

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import cocolib as cc
from cocolib.cocomplexity import measures, sampling
from cocolib.cocomplexity.pruning import Race, log_tail
from cocolib.cocomplexity.search import whole_pairs
from cocolib.core.seeds import derive, generator
from cocolib.data import transforms
from cocolib.models import MLP

# Uneven probabilities, as a pool in which some one-hot images repeat.
POINTS = torch.tensor([0, 0, 0, 1, 2, 2, 3, 4])
POOL = torch.eye(5)[POINTS].view(-1, 1, 1, 5)
PROBLEM = cc.exact.Problem(
    POINTS.bincount() / 8,
    ["+++++", "-----", "+-+--", "++--+", "-++-+"],
    ["++---", "++++-", "--++-"],
    orbits=[0, 0, 1, 1, 2],
)
LABELS = torch.tensor(PROBLEM.orbits)[POINTS]


def within_orbit(image):
    mates = torch.nonzero(LABELS.eq(PROBLEM.orbits[int(image.argmax())]))
    return POOL[mates[torch.randint(len(mates), ())]]


def estimate(name, space, generators, **options):
    if name == "invariance":
        return cc.invariance(space, POOL, within_orbit, **options)
    if name == "co_complexity":
        return cc.co_complexity(space, generators, POOL, **options)
    if name.endswith("dissociation"):
        return cc.dissociation(space, POOL, LABELS, anchored=name != "dissociation", **options)
    return {"rademacher": cc.rademacher, "correlated": cc.correlated_rademacher}[name](
        space, POOL, **options
    )


@pytest.mark.parametrize(
    "name",
    [
        "rademacher",
        "correlated",
        "co_complexity",
        "invariance",
        "dissociation",
        "anchored_dissociation",
    ],
)
def test_converges_to_the_exact_value_and_covers_it(as_networks, name):
    spaces = as_networks(PROBLEM.classifiers), as_networks(PROBLEM.generators)
    truth = float(getattr(PROBLEM.measures(4), name))
    runs = [
        estimate(name, *spaces, m=4, batches=30, seed=seed, pool_error=False) for seed in range(150)
    ]
    pooled = cc.Estimate.of(np.concatenate([run.draws for run in runs]))
    assert abs(pooled.value - truth) < 3.5 * pooled.stderr < 0.025
    assert 0.88 <= np.mean([run.interval[0] <= truth <= run.interval[1] for run in runs]) < 1


@torch.no_grad()
def test_each_draw_is_that_of_a_plain_loop(digits):
    """The loop shares only the random streams with the library."""
    space, others = (
        cc.Ensemble.random(MLP, 4, seed=seed, balance=False, device="cpu") for seed in (0, 1)
    )
    x, y, m = digits.images[:80], digits.labels[:80], 15

    def sign(network, image):
        return 2 * int(network(image[None]).argmax()) - 1

    def same(network, left, right):
        pairs = zip(left, right, strict=True)
        return np.array([sign(network, a) * sign(network, b) for a, b in pairs])

    def stream():
        rng = generator(0, "batch", 0)
        return rng, (2 * torch.randint(2, (m,), generator=rng) - 1).numpy()

    def check(measure, scores, *arguments, **options):
        found = measure(space, *arguments, m=m, batches=1, **options)
        assert found.value == pytest.approx(max(scores) / m)

    rng, noise = stream()
    a, b = (x[torch.randint(len(x), (m,), generator=rng)] for _ in range(2))
    fs, gs = space.networks, others.networks
    check(cc.rademacher, [noise @ [sign(f, z) for z in a] for f in fs], x)
    check(cc.correlated_rademacher, [noise @ same(f, a, b) / 2 for f in fs], x)
    both = [noise @ (same(f, a, b) * same(g, a, b)) / 2 for f in fs for g in gs]
    check(cc.co_complexity, both, others, x)

    for anchored in (False, True):
        rng, noise = stream()
        first = torch.randint(len(x), (1 if anchored else m,), generator=rng).expand(m)
        places = torch.rand(m, generator=rng, dtype=torch.float64)
        unlike = [x[y != y[i]] for i in first]
        b = [pool[int(u * len(pool))] for pool, u in zip(unlike, places, strict=True)]
        check(
            cc.dissociation, [noise @ same(f, x[first], b) / 2 for f in fs], x, y, anchored=anchored
        )

    a = x[torch.randint(len(x), (m,), generator=generator(derive(0, "batch", 0), "images"))]
    changes = [(same(f, a, a.rot90(1, (2, 3))) < 0).sum() for f in fs]
    check(cc.invariance, changes, x, transforms.Rotation(90))


def test_known_answers_for_invariance(as_networks):
    space, pool = as_networks([[1, -1], [1, 1]]), torch.eye(2).view(2, 1, 1, 2)
    assert cc.invariance(space, pool, lambda x: x.flip(-1), m=9, batches=3).value == 1
    assert cc.invariance(space, pool, lambda x: x, m=9, batches=3).value == 0


@pytest.mark.parametrize("balanced", [False, True])
def test_pruning_saves_work_and_changes_no_batch(digits, balanced):
    found = {}
    for prune in (True, False):
        fit = digits.images if balanced else None
        space = cc.Ensemble.random(
            MLP, 150, balance=False, fit_batch_norm=fit, centre_outputs=False
        )
        r = cc.invariance(
            space, digits.images, transforms.Rotation(), m=400, batches=15, prune=prune
        )
        found[prune] = r.draws.tolist(), space.evaluations
    assert found[True][0] == found[False][0]
    assert found[True][1] < 0.8 * found[False][1]
    assert found[False][1] <= 150 * (400 * 15 + len(digits))  # an untransformed image runs once


def test_the_tail_bound_is_just_above_fishers_p_value():
    for hits, seen, needed, unseen in [(0, 32, 50, 100), (20, 200, 90, 300), (60, 128, 150, 200)]:
        exact = stats.hypergeom.logcdf(hits, seen + unseen, hits + needed, seen)
        bound = log_tail(*np.array([[hits], [seen], [needed]]), unseen).item()
        assert exact - 1e-9 <= bound < exact + 0.1


def test_close_rivals_are_dropped_no_more_often_than_allowed():
    rates, wrong = torch.linspace(0.3, 0.5, 40)[:, None], 0

    def sample(size):
        hits = torch.rand(len(rates), size) < rates
        return lambda networks, part: hits[networks, part].sum(1)

    for _ in range(100):
        race = Race(len(rates), lambda _, size: sample(size), m=200, batches=3, failure=0.05)
        batches = [sample(200) for _ in range(3)]
        wrong += any(race.largest(b) != b(torch.arange(40), slice(None)).max() for b in batches)
    assert wrong <= 5


def test_labels_of_any_kind_give_the_same_dissociation(digits):
    space, seven = cc.Ensemble.random(MLP, 10), (digits.labels == 7).numpy()
    kinds = digits.labels, np.where(seven, "seven", "a three"), 2.0 * seven - 1, seven.tolist()
    assert (
        len({cc.dissociation(space, digits.images, y, m=50, batches=3).value for y in kinds}) == 1
    )


def test_constant_networks_draw_a_warning(as_networks):
    with pytest.warns(UserWarning, match="perfectly invariant"):
        cc.rademacher(as_networks([[1] * 5, [-1] * 5]), POOL, m=10, batches=2)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"m": 0}, "m must be"),
        ({"batches": 2.5}, "batches must be"),
        ({"seed": -1}, "seed must be"),
        ({"labels": [0] * 8}, "all labels are equal"),
        ({"labels": [0, 1]}, "one label for each"),
        ({"images": POOL * torch.nan}, "NaN"),
    ],
)
def test_bad_input_is_named(as_networks, options, cause):
    with pytest.raises(ValueError, match=cause):
        cc.dissociation(
            as_networks(PROBLEM.classifiers), **{"images": POOL, "labels": LABELS} | options
        )


@pytest.mark.parametrize("move", [cc.transforms.Rotation(), lambda x: x * torch.rand_like(x) ** 9])
def test_a_batch_is_held_in_parts_that_change_no_result(digits, monkeypatch, move):
    space, others = (cc.Ensemble.random(MLP, n, seed=n, balance=False) for n in (12, 3))
    x, options, sizes = digits.images, {"m": 150, "batches": 2}, []

    def everything():
        return [
            cc.invariance(space, x, move, **options),
            cc.disagreement_rates(space, x, move, **options).tolist(),
            cc.rademacher(space, x, **options),
            cc.dissociation(space, x, digits.labels, **options),
            cc.co_complexity(space, others, x, **options),
        ]

    whole, evaluate, state = everything(), space.evaluate, torch.get_rng_state()
    monkeypatch.setattr(measures, "_MOST_TERMS", 37)
    monkeypatch.setattr(sampling, "_MOST_PAIRS", 37)
    monkeypatch.setattr(space, "evaluate", lambda n, x: sizes.append(len(x)) or evaluate(n, x))
    assert everything() == whole and max(sizes) == 37
    assert torch.equal(state, torch.get_rng_state())


def random_halves(points):
    """Forty linear networks. On normal points each changes its class under `flip` half the time."""
    weights = torch.randn(40, points.shape[1])
    weights[:, points.shape[1] // 2 :] = 0
    layers = [nn.Linear(points.shape[1], 1, bias=False) for _ in weights]
    for layer, weight in zip(layers, weights, strict=True):
        layer.weight.data = weight[None]
    return cc.Ensemble(layers, device="cpu")


def flip(rows):
    return rows.flip(1)


@pytest.mark.parametrize(
    "measure",
    [
        lambda space, x, **options: cc.invariance(space, x, flip, m=150, batches=4, **options),
        lambda space, x, **options: cc.rademacher(space, x, m=50, batches=100, **options),
    ],
)
def test_on_a_small_pool_the_interval_covers_the_populations_value(measure):
    population = torch.randn(20_000, 40)
    space = random_halves(population)
    truth = np.mean([measure(space, population, seed=seed).value for seed in range(3)])
    pools = population[: 12 * 10].split(10)

    def covered(**options):
        intervals = [measure(space, x, seed=i, **options).interval for i, x in enumerate(pools)]
        return sum(low <= truth <= high for low, high in intervals)

    assert covered() >= 11
    assert covered(pool_error=False) <= 9


def test_no_change_on_n_images_leaves_the_exact_binomial_limit(digits):
    space = cc.Ensemble.random(MLP, 3)
    same = cc.invariance(space, digits.images[::40], lambda x: x, m=500, batches=2)
    assert same.interval == pytest.approx((0, 1 - 0.025 ** (1 / 20)), abs=1e-3)


def test_the_error_over_batches_alone_ignores_the_pools_size(digits):
    space = cc.Ensemble.random(MLP, 3)
    same = cc.invariance(
        space, digits.images[::40], lambda x: x, m=100, batches=2, pool_error=False
    )
    assert same.interval == pytest.approx((0, 0.0188), abs=1e-4)


class TakesBytesLast(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        return self.network(x.permute(0, 3, 1, 2) / 255)


def colour_network(channels=3):
    layer = nn.Conv2d(channels, 2, 6, bias=False)
    layer.weight.data -= layer.weight.data.mean((1, 2, 3), keepdim=True)
    return nn.Sequential(layer, nn.Flatten())


@pytest.mark.parametrize("turn", [transforms.Rotation(90), lambda x: x.rot90(1, (2, 3))])
@pytest.mark.parametrize("form", ["bytes", "last", "bytes last", "for the network"])
def test_a_transform_sees_standard_images_whatever_their_form(turn, form):
    network = colour_network()
    pixels = torch.randint(256, (60, 3, 6, 6), dtype=torch.uint8)
    expected = cc.disagreement_rates(cc.Ensemble([network]), pixels / 255, turn, m=80, batches=2)
    images = pixels / 255 if form == "last" else pixels
    images = images if form == "bytes" else images.permute(0, 2, 3, 1)
    space = cc.Ensemble([TakesBytesLast(network) if form == "for the network" else network])
    assert expected.min() > 0.2
    assert torch.equal(cc.disagreement_rates(space, images, turn, m=80, batches=2), expected)


def test_bands_that_may_be_pixels_need_their_axis_stated():
    network = colour_network(channels=12)
    bands = torch.rand(60, 12, 6, 6)
    options = {"transform": transforms.Rotation(90), "m": 80, "batches": 2}
    expected = cc.invariance(cc.Ensemble([network]), bands, **options)
    space = cc.Ensemble([TakesBytesLast(network)])
    last = 255 * bands.permute(0, 2, 3, 1)
    with pytest.raises(ValueError, match="channel_axis"):
        cc.invariance(space, last, **options)
    assert cc.invariance(space, last, channel_axis=-1, **options) == expected


def test_the_users_transform_gets_three_axes_if_the_network_does():
    shapes = set()

    def backwards(sequence):
        shapes.add(tuple(sequence.shape))
        return sequence.flip(-1)

    space = cc.Ensemble.random(lambda: nn.Conv1d(4, 2, 6), 3)
    cc.invariance(space, torch.randn(30, 4, 6), backwards, m=10, batches=2)
    assert shapes == {(1, 4, 6)}


def test_an_unlabelled_image_is_no_class(as_networks):
    with pytest.raises(ValueError, match="no label"):
        cc.dissociation(as_networks(PROBLEM.classifiers), POOL, [-1, 0, 0, 0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    "call",
    [
        lambda space, x: cc.Ensemble.random(cc.models.MLP, 1e9),
        lambda space, x: cc.rademacher(space, x, m=1e12),
        lambda space, x: cc.invariance(space, x, cc.transforms.Shear(), batches=1e9),
        lambda space, x: cc.Search(cc.models.MLP).invariance(x, cc.transforms.Shear(), m=1e6),
        lambda space, x: cc.training.Protocol(batch_size=1e10),
    ],
)
def test_a_size_past_its_limit_is_refused(digits, call):
    with pytest.raises(ValueError, match="the limit is"):
        call(cc.Ensemble([cc.models.MLP()]), digits.images)


def test_exchangeable_pairs_disagree_at_most_half_the_time():
    """Noise moves 0 above a threshold of 0.2 four times in five: 0.8, against 2 x 0.8 x 0.2."""
    layer = torch.nn.Linear(1, 1)
    layer.weight.data[:], layer.bias.data[:] = 1, -0.2
    space = cc.Ensemble([torch.nn.Sequential(torch.nn.Flatten(), layer)])
    zeros, options = torch.zeros(2000, 1, 1, 1), {"m": 400, "batches": 5}
    for pairs, truth in ("original", 0.8), ("exchangeable", 0.32):
        with warnings.catch_warnings(action="ignore"):  # it is constant on the untouched images
            found = cc.invariance(space, zeros, torch.rand_like, pairs=pairs, **options)
        assert found.value == pytest.approx(truth, abs=0.035)
    with pytest.raises(ValueError, match="Unknown pairs"):
        cc.invariance(space, zeros, torch.rand_like, pairs="both")


@pytest.mark.parametrize("pairs", sampling.PAIRS)
@pytest.mark.parametrize("held", [2**13, 70])
def test_either_kind_of_pair_is_the_one_that_a_search_gets(digits, monkeypatch, pairs, held):
    monkeypatch.setattr(sampling, "_MOST_PAIRS", held)
    space = cc.Ensemble.random(MLP, 30, balance=False)
    turn = transforms.Rotation()
    pool = sampling.TransformedPool(space, digits.images, turn, pairs=pairs, channel_axis=None)
    found = cc.invariance(space, digits.images, turn, m=300, batches=2, pairs=pairs)
    for batch, value in enumerate(found.draws):
        both = whole_pairs(pool, space.convention(digits.images), derive(0, "batch", batch), 300)
        changed = space.signs(both[:, 0]) != space.signs(both[:, 1])
        assert value == changed.sum(1).max().item() / 300


def test_a_long_estimate_shows_its_progress(digits, monkeypatch, capsys):
    monkeypatch.setattr("cocolib.core.progress._QUIET_SECONDS", 0)
    cc.rademacher(cc.Ensemble.random(cc.models.MLP, 3), digits.images, m=20, batches=3)
    assert "2 of 3 batches done" in capsys.readouterr().err
