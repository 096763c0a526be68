"""What a cell shows, and the files that come with it."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from matplotlib.colors import to_rgb

from cocolib.workflow.chapter import Chapter
from cocolib.workflow.report import claims, figures, latex, outputs, plots, rendering, show
from cocolib.workflow.report.shown import PUBLISHED, Results, recorded
from cocolib.workflow.results import runner, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run


@pytest.fixture
def shown(monkeypatch):
    found = []

    def display(data, metadata, raw):
        found.append({"data": data, "metadata": metadata})

    monkeypatch.setattr(outputs, "display", display)
    return found


def csv_of(output):
    return pd.read_csv(io.BytesIO(outputs.files(output)["csv"]))


def a_line():
    rows = pd.DataFrame({"m": [1, 2], "value": [0.01, 1000]})
    picture, (panel,) = plots.lines(rows, "m")
    panel.set_yscale("log")
    return picture, rows


def show_a_line(caption="", **options):
    picture, rows = a_line()
    show.figure(picture, caption, alt="A line", data=rows, **options)


def test_a_figures_csv_is_its_table_with_the_source_of_its_run(shown):
    show_a_line(run=recorded("audit")[0])
    expected = {"source": ["recorded"] * 2, "m": [1, 2], "value": [0.01, 1000]}
    assert csv_of(shown[0]).to_dict("list") == expected


def test_a_figure_comes_as_vectors(shown):
    show_a_line()
    files = outputs.files(shown[0])
    assert files["pdf"].startswith(b"%PDF")
    assert ElementTree.fromstring(files["svg"]).tag.endswith("svg")
    assert b"<!-- 1,000 -->" in files["svg"]
    assert b"prefers-color-scheme" not in files["svg"]


def test_an_output_carries_the_facts_of_its_run_whatever_its_caption_says(shown):
    show.table({"a": [1]}, "This run <rises>.", run=recorded("audit")[0])
    facts = outputs.facts(shown[0])
    assert (facts.origin, facts.preset) == ("recorded", "full")
    assert facts.command == "papermill book/normbounds/audit.ipynb out.ipynb -p preset full"
    assert "This run &lt;rises&gt;." in shown[0]["data"]["text/html"]


def test_an_output_of_two_runs_has_the_command_of_each(shown):
    show.table({"a": [1]}, run=recorded("noise"))
    commands = outputs.facts(shown[0]).command.splitlines()
    assert [line.split()[-1] for line in commands] == ["paper", "full"]


def test_the_small_run_of_an_unedited_page_is_folded(shown):
    for each in Results.of(Run("audit", store.fields(resolve("audit", "quick", {})), [])):
        show.table({"a": [1]}, run=each)
    pages = [output["data"]["text/html"] for output in shown]
    assert [page.startswith("<details") for page in pages] == [False, True]


@pytest.mark.parametrize(
    ("destination", "for_a_phone", "has_pdf"),
    [("notebook", False, True), ("site", True, True), ("sweep", False, False)],
)
def test_a_figure_has_only_the_forms_that_its_destination_needs(
    shown, monkeypatch, destination, for_a_phone, has_pdf
):
    monkeypatch.setenv("COCOLIB_DESTINATION", destination)
    show_a_line()
    assert ("<source" in shown[0]["data"]["text/html"]) == for_a_phone
    assert ("pdf" in outputs.files(shown[0])) == has_pdf


def test_a_sweeps_point_judges_no_claim(monkeypatch):
    monkeypatch.setenv("COCOLIB_DESTINATION", "sweep")
    monkeypatch.setattr(claims.Claim, "judge", lambda _: pytest.fail("A claim was judged."))
    show.verdict("table-1")
    show.verdicts("cocomplexity/invariance")
    show.headlines("invariance")


def test_a_tables_csv_is_its_tidy_table_and_not_its_text(shown):
    show.table({"ours": ["0.56 ± 0.01"]}, data={"value": [0.557], "stderr": [0.011]})
    assert csv_of(shown[0]).to_dict("list") == {"value": [0.557], "stderr": [0.011]}


def test_a_tables_latex_has_its_title_and_caption(shown):
    show.table({"a": [1]}, "In 5% of cases.", run=PUBLISHED)
    assert r"\caption{Published. In 5\% of cases.}" in outputs.files(shown[0])["tex"].decode()


def test_on_a_phone_the_panels_stand_in_one_column_and_keep_their_labels():
    picture, axes = figures.panels(3, columns=3, sharey=True)
    axes[0].set_ylabel("gap")
    axes[0].plot([1, 2], label="ours")
    figures.legend(picture)
    assert rendering.narrowed(picture)
    rendering.file(picture, "svg")
    boxes = [panel.get_position() for panel in axes]
    assert boxes[0].y0 > boxes[1].y1 > boxes[1].y0 > boxes[2].y1
    assert boxes[2].width > 0.7
    assert [panel.get_ylabel() for panel in axes] == ["gap"] * 3
    assert len(picture.legends) == 1


def test_a_dark_page_reverses_the_greys_and_keeps_the_colours(browser):
    from PIL import Image

    picture, (panel,) = figures.panels()
    panel.axis("off")
    panel.bar([0, 1, 2], 1, 1, color=["black", figures.ORANGE, figures.DARK])
    source = outputs.data_link(rendering.themed(rendering.file(picture, "svg")), "svg")
    seen = {}
    for scheme in ("light", "dark"):
        page = browser.new_page()
        page.set_content(f'<html style="color-scheme:{scheme}"><img width=600 src="{source}">')
        pixels = np.array(Image.open(io.BytesIO(page.locator("img").screenshot())).convert("RGB"))
        seen[scheme] = [pixels[130, x].tolist() for x in (2, 120, 300, 480)]
        page.close()
    assert seen["light"] == [[255] * 3, [0] * 3, [230, 159, 0], [0, 0, 1]]
    assert seen["dark"] == [[22] * 3, [224] * 3, [230, 159, 0], [0, 0, 1]]


def test_a_tables_csv_has_every_digit_and_its_latex_those_shown(shown):
    frame = pd.DataFrame({"ρ²": [1 / 3, np.nan], "n": [1, 2]}, index=["[a] 5%", "b_1"])
    show.table(frame, digits=2)
    assert csv_of(shown[0])["ρ²"][0] == pytest.approx(1 / 3, abs=1e-15)
    lines = outputs.facts(shown[0]).tabular.splitlines()
    assert lines[4:6] == [r"{[a] 5\%} & 0.33 & 1 \\", rf"b\_1 & {latex.escape('–')} & 2 \\"]


def test_with_no_kernel_an_explorer_keeps_its_frames_and_starts_at_the_default(shown):
    def draw(m=4, δ=0.1):
        rows = pd.DataFrame({"x": [0], "value": [m * m]})
        picture, _ = plots.points(rows, "x")
        return picture, rows

    show.explorer(draw, "", alt="", frames=[2, 8], controls={"m": (1, 9, 1), "δ": [0.1, 0.2]})
    frames = re.findall(r'data-name="(\d)"( hidden)?', shown[0]["data"]["text/html"])
    assert frames == [("2", " hidden"), ("4", ""), ("8", " hidden")]
    assert csv_of(shown[0])[["m", "δ", "value"]].to_numpy().tolist() == [
        [2, 0.1, 4],
        [4, 0.1, 16],
        [8, 0.1, 64],
    ]


def test_a_readers_networks_are_never_drawn_in_a_grey_as_published_values_are():
    for number in range(10):
        red, green, blue = to_rgb(figures.style(f"net.py:make{number}")["color"])
        assert not red == green == blue


def test_a_readers_networks_never_take_a_colour_of_the_books():
    books = {figures.style(name)["color"] for name in ("mlp", "cnn", "se-cnn", "re-cnn")}
    assert books.isdisjoint(figures.style(f"net.py:make{number}")["color"] for number in range(20))


@pytest.mark.parametrize(
    "name", ["a`b`c", "<b>net</b>", "__init__.py:*x*", "[a](b)", "&amp; |", "$a$ \\(b\\)", "1. # x"]
)
def test_a_literal_name_reads_the_same_once_its_markdown_is_rendered(name):
    page = BeautifulSoup(MarkdownIt().render(show.literal(name)), "html.parser")
    assert page.text.strip() == name
    assert {tag.name for tag in page.find_all()} <= {"p", "code"}


def test_an_interrupt_in_a_notebook_says_in_a_line_that_the_work_is_kept(monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(store, "compute", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        Chapter({"preset": "smoke", "cache": tmp_path}, "generators").run()
    (line,) = caught.value._render_traceback_()
    assert "work is kept" in line


@pytest.mark.parametrize("earlier", ["finished", "partly done"])
def test_a_resumed_run_says_so(earlier, tmp_path, capsys):
    cache = store.Cache(tmp_path)
    first, *others = units = resolve("generators", "smoke", {}).units()
    runner.announce(units, len(units), cache)
    assert "Resuming" not in capsys.readouterr().err
    if earlier == "partly done":
        cache.checkpoint(first).touch()
    runner.announce(others if earlier == "finished" else units, len(units), cache)
    assert f"1 {earlier}" in capsys.readouterr().err
