"""The table of sampled and searched values."""

import dataclasses

import pandas as pd

from cocolib.experiments.beyond import supremum_findings
from cocolib.workflow.results import records


def test_two_data_sets_are_not_averaged_into_one_cell():
    run = records.load("supremum")
    copies = []
    for unit in run.units:
        fields = unit["unit"] | {"dataset": "stl10"}
        rows = [row | {"value": 0.0} for row in unit["rows"]]
        copies.append(unit | {"unit": fields, "rows": rows})
    cells = supremum_findings.searched(dataclasses.replace(run, units=run.units + copies))
    on_mnist = cells[cells.dataset == "mnist"]
    assert on_mnist.searched.tolist() == supremum_findings.searched(run).searched.tolist()


def test_the_record_has_a_published_value_for_every_cell():
    cells = supremum_findings.beside_published(records.load("supremum"))
    assert cells.published.count() == 16


def test_a_run_of_another_size_has_no_published_values():
    run = records.load("supremum")
    smaller = dataclasses.replace(run, parameters=run.parameters | {"m": 100})
    assert "published" not in supremum_findings.beside_published(smaller)


def test_orderings_are_kept_tied_or_reversed():
    cells = pd.DataFrame({"sampled": [1, 2, 3], "searched": [0.5, 0.9, 0.49], "transform": "t"})
    counts = supremum_findings.orderings(cells, 0.03)
    assert counts.to_dict() == {"kept": 1, "tied": 1, "reversed": 1}
