"""Small changes to the numerics, each of which must make a record stale."""

import dataclasses

import pandas as pd
import pytest
import torch

from cocolib.cocomplexity import bounds
from cocolib.data import transforms
from cocolib.ensemble.backends.compiled import Program
from cocolib.experiments.cocomplexity import generators
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.experiments.normbounds import audit
from cocolib.experiments.normbounds.shared import runs
from cocolib.generalization.normbound import capacity
from cocolib.models import equivariant
from cocolib.training import sparse_forward
from cocolib.workflow.results import records
from cocolib.workflow.results.canaries import Canaries, units_of
from cocolib.workflow.results.comparison import Tolerance
from cocolib.workflow.results.parameters import EXPERIMENTS, parameter_class

TRAINING = [name for name in EXPERIMENTS if issubclass(parameter_class(name), runs.Parameters)]


def records_of(*experiments):
    """Their records, by the names of their files."""
    found = {
        records.path_of(name, paper=paper).stem: records.load(name, paper=paper)
        for name in experiments
        for paper in (False, True)
    }
    return {name: run for name, run in found.items() if run}


TRAINED = records_of(*TRAINING)
TRAINED_ON_A_GPU = {name: run for name, run in TRAINED.items() if "cuda" in run.units[0]["device"]}
PUBLISHED_SIZE = {name: run for name, run in TRAINED.items() if name.endswith("-paper")}


def still_fresh(named_records):
    """The names of the records that do not notice the code as it is patched."""
    assert named_records
    canaries = Canaries()
    return [name for name, run in named_records.items() if canaries.why_stale(run) is None]


@pytest.fixture
def first_epochs_first(monkeypatch):
    """Save time. A canary whose first epoch differs is stale, without the other fifteen."""
    routes = runs.TrainingRun.routes

    def with_short_ones_first(unit, recorded):
        whole = routes(unit, recorded)
        return [dataclasses.replace(route, first_epoch_only=True) for route in whole] + whole

    monkeypatch.setattr(runs.TrainingRun, "routes", with_short_ones_first)


def scaled(optimiser, keyword, factor):
    """A mutation that multiplies a setting of every optimiser of this class."""

    def mutate(patch):
        step = optimiser.step

        def changed(self):
            kept = self.param_groups[0][keyword]
            self.param_groups[0][keyword] = kept * factor
            step(self)
            self.param_groups[0][keyword] = kept

        patch.setattr(optimiser, "step", changed)

    return mutate


def setting(owner, name, value):
    """A mutation that replaces an attribute."""
    return lambda patch: patch.setattr(owner, name, value)


@pytest.mark.parametrize("keyword, factor", [("weight_decay", 0.5), ("momentum", 0.9)])
def test_the_training_records_notice_the_optimiser(
    keyword, factor, monkeypatch, first_epochs_first
):
    scaled(torch.optim.SGD, keyword, factor)(monkeypatch)
    assert still_fresh(TRAINED) == []


def test_every_record_of_the_published_size_was_trained_on_a_gpu():
    assert {"noise-paper", "tight-paper"} <= PUBLISHED_SIZE.keys() <= TRAINED_ON_A_GPU.keys()


@pytest.mark.parametrize("name", TRAINED_ON_A_GPU)
def test_a_record_from_a_gpu_cannot_pass_while_the_sparse_pass_raises(name, monkeypatch):
    def broken(*_):
        raise RuntimeError("the sparse pass is broken")

    monkeypatch.setattr(sparse_forward, "outputs", broken)
    with pytest.raises(RuntimeError, match="the sparse pass is broken"):
        Canaries().why_stale(TRAINED_ON_A_GPU[name])


def larger_products(dtype, factor):
    """Make each layer of the sparse pass too large, when it multiplies in this type."""
    affine = sparse_forward._affine

    def changed(x, matrix, shift):
        return affine(x, factor * matrix if x.dtype == dtype else matrix, shift)

    return setting(sparse_forward, "_affine", changed)


def test_the_records_from_a_gpu_notice_a_small_error_in_the_sparse_pass(
    monkeypatch, first_epochs_first
):
    larger_products(torch.float32, 1.01)(monkeypatch)
    assert still_fresh(TRAINED_ON_A_GPU) == []


