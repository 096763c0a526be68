import copy
import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cocolib as cc
from cocolib.generalization.normbound.capacity import KAPPA, Capacity

X, Y = torch.rand(12, 2, 6, 6, generator=torch.Generator().manual_seed(0)), [0, 1, 2] * 4


class Net(nn.Module):
    """The same layers under any `forward`."""

    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(1)
        self.conv, self.square = nn.Conv2d(2, 4, 3, bias=False), nn.Conv2d(4, 4, 1, bias=False)
        self.head, self.norm, self.run = nn.Linear(64, 3, bias=False), nn.BatchNorm2d(4), forward

    def forward(self, x):
        return self.run(self, x)


def around(middle):
    return Net(lambda s, x: s.head(middle(s, s.conv(x)).flatten(1)))


def bound(model, **options):
    return cc.norm_bound(model, X, Y, device="cpu", **options)


def numbers(b):
    return pytest.approx((b.rho, b.margin_error, b.published_gap, b.repaired_gap), rel=1e-5)


def test_a_case_worked_by_hand():
    model = nn.Sequential(
        nn.Conv2d(1, 1, (1, 2), bias=False), nn.ReLU(), nn.Flatten(), nn.Linear(2, 2, bias=False)
    )
    model[0].weight.data = torch.tensor([[[[3.0, 4.0]]]])
    model[3].weight.data = torch.tensor([[2.0, 0.0], [0.0, 0.0]])
    images = [[[1.0, 0.0, 0.0]], [[0.0, 2.0, 1.0]]]  # outputs (6, 0) and (16, 0)
    b = cc.norm_bound(model, images, [0, 0], gamma=6, delta=0.1)
    assert (b.rho, b.data_term, b.training_error, b.margin_error) == (10, 4, 0, 0.5)
    assert [norm for _, norm in b.layer_norms] == [5, 2] and b.capacity.total_energy == 5 + 5
    last = 3 * math.sqrt(math.log(2 * 12**2 / 0.1) / 4)
    first = 2 * 2**0.5 * 11 / 12 * (1 + math.sqrt(8 * math.log(2))) * math.sqrt(2 * 4)
    assert b.published_gap == pytest.approx(first + last)
    assert b.repaired_gap == pytest.approx(2 * 2 * KAPPA * math.sqrt(10) * 11 / 12 + last)
    assert "does not beat chance (0.5)" in repr(b)


def bound_on_signs(times, **options):
    """The bound of a perfect classifier of -1 and +1, on so many of each."""
    model = nn.Linear(1, 1, bias=False)
    model.weight.data.fill_(2)
    signs = torch.tensor([-1.0, 1.0]).repeat(times)
    return cc.norm_bound(model, signs[:, None], signs > 0, **options)


def test_a_bound_that_beats_chance_says_so():
    assert repr(bound_on_signs(5000, independent=True)).count(", beats chance") == 3


def test_repeating_a_sample_does_not_lower_a_guaranteed_gap():
    once, repeated = bound_on_signs(1), bound_on_signs(5000)
    assert (repeated.repaired_gap, repeated.sharper_gap) == (once.repaired_gap, once.sharper_gap)


@pytest.mark.parametrize(
    "model",
    [
        around(lambda s, h: h.relu_()),
        around(lambda s, h: torch.max(torch.zeros_like(h), h)),
        around(lambda s, h: h[:, [1, 0, 3, 2]].relu()[:, [1, 0, 3, 2]]),
        Net(lambda s, x: s.head(s.conv(x).relu().flatten(1)).log_softmax(1)),
        around(lambda s, h: h.clamp(min=0).to(memory_format=torch.channels_last)),
        around(lambda s, h: torch.maximum(h, torch.zeros_like(h)) + 0),
        around(lambda s, h: F.dropout(F.threshold(h, 0, 0), training=s.training)),
        around(lambda s, h: (s.square(h), h.relu())[1]),  # a layer that the output ignores
        Net(lambda s, x: F.conv2d(x, s.conv.weight * 8).relu().flatten(1) @ s.head.weight.T / 8),
        Net(lambda s, x: (s.head.weight @ s.conv(x).relu().view(len(x), -1).T).T),
        Net(lambda s, x: torch.einsum("nf,cf->nc", s.conv(x).relu().flatten(1), s.head.weight)),
        Net(lambda s, x: F.conv2d(s.conv(x).relu(), s.head.weight.view(3, 4, 4, 4)).squeeze()),
        Net(lambda s, x: s.head((s.conv.weight.flatten(1) @ F.unfold(x, 3)).relu().flatten(1))),
    ],
)
def test_the_same_function_however_it_is_written(model):
    b = bound(model)
    assert (b.rho, b.margin_error, b.published_gap, b.repaired_gap) == numbers(
        bound(around(lambda s, h: h.relu()))
    )


