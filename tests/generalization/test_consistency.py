import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import cocolib as cc
from cocolib.core.seeds import derive
from cocolib.data.transforms import Rotation, Scale, Shear, Translation
from cocolib.generalization.consistency import rate_over_images

IMAGES = cc.load_dataset().images[::40]


def network():
    convolution = nn.Conv2d(1, 3, 5, stride=3)
    return nn.Sequential(
        convolution,
        nn.ReLU(inplace=True),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(192, 7, bias=False),
    )


@pytest.mark.parametrize("layer", [None, "0"])
def test_it_is_the_plain_computation(layer):
    model, turned = network(), IMAGES.rot90(1, (2, 3))
    state = torch.get_rng_state()
    found = cc.consistency(model, IMAGES, Rotation(90), layer=layer)
    assert model.training and torch.equal(state, torch.get_rng_state())
    a, b = (model.eval()(x).argmax(1).numpy() for x in (IMAGES, turned))
    chance = (a[:, None] == b).mean()
    exact = stats.binomtest(int((a != b).sum()), len(a)).proportion_ci()
    assert 0 < found.changed.value == pytest.approx((a != b).mean())
    assert found.changed.interval == pytest.approx(tuple(exact))
    assert found.kappa == pytest.approx(((a == b).mean() - chance) / (1 - chance))
    u, v = ((model[0] if layer else model)(x).flatten(1).detach() for x in (IMAGES, turned))
    u, v = u - u.mean(0), v - u.mean(0)
    cosines = (u * v).sum(1) / u.norm(dim=1) / v.norm(dim=1)
    assert found.similarity == pytest.approx(cosines.mean().item(), abs=1e-4)


def test_each_image_is_seen_once_a_draw():
    model, seen = network(), []
    model.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    found = cc.consistency(model, IMAGES, Rotation(0, 90), draws=3)
    assert 400 <= sum(seen) < 440 and len(found.changed.draws) == 100
    assert set(np.round(3 * found.changed.draws)) == {0, 1, 2, 3}
    assert found == cc.consistency(model, IMAGES, Rotation(0, 90), draws=3)
    assert found != cc.consistency(model, IMAGES, Rotation(0, 90), draws=3, seed=1)


def test_the_interval_covers_at_every_rate():
    """With one draw the count is binomial, so the coverage over all sets of images is a sum."""
    n = 36
    ends = np.array(
        [rate_over_images((torch.arange(n) < k).double()).interval for k in range(n + 1)]
    )
    for rate in (0.0005, 0.005, 0.02, 0.1, 0.5, 0.99):
        inside = (ends[:, 0] <= rate) & (rate <= ends[:, 1])
        assert stats.binom.pmf(np.arange(n + 1), n, rate) @ inside >= 0.95


@pytest.mark.parametrize("fragile, chance, draws", [(0.02, 0.9, 3), (0.6, 0.5, 2)])
def test_the_interval_covers_over_fresh_images(fragile, chance, draws):
    """A mirror changes the class of only the fragile images, in some of the draws."""
    rng, hits = np.random.default_rng(0), 0

    def mirror(image):
        return image.flip(-1) if image.max() > 1 and torch.rand(()) < chance else image

    for seed in range(60):
        images = torch.eye(2).repeat(15, 1) * (1 + torch.tensor(rng.random((30, 1)) < fragile))
        found = cc.consistency(nn.Flatten(), images[:, None], mirror, draws=draws, seed=seed)
        hits += found.changed.interval[0] <= fragile * chance <= found.changed.interval[1]
    assert hits >= 57


def test_a_constant_network_is_not_called_invariant():
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 3))
    model[1].weight.data.zero_()
    with pytest.warns(UserWarning, match="constant here, and not invariant"):
        found = cc.consistency(model, IMAGES, Rotation(30))
    assert found.constant and math.isnan(found.kappa) and math.isnan(found.similarity)
    assert "constant" in repr(found) and "changed" not in repr(found)


def test_other_layouts_and_outputs_give_the_same():
    class Last(nn.Sequential):
        def forward(self, x):
            return SimpleNamespace(logits=super().forward(x.permute(0, 3, 1, 2)))

    model, turn = network(), Rotation(0, 90)
    expected = cc.consistency(model, IMAGES, turn).changed
    assert cc.consistency(model, IMAGES[:, 0].numpy(), turn).changed == expected
    assert cc.consistency(Last(model), IMAGES.permute(0, 2, 3, 1), turn).changed == expected


