"""Theorems H and I, the margin lemma, and the tester, against known answers and plain versions."""

import itertools
import math
import random

import pytest
import torch
import torch.nn.functional as F
from scipy import optimize, stats
from torch import nn

import cocolib as cc
from cocolib.experiments.normbounds.audit_findings import margin_lemma
from cocolib.generalization.normbound import tester
from cocolib.generalization.normbound.capacity import KAPPA, depth_cost
from cocolib.models import plain_convolutions


@pytest.mark.parametrize("n", [1, 3, 8, 50])
def test_the_cost_of_depth_is_the_least_over_p_and_grows_as_a_root(n):
    def cost(p):
        return ((1 + 2 ** (1 / p)) / 2) ** n * stats.norm.expect(lambda z: abs(z) ** p) ** (1 / p)

    least = optimize.minimize_scalar(cost, bounds=(2, 2 + n), method="bounded").fun
    assert depth_cost(n) == pytest.approx(least, rel=1e-3)
    assert depth_cost(n) <= min(KAPPA**n + 1e-12, math.sqrt(2 * math.e * n * math.log(2)))


def test_the_sharper_gap_is_its_formula_and_depends_on_rho_over_gamma_alone():
    c = cc.Capacity(m=100, classes=5, degrees=(4, 4), path_energy=1, total_energy=900)
    expected = 2 * 3 * depth_cost(2) * 30 * 4 / 100 + 3 * math.sqrt(math.log(4 * 17 * 18e3) / 200)
    assert c.gap_sharper(3.9) == c.gap_sharper(400, gamma=100) == pytest.approx(expected)
    assert c.gap_sharper(4.01) > expected and math.isfinite(c.gap_sharper(0))
    with pytest.raises(ValueError, match="gamma must be"):
        c.gap_sharper(1, gamma=0)


def test_the_margin_lemmas_example_is_what_listing_every_flip_and_subset_gives():
    m, total = 4, 0
    for flips in itertools.product((1, -1), repeat=2 * m):
        adds = [1.001 * (a - b) / 2 for a, b in zip(flips[:m], flips[m:], strict=True)]
        subsets = itertools.product((0, 1), repeat=m)
        total += max(abs(sum(itertools.compress(adds, subset))) for subset in subsets)
    assert margin_lemma(m, 1, delta=2) == pytest.approx(total / 4**m / m)


@pytest.mark.parametrize("seed", range(3))
def test_training_to_a_standstill_balances_the_layers_under_the_ceiling(seed):
    torch.manual_seed(seed)
    x, y, decay = 3 * torch.randn(6, 8), torch.eye(2)[torch.arange(6) % 2], 0.03
    first, middle, last = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 2)
    net = nn.Sequential(first, nn.ReLU(), middle, nn.ReLU(), last)
    sgd = torch.optim.SGD(net.parameters(), 0.02, 0.9, weight_decay=decay)
    for _ in range(600):
        sgd.zero_grad()
        F.mse_loss(net(x), y).backward()
        sgd.step()
    w1, b1, w2, b2, w3, b3 = (p.detach().square().sum().item() for p in net.parameters())
    assert [w1 + b1, w2 + b2] == pytest.approx([w2, w3], rel=0.02)
    assert 0.1 < w3 + b3 <= 1 / (2 * 2 * decay)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_tester_finds_the_optimum_of_a_linear_class(outputs):
    x = torch.randn(3, 5)
    flips = torch.tensor([*itertools.product((1.0, -1.0), repeat=3 * outputs)]).view(-1, outputs, 3)
    optima = (flips @ x).norm(dim=(1, 2)) / 3
    found = cc.attained_complexity(lambda: nn.Linear(5, outputs, bias=False), x, draws=30, steps=20)
    assert all((optima - value).abs().min() < 1e-4 for value in found.draws)
    assert found.interval[0] < optima.mean() < found.interval[1]


def test_the_tester_exceeds_the_printed_bound_on_the_papers_architecture(digits):
    x = digits.images[:16]
    found = cc.attained_complexity(plain_convolutions, x, draws=4, steps=10)
    capacity = cc.norm_bound(plain_convolutions(), x, [0] * 16).capacity
    assert 4 * capacity.rademacher_printed(1) < found.interval[0] < capacity.rademacher_sharper(1)


