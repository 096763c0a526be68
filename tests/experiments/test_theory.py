"""What the chapters of theory compute for their figures."""

import pytest

from cocolib.cocomplexity.exact import sums
from cocolib.experiments.theory.shared.sizes import affordable


def test_a_figure_of_exact_values_stops_before_the_first_size_out_of_reach(capsys):
    def square(m):
        sums.afford(10**m, "A square")
        return m * m

    assert affordable(square, range(5)) == {0: 0, 1: 1}
    assert "stops at m = 1" in capsys.readouterr().err


def test_a_figure_of_exact_values_fails_if_no_size_is_within_reach():
    with pytest.raises(sums.TooLarge):
        affordable(lambda m: sums.afford(1e9, "A sum"), range(5))
