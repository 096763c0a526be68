"""The fair table's numbers, and the two certified networks that ship with the book."""

import itertools
import json
import math
import re

import pytest
import torch

import cocolib as cc
from cocolib.experiments.certificates.shared import comparison, kept
from cocolib.generalization.certificates import binomial, compression, progressive
from cocolib.generalization.certificates.sample import Sample
from cocolib.models.classifiers import glances
from cocolib.models.convnet import ConvNet
from cocolib.workflow.report.shown import recorded
from cocolib.workflow.results import records


@pytest.fixture(scope="module")
def record():
    return records.load("best")


@pytest.fixture(scope="module")
def mnist():
    try:
        return cc.load_dataset("mnist")
    except FileNotFoundError:
        pytest.skip("needs MNIST")


def test_the_chance_of_equal_classes_is_what_enumeration_gives():
    draws = list(itertools.product(range(3), repeat=6))
    equal = sum(sorted(draw) == [0, 0, 1, 1, 2, 2] for draw in draws)
    assert comparison.chance_of_equal_classes(6, 3) == pytest.approx(equal / len(draws))


def test_picking_pays_for_equal_classes_on_fashion_mnist(record):
    row = comparison.picking(record).set_index("dataset").loc["fashion-mnist"]
    log_chance = math.lgamma(60_001) - 10 * math.lgamma(6001) - 60_000 * math.log(10)
    delta = 0.01 / 24 / 1024 * math.exp(log_chance)
    assert row.bound == pytest.approx(compression(row.picked + row.missed, 60_000, delta))


@pytest.mark.parametrize("dataset", ["mnist", "cifar10"])
def test_picking_from_independent_draws_pays_nothing_more(record, dataset):
    rows = comparison.picking(record).query("dataset == @dataset")
    assert rows.bound.tolist() == pytest.approx(rows.bound_if_independent.tolist())


def test_the_bits_of_picking_are_the_last_that_meet_the_target(record):
    row = comparison.picking(record).nsmallest(1, "bound").iloc[0]
    bits = comparison.bits_of_picking(row, 0.0155)
    count = row.picked + row.missed
    paid, overpaid = (compression(count, 60_000, 0.01 / 24 / 2**b) for b in (bits, bits + 1))
    assert paid < 0.0155 <= overpaid


def test_the_bits_of_disagreement_are_the_last_that_meet_the_target(record):
    rows = comparison.ordinary(record).query("dataset == 'mnist' and labelled == 43_200")
    bits = comparison.bits_of_ordinary(rows, "disagreement", 0.0178)
    _, scored, last = rows.itertuples()

    def bound(halvings):
        mixture = progressive(scored.errors, scored.n, 0.007 / 2**halvings)
        return mixture + binomial(last.errors, last.n, 0.003 / 2**halvings)

    assert bound(bits) < 0.0178 <= bound(bits + 1)


def test_a_missed_target_has_no_bits(record):
    row = comparison.picking(record).iloc[0]
    assert comparison.bits_of_picking(row, 0.001) is None


def test_no_try_within_a_test_split_is_among_the_guarantees(record):
    rows = comparison.guarantees(*recorded("best"))
    quoted = [unit for unit in record.units if unit["kind"] != "Tuning"]
    assert (rows.source == "recorded").sum() == sum(len(unit["rows"]) for unit in quoted)


def test_the_kept_guarantee_is_a_repeat_of_the_records(record):
    guarantee = cc.load_guarantee(kept.GUARANTEE_FILE, ConvNet)
    rows = comparison.ordinary(record).query("method == 'disagreement'")
    assert guarantee.bound == pytest.approx(rows.bound.min(), abs=0.0015)  # another processor's run


def test_the_kept_picks_and_errors_give_the_records_certificate(record):
    saved = torch.load(kept.NETWORK_FILE, weights_only=True)
    count = len(torch.cat([saved["picked"], saved["missed"]]).unique())
    least = comparison.picking(record).bound.min()
    assert compression(count, 60_000, 0.01 / 24 / 2048) == pytest.approx(least)


def test_the_kept_picked_network_is_as_good_as_its_certificate(record):
    network = glances().eval()
    network.load_state_dict(torch.load(kept.NETWORK_FILE, weights_only=True)["model"])
    test = cc.load_dataset("mnist-sample", split="test")
    found = cc.holdout_bound(network, test.images, test.labels)
    assert found.errors / found.n < comparison.picking(record).bound.min()


def test_the_kept_picks_lie_early_in_their_order(mnist):
    picked = torch.load(kept.NETWORK_FILE, weights_only=True)["picked"]
    places = Sample.of(mnist.images, mnist.labels).order.argsort()
    assert places[picked].max() + 1 == 9622  # as the chapter says


def test_the_chapters_checks_run_as_pasted(mnist, record, capsys):
    notebook = json.loads((records.SOURCE / "book/certificates/best.ipynb").read_bytes())
    text = "\n".join("".join(cell["source"]) for cell in notebook["cells"])
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, {})
    *checks, certificate = capsys.readouterr().out.split()
    assert checks == ["True", "True"]
    assert float(certificate) == pytest.approx(comparison.picking(record).bound.min(), abs=1e-4)
