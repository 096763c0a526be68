import copy
import math

import pytest
import torch
import torchvision
from scipy import stats
from torch import nn
from torch.nn.utils import prune
from torch.nn.utils.fusion import fuse_conv_bn_eval

import cocolib as cc
from cocolib.generalization import diagnosis
from cocolib.generalization.parameters import distance_moved

NORMS = ["log_frobenius_product", "log_spectral_product", "path_norm"]


def norms(model, *shape, **options):
    return cc.diagnose(model, torch.rand(4, *shape), [0, 1, 0, 1], only=NORMS, **options)


def scrambled(model):
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean):
                tensor.data.normal_()
            module.running_var.uniform_(0.5, 2)
    return model.eval()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Conv2d(2, 4, 3, 2, 1), nn.Conv2d(4, 4, 3, padding=1, groups=2)
        self.side, self.head = nn.Conv2d(2, 4, 1, 2), nn.Linear(4, 3)
        self.norm_a, self.norm_b = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
        self.unused = nn.Linear(5, 5)

    def forward(self, x):
        y = self.norm_b(self.b(self.norm_a(self.a(x)).relu_()))
        y += self.side(x)
        return self.head(nn.functional.max_pool2d(y.relu(), 2).mean((2, 3)))


def over_branches(norms, branches):
    """The log product of the norms of `Residual`'s layers."""
    a, b, side, head = norms
    return math.log((a * b + side if branches == "sum" else a * b * side) * head)


@pytest.mark.parametrize("branches", ["sum", "product"])
def test_the_norms_are_the_plain_ones_with_batch_norm_and_a_skip_connection(branches):
    model = scrambled(Residual())
    plain = copy.deepcopy(model)
    plain.a, plain.b = (
        fuse_conv_bn_eval(plain.a, plain.norm_a),
        fuse_conv_bn_eval(plain.b, plain.norm_b),
    )
    plain.norm_a = plain.norm_b = nn.Identity()
    layers = {plain.a: (2, 8, 8), plain.b: (4, 4, 4), plain.side: (2, 8, 8), plain.head: (4,)}
    matrices = [
        torch.autograd.functional.jacobian(layer, torch.zeros(shape)).reshape(-1, math.prod(shape))
        for layer, shape in layers.items()
    ]
    found = norms(model, 2, 8, 8, branches=branches)
    frobenius = over_branches([layer.weight.norm().item() for layer in layers], branches)
    spectral = over_branches([torch.linalg.matrix_norm(m, 2).item() for m in matrices], branches)
    for parameter in plain.parameters():
        parameter.data.square_()
    path = plain(torch.ones(1, 2, 8, 8)).sum().sqrt().item()
    assert found.tolist() == pytest.approx([frobenius, spectral, path], abs=2e-3)


def test_a_resnets_norms_do_not_depend_on_how_its_layers_are_scaled_or_stored():
    model = scrambled(torchvision.models.resnet18(num_classes=2))
    images, cheap = torch.rand(2, 3, 8, 8), ["log_frobenius_product", "path_norm"]
    before = cc.diagnose(model, images, [0, 1], only=cheap)
    model.conv1.weight.data *= 10
    model.bn1.running_mean *= 10
    model.bn1.running_var *= 100
    after = cc.diagnose(model.to(memory_format=torch.channels_last), images, [0, 1], only=cheap)
    assert after.tolist() == pytest.approx(before.tolist(), rel=1e-4)


@pytest.mark.parametrize("between, frobenius", [(nn.ReLU(), math.hypot(6, 4)), (nn.Tanh(), 10)])
def test_a_batch_norm_is_folded_through_relu_and_otherwise_counts_alone(between, frobenius):
    model = nn.Sequential(nn.Linear(2, 2, bias=False), between, nn.BatchNorm1d(2, eps=1e-12))
    model[0].weight.data = torch.tensor([[3.0, 0], [0, 4]])
    model[2].weight.data = torch.tensor([-2.0, 1])
    assert norms(model, 2).log_frobenius_product == pytest.approx(math.log(frobenius))


