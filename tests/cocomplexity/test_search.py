import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.core.seeds import derive, generator


def threshold():
    return nn.Sequential(nn.Flatten(), nn.Linear(1, 1))


def test_the_search_finds_the_best_threshold_on_a_line():
    line, options = 0.3 + 0.2 * torch.randn(500, 1, 1, 1), {"m": 100, "batches": 3}

    def shift(x):
        return x + 0.25

    found = cc.Search(threshold, lr=0.1, restarts=2).invariance(line, shift, **options)
    for batch, value in enumerate(found.draws):
        picks = torch.randint(500, (100,), generator=generator(derive(0, "batch", batch), "images"))
        x = line[picks].flatten()
        best = max(((x <= t) & (t < x + 0.25)).sum().item() for t in x) / 100
        assert best - 0.06 <= value <= best


@pytest.mark.parametrize("turn", [lambda x: x.rot90(1, (2, 3)), cc.transforms.Rotation(90)])
def test_no_search_breaks_an_exact_invariance(digits, turn):
    def value(exact):
        search = cc.Search(lambda: cc.models.RotationCNN(exact=exact), steps=25)
        return search.invariance(digits.images, turn, m=16, batches=1).value

    assert value(exact=True) == 0 and value(exact=False) > 0.1


def test_a_margin_within_rounding_is_no_disagreement():
    class Tie(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(()))

        def forward(self, x):
            return self.gain * (1 + 1e-6 * x.flatten(1) * torch.tensor([0.0, 1.0]))

    def value(tolerance):
        search = cc.Search(Tie, steps=2, tolerance=tolerance)
        return search.invariance(torch.ones(4, 1, 1, 1), torch.neg, m=4, batches=1).value

    assert (value(0), value(1e-3)) == (1, 0)


def test_a_network_that_can_memorise_reaches_the_ceiling_of_dissociation(digits):
    state = torch.get_rng_state()
    found = cc.Search(cc.models.MLP, steps=100).dissociation(
        digits.images, digits.labels, m=12, batches=2
    )
    assert found.draws.tolist() == [0.5, 0.5] and torch.equal(state, torch.get_rng_state())


def test_what_a_search_fits_to_exchangeable_pairs_is_lost_on_fresh_ones():
    """A linear map of 40 pixels can split 16 pairs of noise, and new ones only half the time."""
    search = cc.Search(lambda: nn.Sequential(nn.Flatten(), nn.Linear(40, 1)), steps=150, lr=0.05)
    given = torch.zeros(100, 1, 1, 40), torch.randn_like
    options = {"m": 16, "batches": 6, "pairs": "exchangeable"}
    searched, fresh = search.with_fresh_pairs(*given, **options)
    assert searched.value > 0.9 and 0.35 < fresh.value < 0.65
    assert searched == search.invariance(*given, **options)


def test_a_search_reads_a_sigmoid_head_on_rows_of_a_table():
    rows = torch.linspace(0.1, 1, 200)[:, None]
    search = cc.Search(lambda: nn.Sequential(nn.Linear(1, 1), nn.Sigmoid()), steps=100, lr=0.1)
    assert search.invariance(rows, torch.neg, m=40, batches=1).value == 1


def test_the_interval_allows_for_a_memorised_pool():
    """A linear map separates 8 points from their mirror images, and no large sample of them."""
    search = cc.Search(lambda: nn.Linear(30, 1), steps=100, lr=0.05)
    found = search.invariance(torch.randn(8, 30), lambda x: x.flip(1), m=200, batches=2)
    assert found.value == 1
    assert found.interval[0] < 0.5