@pytest.mark.parametrize("seed", range(12))
def test_the_tester_never_exceeds_our_bound_on_random_architectures(seed):
    rng, x = random.Random(seed), torch.randn(6, 2, 7, 7) + seed % 2
    shapes = [
        (rng.randint(1, 3), rng.randint(1, 2), rng.randint(0, 1)) for _ in range(rng.randint(0, 2))
    ]
    shapes = [
        (kernel, stride if index == 0 else 1, pad)
        for index, (kernel, stride, pad) in enumerate(shapes)
    ]
    outputs, dense = rng.randint(2, 4), rng.randint(0, 2)

    def make():
        net = nn.Sequential()
        for shape in shapes:
            net.extend([nn.Conv2d(net(x).shape[1], 4, *shape, bias=False), nn.ReLU()])
        net.append(nn.Flatten())
        for _ in range(dense):
            net.extend([nn.Linear(net(x).shape[1], 6, bias=False), nn.ReLU()])
        return net.append(nn.Linear(net(x).shape[1], outputs, bias=False))

    ours = cc.norm_bound(make(), x, [0] * 6).capacity.rademacher_sharper(1)
    found = cc.attained_complexity(make, x, draws=8, steps=15, seed=seed)
    assert 0.15 * ours < found.interval[0] <= ours


@pytest.mark.parametrize(
    "layer, shape",
    [
        (nn.Conv2d(1, 2, 3, 2, 1, bias=False), (1, 5, 5)),
        (nn.Conv1d(1, 2, 3, bias=False), (1, 11)),
        (nn.Linear(5, 3, bias=False), (1, 4, 5)),
    ],
)
def test_the_matrix_norm_is_that_of_the_layer_written_out(layer, shape):
    matrix = layer(torch.eye(math.prod(shape)).view(-1, *shape))
    head = nn.Linear(matrix[0].numel(), 2, bias=False)
    net, expected = (
        nn.Sequential(layer, nn.ReLU(), nn.Flatten(), head),
        matrix.norm() * head.weight.norm(),
    )
    assert tester.matrix_norms(net, torch.rand(1, *shape)) == pytest.approx(expected.item())


def test_a_network_that_changes_its_input_in_place_gains_nothing_by_it():
    class Doubling(nn.Linear):
        def forward(self, x):
            return super().forward(x.mul_(2))

    x = torch.eye(8)
    found = cc.attained_complexity(lambda: Doubling(8, 1, bias=False), x, draws=2)
    assert found.value == pytest.approx(8**-0.5, rel=1e-4) and torch.equal(x, torch.eye(8))


def test_the_tester_divides_by_the_norm_that_it_is_given_and_leaves_the_generators_alone():
    def make():
        return plain_convolutions(depth=1, side=4)

    x, state = torch.rand(5, 1, 4, 4), torch.get_rng_state()
    norms = "kernels", "matrices", lambda model, image: 2 * tester.kernel_norms(model, image)
    a, b, c = (cc.attained_complexity(make, x, norm=n, draws=2, steps=5).value for n in norms)
    assert [b, c] == pytest.approx([a / 3, a / 2]) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "factory, options, cause",
    [
        (lambda: nn.Linear(4, 2), {}, "a bias"),
        (nn.Linear(4, 2, bias=False), {}, "callable that makes"),
        (lambda: nn.Linear(4, 2, bias=False), {"norm": "spectral"}, "Unknown norm"),
        (lambda: nn.Linear(4, 2, bias=False), {"draws": 1}, "draws must be"),
        (lambda: nn.Linear(4, 2, bias=False), {"draws": 1e12}, "the limit is"),
        (lambda: nn.Linear(4, 2, bias=False), {"steps": 1e12}, "the limit is"),
    ],
)
def test_the_tester_names_a_fault(factory, options, cause):
    with pytest.raises(ValueError, match=cause):
        cc.attained_complexity(factory, torch.rand(3, 4), **options)
