"""The real chapters, and the site that the smoke preset makes of them."""

import dataclasses
import os
import re
import shutil
from urllib.parse import urlparse

import nbformat
import papermill
import pytest

from cocolib.plumbing import notebooks
from cocolib.plumbing.build import build
from cocolib.plumbing.parameters import EXPERIMENTS, parameter_class
from cocolib.plumbing.records import SOURCE

CHAPTERS = notebooks.chapters()


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_is_listed_clean_and_explains_every_parameter(name):
    assert f"book/{name}\n" in (SOURCE / "_toc.yml").read_text()
    cells = [c for c in nbformat.read(CHAPTERS[name], 4).cells if c.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    listed = papermill.inspect_notebook(str(CHAPTERS[name]))
    assert list(listed) == re.findall(r"^(\w+) =", cells[0].source, re.MULTILINE)
    assert all(parameter["help"] for parameter in listed.values())
    if (stem := CHAPTERS[name].stem) in EXPERIMENTS:
        fields = {field.name for field in dataclasses.fields(parameter_class(stem))}
        assert listed.keys() - fields == {"preset", "cache", "record"}
        assert fields <= listed.keys() or stem == "speed"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build(tmp_path_factory.mktemp("site"), preset="smoke").parent


def test_the_site_shows_table_1_three_ways(site):
    page = (site / "book/cocomplexity/invariance.html").read_text("utf-8")
    assert "Recorded run (MNIST and STL-10, 1000 networks, m = 1000, 100 batches)" in page
    assert "This run (MNIST sample, 12 networks, m = 40, 2 batches, reduced)" in page
    assert "(0.3875)" in page and "units to compute" not in page


@pytest.fixture(scope="module")
def page(site):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    if not (site / "_static/vendor").exists():
        pytest.skip("needs the scripts for offline use, which npm fetches")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, chromium_sandbox=not as_root)
        yield browser.new_page(offline=True, viewport={"width": 390, "height": 800})
        browser.close()


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_page_works_offline_on_a_phone_with_no_kernel(site, page, name):
    path, outside = site / f"book/{name}.html", []
    page.on("request", lambda request: outside.append(urlparse(request.url).hostname))
    page.goto(path.as_uri())
    page.evaluate("window.MathJax?.startup?.promise")
    assert page.locator(".math:not(:has(svg)), [data-mjx-error]").count() == 0
    assert page.locator("article img:not([alt])").count() == 0
    sliders = page.locator("script[type='application/vnd.jupyter.widget-view+json']").count()
    assert bool(sliders) == ("show.slider" in CHAPTERS[name].read_text("utf-8"))
    for index in range(sliders):
        widget = page.locator(".widget-vbox").nth(index)
        first = widget.locator("img:visible").get_attribute("alt")
        widget.locator(".noUi-handle").press("ArrowRight")
        widget.locator(f"img:visible:not([alt='{first}'])").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not any(outside) and path.stat().st_size < 3e6
