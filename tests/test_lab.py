"""The chapters as `cocolib copy` writes them, and in a real JupyterLab."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import time

import nbformat
import pytest

from cocolib.workflow import pages
from cocolib.workflow.cli import main
from cocolib.workflow.jupyter import lab


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my chapters")
    assert main(["copy", str(folder)]) == 0
    return folder


NAMES = [lab.START, *pages.contents()]


def cells_of(path):
    return nbformat.read(path, 4).cells


def prose_of(path):
    return "\n".join(cell.source for cell in cells_of(path) if cell.cell_type == "markdown")


def without_code(prose):
    return re.sub(r"(?s)```\w*\n.*?```", "", prose)


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_is_a_valid_notebook(folder, name):
    nbformat.validate(nbformat.read(folder / f"{name}.ipynb", 4))


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_has_no_myst(folder, name):
    path = folder / f"{name}.ipynb"
    myst = r"(?m)^:::|^```\{|\{[\w:]+\}`|^\([\w-]+\)="
    assert not re.findall(myst, without_code(prose_of(path)))


@pytest.mark.parametrize("name", NAMES)
def test_a_copys_links_all_land(folder, name):
    path = folder / f"{name}.ipynb"
    prose = without_code(prose_of(path))
    links = re.findall(r"\]\((.*?)\)", prose) + re.findall(r'href="(.*?)"', prose)
    for link in links:
        file, _, cell = link.partition("#cell-id=")
        if "://" not in file:
            text = (path.parent / file).read_text("utf-8")
            assert not cell or cell in [each["id"] for each in json.loads(text)["cells"]]


def test_the_commands_in_the_copies_name_the_copies(folder):
    names = [name for name in NAMES if name != "manual/contributing"]  # which works in a clone
    prose = "\n".join(prose_of(folder / f"{name}.ipynb") for name in names)
    named = re.findall(r"(?m)^papermill (?:--\S+ )?(\S+\.ipynb)", prose)
    assert named
    assert [path for path in named if not (folder / path).exists()] == []


def test_an_empty_cell_to_work_in_comes_before_each_solution(folder):
    cells = [cell for name in NAMES for cell in cells_of(folder / f"{name}.ipynb")]
    pairs = itertools.pairwise(cells)
    before = [cell for cell, following in pairs if "<b>Solution</b>" in following.source]
    assert {(cell.cell_type, cell.source) for cell in before} == {("code", "")}


@pytest.fixture
def earlier(tmp_path, monkeypatch):
    """A folder that an earlier release copied its chapters to."""
    with monkeypatch.context() as patch:
        patch.setattr(lab, "_WELCOME", "# An earlier release")
        lab.copy(tmp_path)
    return tmp_path


def test_copying_again_renews_what_is_untouched(earlier):
    lab.copy(earlier)
    assert "earlier release" not in prose_of(earlier / "start.ipynb")


def test_copying_again_keeps_and_names_what_is_edited(earlier):
    edited = earlier / "theory/orbits.ipynb"
    notebook = nbformat.read(edited, 4)
    notebook.cells[-1].source = "my notes"
    nbformat.write(notebook, edited)
    assert lab.copy(earlier) == [edited]
    assert "my notes" in prose_of(edited)


def test_the_books_own_source_is_never_copied_over():
    with pytest.raises(ValueError, match="own source"):
        lab.copy(pages.SOURCE / "book")


@pytest.fixture
def jupyter(folder, browser, tmp_path):
    """A page on the start notebook, in a JupyterLab on loopback with folders of its own."""
    pytest.importorskip("jupyterlab")
    places = ["JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME"]
    places += ["JUPYTERLAB_WORKSPACES", "JUPYTERLAB_SETTINGS"]
    own = {f"{name}_DIR": str(tmp_path / name) for name in places}
    own["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options, "start.ipynb"]
    server = subprocess.Popen(command, cwd=folder, env=os.environ | own, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 120
        while not list(tmp_path.glob("JUPYTER_RUNTIME/jpserver-*-open.html")):
            assert server.poll() is None, "JupyterLab ended"
            assert time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        info = json.loads(next(tmp_path.glob("JUPYTER_RUNTIME/jpserver-*.json")).read_text())
        page = browser.new_page(viewport={"width": 1400, "height": 20000})  # so all cells render
        page.set_default_timeout(180_000)
        page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        page.goto(f"{info['url']}lab/tree/start.ipynb?token={info['token']}")
        yield page
        page.close()
    finally:
        server.terminate()
        server.wait(60)


def choose(page, menu, item):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.get_by_role("menuitem", name=item).first.click()


def run_all(page, notebook):
    """JupyterLab drops the command while a kernel starts, so give it until a cell has run."""
    ran = notebook.locator(".jp-InputPrompt", has_text=re.compile(r"\d"))
    for _ in range(12):
        page.get_by_text("(ipykernel) | Idle").wait_for()
        choose(page, "Run", "Run All Cells")
        with contextlib.suppress(pytest.importorskip("playwright.sync_api").TimeoutError):
            return ran.first.wait_for(timeout=10_000)
    pytest.fail("Run All ran nothing")


def test_a_student_follows_a_link_runs_slides_and_sees_an_error(jupyter):
    """One walk, since starting JupyterLab takes most of the time."""
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=120_000)
    page = jupyter
    here = page.locator(".jp-NotebookPanel:visible")
    error = here.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    frames = here.locator(".coco-frames").first
    live = here.locator(".coco-live").first

    here.get_by_role("link", name=pages.contents()["theory/labels"].title).click()
    here.get_by_role("link", name="Anonymous, 2021").first.wait_for()
    run_all(page, here)
    here.locator(".coco-claim").first.wait_for()
    page.get_by_text("(ipykernel) | Idle").wait_for()
    expect(error).to_have_count(0)
    expect(here.locator("details", has_text="Solution").first).not_to_have_attribute("open", "")

    expect(live).to_be_visible()
    expect(frames).to_be_hidden()
    before = live.locator("img").get_attribute("src")
    live.locator(".noUi-handle").first.press("ArrowRight")
    expect(live.locator("img")).not_to_have_attribute("src", before)

    # Frames whose live slider cannot be made: its start is not among its values.
    here.locator(".jp-CodeCell .cm-content").last.fill(
        'show.explorer(one_world, "", alt="", frames=[0.12], controls={"smoothness": [1]})'
    )
    choose(page, "Run", "Run Selected Cell")
    expect(error).to_be_visible()

    choose(page, "Kernel", "Shut Down Kernel")
    expect(frames).to_be_visible()
    expect(live).to_be_hidden()
    expect(error).to_be_visible()
