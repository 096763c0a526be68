"""Every public function, given the same networks, inputs and labels in their many forms.

A case dresses one plain network in a random choice of forms. Where each form has one reading, every
function must agree with plain PyTorch. Where one has none, every function must name it.
"""

import copy
import math
import random
import types
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import cocolib as cc

N = 24
SHAPE = 3, 6, 6


class Dressed(nn.Module):
    """A network whose outputs go through a `head` and a `wrapping`."""

    def __init__(self, network, head, wrapping, *, through_lambda):
        super().__init__()
        self.network, self.head, self.wrapping = network, head, wrapping
        self.call = (lambda x: self.network(x)) if through_lambda else None
        self.kept = {}

    def forward(self, x):
        self.kept["logits"] = (self.call or self.network)(x)
        return self.wrapping(self.head(self.kept["logits"]))


def gap(logits):
    return logits[:, 1:] - logits[:, :1]


INPUTS = {
    "floats": lambda x: x,
    "float64 array": lambda x: x.double().numpy(),
    "big-endian array": lambda x: x.numpy().astype(">f4"),
    "bytes": lambda x: (255 * x).round().byte(),
    "bytes, channels last": lambda x: (255 * x).round().byte().movedim(1, 3).numpy(),
    "list of tensors": list,
    "nested lists": lambda x: x.tolist(),
    "with gradients": lambda x: x.clone().requires_grad_(),
    "not contiguous": lambda x: x.mT.contiguous().mT,
}
LABELS = {
    "integers": lambda y: y,
    "list": lambda y: y.tolist(),
    "booleans": lambda y: y.bool(),
    "whole floats": lambda y: y.bfloat16(),
    "column": lambda y: y.numpy().astype(np.uint8)[:, None],
    "one-hot": lambda y: torch.eye(2)[y],
    "series": lambda y: pd.Series(y.numpy(), index=range(N, 0, -1)),
}
HEADS = {
    "logits": lambda z: z,
    "log-softmax": lambda z: z.log_softmax(1),
    "softmax": lambda z: z.softmax(1),
    "one logit": gap,
    "sigmoid": lambda z: gap(z).sigmoid(),
    "sigmoid by hand": lambda z: 1 / (1 + (-gap(z)).exp()),
}
WRAPPINGS = {
    "tensor": lambda z: z,
    "dictionary": lambda z: {"logits": z, "loss": None},
    "tuple": lambda z: (z,),
    "attribute": lambda z: types.SimpleNamespace(logits=z),
    "two more axes": lambda z: z[:, :, None, None],
    "squeezed": torch.squeeze,
}


@dataclass
class Case:
    """A plain network with its inputs and labels, and the forms in which a function gets them."""

    seed: int
    inputs: object = INPUTS["floats"]
    labels: object = LABELS["integers"]
    head: object = HEADS["logits"]
    wrapping: object = WRAPPINGS["tensor"]
    through_lambda: bool = False

    def __post_init__(self):
        torch.manual_seed(self.seed)
        self.x = torch.randint(256, (N, *SHAPE)) / 255
        self.y = torch.arange(N) % 2
        self.plain = plain_network().eval()
        while not 4 < self.plain(self.x).argmax(1).sum() < N - 4:
            self.plain = plain_network().eval()
        self.logits = self.plain(self.x).detach()
        self.classes = self.logits.argmax(1)
        self.mirrored = self.plain(mirror(self.x)).argmax(1)
        self.network = self.dress(copy.deepcopy(self.plain)).train()
        self.given_x = self.inputs(self.x)
        self.given_y = self.labels(self.y)

    def dress(self, network):
        return Dressed(network, self.head, self.wrapping, through_lambda=self.through_lambda)

    def factory(self):
        return self.dress(plain_network())


def plain_network():
    layers = nn.Conv2d(3, 4, 3, bias=False), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(64, 2, bias=False))


def mirror(images):
    return images.flip(-1)


