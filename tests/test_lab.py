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
def test_a_copy_is_a_valid_notebook_of_plain_markdown(folder, name):
    path = folder / f"{name}.ipynb"
    nbformat.validate(nbformat.read(path, 4))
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
    prose = "\n".join(prose_of(folder / f"{name}.ipynb") for name in NAMES)
    named = re.findall(r"(?m)^papermill (?:--\S+ )?(\S+\.ipynb)", prose)
    assert named
    assert [path for path in named if not (folder / path).exists()] == []


def test_an_empty_cell_to_work_in_comes_before_each_solution(folder):
    cells = [cell for name in NAMES for cell in cells_of(folder / f"{name}.ipynb")]
    pairs = itertools.pairwise(cells)
    before = {(a.cell_type, a.source) for a, b in pairs if "<b>Solution</b>" in b.source}
    assert before == {("code", "")}


def test_nested_pages_are_listed_after_their_parent(tmp_path):
    chapters = [{"file": "book/a", "sections": [{"file": "book/b"}]}, {"file": "book/c"}]
    toc = {"root": "book/index", "parts": [{"caption": "Theory", "chapters": chapters}]}
    (tmp_path / "_toc.yml").write_text(json.dumps(toc))
    listed = [(page.name, page.part) for page in pages.contents(tmp_path).values()]
    assert listed == [("index", ""), ("a", "Theory"), ("b", "Theory"), ("c", "Theory")]


def test_copying_again_renews_what_is_untouched_and_keeps_what_is_edited(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(lab, "_WELCOME", "# An earlier release")
        lab.copy(tmp_path)
    mine = nbformat.read(edited := tmp_path / "theory/orbits.ipynb", 4)
    mine.cells[-1].source = "my notes"
    nbformat.write(mine, edited)
    assert lab.copy(tmp_path) == [edited]
    assert "my notes" in edited.read_text("utf-8")
    assert "earlier release" not in (tmp_path / "start.ipynb").read_text("utf-8")
    with pytest.raises(ValueError, match="own source"):
        lab.copy(pages.SOURCE / "book")


@pytest.fixture
def jupyter(folder, browser, tmp_path):
    """A page on the start notebook, in a JupyterLab on loopback with folders of its own."""
    pytest.importorskip("jupyterlab")
    places = ("JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES")
    own = {f"{name}_DIR": str(tmp_path / name) for name in (*places, "JUPYTERLAB_SETTINGS")}
    own["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options, "start.ipynb"]
    server = subprocess.Popen(command, cwd=folder, env=os.environ | own, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 120
        while not list(tmp_path.glob("JUPYTER_RUNTIME/jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline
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
    here.locator(".coco-ledger").wait_for()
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