def test_one_output_is_two_classes():
    images = torch.tensor([1.0, -1, 2, -2]).view(4, 1, 1, 1)
    assert cc.consistency(nn.Flatten(), images, lambda x: x - 1.5).changed.value == 0.25


def test_a_curve_has_a_row_for_each_value_and_its_control():
    model = network()
    curve = cc.consistency_curve(model, IMAGES, Rotation, values=[0, 45, 90], control=True)
    assert curve.value.tolist() == [0, 45, 90] and curve.kappa[0] == 1
    assert curve.changed[1] == cc.consistency(model, IMAGES, Rotation(45)).changed.value
    assert curve.back[2] == 0 < curve.back[1] < curve.changed[1]


@pytest.mark.parametrize(
    "kind, span",
    [(Rotation, (20, 160)), (Scale, (1.3, 2)), (Shear, (30, 45)), (Translation, (3, 5))],
)
def test_there_and_back_undoes_each_draw(kind, span):
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, n) for n in (40, 48)], indexing="ij")
    blob = (-30 * ((x - 0.15) ** 2 + (y - 0.15) ** 2)).exp().expand(8, 1, -1, -1)
    there, back = (kind(*span, back=flag)(blob, seed=0) for flag in (False, True))
    assert 0 < (back - blob).abs().max() < 0.08 and (there - blob).flatten(1).amax(1).min() > 0.2


def test_the_control_serves_invariance_too():
    space, options = cc.Ensemble.random(cc.models.MLP, n=10, seed=0), {"m": 50, "batches": 2}
    there, back = (cc.invariance(space, IMAGES, Rotation(90, back=b), **options) for b in (0, 1))
    assert back.value == 0 < there.value


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"layer": "9"}, "Unknown layer '9'"),
        ({"draws": 0}, "draws must be"),
        ({"images": IMAGES.byte(), "preprocess": abs}, "Give them as floats"),
        ({"images": IMAGES[..., :9]}, "fails on inputs of"),
        ({"transform": Rotation}, "transform must map images"),
        ({"model": nn.Sequential(*[nn.Flatten()] * 2), "layer": "0"}, "must run once"),
    ],
)
def test_a_fault_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        cc.consistency(**{"model": network(), "images": IMAGES, "transform": Rotation(9)} | options)


def test_every_result_turns_into_a_flat_row():
    data = cc.load_dataset().only([0, 1])
    images, labels = data.images[::20], data.labels[::20]

    def make():
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 2, bias=False))

    bound, found = cc.norm_bound(make(), images, labels), cc.consistency(make(), images, Scale(2))
    certificate = cc.certify(make, images, labels, rounds=1, picks=2, steps=1)
    held, measures = cc.holdout_bound(make(), images, labels), cc.diagnose(make(), images, labels)
    exact = cc.exact.Problem(p=[1], classifiers=["+", "-"], generators=["+"]).measures(1)
    rows = list(map(cc.as_row, (bound, found, certificate, held, measures, exact)))
    assert all(json.dumps(row) for row in rows)
    assert not any(isinstance(v, list | tuple | dict) for row in rows for v in row.values())
    assert (rows[0]["sharper_gap"], rows[0]["layer_norms_1"]) == (bound.sharper_gap, bound.rho)
    assert (rows[1]["changed_low"], rows[1]["changed_high"]) == found.changed.interval
    assert (rows[2]["picked_count"], rows[3]["bound"]) == (len(certificate.picked), held.bound)
    assert (rows[4]["parameters"], rows[5]["rademacher"]) == (1568, 1)


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.85, 0.05, 0.05, 0.05]])
@pytest.mark.parametrize("kept", [0.3, 0.9])
def test_the_interval_of_kappa_covers(shares, kept):
    """An image keeps its class with the chance `kept`, or else draws it again: κ is that chance."""
    covered, widths = 0, []
    for _ in range(40):
        first, other = torch.tensor(shares).multinomial(2 * 60, replacement=True).view(2, 60)
        second = torch.where(torch.rand(60) < kept, first, other)
        images = torch.eye(4)[torch.stack([first, second], 1)].view(60, 1, 2, 4)
        top_row = nn.Sequential(nn.ZeroPad2d((0, 0, 0, -1)), nn.Flatten())
        found = cc.consistency(top_row, images, lambda x: x.flip(2))
        covered += found.kappa_low <= kept <= found.kappa_high
        assert found.kappa_low <= found.kappa <= found.kappa_high
        assert found.cosine.interval[1] <= 1
        widths.append(found.kappa_high - found.kappa_low)
    assert covered >= 36 and np.median(widths) < 0.3 / (1 - np.square(shares).sum())


