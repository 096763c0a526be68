import gc

import pytest

import cocolib as cc


@pytest.mark.parametrize("enabled", [True, False])
def test_drawing_and_planning_leave_the_collector_as_it_was(enabled, digits):
    (gc.enable if enabled else gc.disable)()
    try:
        cc.Ensemble.random(cc.models.MLP, n=2).signs(digits.images[:2])
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