@pytest.mark.parametrize("side", [12, 100])
def test_the_spectral_norm_of_a_mean_filter_has_its_closed_form(side):
    blur = nn.Conv2d(1, 1, 3, padding=1, bias=False)
    blur.weight.data.fill_(1)
    exact = (1 + 2 * math.cos(math.pi / (side + 1))) ** 2  # the reshaped kernel's is 3
    found = math.exp(norms(nn.Sequential(blur, nn.Flatten()), 1, side, side).log_spectral_product)
    assert 0.995 * exact < found < 1.0001 * exact


def test_the_frobenius_product_is_the_bounds_rho():
    model, data = cc.models.SparseCNN(width=2, bias=False), cc.load_dataset()
    sample = data.images[::400], data.labels[::400]
    (found,) = cc.diagnose(model, *sample, only="log_frobenius_product")
    assert math.exp(found) == pytest.approx(cc.norm_bound(model, *sample).rho)


class Gated(nn.Linear):
    def forward(self, x):
        return super().forward(x) * x


@pytest.mark.parametrize(
    "middle, absent, reason",
    [
        (nn.LayerNorm(4), NORMS, "layer_norm"),
        (nn.PReLU(), NORMS, "prelu"),
        (Gated(4, 4), NORMS, "multiplies two signals"),
        (nn.GELU(), ["path_norm"], "gelu"),
        (nn.ReLU6(), ["path_norm"], "hardtanh"),
    ],
)
def test_a_norm_that_does_not_apply_is_missing_with_its_reason(middle, absent, reason):
    found = norms(nn.Sequential(nn.Linear(4, 4), middle, nn.Linear(4, 2)), 4)
    assert list(found.index[found.isna()]) == list(found.attrs["missing"]) == absent
    assert reason in found.attrs["missing"]["path_norm"]


def test_flatness_and_its_score_have_their_closed_forms():
    """Each image reads its own weight, 2, and is wrong if the noise there is below -2."""
    model, n = nn.Linear(400, 1, bias=False), 400
    model.weight.data.fill_(2)
    found = cc.diagnose(model, torch.eye(n), [1] * n, only=["flatness", "pac_bayes"], draws=10)
    sigma = found.flatness**-0.5
    assert sigma == pytest.approx(2 / stats.norm.isf(0.1), rel=0.06)
    assert found.pac_bayes == pytest.approx(4 * n / (4 * sigma**2) + math.log(n / sigma) + 10)


def test_margin_mixup_and_augmentation_by_hand():
    class Far(nn.Module):
        def forward(self, x):
            return x.flatten(1).abs() - 1

    images, labels = torch.tensor([3.0, -3, 0.5, 0.3]).view(4, 1, 1, 1), [1, 1, 0, 0]
    found = cc.diagnose(Far(), images, labels, transform=lambda x: x + 0.6)
    assert found.margin == pytest.approx(0.5 + 0.3 * 0.2)
    assert (found.parameters, found.mixup, found.augmentation) == (0, 0.5, 0.25)
    assert set(found.attrs["missing"]) == {*NORMS, "distance", "flatness", "pac_bayes"}


def test_distance_takes_a_network_or_its_state_and_nothing_is_changed():
    model, images = Residual(), torch.rand(4, 2, 8, 8)
    initial = copy.deepcopy(model)
    model.head.bias.data[0] += 3
    model.norm_a.weight.data[1] -= 4
    kept, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    for given in (initial, initial.state_dict()):
        assert cc.diagnose(model, images, [0, 1, 2, 0], initial=given).distance == pytest.approx(5)
    torch.testing.assert_close(model.state_dict(), kept, rtol=0, atol=0)
    assert model.training and torch.equal(state, torch.get_rng_state())
    with pytest.raises(ValueError, match="another architecture"):
        cc.diagnose(model, images, [0, 1, 2, 0], initial=nn.Linear(2, 2))