def test_a_fill_that_is_text_is_refused():
    with pytest.raises(ValueError, match="fill must be a finite number"):
        cc.consistency(network(), IMAGES, Rotation(10, fill="border"))


class TakesBytes(nn.Sequential):
    def forward(self, x):
        if x.dtype != torch.uint8:
            raise TypeError("bytes only")
        return super().forward(x / 255)


@pytest.mark.parametrize("wrap", [nn.Sequential, TakesBytes])
def test_bytes_give_what_their_floats_give(wrap):
    model, pixels = network(), (255 * IMAGES).round().byte()
    expected = cc.consistency(model, pixels / 255, Rotation(90))
    assert torch.equal(cc.consistency(wrap(model), pixels, Rotation(90)).after, expected.after)


def test_a_transform_of_bytes_that_returns_floats_is_refused():
    with pytest.raises(ValueError, match="must return that too"):
        cc.consistency(TakesBytes(network()), (255 * IMAGES).byte(), lambda x: x / 255)


@pytest.mark.parametrize(
    "model, inputs",
    [
        (nn.Linear(6, 3), torch.randn(300, 6)),
        (nn.Sequential(nn.Conv1d(5, 3, 6), nn.Flatten()), torch.randn(300, 5, 6)),
        (nn.Sequential(nn.Embedding(9, 2), nn.Flatten()), torch.randint(9, (300, 4))),
    ],
    ids=["table", "sequences", "tokens"],
)
def test_any_input_is_transformed_as_the_network_takes_it(model, inputs):
    found = cc.consistency(model, inputs, lambda x: x.flip(1))
    assert torch.equal(found.after[:, 0], model(inputs.flip(1)).argmax(1))


def test_our_transforms_refuse_a_table():
    with pytest.raises(ValueError, match="transform of your own"):
        cc.consistency(nn.Linear(6, 3), torch.randn(9, 6), Rotation(5))


def test_batches_get_the_draws_of_the_whole_sample():
    model, images, turn = network().eval(), cc.load_dataset().images[::7], Rotation(0, 180)
    expected = model(turn(images, seed=derive(0, "draw", 0))).argmax(1)
    assert torch.equal(cc.consistency(model, images, turn).after[:, 0], expected)


def test_a_layout_with_two_readings_needs_the_callers_word():
    model, bands = nn.Flatten(), torch.rand(20, 6, 6, 13)
    with pytest.raises(ValueError, match="channel_axis"):
        cc.consistency(model, bands, lambda x: x.flip(-1))
    found = cc.consistency(model, bands, lambda x: x.flip(-1), channel_axis=-1)
    assert torch.equal(found.after[:, 0], bands.flip(2).flatten(1).argmax(1))


def test_a_probability_is_class_1_above_a_half():
    rows = torch.tensor([[1.0], [-1], [2], [-2]])
    found = cc.consistency(nn.Sigmoid(), rows, lambda x: x - 1.5)
    assert found.before.tolist() == [1, 0, 1, 0]


def test_the_transform_acts_before_preprocess():
    def standardise(x):
        return (x - 0.5) / 0.25

    def brighter(x):
        return (x + 0.3).clamp(0, 1)

    model = network().eval()
    found = cc.consistency(model, IMAGES, brighter, preprocess=standardise)
    assert torch.equal(found.after[:, 0], model(standardise(brighter(IMAGES))).argmax(1))


@pytest.mark.parametrize("preprocess", [lambda x: x - x.mean(), lambda x: x + torch.rand(())])
def test_a_preprocess_that_is_no_function_of_one_image_is_refused(preprocess):
    with pytest.raises(ValueError, match="each input by itself"):
        cc.consistency(network(), IMAGES, Rotation(5), preprocess=preprocess)
