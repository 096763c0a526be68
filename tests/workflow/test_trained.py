"""Tables made from training runs."""

import numpy as np
import pandas as pd
import pytest

from cocolib.workflow.report import trained

FRACTIONS = np.array([0.1, 0.5, 1])


@pytest.mark.parametrize(
    "share, rho, constants",
    [(0, 7 * 0.2**FRACTIONS, [7, 0.2]), (1, 3 * (1 + 0.4 * FRACTIONS), [3, 0.4])],
)
def test_a_planted_law_is_recovered(share, rho, constants):
    rows = pd.DataFrame({"fraction": FRACTIONS, "rho": rho})
    found = trained.laws(rows.assign(random_labels=share, equal_steps=False))
    assert found.loc[share].tolist() == pytest.approx(constants)


def test_no_law_is_fitted_to_one_fraction():
    rows = pd.DataFrame({"fraction": 1, "rho": [5, 6], "random_labels": 0, "equal_steps": False})
    assert trained.laws(rows).empty
