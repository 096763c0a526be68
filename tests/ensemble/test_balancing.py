import copy

import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.models import CNN, MLP

TURN = cc.transforms.Rotation(0, 180)
SMALL = {"m": 60, "batches": 2}


@pytest.fixture
def images(digits):
    return digits.images[::10]


def pooled(*head):
    body = [nn.Conv2d(1, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*body, nn.Flatten(), *head)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(1, 8, 7, 7)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        tokens = self.patches(x).flatten(2).mT
        return self.head(self.block(tokens).mean(1))


class HeadFirst(nn.Module):
    """The layer that is registered last is not the one that runs last."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 2)
        self.body = pooled()

    def forward(self, x):
        return self.head(self.body(x))


FACTORIES = {
    "cnn": CNN,
    "residual": lambda: nn.Sequential(cc.models.classifiers.resnet(2)[:-1], nn.Linear(36, 2)),
    "pooled": lambda: pooled(nn.Linear(8, 2)),
    "no bias": lambda: pooled(nn.Linear(8, 2, bias=False)),
    "softmax": lambda: pooled(nn.Linear(8, 2), nn.Softmax(1)),
    "tanh": lambda: pooled(nn.Linear(8, 2), nn.Tanh()),
    "transformer": Transformer,
    "head first": HeadFirst,
}


@pytest.mark.parametrize("name", FACTORIES)
@torch.no_grad()
def test_a_balanced_network_gives_each_class_to_half_of_the_images(images, name):
    space = cc.Ensemble.random(FACTORIES[name], 4, device="cpu").balanced_on(images)
    for network in space.networks:
        assert network(images).argmax(1).float().mean() == pytest.approx(0.5, abs=0.05)


def test_a_sigmoid_head_is_balanced_at_one_half(images):
    space = cc.Ensemble.random(lambda: pooled(nn.Linear(8, 1), nn.Sigmoid()), 3, device="cpu")
    for network in space.balanced_on(images).networks:
        assert (network(images) > 0.5).sum() == len(images) / 2


def test_two_of_many_outputs_are_balanced_against_each_other(images):
    space = cc.Ensemble.random(lambda: pooled(nn.Linear(8, 10)), 3, outputs=(7, 3))
    assert not space.balanced_on(images).signs(images).sum(1).any()


def test_fitting_batch_norm_alone_leaves_a_pooled_head_constant(images):
    def lean(**options):
        space = cc.Ensemble.random(FACTORIES["pooled"], 10, fit_batch_norm=images, **options)
        return space.signs(images).mean(1).abs().median()

    assert lean(centre_outputs=False) == 1
    assert lean() == 0


def test_a_measure_balances_random_networks_unless_told_not_to(images):
    def value(**options):
        space = cc.Ensemble.random(FACTORIES["pooled"], 3, **options)
        return cc.invariance(space, images, TURN, **SMALL).value

    assert value(balance=False) < 0.05
    assert value() > 0.2


def test_a_measure_does_not_depend_on_earlier_calls(images):
    expected = cc.invariance(cc.Ensemble.random(CNN, 3), images, TURN, **SMALL)
    space = cc.Ensemble.random(CNN, 3)
    cc.rademacher(space, 1 - images, **SMALL)
    assert cc.invariance(space, images, TURN, **SMALL) == expected


def test_a_measure_leaves_the_drawn_networks_as_they_are(images):
    space = cc.Ensemble.random(MLP, 2)
    before = copy.deepcopy(space.networks[0].state_dict())
    cc.rademacher(space, images, **SMALL)
    torch.testing.assert_close(space.networks[0].state_dict(), before, rtol=0, atol=0)


def test_given_networks_are_not_balanced(images):
    space = cc.Ensemble([CNN()])
    assert space.balanced_on(images) is space


class WeightsInABuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.randn(784, 2))

    def forward(self, x):
        return x.flatten(1) @ self.weight


@pytest.mark.parametrize("make", [CNN, WeightsInABuffer])
def test_a_factory_of_one_trained_network_is_not_balanced(images, make):
    trained = make()
    space = cc.Ensemble.random(lambda: trained, 1)
    assert space.balanced_on(images) is space


def test_a_pretrained_backbone_keeps_its_statistics(images):
    backbone = pooled()
    space = cc.Ensemble.random(lambda: nn.Sequential(backbone, nn.Linear(8, 2)), 3, device="cpu")
    balanced = space.balanced_on(images)
    torch.testing.assert_close(balanced.networks[0][0].state_dict(), backbone.state_dict())
    assert not balanced.signs(images).sum(1).any()


def test_networks_that_cannot_be_balanced_are_refused(images):
    def starts_at_zero():
        network = MLP()
        nn.init.zeros_(network[-1].weight)
        return network

    with pytest.raises(ValueError, match="no network can be balanced"):
        cc.invariance(cc.Ensemble.random(starts_at_zero, 3), images, TURN, **SMALL)
