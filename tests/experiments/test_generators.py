"""The experiment behind Figure 3 of "Co-complexity"."""

import numpy as np
import pytest
import torch
from scipy import optimize

from cocolib.experiments.cocomplexity.generators import Series, fit_linear


@pytest.mark.parametrize("method", ["logistic", "least-squares"])
@pytest.mark.parametrize("noise", [0, 1])
def test_linear_fits_reach_the_least_loss(method, noise):
    rng = torch.Generator().manual_seed(0)
    x = torch.randn(30, 3, generator=rng).double()
    y = (x[:, 0] + noise * torch.randn(30, generator=rng)).sign()

    def loss(w):
        margins = y.numpy() * (x.numpy() @ w)
        terms = np.logaddexp(0, -margins) if method == "logistic" else (1 - margins) ** 2 / 2
        return terms.sum() + 1e-3 * w @ w / 2

    ours = fit_linear(x[None], y[None], method).numpy().ravel()
    assert loss(ours) <= optimize.minimize(loss, np.zeros(3)).fun + 1e-8


def test_an_unknown_fit_is_refused():
    with pytest.raises(ValueError, match="least-squares"):
        fit_linear(torch.ones(1, 2, 1), torch.ones(1, 2), "least-square")


def smaller_class_shares(balanced):
    series = Series(2, "logistic", balanced, m=10, widths=(2, 32), trials=50, seed=0)
    return [row["minority"] for row in series.run("cpu")]


def test_a_generator_as_drawn_gives_unequal_classes():
    assert max(smaller_class_shares(balanced=False)) < 0.35


def test_the_control_holds_the_classes_at_one_half():
    assert min(smaller_class_shares(balanced=True)) > 0.49