def test_the_records_of_the_published_size_notice_a_large_error_in_float16(
    monkeypatch, first_epochs_first
):
    """One epoch does not show a small error. The tests of `sparse_forward` itself do."""
    larger_products(torch.float16, 1.5)(monkeypatch)
    assert still_fresh(PUBLISHED_SIZE) == []


@pytest.mark.parametrize("width, sparse", [(16, False), (17, True)])
def test_on_a_cpu_only_a_wide_record_needs_the_sparse_pass(width, sparse):
    (unit,) = units_of("tight")
    (route,) = unit.routes({"device": "cpu: any", "unit": {"width": width, "half": True}})
    assert bool(route.unit.as_on_gpu) == sparse


@pytest.mark.parametrize("experiment", TRAINING)
def test_a_training_canary_learns(experiment):
    rows = pd.DataFrame(unit["rows"][0] for unit in records.load(experiment).canary)
    assert rows.train_error.min() < 0.35
    assert rows.test_error.min() < 0.6


def larger_biases(patch):
    reset = torch.nn.Linear.reset_parameters

    def changed(self):
        reset(self)
        if self.bias is not None:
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


def compiled_outputs_out_of_order(patch):
    """A fault that the back end's own probe, of four inputs, is too small to show."""
    outputs = Program.outputs

    def changed(self, inputs, *others):
        return outputs(self, inputs.roll(1, 0) if len(inputs) > 4 else inputs, *others)

    patch.setattr(Program, "outputs", changed)


NARROWER_TURNS = setting(transforms.Rotation, "published", (0, 175))
MUTATIONS = [
    ("invariance", NARROWER_TURNS),
    ("invariance", larger_biases),
    ("invariance", wider_scales),
    ("firmness", setting(transforms.Scale, "published", (0.72, 1.2))),
    ("curves", setting(trial, "_BALANCING_IMAGES", 120)),
    ("dissociation", setting(trial, "_BALANCING_IMAGES", 120)),
    ("dissociation", compiled_outputs_out_of_order),
    ("orderings", NARROWER_TURNS),
    ("readings", NARROWER_TURNS),
    ("speed", larger_biases),
    ("generators", setting(generators, "_TEST_POINTS", 1990)),
    ("audit", stronger_standardising),
    ("tester", setting(capacity, "depth_cost", lambda layers: capacity.KAPPA**layers + 0.02)),
    ("counterexample", scaled(torch.optim.SGD, "weight_decay", 0.9)),
    ("statements", tighter_confidence),
]


COMMON = [
    *(scaled(getattr(torch.optim, name), "lr", 0.9) for name in ("AdamW", "Adam", "SGD")),
    NARROWER_TURNS,
    larger_biases,
]
OTHERS = [name for name in EXPERIMENTS if name not in {"report", *TRAINING, *dict(MUTATIONS)}]


@pytest.mark.parametrize("experiment", OTHERS)
def test_a_record_with_no_mutation_of_its_own_notices_the_common_ones(experiment, monkeypatch):
    for mutate in COMMON:
        mutate(monkeypatch)
    assert still_fresh(records_of(experiment)) == []


def test_the_canary_of_measures_learns():
    assert records.load("measures").canary[0]["rows"][0]["test_error"] < 0.6


@pytest.mark.parametrize("experiment, mutate", MUTATIONS)
def test_a_record_notices_its_own_numerics(experiment, mutate, monkeypatch):
    mutate(monkeypatch)
    assert still_fresh(records_of(experiment)) == []


@pytest.mark.parametrize("experiment", ["invariance", "firmness", "curves", "dissociation"])
def test_few_values_of_a_canary_are_within_its_tolerance_of_zero(experiment):
    canary = records.load(experiment).canary
    lost = [abs(row["value"]) <= u["tolerances"]["value"] for u in canary for row in u["rows"]]
    assert sum(lost) <= 0.12 * len(lost)


def test_each_column_has_its_own_tolerance():
    old = [{"test_error": 0.1, "rho": 1e-3}]
    new = [{"test_error": 0.11, "rho": 1.1e-3}]
    differences = Tolerance(2e-3, {"*_error": 0.02}).differences(old, new, "rows")
    assert list(differences) == ["rows[0].rho: 0.001 became 0.0011"]