def test_a_layer_that_runs_twice_counts_twice():
    model = around(lambda s, h: s.square(s.square(h.relu()).relu()).relu())
    conv, square, head = (
        layer.weight.norm().item() for layer in (model.conv, model.square, model.head)
    )
    assert bound(model).rho == pytest.approx(conv * square**2 * head)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("normalise", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_effective_weights_are_used_and_the_model_is_unchanged(normalise):
    model = around(lambda s, h: h.relu())
    plain = bound(model).rho
    normalise(model.conv)
    for parameter in model.conv.parameters():
        parameter.data *= 3  # the gain triples the weight, and the direction's length is ignored
    before = copy.deepcopy(model.state_dict())
    assert bound(model).rho == pytest.approx(3 * plain) and model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_rescaling_two_layers_inversely_changes_nothing():
    model = around(lambda s, h: h.relu())
    b = bound(model, gamma=0.01)
    model.conv.weight.data *= 50
    model.head.weight.data /= 50
    assert (b.rho, b.margin_error, b.published_gap, b.repaired_gap) == numbers(
        bound(model, gamma=0.01)
    )


@pytest.mark.parametrize(
    "middle, named",
    [
        (lambda s, h: h.tanh(), "another activation"),
        (lambda s, h: F.gelu(h), "another activation"),
        (lambda s, h: F.leaky_relu(h), "another activation"),
        (lambda s, h: torch.max(torch.tensor(1.0), h), "another activation"),
        (lambda s, h: h.clamp(0, 6), "another activation"),
        (lambda s, h: h.clamp(max=0), "another activation"),
        (lambda s, h: s.norm(h).relu(), r"norm \(BatchNorm2d\): normalisation"),
        (lambda s, h: F.max_pool2d(F.pad(h, [2] * 4), 2), "pooling"),
        (lambda s, h: h.relu() + 0.5, "a bias"),
    ],
)
def test_what_lies_outside_the_theorem_is_named(middle, named):
    with pytest.raises(ValueError, match=named):
        bound(around(middle))
    b = bound(around(middle), strict=False)
    assert len(b.unmet) == 1 and "no guarantee" in repr(b)
    assert "chance" not in repr(b)


def through_a_view(s, h):
    h[:, :2].mul_(100)
    return h


@pytest.mark.parametrize(
    "middle, cause",
    [
        (lambda s, h: h + s.square(h), "skip connection"),
        (lambda s, h: h if h.sum() > 0 else -h, "branches on the image"),
        (lambda s, h: h[:, :1].expand(-1, 4, -1, -1), "copies of one value"),
        (lambda s, h: h[:, :1] - torch.zeros(1, 4, 1, 1), "copies of one value"),
        (lambda s, h: h / max(h.flatten().tolist()), "change with the image"),
        (lambda s, h: h.cumsum(1), "no rule"),
        (through_a_view, "in place"),
    ],
)
def test_a_meaningless_product_is_an_error_either_way(middle, cause):
    with pytest.raises(ValueError, match=cause):
        bound(around(middle), strict=False)


def test_the_published_network_needs_strict_false(digits):
    sample = digits.images[:4], digits.labels[:4]
    with pytest.raises(ValueError, match=r"0 \(Conv2d\): a bias"):
        cc.norm_bound(cc.models.SparseCNN(), *sample)
    b = cc.norm_bound(cc.models.SparseCNN(), *sample, strict=False)
    assert len(b.unmet) == 4 and b.capacity.degrees == (4, 4, 4)
    assert b.rho == pytest.approx((200 / 3) ** 1.5 * (10 / 3) ** 0.5, rel=0.05)
    assert cc.norm_bound(cc.models.SparseCNN(width=3, bias=False), *sample).unmet == ()


@pytest.mark.parametrize("kernel, stride", [(2, 1), (3, 1), (2, 2), (4, 2)])
def test_the_convolutional_form_is_the_general_one_on_its_graph(kernel, stride):
    def graph(side, size, step):
        starts, taps = (
            range(0, side - size + 1, step),
            list(itertools.product(range(size), repeat=2)),
        )
        return [[(y + a) * side + x + b for a, b in taps] for y in starts for x in starts]

    side = (6 - kernel) // stride + 1
    layers = [
        nn.Conv2d(2, 3, kernel, stride, bias=False),
        nn.ReLU(),
        nn.Conv2d(3, 5, 2, bias=False),
    ]
    layers += [nn.ReLU(), nn.Flatten(), nn.Linear(5 * (side - 1) ** 2, 3, bias=False)]
    b = bound(nn.Sequential(*layers))
    general = Capacity.of_graph([graph(6, kernel, stride), graph(side, 2, 1)], X, classes=3)
    assert b.published_gap == pytest.approx(general.gap_printed(b.rho))
    assert b.repaired_gap == pytest.approx(general.gap_repaired(b.rho))


@pytest.mark.parametrize("pixels, kernel", [(3, 2), (4, 1), (40, 2)])
def test_the_repaired_bound_is_above_a_complexity_found_by_search(pixels, kernel):
    """Two images and two outputs: all 16 draws of signs, each with the best of 4000 kernels."""
    x = torch.rand(2, 1, 1, pixels)
    model = nn.Sequential(nn.Conv2d(1, 1, (1, kernel), bias=False), nn.ReLU(), nn.Flatten())
    model.append(nn.Linear(pixels - kernel + 1, 2, bias=False))
    capacity = cc.norm_bound(model, x, [0, 1]).capacity
    kernels = F.normalize(torch.randn(4000, 1, 1, kernel), dim=3)
    features = F.conv2d(x, kernels).relu().flatten(2)
    signs = torch.tensor(list(itertools.product([-1.0, 1.0], repeat=4))).view(-1, 2, 2)
    found = torch.einsum("sir,ikj->skrj", signs, features).flatten(2).norm(dim=2).amax(1).mean() / 2
    assert found < capacity.rademacher_repaired(1) < 2 * found
    assert (found > capacity.rademacher_printed(1)) == (pixels == 40)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"gamma": 0}, "gamma must be"),
        ({"labels": [-100, 1] * 6}, "one is -100"),
        ({"labels": ["ant", "bee"] * 6}, "is a name"),
        ({"delta": 2}, "delta must be"),
        ({"labels": [0, 5] * 6}, "classes from 0 to 2"),
        ({"images": X[:, :1]}, "fails on inputs of"),
        ({"model": nn.Flatten()}, "no convolution or linear"),
        (
            {"model": nn.Sequential(nn.Conv2d(2, 3, 3, bias=False), nn.Flatten())},
            "applied at 16 positions",
        ),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        cc.norm_bound(**{"model": around(lambda s, h: h.relu()), "images": X, "labels": Y} | change)


