import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cocolib as cc
from cocolib.models import CNN
from cocolib.models.lenet import LeNet


def hooked():
    network = CNN()
    network[0].register_forward_hook(lambda module, inputs, output: -output)
    return network


def with_layer(index, make):
    network = CNN()
    network[index] = make()
    return network


def own(function):
    """A CNN whose first ReLU is this function."""
    return lambda: with_layer(3, type("Own", (nn.Module,), {"forward": staticmethod(function)}))


def caught(x):
    try:
        return x.tanh()
    except Exception:
        return x


def caught_function(x):
    try:
        return torch.clamp(x, -9, 9)
    except Exception:
        return x


def misreads_channels_last(x):
    return x.as_strided((len(x), 15, 9, 9), (15 * 81, 81, 9, 1))


def through_an_alias(x):
    positive = F.relu(x)
    x.relu_()
    return positive


class OddBias(nn.Linear):
    def __init__(self):
        super().__init__(20, 2)

    def forward(self, x):
        return F.linear(x, self.weight, self.bias[None])


REASONS = [
    (hooked, "has a hook"),
    (lambda: CNN().double(), "float32"),
    (lambda: with_layer(3, nn.Tanh), "uses tanh"),
    (lambda: with_layer(1, lambda: nn.MaxPool2d(4, 3, ceil_mode=True)), "ceil_mode"),
    (lambda: with_layer(4, lambda: nn.Conv2d(15, 30, 3, padding=1, groups=3)), "grouped"),
    (lambda: with_layer(0, lambda: nn.Conv2d(1, 15, 3, padding=1, padding_mode="reflect")), "pad"),
    (own(lambda x: x + x.relu()), "skip connection"),
    (own(lambda x: x * (x > 0)), "looks at the values"),
    (own(lambda x: x * torch.linspace(-1, 1, 9)), "from pixel to pixel"),
    (own(caught), "uses tanh"),
    (own(caught_function), "uses clamp"),
    (own(misreads_channels_last), "uses as_strided"),
    (lambda: with_layer(16, OddBias), "a bias of another shape"),
    (own(through_an_alias), "a signal twice"),
    (own(lambda x: x.relu() if isinstance(x, torch.Tensor) else x), "on a probe"),
    (lambda: with_layer(3, nn.ReLU if torch.rand(1) < 0.5 else nn.Identity), "differ"),
]


@pytest.mark.parametrize("factory, reason", REASONS)
@torch.no_grad()
def test_anything_else_runs_in_a_correct_loop_and_says_why(digits, factory, reason):
    x = digits.images[:40]
    space = cc.Ensemble.random(factory, n=5, fit_batch_norm=x, device="cpu")
    found = space.signs(x)
    assert not space.batched and reason in space.why_not["compiled"] and reason in repr(space)
    for signs, network in zip(found, space.networks, strict=True):
        classes = network(x.to(next(network.parameters()).dtype)).argmax(1)
        assert torch.equal(signs, 2.0 * classes - 1)
    assert found.mean(1).abs().min() < 0.9
    with pytest.raises(ValueError, match=f"'compiled' cannot be used.*{reason}"):
        cc.Ensemble(space.networks, backend="compiled", device="cpu").signs(x)


@pytest.mark.parametrize("backend", ["auto", "compiled", "torch", "loop"])
def test_the_back_end_is_known_beforehand_and_survives_a_copy(digits, backend):
    x = digits.images[:20]
    space = cc.Ensemble.random(CNN, 3, backend=backend, fit_batch_norm=x, device="cpu")
    assert space.backend == backend.replace("auto", "compiled")
    signs = space.signs(x)
    for twin in copy.deepcopy(space), pickle.loads(pickle.dumps(space)):
        assert torch.equal(twin.signs(x), signs) and twin.backend == space.backend


def test_an_unknown_back_end_is_named():
    with pytest.raises(ValueError, match="Unknown backend 'llvm'"):
        cc.Ensemble([CNN()], backend="llvm")


def test_each_size_of_image_gets_its_own_plan():
    def make():
        return nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    space = cc.Ensemble.random(make, 3, device="cpu")
    for side in 5, 9, 5:
        x = 3 * torch.randn(20, 1, side, side)
        expected = torch.stack([2.0 * network(x).argmax(1) - 1 for network in space.networks])
        assert torch.equal(space.signs(x), expected) and space.backend == "compiled"


