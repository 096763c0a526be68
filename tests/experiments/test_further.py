from dataclasses import replace

import pandas as pd
import pytest
import torch

import cocolib as cc
from cocolib.experiments.beyond import ranking_findings
from cocolib.experiments.normbounds import counterexample, unbiased
from cocolib.training import standardise, training_set
from cocolib.workflow.report import trained
from cocolib.workflow.results.parameters import resolve


def units(experiment, **given):
    return resolve(experiment, "smoke", given).units()


def steps(unit):
    p = unit.protocol()
    return p.epochs * (p.epoch_size or p.size) / p.batch_size


def test_a_deformed_set_is_the_real_one_and_then_copies_with_their_labels():
    real, *_, deformed = units("more", fraction=[1, 2.5], random_labels=0, equal_steps=False)
    first, grown = training_set(real.images(), real.protocol(), seed=0), deformed.images()
    assert len(grown) == 100 and torch.equal(grown.images[:40], first.images)
    assert torch.equal(grown.labels, first.labels.repeat(3)[:100])
    assert len(grown.images.flatten(1).unique(dim=0)) == 100
    own, other = (
        (grown.images[40:80] - x).abs().mean() for x in (first.images, first.images.roll(1, 0))
    )
    assert own < 0.8 * other


def test_equal_steps_are_equal():
    assert {steps(u) for u in units("more", fraction=[0.5, 1, 4], equal_steps=True)} == {5}
    assert sorted({steps(u) for u in units("steps", size=128)}) == [4, 16]


def test_the_runs_from_the_whole_set_keep_the_total_decay():
    found = units("more", fraction=1, random_labels=0, equal_steps=False, whole_epochs=2)
    assert [u.size for u in found] == [40, 4000]
    assert len({round(steps(u) * u.protocol().decay, 9) for u in found}) == 1


def test_a_run_with_no_biases_has_the_guarantee_that_norm_bound_gives(monkeypatch):
    unit, kept = units("unbiased")[0], []
    monkeypatch.setattr(unbiased.UnbiasedRun, "measure", lambda _, model: kept.append(model) or {})
    (row,) = unit.run("cpu")
    sample = training_set(unit.images(), unit.protocol(), seed=0)
    b = cc.norm_bound(kept[0], standardise(sample.images), sample.labels, strict=True)
    assert trained.sharper_gap(pd.Series(row)) == pytest.approx(b.sharper_gap)


def test_the_share_of_active_units_on_a_network_that_is_set_by_hand():
    model = cc.models.SparseCNN(width=4)
    for layer, active in zip(model[:6:2], (4, 1, 1), strict=True):
        layer.parametrizations.weight.original0.data.zero_()
        layer.bias.data = torch.tensor([1.0] * active + [-1.0] * (4 - active))
    found = replace(units("inputs")[0], input_noise=0.5).measure(model)
    assert found == {"active_clean": 0.5, "active_noisy": 0.5, "bias": 0}


def test_the_random_fields_are_smooth_independent_and_of_length_one():
    x = counterexample.fields(50, 40, torch.Generator().manual_seed(0))
    assert x.square().sum((1, 2, 3)).mean() == pytest.approx(1, rel=0.05)
    assert (x[..., 1:] * x[..., :-1]).mean() / x.square().mean() == pytest.approx(0.89, abs=0.03)
    assert abs((x[1:] * x[:-1]).sum((1, 2, 3)).mean()) < 0.05


def test_seeds_do_not_narrow_a_resolved_interval_and_close_gaps_do_not_count():
    def found(seeds):
        rows = pd.DataFrame(
            {"random_labels": p, "width": w, "seed": s, "gap": p + w / 1e4, "rho": p - w}
            for p in (0, 1)
            for w in range(5)
            for s in range(seeds)
        ).assign(fraction=1, equal_steps=False, batch_size=32, decay=0)
        return [ranking_findings.resolved(rows, "rho", axis) for axis in ("random_labels", "width")]

    noise, width = found(1)
    assert noise == found(4)[0] and (noise["value"], width["settings"]) == (1, 0)
    assert noise["low"] == pytest.approx(2 * 0.025 ** (1 / 5) - 1)


@pytest.mark.parametrize(
    "experiment, given",
    [("more", {"fraction": 50}), ("inputs", {"input_noise": -1}), ("counterexample", {"sides": 3})],
)
def test_a_bad_parameter_is_named(experiment, given):
    with pytest.raises(ValueError, match=f"{next(iter(given))} must be"):
        units(experiment, **given)
