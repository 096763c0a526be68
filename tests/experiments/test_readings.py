"""The grid of choices that the paper leaves open, and the search for the nearest reading."""

import dataclasses

import pytest
import torch

from cocolib.core.seeds import derive, generator
from cocolib.data.transforms import Rotation
from cocolib.experiments.cocomplexity import readings_findings
from cocolib.experiments.cocomplexity.invariance_findings import TABLE_1
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run

M = 64
SMALL = {"architectures": "mlp", "transforms": "rotation", "n_networks": 20, "m": M}


def reading(*choices):
    (unit,) = resolve("readings", "smoke", SMALL | {"choices": list(choices)}).units()
    return unit


def test_a_batch_of_all_the_images_gives_the_plain_maximum():
    unit = reading("he", "standardised", "nearest")
    pool = unit.pool().images
    seed = unit.sampling_options()["seed"]
    images = pool[torch.randint(len(pool), (M,), generator=generator(seed, "images"))]
    moved = Rotation(interpolation="nearest")(images, seed=derive(seed, "side", 0))

    def classes(network, batch):
        return network((batch - pool.mean()) / pool.std()).argmax(1)

    networks = unit.space("cpu").networks
    changes = [(classes(each, images) != classes(each, moved)).sum() for each in networks]
    (row,) = [row for row in unit.run("cpu") if row["size"] == M and not row["signed"]]
    assert row["value"] == pytest.approx(max(changes) / M)


def first_layer(choice):
    return reading(choice).space("cpu").networks[0][1]


@pytest.mark.parametrize("choice, variance", [("he", 2 / 784), ("default", 1 / (3 * 784))])
def test_the_weights_have_the_chosen_variance(choice, variance):
    assert first_layer(choice).weight.var().item() == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize("choice, nonzero", [("biases", 20), ("no-biases", 0)])
def test_the_biases_follow_the_choice(choice, nonzero):
    assert first_layer(choice).bias.count_nonzero() == nonzero


def test_the_grid_has_every_combination_once():
    on_the_sample = {"dataset": "mnist-sample", "tested_on": "mnist-sample"}
    units = resolve("readings", "full", on_the_sample).units()
    grid = [unit for unit in units if unit.seed == 0]
    assert len(grid) == len(set(grid)) == 4 * 2**4  # four architectures, and four choices of two


def test_the_chosen_reading_is_run_again_with_new_networks():
    again = {"chosen": "he,nearest", "tested_on": "mnist-sample", "final_networks": 7}
    last = resolve("readings", "smoke", again).units()[-1]
    assert (last.seed, last.n_networks, last.initialisation, last.balanced) == (1, 7, "he", False)


@pytest.fixture(scope="module")
def nearest():
    """The nearest reading of a run in which one reading's cells are 0.01 above the paper's."""
    parameters = resolve("readings", "smoke", {})
    results = []
    for unit in parameters.units():
        rows = dataclasses.replace(unit, n_networks=1).run("cpu")
        for row in rows:
            settings = unit.balanced, row["pairs"], row["signed"], row["size"]
            if settings == (True, "original", True, 8):
                row["value"] = TABLE_1["mnist"][row["transform"]][unit.architecture] + 0.01
        results.append({"kind": "Reading", "unit": store.fields(unit), "rows": rows})
    return readings_findings.grid(Run("readings", store.fields(parameters), results)).iloc[0]


def test_a_planted_reading_is_the_nearest(nearest):
    expected = "default, biases, fitted, unit, bilinear, original, signed, m = 8"
    assert readings_findings.describe(nearest) == expected


def test_a_planted_reading_has_the_planted_distance(nearest):
    assert nearest.distance == pytest.approx(0.01)


def test_a_planted_reading_keeps_the_papers_orderings(nearest):
    assert nearest.hold == 4
