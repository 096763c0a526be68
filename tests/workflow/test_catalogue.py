"""Finding experiments by name, their presets, and their claims."""

import subprocess
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from cocolib.workflow import base, catalogue, pages
from cocolib.workflow.presets import Presets
from cocolib.workflow.report import claims
from cocolib.workflow.results.parameters import parameter_class, resolve


def test_resolving_an_experiment_imports_no_other_and_no_findings():
    script = """
import sys
from cocolib.workflow.results.parameters import resolve
resolve("invariance", "smoke", {})
print(*(name for name in sys.modules if name.startswith("cocolib.experiments.")))
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    names = {name.removeprefix("cocolib.experiments.") for name in imported}
    assert {name for name in names if ".shared" not in name} == {
        "cocomplexity",
        "cocomplexity.invariance",
    }


def test_an_unknown_experiment_is_refused_with_the_nearest_name():
    with pytest.raises(ValueError, match="Did you mean 'invariance'"):
        catalogue.experiment("invariants")


def test_two_experiments_may_not_have_one_name(monkeypatch):
    monkeypatch.setattr(catalogue, "_module_paths", lambda: ["beyond/size", "normbounds/size"])
    with pytest.raises(ValueError, match="beyond/size and normbounds/size"):
        catalogue.experiments.__wrapped__()


def test_a_helper_among_the_experiments_is_told_where_it_belongs(monkeypatch):
    monkeypatch.setattr(catalogue, "experiment", lambda name: SimpleNamespace(__name__=name))
    with pytest.raises(ValueError, match="folder named shared"):
        parameter_class("helper")


@dataclass(frozen=True, kw_only=True)
class Parent(base.Parameters):
    m: int
    draws: int

    presets = Presets(every={"draws": 1}, quick={"m": 10}, full={"m": 100}, paper={"draws": 9})


class Child(Parent):
    presets = Presets(every={"m": 5}, full={"draws": 3})


class Misspelt(Parent):
    presets = Presets(quick={"draw": 2})


@pytest.mark.parametrize(
    "kind, preset, expected",
    [
        (Parent, "quick", {"m": 10, "draws": 1}),
        (Parent, "paper", {"m": 100, "draws": 9}),
        (Child, "quick", {"m": 5, "draws": 1}),
        (Child, "paper", {"m": 5, "draws": 3}),
    ],
)
def test_a_class_lays_its_presets_over_those_of_its_parent(kind, preset, expected):
    assert kind.defaults(preset, {}) == expected


def test_a_misspelt_name_in_a_preset_is_refused(monkeypatch):
    monkeypatch.setattr(catalogue, "experiment", lambda _: SimpleNamespace(Parameters=Misspelt))
    with pytest.raises(ValueError, match="Unknown parameter 'draw'"):
        resolve("any", "quick", {})


def test_every_claim_is_in_a_chapter_of_the_contents():
    with_claims = {chapter for chapter in catalogue.chapters() if claims.of_chapter(chapter)}
    assert with_claims <= set(pages.contents())


def test_a_chapters_claims_come_in_the_order_of_their_source():
    names = [claim.name for claim in claims.of_chapter("cocomplexity/dissociation")]
    assert names[:2] == ["table-2", "table-3"]


def test_two_claims_may_not_have_one_name(monkeypatch):
    (table_1,) = claims.of_chapter("cocomplexity/invariance")
    monkeypatch.setattr(claims, "of_chapter", lambda chapter: [replace(table_1, chapter=chapter)])
    with pytest.raises(ValueError, match="Two claims are named table-1"):
        claims.all_claims()
