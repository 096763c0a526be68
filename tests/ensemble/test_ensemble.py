import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.core.devices import resolve_device
from cocolib.models import ARCHITECTURES, CNN, MLP

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an Apple GPU")


def linear(outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, outputs))


@pytest.fixture(scope="session")
def lazy():
    """A second device with no GPU: like CUDA, it refuses tensors from elsewhere."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    return torch.device("lazy")


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_fast_path_gives_the_signs_of_the_loop(digits, name):
    x = digits.images[:114]
    fast, loop = (
        cc.Ensemble.random(ARCHITECTURES[name], 5, fit_batch_norm=x, fast=flag, device="cpu")
        for flag in (True, False)
    )
    assert fast.batched and not loop.batched
    assert loop.signs(x).mean().abs() < 0.9
    assert (fast.signs(x) != loop.signs(x)).sum() <= 1  # a near-tie may round either way


def test_many_networks_and_images_fill_every_tile():
    space, x = cc.Ensemble.random(lambda: linear(1), 70, device="cpu"), torch.randn(1100, 1, 28, 28)
    outputs = torch.stack([network(x)[:, 0] for network in space.networks])
    clear = outputs.abs() > 1e-4
    assert torch.equal(space.signs(x)[clear], outputs.sign()[clear])


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("name", ["mlp", "cnn", "se-cnn", "re-cnn"])
def test_no_tensor_is_left_on_the_wrong_device(digits, lazy, name, fast):
    x = digits.images[:8]
    networks = cc.Ensemble.random(ARCHITECTURES[name], 2, fit_batch_norm=x, device="cpu").networks
    signs = cc.Ensemble(networks, device=lazy, fast=fast).signs(x)
    assert torch.equal(signs, cc.Ensemble(networks, device="cpu").signs(x))


@pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_gpu_gives_the_estimate_of_the_cpu(digits, name, device):
    def estimate(device):
        options = {"fit_batch_norm": digits.images[:100], "device": device}
        space = cc.Ensemble.random(ARCHITECTURES[name], 20, **options)
        return cc.invariance(space, digits.images, cc.transforms.Rotation(), m=200, batches=4).value

    assert estimate(device) == pytest.approx(estimate("cpu"), abs=0.02)


@pytest.mark.parametrize("name, cause", [("cuda:99", "CUDA devices"), ("tpu", "Unknown device")])
def test_a_missing_device_is_named(name, cause):
    with pytest.raises(ValueError, match=cause):
        resolve_device(name)


def test_a_network_depends_only_on_the_seed_and_its_index():
    state = torch.get_rng_state()
    few, many, other = (cc.Ensemble.random(MLP, n, seed=s) for n, s in [(2, 0), (5, 0), (2, 1)])
    assert torch.equal(few.networks[1][1].weight, many.networks[1][1].weight)
    assert not torch.equal(few.networks[1][1].weight, other.networks[1][1].weight)
    assert torch.equal(state, torch.get_rng_state())


def test_the_users_network_comes_back_unchanged_and_acts_as_a_fixed_function(digits):
    network = nn.Sequential(*CNN()[:-1], nn.Dropout(), nn.Linear(20, 2)).train()
    before, x = copy.deepcopy(network.state_dict()), digits.images[:40]
    space = cc.Ensemble([network], fit_batch_norm=x, fast=False)
    assert torch.equal(space.signs(x)[:, :7], space.signs(x[:7]))
    assert all(module.training for module in network.modules())
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_old_weight_norm_works():
    network, x = linear(1), torch.randn(20, 1, 28, 28)
    nn.utils.weight_norm(network[1])
    assert torch.equal(cc.Ensemble([network]).signs(x)[0], network(x)[:, 0].sign())


def test_two_of_many_outputs_can_be_chosen():
    network, x = linear(10), torch.randn(20, 1, 28, 28)
    expected = (network(x)[:, 7] - network(x)[:, 3]).sign()
    assert torch.equal(cc.Ensemble([network], outputs=(3, 7)).signs(x)[0], expected)


def test_images_in_any_usual_form_give_the_same_signs(digits):
    space, x = cc.Ensemble.random(MLP, 5), digits.images[:40]
    pixels = (x * 255).round().byte()
    for form in (pixels, pixels[:, 0].numpy(), x.permute(0, 2, 3, 1), x.double(), x.tolist()):
        assert torch.equal(space.signs(form), space.signs(x))


class AlwaysRandom(nn.Module):
    def forward(self, x):
        return torch.randn(len(x), 2)


def broken():
    network = linear(2)
    network[1].bias.data[0] = torch.nan
    return network


@pytest.mark.parametrize(
    "factory, cause",
    [
        (broken, "NaN"),
        (lambda: linear(10), "10 outputs"),
        (AlwaysRandom, "not a fixed function"),
        (lambda: nn.Linear(5, 2), "fails on inputs of"),
        (lambda: "cnn", "must be an nn.Module"),
        (MLP(), "callable that makes a network"),
    ],
)
def test_a_network_with_no_sign_is_an_error(digits, factory, cause):
    with pytest.raises(ValueError, match=cause):
        cc.Ensemble.random(factory, 1).signs(digits.images[:4])


def test_identical_networks_draw_a_warning():
    network = MLP()
    with pytest.warns(UserWarning, match="same weights"):
        cc.Ensemble.random(lambda: network, 3)


def test_a_factory_that_sets_a_seed_is_refused():
    def make():
        torch.manual_seed(1)
        return MLP()

    with pytest.raises(ValueError, match="sets a seed"):
        cc.Ensemble.random(make, 3)


def test_networks_that_a_factory_keeps_are_not_changed(digits):
    kept = []

    def make():
        kept.append(MLP())
        return kept[-1]

    cc.Ensemble.random(make, 2, fit_batch_norm=digits.images[:20])
    assert not any(network[2].running_mean.any() for network in kept)


class Wrapped(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.layer = nn.Linear(5, 2)
        self.wrap = wrap

    def forward(self, x):
        return self.wrap(self.layer(x))


@pytest.mark.parametrize("wrap", [lambda y: (y,), lambda y: {"logits": y}, lambda y: y.softmax(1)])
def test_wrapped_outputs_on_rows_of_a_table_are_compiled(wrap):
    network = Wrapped(wrap)
    rows = torch.randn(50, 5)
    space = cc.Ensemble([network], device="cpu")
    assert torch.equal(space.signs(rows)[0], 2.0 * network.layer(rows).argmax(1) - 1)
    assert space.backend == "compiled"


def test_each_network_is_read_by_its_own_head():
    layer = nn.Linear(5, 1)
    rows = torch.randn(50, 5)
    signs = cc.Ensemble([layer, nn.Sequential(layer, nn.Sigmoid())]).signs(rows)
    assert torch.equal(signs, layer(rows).sign().T.expand(2, -1))


@pytest.mark.parametrize(
    "make, inputs, backend",
    [
        (lambda: [nn.Conv1d(4, 2, 6)], torch.randn(30, 4, 6), "loop"),
        (
            lambda: [nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(24, 2)],
            torch.randn(30, 4, 6),
            "torch",
        ),
        (lambda: [nn.Conv2d(12, 2, (6, 3))], torch.randn(30, 12, 6, 3), "compiled"),
        (lambda: [nn.Flatten(), nn.Linear(108, 2)], torch.randn(30, 6, 6, 3), "compiled"),
        (lambda: [nn.EmbeddingBag(9, 2)], torch.arange(90).view(30, 3) % 7, "loop"),
    ],
)
def test_a_network_gets_its_inputs_as_they_are_given(make, inputs, backend):
    network = nn.Sequential(*make(), nn.Flatten()).eval()
    signs = cc.Ensemble([network], backend=backend, device="cpu").signs(inputs)
    assert torch.equal(signs[0], 2.0 * network(inputs).argmax(1) - 1)


def test_the_loop_leaves_the_weights_in_place_while_it_runs():
    strides = set()

    class Watched(nn.Conv2d):
        def forward(self, x):
            strides.add(self.weight.stride())
            return super().forward(x)

    network = nn.Sequential(Watched(3, 2, 4), nn.Flatten())
    cc.Ensemble([network], backend="loop", device="cpu").signs(torch.rand(40, 3, 4, 4))
    assert strides == {network[0].weight.stride()}


@pytest.mark.parametrize("backend", ["auto", "loop"])
def test_threads_that_share_an_ensemble_get_the_results_of_one(digits, backend):
    def noisy(image):
        return image + torch.randn_like(image)

    def measure(space, seed):
        return cc.invariance(space, digits.images[seed::10], noisy, m=20, batches=2, seed=seed)

    def fresh():
        return cc.Ensemble.random(MLP, 4, backend=backend)

    expected = [measure(fresh(), seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(measure, [fresh()] * 4, range(4))) == expected