def random_case(seed):
    """The forms take turns, in an order that the seed shuffles, so that each is met."""

    def pick(forms):
        names = list(forms)
        random.Random(seed // len(names)).shuffle(names)
        return forms[names[seed % len(names)]]

    forms = map(pick, (INPUTS, LABELS, HEADS, WRAPPINGS))
    return Case(seed, *forms, through_lambda=seed % 4 == 0)


def in_plain_form(function):
    """For a function with no plain twin: it is compared with itself on the plain forms."""
    return function, lambda case: function(Case(case.seed))


def ensemble(case):
    return cc.Ensemble([case.network], device="cpu")


def margins(case):
    return (2 * case.y - 1) * gap(case.logits)[:, 0]


def errors(case):
    return int((case.classes != case.y).sum())


def changed(case):
    return float((case.classes != case.mirrored).double().mean())


def disagreements(case):
    others = torch.rand(10, *SHAPE)
    reference = cc.holdout_bound(always(1), others, [0] * 10)
    return cc.disagreement_bound(case.network, reference, case.given_x).disagreements


def always(label):
    network = nn.Sequential(nn.Conv2d(3, 2, 6), nn.Flatten())
    network[0].weight.data.zero_()
    network[0].bias.data = torch.eye(2)[label]
    return network


def uncounted_errors(case):
    """How many of a certified network's errors are neither picked nor missed, and the reverse."""
    c = cc.certify(case.factory, case.given_x, case.given_y, rounds=1, picks=4, steps=2)
    wrong = (c.model.network(case.x).argmax(1) != case.y).nonzero()[:, 0]
    return len(set(wrong.tolist()) - set(c.picked.tolist()) ^ set(c.missed.tolist()))


FEW = {"m": 16, "batches": 2}
FUNCTIONS = {  # what each finds, and what plain PyTorch does
    "holdout_bound": (lambda c: cc.holdout_bound(c.network, c.given_x, c.given_y).errors, errors),
    "disagreement_bound": (disagreements, lambda c: int((c.classes == 0).sum())),
    "certify": (uncounted_errors, lambda c: 0),
    "consistency": (lambda c: cc.consistency(c.network, c.given_x, mirror).changed.value, changed),
    "consistency_curve": (
        lambda c: cc.consistency_curve(c.network, c.given_x, lambda _: mirror, [0]).changed[0],
        changed,
    ),
    "diagnose": (
        lambda c: cc.diagnose(c.network, c.given_x, c.given_y, only="margin")["margin"],
        lambda c: float(margins(c).quantile(0.1)),
    ),
    "Ensemble": (
        lambda c: ensemble(c).signs(c.given_x)[0].tolist(),
        lambda c: (2 * c.classes - 1).tolist(),
    ),
    "load_dataset": in_plain_form(lambda c: cc.load_dataset((c.given_x, c.given_y)).checksum),
    "progressive_bound": in_plain_form(
        lambda c: cc.progressive_bound(lambda *_: c.network, c.given_x, c.given_y, stages=2).history
    ),
    "rademacher": in_plain_form(lambda c: cc.rademacher(ensemble(c), c.given_x, **FEW).value),
    "correlated_rademacher": in_plain_form(
        lambda c: cc.correlated_rademacher(ensemble(c), c.given_x, **FEW).value
    ),
    "co_complexity": in_plain_form(
        lambda c: cc.co_complexity(ensemble(c), ensemble(c), c.given_x, **FEW).value
    ),
    "invariance": in_plain_form(
        lambda c: cc.invariance(ensemble(c), c.given_x, cc.transforms.Rotation(90), **FEW).value
    ),
    "disagreement_rates": in_plain_form(
        lambda c: cc.disagreement_rates(ensemble(c), c.given_x, mirror, **FEW).tolist()[0]
    ),
    "dissociation": in_plain_form(
        lambda c: cc.dissociation(ensemble(c), c.given_x, c.given_y, **FEW).value
    ),
    "Search": in_plain_form(
        lambda c: (
            cc.Search(c.factory, steps=1, lr=1e-9, tolerance=0)
            .dissociation(c.given_x, c.given_y, m=16, batches=1)
            .value
        )
    ),
}
NORMS = {  # these cover only networks whose last step is a dense layer
    "norm_bound": (
        lambda c: cc.norm_bound(c.network, c.given_x, c.given_y).training_error,
        lambda c: errors(c) / N,
    ),
    "attained_complexity": in_plain_form(
        lambda c: cc.attained_complexity(c.factory, c.given_x, draws=2, steps=2).value
    ),
}
EVERY = FUNCTIONS | NORMS


@pytest.mark.parametrize("name", EVERY)
def test_every_form_with_one_reading_gives_what_plain_pytorch_does(name):
    function, expected = EVERY[name]
    for seed in range(18):
        case = random_case(seed)
        if name in NORMS:
            case = Case(seed, case.inputs, case.labels, wrapping=case.wrapping)
        right = expected(case)
        is_number = isinstance(right, float)
        assert function(case) == (pytest.approx(right, abs=1e-4) if is_number else right), seed


@pytest.mark.parametrize("name", EVERY)
def test_the_network_and_the_inputs_come_back_unchanged(name):
    case = Case(0, through_lambda=True)
    case.network(case.x)  # which keeps an activation with its history
    weights, inputs = copy.deepcopy(case.network.state_dict()), case.x.clone()
    EVERY[name][0](case)
    torch.testing.assert_close(case.network.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(case.given_x, inputs)
    assert all(module.training for module in case.network.modules())


WITH_LABELS = ["holdout_bound", "certify", "progressive_bound", "diagnose", "norm_bound"]
WITH_NETWORKS = [name for name in EVERY if name != "load_dataset"]
UNREADABLE = [
    ({"inputs": lambda x: x * math.nan}, "NaN", EVERY),
    ({"inputs": lambda x: [x[0], *x[1:, :, :5]]}, "one shape", EVERY),
    ({"inputs": lambda x: [f"{index}.png" for index in range(N)]}, "text", WITH_NETWORKS),
    ({"inputs": lambda x: (255 * x).long()}, "int64", EVERY),
    ({"inputs": lambda x: {"pixel_values": x}}, "dict", WITH_NETWORKS),
    ({"labels": lambda y: y.where(y > 0, -100)}, "-100", [*WITH_LABELS, "load_dataset", "Search"]),
    ({"labels": lambda y: y + 1}, "start at 1", WITH_LABELS),
    ({"labels": lambda y: ["cat", "dog"] * (N // 2)}, "is a name", WITH_LABELS),
    ({"labels": lambda y: 0.8 * torch.eye(2)[y] + 0.1}, "one-hot", [*WITH_LABELS, "dissociation"]),
    ({"labels": lambda y: pd.Series(["cat", None] * (N // 2))}, "mix text", ["load_dataset"]),
    ({"labels": lambda y: y[1:]}, "one label for each", [*WITH_LABELS, "load_dataset"]),
    ({"wrapping": lambda z: (z, z)}, "tuple of 2 parts", WITH_NETWORKS),
    ({"wrapping": lambda z: torch.stack([z, z], 1)}, "one set of logits", WITH_NETWORKS),
    ({"head": lambda z: z - z.mean(0)}, "fixed function", [*FUNCTIONS.keys() - {"load_dataset"}]),
]


@pytest.mark.parametrize("forms, cause, names", UNREADABLE, ids=[row[1] for row in UNREADABLE])
def test_a_form_with_no_reading_is_named_by_every_function(forms, cause, names):
    for name in names:
        with pytest.raises(ValueError, match=cause):
            EVERY[name][0](Case(0, **forms))
            pytest.fail(f"{name} took it")


def test_every_function_that_takes_data_is_here():
    without_data = {"as_row", "load_guarantee", "load_sweep", "margins"}
    without_data |= {"load_images", "open_folder"}  # which take only a path
    functions = {name for name in cc.__all__ if isinstance(getattr(cc, name), types.FunctionType)}
    assert functions - without_data <= set(EVERY)
