"""Small changes to the numerics, each of which must make a record stale."""

import functools

import pandas as pd
import pytest
import torch

from cocolib.cocomplexity import bounds
from cocolib.data import transforms
from cocolib.experiments.cocomplexity import generators
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.experiments.normbounds import audit
from cocolib.experiments.normbounds.shared import runs
from cocolib.generalization.normbound import capacity
from cocolib.models import equivariant
from cocolib.workflow.results import canaries, records
from cocolib.workflow.results.parameters import EXPERIMENTS, parameter_class, resolve

TRAINING = [name for name in EXPERIMENTS if issubclass(parameter_class(name), runs.Parameters)]


def goes_stale(experiment):
    """Whether every record of it does."""
    found = filter(None, (records.load(experiment, paper=paper) for paper in (False, True)))
    entry, units = functools.cache(canaries.entry), resolve(experiment, "canary", {}).units()
    return all(
        any(
            any(canaries.differences(old, entry(unit)))
            for old, unit in zip(run.canary, units, strict=True)
        )
        for run in found
    )


def scaled(owner, name, keyword, factor):
    """Change an optimiser's setting, wherever it was made."""

    def mutate(patch):
        step = getattr(owner, name)

        def changed(self):
            kept = self.param_groups[0][keyword]
            self.param_groups[0][keyword] = kept * factor
            step(self)
            self.param_groups[0][keyword] = kept

        patch.setattr(owner, name, changed)

    return mutate


def setting(owner, name, value):
    return lambda patch: patch.setattr(owner, name, value)


@pytest.mark.parametrize("keyword, factor", [("weight_decay", 0.5), ("momentum", 0.9)])
@pytest.mark.parametrize("experiment", TRAINING)
def test_a_training_record_notices_the_optimiser(experiment, keyword, factor, monkeypatch):
    scaled(torch.optim.SGD, "step", keyword, factor)(monkeypatch)
    assert goes_stale(experiment)


@pytest.mark.parametrize("experiment", TRAINING)
def test_a_training_canary_learns(experiment):
    rows = pd.DataFrame(unit["rows"][0] for unit in records.load(experiment).canary)
    assert rows.train_error.min() < 0.35 and rows.test_error.min() < 0.6


def larger_biases(patch):
    reset = torch.nn.Linear.reset_parameters

    def changed(self):
        reset(self)
        self.bias.data *= 1.02

    patch.setattr(torch.nn.Linear, "reset_parameters", changed)


def tighter_confidence(patch):
    confidence = bounds.confidence
    patch.setattr(bounds, "confidence", lambda **size: 0.9 * confidence(**size))


def wider_scales(patch):
    patch.setattr(equivariant, "SCALES", tuple(1.02 * scale for scale in equivariant.SCALES))
    patch.setattr(equivariant, "profile_matrices", equivariant.profile_matrices.__wrapped__)


def stronger_standardising(patch):
    standardise = audit.standardise
    patch.setattr(audit, "standardise", lambda images: 1.01 * standardise(images))


NARROWER_TURNS = setting(transforms.Rotation, "published", (0, 175))
MUTATIONS = [
    ("invariance", NARROWER_TURNS),
    ("invariance", larger_biases),
    ("invariance", wider_scales),
    ("firmness", setting(transforms.Scale, "published", (0.72, 1.2))),
    ("curves", setting(trial, "_BALANCING_IMAGES", 120)),
    ("dissociation", setting(trial, "_BALANCING_IMAGES", 120)),
    ("orderings", NARROWER_TURNS),
    ("readings", NARROWER_TURNS),
    ("speed", larger_biases),
    ("generators", setting(generators, "_TEST_POINTS", 1990)),
    ("audit", stronger_standardising),
    ("tester", setting(capacity, "depth_cost", lambda layers: capacity.KAPPA**layers + 0.02)),
    ("counterexample", scaled(torch.optim.SGD, "step", "weight_decay", 0.9)),
    ("statements", tighter_confidence),
]


COMMON = [
    *(scaled(getattr(torch.optim, name), "step", "lr", 0.9) for name in ("AdamW", "Adam", "SGD")),
    NARROWER_TURNS,
    larger_biases,
]
OTHERS = [name for name in EXPERIMENTS if name not in {"report", *TRAINING, *dict(MUTATIONS)}]


@pytest.mark.parametrize("experiment", OTHERS)
def test_a_record_with_no_mutation_of_its_own_notices_a_common_one(experiment):
    def notices(mutate):
        with pytest.MonkeyPatch.context() as patch:
            mutate(patch)
            return goes_stale(experiment)

    assert records.load(experiment) and any(map(notices, COMMON))


def test_the_canary_of_measures_learns():
    assert records.load("measures").canary[0]["rows"][0]["test_error"] < 0.6


@pytest.mark.parametrize("experiment, mutate", MUTATIONS)
def test_a_record_notices_its_own_numerics(experiment, mutate, monkeypatch):
    mutate(monkeypatch)
    assert goes_stale(experiment)


@pytest.mark.parametrize("experiment", ["invariance", "firmness", "curves", "dissociation"])
def test_few_values_of_a_canary_are_within_its_tolerance_of_zero(experiment):
    canary = records.load(experiment).canary
    lost = [abs(row["value"]) <= u["tolerances"]["value"] for u in canary for row in u["rows"]]
    assert sum(lost) <= 0.12 * len(lost)


def test_each_column_has_its_own_tolerance():
    old = {"tolerances": {"*_error": 0.02}, "rows": [{"test_error": 0.1, "rho": 1e-3}]}
    new = old | {"rows": [{"test_error": 0.11, "rho": 1.1e-3}]}
    assert list(canaries.differences(old, new)) == ["canary.rows[0].rho: 0.001 became 0.0011"]