def test_labels_of_any_kind_give_the_same_margins():
    model = around(lambda s, h: h.relu())
    kinds = Y, torch.eye(3)[Y], [0.0, 1.0, 2.0] * 4, torch.tensor(Y)[:, None]
    assert len({cc.norm_bound(model, X, y, gamma=0.01).margin_error for y in kinds}) == 1


def test_images_reach_the_model_in_their_own_layout():
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(108, 3, bias=False)), torch.randn(40, 6, 6, 3)
    labels = model(x).argmax(1)
    for images, energies in [(x, x.square().sum((0, 3))), (x.flatten(1), x.square().sum(0))]:
        b = cc.norm_bound(model, images, labels)
        assert b.training_error == 0 and b.data_term == pytest.approx(energies.max().item())


def test_inference_mode_changes_nothing():
    model = around(lambda s, h: h.relu())
    with torch.inference_mode():
        b = bound(model)
    assert b == bound(model)


def test_global_pooling_after_the_last_layer_is_listed():
    model = nn.Sequential(nn.Conv2d(2, 3, 3, bias=False), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    assert "pooling" in bound(model, strict=False).unmet[0]


def test_bytes_give_the_bound_of_their_floats():
    model, pixels = around(lambda s, h: h.relu()), (255 * X).byte()
    assert cc.norm_bound(model, pixels, Y) == cc.norm_bound(model, pixels / 255, Y)


def test_the_bound_is_that_of_the_preprocessed_inputs():
    model = around(lambda s, h: h.relu())
    assert bound(model, preprocess=lambda x: 2 * x - 1) == cc.norm_bound(model, 2 * X - 1, Y)


def test_a_pixel_of_many_bands_needs_the_callers_word():
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(175, 3, bias=False)), torch.rand(12, 5, 5, 7)
    with pytest.raises(ValueError, match="channel_axis"):
        cc.norm_bound(model, x, Y)
    expected = x.square().sum((0, 3)).max().item()
    assert cc.norm_bound(model, x, Y, channel_axis=-1).data_term == pytest.approx(expected)


def test_the_channels_of_a_sequence_share_their_position():
    model = nn.Sequential(nn.Conv1d(7, 3, 5, bias=False), nn.Flatten())
    x = torch.rand(12, 7, 5)
    assert cc.norm_bound(model, x, Y).data_term == pytest.approx(
        x.square().sum((0, 1)).max().item()
    )


def test_each_column_of_a_table_is_a_pixel():
    assert Capacity.of_graph([], [[3.0, 4.0], [0.0, 1.0]], classes=2).path_energy == 17
