import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results import store

TINY = {"preset": "smoke", "architectures": "mlp", "transforms": "scale"}


def command(out, **overrides):
    """The command that computes the tiny run's units into a folder."""
    words = [sys.executable, "-m", "cocolib.experiments", "invariance", "--out", str(out)]
    for name, value in (TINY | overrides).items():
        words += ["--preset", value] if name == "preset" else ["-p", name, str(value)]
    return words


def rows(folder):
    return {path.name: json.loads(path.read_text())["rows"] for path in folder.glob("cell-*.json")}


def test_a_killed_run_resumes_and_gives_the_same_numbers(tmp_path, capsys):
    size = {"replicates": 12, "n_networks": 100}
    killed = tmp_path / "killed"
    with subprocess.Popen(command(killed, **size)) as process:
        while len(rows(killed)) < 4 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    kept = len(rows(killed))
    assert 4 <= kept < 12

    Chapter(TINY | size | {"cache": killed}, "invariance").run()
    assert f"{12 - kept} of 12 units to compute" in capsys.readouterr().err
    Chapter(TINY | size | {"cache": tmp_path / "alone"}, "invariance").run()
    assert rows(killed) == rows(tmp_path / "alone")


def test_an_edit_to_the_library_is_never_answered_from_the_cache(tmp_path):
    Chapter(TINY | {"cache": tmp_path / "units"}, "invariance").run()
    shutil.copytree(store.PACKAGE, tmp_path / "cocolib")
    source = tmp_path / "cocolib/data/transforms.py"
    source.write_text(source.read_text("utf-8").replace("(0.7, 1.2)", "(0.2, 0.3)"), "utf-8")
    subprocess.run(command(tmp_path / "units"), cwd=tmp_path, check=True)
    before, after = rows(tmp_path / "units").values()
    assert before != after


def test_an_edit_to_the_data_is_never_answered_from_the_cache(tmp_path, digits):
    found = []
    for images in (digits.images, digits.images.flip(2)):
        np.savez(tmp_path / "mine.npz", images=images, labels=digits.labels)
        run = Chapter(TINY | {"dataset": str(tmp_path / "mine.npz")}, "invariance").run()
        found.append(run.units[0])
    assert found[0]["data"] != found[1]["data"]
    assert found[0]["rows"] != found[1]["rows"]


@pytest.mark.parametrize("module", ["cocolib.absent", "cocolib.experiments.absent", "absent"])
def test_a_source_that_cannot_be_found_is_an_error(module):
    with pytest.raises(ValueError, match="cannot be found"):
        store.source_digest(module)


def test_a_cached_unit_keeps_its_provenance(tmp_path):
    chapter = Chapter(TINY | {"cache": tmp_path}, "invariance")
    chapter.run()
    (path,) = tmp_path.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"device": "elsewhere"}))
    assert chapter.run().units[0]["device"] == "elsewhere"


@pytest.mark.parametrize("damage", ["", '{"format": 1', "[]", '{"format": 1, "rows": []}'])
def test_a_damaged_unit_is_computed_again(tmp_path, damage):
    chapter = Chapter(TINY | {"cache": tmp_path}, "invariance")
    first = chapter.run().units[0]["rows"]
    next(tmp_path.iterdir()).write_text(damage)
    assert chapter.run().units[0]["rows"] == first


def test_an_installation_from_git_knows_its_commit(tmp_path, monkeypatch):
    (tmp_path / "cocolib-1.dist-info").mkdir()
    note = '{"vcs_info": {"vcs": "git", "commit_id": "0123456789abcdef"}}'
    (tmp_path / "cocolib-1.dist-info/direct_url.json").write_text(note)
    monkeypatch.setattr(store, "PACKAGE", tmp_path / "cocolib")
    monkeypatch.delenv("COCOLIB_COMMIT", raising=False)
    assert store._commit.__wrapped__() == "0123456789ab"
