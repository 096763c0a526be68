"""``cocolib export``: the papers' items by name, a user's own run, sweeps, and old notebooks."""

import dataclasses
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

import cocolib as cc
from cocolib.workflow.cli import main
from cocolib.workflow.jupyter import export, notebooks
from cocolib.workflow.report import claims, items, names
from cocolib.workflow.report.outputs import Facts
from cocolib.workflow.report.shown import Origin, Shown, recorded

TABLE_1 = "cocomplexity-table-1"
RELEASE = Path(__file__).parents[1] / "release/810eb6b"
NETWORK = """
from torch import nn
def make(width):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, width), nn.ReLU(), nn.Linear(width, 2))
"""


@pytest.fixture(autouse=True)
def forget_labels():
    yield
    names.relabel({})


def exported(out, *arguments):
    assert main(["export", "--out", str(out), *map(str, arguments)]) == 0
    return sorted(path.name for path in out.rglob("[!.]*"))


def test_an_item_rests_on_claims_that_exist():
    known = {claim.name for claim in claims.all_claims()}
    for item in items.all_items():
        assert set(item.claims) <= known, item.name


def test_only_an_item_writes_that_item_under_its_name(tmp_path):
    forms = [f"{TABLE_1}.{extension}" for extension in ("csv", "pdf", "svg", "tex")]
    assert exported(tmp_path, "--only", TABLE_1) == [*forms, "contents.csv"]
    (item,) = items.of_chapter("cocomplexity/invariance")
    expected = item.table(*recorded("invariance"))
    written = pd.read_csv(tmp_path / f"{TABLE_1}.csv")
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)


def test_a_misspelt_item_is_refused_with_the_name_that_was_meant(tmp_path, capsys):
    assert main(["export", "--out", str(tmp_path), "--only", "cocomplexity-tabel-1"]) == 1
    assert TABLE_1 in capsys.readouterr().err


def test_a_users_run_gets_only_the_published_values_of_its_own_settings():
    (item,) = items.of_chapter("cocomplexity/invariance")
    run = recorded("invariance")[0].run
    one_cell = dataclasses.replace(run, units=run.units[:1])
    rows = item.table(Shown(one_cell, Origin.THIS_RUN))
    assert rows.source.tolist() == ["this run", "published"]
    assert rows.value.iloc[1] == 0.424  # the MLP under rotation, on MNIST


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """The export of a run of the user's own network, under a label."""
    folder = tmp_path_factory.mktemp("own")
    (folder / "net.py").write_text(NETWORK)
    parameters = {
        "preset": "smoke",
        "architectures": f"{folder}/net.py:make(width=4)",
        "labels": "net.py:make(width=4)=Narrow_net",
    }
    chapter = notebooks.chapters()["cocomplexity/invariance"]
    notebooks.execute(chapter, folder / "out.ipynb", parameters)
    exported(folder / "files", folder / "out.ipynb")
    return folder / "files"


def test_a_users_run_exports_each_item_once(own):
    found = sorted(path.name for path in own.glob("out-own-*"))
    assert found == [f"out-own-{TABLE_1}.{ending}" for ending in ("csv", "pdf", "svg", "tex")]


def test_a_users_run_has_no_word_of_published_values_that_it_lacks(own):
    captions = pd.read_csv(own / "contents.csv").query("source == 'this run'").caption
    files = [path.read_text("utf-8") for path in own.glob("out-own-*") if path.suffix != ".pdf"]
    assert "published" not in " ".join([*captions, *files]).lower()


def test_a_users_label_is_in_each_form(own):
    stem = own / f"out-own-{TABLE_1}"
    assert r"Narrow\_net" in stem.with_suffix(".tex").read_text("utf-8")
    assert "<!-- Narrow_net -->" in stem.with_suffix(".svg").read_text("utf-8")
    assert set(pd.read_csv(stem.with_suffix(".csv")).architecture_label) == {"Narrow_net"}


def test_a_sweeps_folder_exports_its_results_with_latex(tmp_path):
    folder = shutil.copytree(RELEASE / "sweep", tmp_path / "grid")
    exported(tmp_path / "out", folder, "--labels", "mlp=Dense")
    written = pd.read_csv(tmp_path / f"out/grid-own-{TABLE_1}.csv")
    assert sorted(written.value) == pytest.approx(sorted(cc.load_sweep(folder).value))
    for name in (TABLE_1, "summary"):
        assert "Dense" in (tmp_path / f"out/grid-own-{name}.tex").read_text("utf-8")


def test_a_folder_that_holds_no_sweep_is_refused(tmp_path, capsys):
    assert main(["export", "--out", str(tmp_path / "out"), str(tmp_path)]) == 1
    assert "sweep" in capsys.readouterr().err


def test_a_notebook_that_version_0_2_executed_is_refused(tmp_path, capsys):
    facts = {"kind": "figure", "title": "", "caption": "Words.", "frame": ""}
    output = new_output("display_data", {"text/html": ""}, metadata={"cocolib": facts})
    nbformat.write(new_notebook(cells=[new_code_cell(outputs=[output])]), tmp_path / "old.ipynb")
    assert main(["export", "--out", str(tmp_path / "out"), str(tmp_path / "old.ipynb")]) == 1
    assert "run it again" in capsys.readouterr().err


def test_two_different_files_never_share_a_name():
    both = [export.Entry(TABLE_1, Facts("table", ""), {"csv": text}) for text in (b"1", b"2")]
    with pytest.raises(ValueError, match=TABLE_1):
        export.files_of(both)