class Viewer(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.head = nn.Conv2d(1, 3, 5, 4), nn.Linear(3 * 36, 2)

    def forward(self, x):
        return self.head(self.layer(x).tanh().view(len(x), -1))


def test_the_loop_takes_a_view_that_channels_last_would_break(digits):
    space, x = cc.Ensemble.random(Viewer, 2, device="cpu"), digits.images[:20]
    assert torch.equal(space.signs(x)[1], 2.0 * space.networks[1](x).argmax(1) - 1)


@pytest.mark.parametrize("name", ["mlp", "cnn", "se-cnn", "re-cnn"])
def test_compiled_balancing_is_pytorchs_own(digits, name):
    x, make = digits.images[:20], cc.models.ARCHITECTURES[name]
    space = cc.Ensemble.random(make, 10, fit_batch_norm=x, centre_outputs=False, device="cpu")
    plain = cc.Ensemble.random(make, 10, device="cpu").networks[9].train()
    for module in plain:
        module.momentum = 1.0
    plain(x)
    for ours, theirs in zip(space.networks[9].buffers(), plain.buffers(), strict=True):
        if ours.is_floating_point():
            torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("bias", [True, False])
def test_a_network_with_no_batch_norm_is_balanced_by_its_biases(digits, bias):
    def make():
        body = [nn.Conv2d(1, 6, 5, bias=bias), nn.ReLU(), nn.MaxPool2d(4), nn.Flatten()]
        return nn.Sequential(*body, nn.Linear(216, 9, bias), nn.ReLU(), nn.Linear(9, 2, bias))

    x = digits.images[::8]
    plain = cc.Ensemble.random(make, 20)
    fitted = cc.Ensemble.random(make, 20, fit_batch_norm=x, centre_outputs=False)
    assert plain.signs(x).mean(1).abs().median() > 0.5
    assert fitted.signs(x).mean(1).abs().max() < 0.5
    network = fitted.networks[0].cpu()
    assert network[0](x).mean((0, 2, 3)).abs().max() < 1e-5
    assert network(x).mean(0).abs().max() < 1e-5


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.area, self.layer = None, nn.Linear(1, 2)

    def forward(self, x):
        self.area = self.area or x.shape[2] * x.shape[3]
        self.last = x.mean((2, 3)) * (64 / self.area)
        return self.layer(self.last)


def test_a_forecast_leaves_nothing_behind():
    space, x = cc.Ensemble.random(Remembers, 4, device="cpu"), 30 * torch.randn(40, 1, 8, 8)
    assert space.batched and not hasattr(space.networks[1], "last")
    expected = torch.stack([2.0 * n.layer(x.mean((2, 3))).argmax(1) - 1 for n in space.networks])
    assert torch.equal(space.signs(x), expected)


class Noisy(nn.Linear):
    noise = False

    def forward(self, x):
        weight = self.weight + torch.randn(2, 784) if self.noise else self.weight
        return F.linear(x.flatten(1), weight)


def test_a_random_network_between_fixed_ones_is_not_frozen(digits):
    networks = [Noisy(784, 2) for _ in range(3)]
    networks[1].noise = True
    with pytest.raises(ValueError, match="not a fixed function"):
        cc.Ensemble(networks).signs(digits.images[:4])


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16])
def test_the_default_type_does_not_reach_the_kernel(digits, default):
    networks, x = [LeNet(), LeNet()], digits.images[:9]
    expected = torch.stack([2.0 * network(x).argmax(1) - 1 for network in networks])
    torch.set_default_dtype(default)
    try:
        found = (space := cc.Ensemble(networks, device="cpu")).signs(x)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(found, expected) and space.backend == "compiled"


class AsksForATensor(nn.Linear):
    standardises = False

    def forward(self, x):
        if self.standardises and torch.is_tensor(x):
            x = (x - 0.5) / 0.3
        return super().forward(x)


@pytest.mark.parametrize("place", range(4))
def test_a_network_that_treats_the_stand_in_otherwise_is_found_anywhere(place):
    networks = [AsksForATensor(6, 2) for _ in range(4)]
    networks[place].standardises = True
    x = torch.rand(100, 6)
    expected = torch.stack([2.0 * network(x).argmax(1) - 1 for network in networks])
    assert torch.equal(cc.Ensemble(networks).signs(x), expected)
