"""The rule of ownership, and `cocolib copy` under it. Other commands' tests are with theirs."""

import contextlib
import hashlib
import itertools
import json

import nbformat
import pytest

from cocolib.core.files import atomic
from cocolib.workflow import ownership, unlisted
from cocolib.workflow.jupyter import lab
from cocolib.workflow.ownership import MANIFEST, Evidence, Folder, InTheWay
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.store import Cache


def test_the_manifest_gives_its_version_and_each_files_digest(tmp_path):
    Folder(tmp_path).write({"a/b.txt": b"first"})
    Folder(tmp_path).write({"a/b.txt": b"second"})
    files = {"a/b.txt": [hashlib.sha256(b"second").hexdigest()]}
    assert json.loads((tmp_path / MANIFEST).read_text()) == {"format": 1, "files": files}


def test_a_newer_manifest_is_refused(tmp_path):
    (tmp_path / MANIFEST).write_text('{"format": 2}')
    with pytest.raises(ValueError, match="Upgrade"):
        Folder(tmp_path).write({"a": b""})


def test_a_file_in_the_way_costs_no_other(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(InTheWay):
        Folder(tmp_path).write({"a": b"ours", "b": b"ours"})
    assert [(tmp_path / name).read_text() for name in "ab"] == ["mine", "ours"]


def test_only_an_unchanged_file_of_ours_is_removed(tmp_path):
    folder = Folder(tmp_path)
    folder.write({"ours": b"1", "edited": b"1"})
    (tmp_path / "edited").write_text("2")
    (tmp_path / "theirs").write_text("1")
    folder.remove(["ours", "edited", "theirs"])
    assert folder.matching("*") == ["edited", "theirs"]


@pytest.mark.parametrize("name", ["link", "dangling", "folder", "file/below"])
def test_a_link_a_folder_or_a_file_in_place_of_a_folder_is_in_the_way(tmp_path, name):
    (tmp_path / "file").write_text("ours")
    (tmp_path / "link").symlink_to("file")
    (tmp_path / "dangling").symlink_to("nothing")
    (tmp_path / "folder").mkdir()
    assert Folder(tmp_path, lambda path: Evidence.PROOF).offer({name: b"ours"}) == [name]


def test_a_likeness_is_set_aside_but_never_over_another(tmp_path):
    for content, refused in (b"first", []), (b"second", ["a"]):
        (tmp_path / MANIFEST).unlink(missing_ok=True)
        (tmp_path / "a").write_bytes(content)
        assert Folder(tmp_path, lambda path: Evidence.LIKENESS).offer({"a": b"new"}) == refused
    assert (tmp_path / "earlier/a").read_bytes() == b"first"


@pytest.mark.parametrize("suffix", [".json", ".pt"])
def test_a_strangers_file_under_a_units_name_is_in_the_way(tmp_path, suffix):
    cache = Cache(tmp_path)
    units = resolve("invariance", "smoke", {"architectures": "mlp"}).units()
    unlisted.check_units(cache, units)
    cache.checkpoint(units[0]).with_suffix(suffix).write_text("mine")
    with pytest.raises(InTheWay, match=suffix):
        unlisted.check_units(cache, units)


class Killed(BaseException):
    pass


def dying_after(writes):
    counter = itertools.count(1)

    @contextlib.contextmanager
    def write(path):
        with atomic(path) as partial:
            yield partial
        if next(counter) == writes:
            raise Killed

    return write


@pytest.mark.parametrize("writes", range(1, 10))
def test_a_command_killed_after_any_write_still_owns_its_files(tmp_path, monkeypatch, writes):
    Folder(tmp_path).write({"old": b"1", "log": b"1"})
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(ownership, "atomic", dying_after(writes))
        folder = Folder(tmp_path)
        folder.write({"old": b"2", "new": b"2"})
        with folder.log("log") as log:
            log("one")
            log("two")
    assert Folder(tmp_path).offer(dict.fromkeys(["old", "new", "log"], b"3")) == []


def test_a_log_can_be_read_while_it_is_written(tmp_path):
    with Folder(tmp_path).log("log.txt") as log:
        log("ρ = 1")
        assert (tmp_path / "log.txt").read_text("utf-8") == "ρ = 1\n"


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copied")
    lab.copy(folder)
    return folder


def test_a_copy_leaves_a_strangers_file_under_every_name(copied, tmp_path, plant, files_in):
    theirs = plant(tmp_path, [name for name in files_in(copied) if not name.startswith(".")])
    assert len(lab.copy(tmp_path)) == len(theirs)
    assert theirs.items() <= files_in(tmp_path).items()


def test_a_copy_leaves_a_strangers_hidden_files(copied, tmp_path, plant, files_in):
    for name in [name for name in files_in(copied) if name.startswith(".")]:
        theirs = plant(tmp_path / name, [name])
        with pytest.raises(InTheWay):
            lab.copy(tmp_path / name)
        assert theirs.items() <= files_in(tmp_path / name).items()


def first_code(notebook):
    return next(cell for cell in notebook.cells if cell.cell_type == "code")


USES = {
    "theory/orbits": lambda notebook: first_code(notebook).update(execution_count=1),
    "theory/bounds": lambda notebook: first_code(notebook).outputs.append(
        nbformat.v4.new_output("stream", text="my result")
    ),
    "theory/labels": lambda notebook: notebook.metadata.update(authors=[{"name": "me"}]),
    "theory/mutual": lambda notebook: notebook.cells[0].metadata.update(tags=["read"]),
    "theory/complexity": lambda notebook: notebook.cells[0].update(source="my notes"),
}


@pytest.mark.parametrize("manifest", [True, False])
def test_an_upgrade_renews_all_but_the_notebooks_that_were_used(tmp_path, monkeypatch, manifest):
    with monkeypatch.context() as patch:
        patch.setattr(lab, "_footer", lambda *_: nbformat.v4.new_markdown_cell("A former end."))
        lab.copy(tmp_path)
    if not manifest:
        (tmp_path / MANIFEST).unlink()
    for name, use in USES.items():
        notebook = nbformat.read(tmp_path / f"{name}.ipynb", 4)
        use(notebook)
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
    used = {tmp_path / f"{name}.ipynb" for name in USES}
    assert set(lab.copy(tmp_path)) == used
    notebooks = tmp_path.rglob("*.ipynb")
    assert {path for path in notebooks if b"A former end." in path.read_bytes()} == used
