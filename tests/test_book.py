"""The site that the smoke preset makes of the real chapters."""

import functools
import http.server
import re
import shlex
import shutil
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote, unquote, urlparse

import nbformat
import pytest
from bs4 import BeautifulSoup

from cocolib.workflow import pages
from cocolib.workflow.jupyter import notebooks
from cocolib.workflow.jupyter.build import build
from cocolib.workflow.report import claims, items, shown
from cocolib.workflow.results import store
from cocolib.workflow.results.parameters import EXPERIMENTS, resolve
from cocolib.workflow.results.records import SOURCE, Run

PAGES = pages.contents()
PHONE_WIDTH = 390
MOST_BYTES_FOR_A_PAGE = 3e6


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build(tmp_path_factory.mktemp("site"), preset="smoke").parent


@functools.cache
def parsed(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


@functools.cache
def ids_in(path):
    return {element["id"] for element in parsed(path).select("[id]")}


def page_of(site, name):
    return parsed(site / f"book/{name}.html")


def on_one_line(text):
    return " ".join(text.split())


# What the pages show


@pytest.mark.parametrize(
    "words",
    [
        "Recorded run (MNIST and STL-10, 1000 networks, m = 1000, 100 batches)",
        "This run (MNIST sample, 12 networks, m = 40, 2 batches, reduced)",
        "0.3875",  # a published value
    ],
)
def test_table_1_is_shown_as_recorded_as_run_and_as_published(site, words):
    assert words in page_of(site, "cocomplexity/invariance").text


def test_a_page_shows_no_progress_lines(site):
    assert "units to compute" not in page_of(site, "cocomplexity/invariance").text


@pytest.mark.parametrize("name", PAGES)
def test_a_page_shows_no_path_of_the_machine_and_no_address_in_memory(site, name):
    text = page_of(site, name).article.text
    assert f"{SOURCE}/" not in text
    assert " at 0x" not in text


def test_every_signature_in_the_reference_is_typeset(site):
    signatures = [each.text for each in page_of(site, "manual/api").select("dt.sig")]
    assert signatures
    assert [text for text in signatures if "~" in text] == []


def test_the_first_page_has_at_most_fifteen_claims(site):
    assert 3 <= len(page_of(site, "index").select(".coco-status")) <= 15


@pytest.mark.parametrize("claim", claims.all_claims(), ids=lambda claim: claim.name)
def test_a_claims_link_lands_on_the_section_with_its_numbers(site, claim):
    cells = page_of(site, "claims").select("table.coco-ledger td:first-child")
    (cell,) = [cell for cell in cells if cell.text == f"{claim.title}: {claim.says}"]
    link = urlparse(cell.a["href"])
    place = parsed(site / "book" / link.path).find(id=link.fragment)
    section = place if place.name == "section" else place.find_parent("section")
    assert not section.find("h1"), "the link lands on the whole chapter"
    for label, value in claim.judge().data.values.items():
        evidence = f"{label}: {value}".replace("`", "")
        assert on_one_line(evidence) in on_one_line(section.text)


def test_a_functions_name_in_the_prose_links_to_its_reference(site):
    links = page_of(site, "manual/certify").select("article p a:has(code)")
    assert "api.html#cocolib.certify" in [link["href"] for link in links]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_every_table_of_the_site_compiles(site, tmp_path):
    tables = [path.read_text("ascii") for path in (site / "_static/files").rglob("*.tex")]
    assert tables
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text("\n\\clearpage\n".join([start, *tables, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-800:]


# The index of the papers' items


def entry_of(site, name):
    """The section of the index that is about an item."""
    return page_of(site, "papers").select_one(f"a[href$='/{name}.csv']").find_parent("section")


def test_the_first_pages_menu_links_to_the_index(site):
    assert page_of(site, "index").select(".toctree-l1 > a[href='papers.html']")


@pytest.mark.parametrize("item", items.all_items(), ids=lambda item: item.name)
def test_an_items_picture_in_the_index_opens_it_in_its_chapter(site, item):
    link = entry_of(site, item.name).select_one("a.coco-preview")
    assert link["href"].startswith(f"{item.chapter}.html#{item.name}")


@pytest.mark.parametrize("item", items.all_items(), ids=lambda item: item.name)
def test_the_index_offers_an_item_in_the_forms_of_its_kind(site, item):
    files = {Path(link["href"]).name for link in entry_of(site, item.name).select("a[download]")}
    extensions = ["tex"] if item.is_table else ["svg", "pdf"]
    assert {f"{item.name}.{extension}" for extension in extensions} <= files


# Commands


def read_command(command):
    """The experiment that a papermill command runs, and all the parameters that it resolves to."""
    _, notebook, _, *options = shlex.split(command)
    given = dict(zip(options[1::3], options[2::3], strict=True))  # each is -p NAME VALUE
    experiment = Path(notebook).stem
    return experiment, store.fields(resolve(experiment, given.pop("preset"), given))


def records_made_by(command):
    experiment, parameters = read_command(command)
    recorded = shown.recorded(experiment)
    return [each for each in recorded if each.run.parameters.items() <= parameters.items()]


def gives_own_run(command, title):
    """Whether a command gives the build's own run, or another that has the size in the title."""
    experiment, parameters = read_command(command)
    own = shown.Shown(Run(experiment, parameters, []), shown.Origin.THIS_RUN)
    return parameters == store.fields(resolve(experiment, "smoke", {})) or own.label in title


def commands_under_runs(page):
    """Each command under a figure or a table of a run, with the title that names the run."""
    for figure in page.select("figure.coco-figure"):
        title = figure.select_one(".coco-title") or figure.find_previous_sibling("summary")
        for command in figure.select(".coco-files code"):
            if title:
                yield title.text, command.text


def test_each_command_gives_the_parameters_of_a_run_that_it_stands_under(site):
    shown_commands = {pair for name in PAGES for pair in commands_under_runs(page_of(site, name))}
    assert shown_commands
    for title, command in sorted(shown_commands):
        is_recorded = "Recorded run" in title and records_made_by(command)
        is_own = "This run" in title and gives_own_run(command, title)
        assert is_recorded or is_own, f"{command} is under {title}"


@pytest.mark.parametrize(
    "item",
    [item for item in items.all_items() if Path(item.chapter).name in EXPERIMENTS],
    ids=lambda item: item.name,
)
def test_each_command_in_the_index_gives_the_run_that_it_stands_under(site, item):
    blocks = entry_of(site, item.name).select(".highlight-bash")
    assert blocks
    for block in blocks:
        (record,) = records_made_by(block.text)
        assert block.find_previous("p").text.startswith(record.label)


# Downloads


def test_a_downloaded_chapter_runs(site, tmp_path):
    notebooks.execute(site / "_sources/book/theory/mutual.ipynb", tmp_path / "out.ipynb", {})
    cells = nbformat.read(tmp_path / "out.ipynb", 4).cells
    assert all(cell.execution_count for cell in cells if cell.cell_type == "code" and cell.source)


def test_a_downloaded_chapter_is_the_readers_copy(site):
    cells = nbformat.read(site / "_sources/book/theory/mutual.ipynb", 4).cells
    assert "Next: " in cells[-1].source


@pytest.mark.parametrize("name", [path.name for path in (SOURCE / "book/results").glob("*.pt")])
def test_the_certified_weights_are_at_their_path_in_the_repository(site, name):
    path = f"book/results/{name}"
    assert (site / path).read_bytes() == (SOURCE / path).read_bytes()


# Links


def addresses_in(path):
    elements = parsed(path).select("a[href], link[href], script[src], img[src]")
    return {element.get("href") or element.get("src", "") for element in elements}


def lands(address, start):
    """Whether a relative address in the file `start` leads to a file, and to an id within it."""
    link = urlparse(address)
    target = (start.parent / unquote(link.path)).resolve() if link.path else start
    if link.path.startswith("/") or not target.is_file():
        return False
    return not link.fragment or link.fragment in ids_in(target)


@pytest.mark.parametrize("name", PAGES)
def test_no_link_is_broken(site, name):
    path = site / f"book/{name}.html"
    relative = [address for address in addresses_in(path) if not urlparse(address).scheme]
    assert [address for address in relative if not lands(address, path)] == []


@pytest.mark.parametrize("service", ["mybinder.org", "colab.research.google.com"])
def test_without_a_repository_there_is_no_launch_button(site, service):
    assert not page_of(site, "theory/mutual").select(f"a[href*='{service}']")


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize("attribute", ["src", "srcset"])  # a screen loads one picture of each pair
def test_no_page_is_heavy(site, name, attribute):
    path = site / f"book/{name}.html"
    pictures = {element[attribute] for element in parsed(path).select(f"[{attribute}$='.svg']")}
    sizes = [(path.parent / file).stat().st_size for file in [path.name, *pictures]]
    assert sum(sizes) < MOST_BYTES_FOR_A_PAGE


# In a browser


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(site):
    """The site under a sub-path of a static server on loopback."""
    handler = functools.partial(QuietHandler, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        server.shutdown()


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all pages, which so compiles MathJax once. It can look up only loopback."""
    with browser.new_context(viewport={"width": PHONE_WIDTH, "height": 800}) as context:
        context.set_default_timeout(120_000)  # a long page is slow to typeset on a busy machine
        yield context.new_page()


@pytest.fixture
def phone(tab, site):
    """A phone that can reach only the site. Asking for anything else fails the test."""
    if not (site / "_static/vendor").exists():
        pytest.skip("needs MathJax for offline use, which npm fetches")
    asked = []

    def note(request):
        asked.append(request.url)

    tab.on("request", note)
    yield tab
    tab.remove_listener("request", note)
    assert [url for url in asked if urlparse(url).hostname not in ("127.0.0.1", None)] == []


def check_slider(slider):
    """An arrow key changes its picture, and the keyboard's focus shows."""
    first = slider.locator("img:visible").get_attribute("alt")
    control = slider.get_by_role("slider", name=re.compile("."))
    control.press("ArrowLeft" if int(control.input_value()) else "ArrowRight")
    assert slider.locator("img:visible").get_attribute("alt") != first
    assert control.evaluate("control => getComputedStyle(control).outlineStyle") != "none"


def cut_off(phone):
    """The text of each table and formula that reaches past the screen."""
    wide = phone.locator("article :is(table, mjx-container > svg):not(.coco-preview *)")
    script = """(all, width) => all
        .filter((element) => element.getBoundingClientRect().right > width)
        .map((element) => element.textContent)"""
    return wide.evaluate_all(script, PHONE_WIDTH)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_works_offline_on_a_phone_with_no_kernel(address, phone, name):
    """Several things are checked at once, since loading the page takes most of the time."""
    phone.goto(f"{address}book/{name}.html")
    phone.evaluate("window.MathJax?.startup?.promise")
    assert phone.locator(".math:not(:has(svg)), [data-mjx-error]").count() == 0
    assert phone.locator("article img:not([alt])").count() == 0
    assert phone.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
    assert cut_off(phone) == []
    for slider in phone.locator(".coco-frames:visible").all():
        check_slider(slider)


def test_some_page_has_a_slider(site):
    assert any(page_of(site, name).select(".coco-frames input[type=range]") for name in PAGES)


def test_the_contents_drawer_opens_and_closes_on_a_phone(address, phone):
    expect = pytest.importorskip("playwright.sync_api").expect
    phone.goto(f"{address}book/introduction.html")
    link = phone.locator(".bd-docs-nav a.current")
    expect(link).not_to_be_in_viewport()
    phone.locator("button.primary-toggle:visible").click()
    expect(link).to_be_in_viewport()
    link.click()
    expect(link).not_to_be_in_viewport()


GROW_ABOVE = """() => {
    document.querySelector("article h1").style.height = "5000px";
    return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""


@pytest.fixture
def at_theorem_3(address, phone):
    """A phone that has followed a link far down a page, and does not keep its place by itself."""
    phone.goto(f"{address}book/introduction.html")  # or the link might stay within a page
    phone.goto(f"{address}book/theory/bounds.html#theorem-3")
    phone.add_style_tag(content="* { overflow-anchor: none }")
    phone.evaluate("window.MathJax.startup.promise")
    return phone


def distance_from_the_top(phone):
    return abs(phone.evaluate("document.getElementById('theorem-3').getBoundingClientRect().top"))


def test_a_links_target_stays_in_view_while_the_page_grows(at_theorem_3):
    at_theorem_3.evaluate(GROW_ABOVE)
    assert distance_from_the_top(at_theorem_3) < 200


def test_a_links_target_is_let_go_once_the_reader_acts(at_theorem_3):
    at_theorem_3.keyboard.press("Shift")
    at_theorem_3.evaluate(GROW_ABOVE)
    assert distance_from_the_top(at_theorem_3) > 4000


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Table 4", "book/papers.html#table-4"),
        ("Figure 6", "book/papers.html#figure-6"),
        ("certify", "book/manual/api.html#cocolib.certify"),
        ("cc.load_dataset", "book/manual/api.html#cocolib.load_dataset"),
        ("weight decay", "book/normbounds/decay.html"),
    ],
)
def test_search_works_offline_and_finds_the_thing_itself_first(address, phone, words, expected):
    phone.goto(f"{address}search.html?q={quote(words)}")
    assert phone.locator("ul.search a").first.get_attribute("href").endswith(expected)