def test_a_constant_network_has_no_flatness_or_rate_of_change():
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 20))
    model[1].bias.data[0] = 9
    missing = cc.diagnose(model, torch.rand(40, 1, 4, 4), list(range(20)) * 2).attrs["missing"]
    assert "near chance" in missing["flatness"] and "one class" in missing["augmentation"]


def test_a_new_measure_is_one_function(monkeypatch):
    monkeypatch.setattr(diagnosis, "MEASURES", dict(diagnosis.MEASURES))

    @diagnosis.measure
    def worst(case):
        return float(case.margins.values.min())

    assert cc.diagnose(nn.Identity(), torch.eye(2), [0, 0]).worst == -1
    with pytest.raises(ValueError, match="Did you mean 'margin'"):
        cc.diagnose(nn.Identity(), torch.eye(2), [0, 0], only=["margins"])


class Beside(nn.Module):
    """Two branches that read the same input."""

    def __init__(self, first, second, join=torch.add):
        super().__init__()
        self.first, self.second, self.join = first, second, join

    def forward(self, x):
        return self.join(self.first(x), self.second(x))


def diagonal(*values):
    layer = nn.Linear(len(values), len(values), bias=False)
    layer.weight.data = torch.tensor(values).diag()
    return layer


@pytest.mark.parametrize(
    "model, expected",
    [
        (Beside(nn.Identity(), diagonal(3.0, 1)), 1 + 3),
        (Beside(diagonal(3.0, 1), nn.Sequential(diagonal(5.0, 5), diagonal(0.0, 0))), 3),
        (Beside(diagonal(3.0, 1), diagonal(4.0, 1), lambda a, b: torch.cat([a, b], 1)), 5),
    ],
    ids=["skip connection", "fresh adapter", "side by side"],
)
def test_the_spectral_product_of_linear_branches_is_the_norm_of_their_map(model, expected):
    assert norms(model, 2).log_spectral_product == pytest.approx(math.log(expected))


def test_a_resnet_whose_branches_start_at_zero_has_the_norm_of_its_shortcuts():
    model = torchvision.models.resnet18(num_classes=2, zero_init_residual=True).eval()
    shortcuts = [stage[0].downsample[0] for stage in (model.layer2, model.layer3, model.layer4)]
    expected = sum(layer.weight.norm().log() for layer in (model.conv1, *shortcuts, model.fc))
    (found,) = cc.diagnose(model, torch.rand(2, 3, 8, 8), [0, 1], only="log_frobenius_product")
    assert found == pytest.approx(expected.item(), abs=1e-3)


def test_a_product_of_zero_is_missing_and_names_its_layer():
    found = norms(nn.Sequential(nn.Linear(2, 2), diagonal(0.0, 0)), 2)
    assert "1 (Linear) are all 0" in found.attrs["missing"]["log_frobenius_product"]


