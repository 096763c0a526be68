"""The CSV of Table 4, row by row against the networks and the paper."""

import pytest

from cocolib.models import ARCHITECTURES

PAPER = {
    "mlp": (15_800, [20, 2]),
    "cnn": (16_100, [15, 30, 40, 20, 2]),
    "se-cnn": (15_900, [10, 22, 32, 20, 2]),
    "re-cnn": (16_000, [10, 15, 19, 10, 2]),
}


@pytest.fixture(scope="module")
def rows(item_csv):
    return item_csv("cocomplexity-table-4")


def values(rows, source, architecture, quantity):
    chosen = (rows.source == source) & (rows.architecture == architecture)
    return rows[chosen & (rows.quantity == quantity)].sort_values("layer").value.tolist()


def test_its_columns_are_the_source_the_settings_and_a_number(rows):
    assert list(rows) == ["source", "architecture", "quantity", "layer", "value"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_our_count_is_that_of_the_network(rows, architecture):
    count = sum(weights.numel() for weights in ARCHITECTURES[architecture]().parameters())
    assert values(rows, "this run", architecture, "parameters") == [count]


@pytest.mark.parametrize("source", ["this run", "published"])
@pytest.mark.parametrize("architecture", PAPER)
def test_the_widths_are_the_papers(rows, source, architecture):
    _, widths = PAPER[architecture]
    assert values(rows, source, architecture, "width") == widths


def test_the_published_counts_are_the_papers(rows):
    theirs = rows.query("source == 'published' and quantity == 'parameters'")
    expected = [(architecture, count) for architecture, (count, _) in PAPER.items()]
    assert list(zip(theirs.architecture, theirs.value, strict=True)) == expected
