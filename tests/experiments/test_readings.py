import dataclasses

import pytest
import torch

from cocolib.core.seeds import derive, generator
from cocolib.data.transforms import Rotation
from cocolib.experiments.cocomplexity import readings_findings
from cocolib.workflow.report import tables
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run

SMALL = {"architectures": "mlp", "transforms": "rotation", "n_networks": 20, "m": 64}


def unit(choices):
    (one,) = resolve("readings", "smoke", SMALL | {"choices": choices}).units()
    return one


def test_the_whole_batch_is_the_plain_maximum():
    one = unit(["he", "standardised", "nearest"])
    pool, seed = one.pool().images, one.sampling()["seed"]
    images = pool[torch.randint(len(pool), (64,), generator=generator(seed, "images"))]
    moved = Rotation(interpolation="nearest")(images, seed=derive(seed, "side", 0))
    assert set(moved.unique().tolist()) <= set(images.unique().tolist())
    before, after = ((x - pool.mean()) / pool.std() for x in (images, moved))
    changes = [(n(before).argmax(1) != n(after).argmax(1)).sum() for n in one.space("cpu").networks]
    (row,) = (row for row in one.run("cpu") if row["size"] == 64 and not row["signed"])
    assert row["value"] == pytest.approx(max(changes) / 64)


def test_the_weights_follow_the_choices():
    layer = unit(["he", "no-biases"]).space("cpu").networks[0][1]
    assert layer.weight.var().item() == pytest.approx(2 / 784, rel=0.05) and not layer.bias.any()
    layer = unit(["original"]).space("cpu").networks[0][1]
    assert layer.weight.var().item() == pytest.approx(1 / (3 * 784), rel=0.05) and layer.bias.all()


def test_the_grid_is_every_combination_and_the_second_run_has_new_networks():
    sample = {"dataset": "mnist-sample", "tested_on": "mnist-sample"}
    grid = [unit for unit in resolve("readings", "full", sample).units() if unit.seed == 0]
    assert len(grid) == len(set(grid)) == 4 * 2**4
    again = {"chosen": "he,nearest", "tested_on": "mnist-sample", "final_networks": 7}
    last = resolve("readings", "smoke", again).units()[-1]
    assert (last.seed, last.n_networks, last.initialisation, last.balanced) == (1, 7, "he", False)


def test_a_planted_reading_is_the_nearest_and_keeps_the_orderings():
    parameters, units = resolve("readings", "smoke", {}), []
    printed = tables.published()["table-1"]["mnist"]
    for one in parameters.units():
        rows = dataclasses.replace(one, n_networks=1).run("cpu")
        for row in rows:
            if one.balanced and (row["pairs"], row["signed"], row["size"]) == ("original", True, 8):
                row["value"] = printed[row["transform"]][one.architecture] + 0.01
        units.append({"kind": "Reading", "unit": store.fields(one), "rows": rows})
    nearest = readings_findings.distances(Run("readings", store.fields(parameters), units)).iloc[0]
    assert readings_findings.describe(nearest) == (
        "default, biases, fitted, unit, bilinear, original, signed, m = 8"
    )
    assert (nearest.distance, nearest.hold) == (pytest.approx(0.01), 4)