class InAList(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.others = nn.Linear(4, 4), [nn.Linear(4, 2)]

    def forward(self, x):
        return self.others[0](self.first(x))


class InBytes(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.register_buffer("codes", torch.randint(-9, 9, (2, 4), dtype=torch.int8))

    def forward(self, x):
        return super().forward(x) @ self.codes.float().T


def quantised():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    return torch.ao.quantization.quantize_dynamic(model, {"1"}, torch.float16)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "make, reason", [(InAList, "not among its"), (InBytes, "packed"), (quantised, "packed")]
)
def test_weights_that_cannot_be_seen_leave_only_the_measures_of_the_outputs(make, reason):
    found = cc.diagnose(make(), torch.randn(8, 4), [0, 1] * 4, initial=make())
    assert list(found.dropna().index) == ["margin", "mixup"]
    assert reason in found.attrs["missing"]["parameters"]


def test_an_initial_state_that_was_not_copied_gives_no_distance():
    model = nn.Linear(2, 2)
    found = cc.diagnose(model, torch.eye(2), [0, 1], initial=model.state_dict(), only="distance")
    assert "deepcopy" in found.attrs["missing"]["distance"]


@pytest.mark.parametrize(
    "wrap, expected",
    [
        (nn.DataParallel, 2),
        (lambda layer: nn.ModuleDict({"_orig_mod": layer}), 2),  # as torch.compile names it
        (lambda layer: prune.custom_from_mask(layer, "weight", torch.eye(2)), math.sqrt(2)),
    ],
)
def test_distance_follows_parameters_that_a_wrapper_has_renamed(wrap, expected):
    initial = diagonal(1.0, 1)
    model = copy.deepcopy(initial)
    model.weight.data += 1
    assert distance_moved(wrap(model), initial.state_dict()) == pytest.approx(expected)


@pytest.mark.parametrize("head", [nn.Softmax(1), nn.Sigmoid()])
def test_probabilities_give_the_margins_of_their_logits(head):
    found = cc.diagnose(head, 3 * torch.eye(2), [0, 1], only="margin")
    assert found.margin == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("head, size", [(nn.Softmax(1), 200), (nn.Sigmoid(), 20)])
def test_saturated_probabilities_give_no_margin(head, size):
    found = cc.diagnose(head, size * torch.eye(2), [0, 1], only="margin")
    assert "rounded to 0 or 1" in found.attrs["missing"]["margin"]


def test_a_few_saturated_probabilities_leave_the_tenth_percentile_alone():
    logits = torch.tensor([1.0] * 10 + [50])[:, None]
    found = cc.diagnose(nn.Sigmoid(), logits, [1] * 11, only="margin")
    assert found.margin == pytest.approx(1, abs=1e-5)


def test_tokens_have_a_margin_but_no_midpoints():
    found = cc.diagnose(nn.Embedding(3, 2), torch.randint(3, (8, 1)), [0, 1] * 4)
    assert math.isfinite(found.margin)
    assert "no midpoints" in found.attrs["missing"]["mixup"]


@pytest.mark.parametrize(
    "model, shape, reason",
    [
        (nn.Sequential(nn.Conv1d(5, 2, 6)), (5, 6), "needs a `transform`"),
        (nn.Flatten(), (6, 6, 13), "channel_axis"),
    ],
)
def test_inputs_are_not_turned_on_a_guess(model, shape, reason):
    found = cc.diagnose(model, torch.randn(8, *shape), [0, 1] * 4, only="augmentation")
    assert reason in found.attrs["missing"]["augmentation"]


def test_grey_bytes_without_a_channel_axis_give_the_same_row():
    pixels, labels = torch.randint(256, (40, 1, 6, 6), dtype=torch.uint8), [0, 1] * 20
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 2))
    model[1].bias.data = -model[1].weight.data.sum(1) / 2  # so that it uses both classes
    expected = cc.diagnose(model, pixels / 255, labels)
    assert cc.diagnose(model, pixels[:, 0], labels).equals(expected)


def test_the_weights_measures_see_the_preprocessed_inputs():
    def shrink(x):
        return nn.functional.avg_pool2d(x, 2) - 0.5

    model, images, labels = Residual(), torch.rand(8, 2, 16, 16), [0, 1] * 4
    only = [*NORMS, "margin", "mixup"]
    found = cc.diagnose(model, images, labels, only=only, preprocess=shrink)
    assert found.equals(cc.diagnose(model, shrink(images), labels, only=only))


def test_a_network_in_16_bits_has_the_flatness_of_its_weights_in_32():
    model, rows = nn.Linear(4, 3).bfloat16(), torch.randn(200, 4).bfloat16()
    labels = model(rows).argmax(1)
    found = cc.diagnose(model, rows, labels, only="flatness")
    expected = cc.diagnose(model.float(), rows.float(), labels, only="flatness")
    assert found.flatness == pytest.approx(expected.flatness, rel=0.2)
