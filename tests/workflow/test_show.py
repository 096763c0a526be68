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

from cocolib.cocomplexity.exact import sums
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.report import figures, latex, outputs, rendering, show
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


def test_a_figures_numbers_are_those_that_it_draws_under_the_legends_names():
    picture, (left, right) = figures.panels(2, sharey=True)
    rows = pd.DataFrame({"value": [3.0, 4.0], "low": [2.5, 3.0], "high": [3.5, 6.0]})
    figures.band(left, [10, 20], rows, color=figures.BLUE, label="ours")
    left.plot([10], [7], "x:", color=figures.BLUE)
    left.plot([], "x:", color="black", label="published")
    left.axhline(1)
    left.set(xlabel="m", ylabel="gap")
    right.bar(["MLP", "CNN"], [0.5, 0.25], label="sizes")
    found = rendering.numbers(picture)
    assert set(zip(found.series, found.mark.str[:3], found.x, found.y, strict=True)) == {
        *(("ours", "lin", x, y) for x, y in [(10, 3), (20, 4)]),
        *(("ours", "end", x, y) for x, y in [(10, 2.5), (10, 3.5), (20, 3), (20, 6)]),
        ("ours; published", "lin", 10, 7),
        ("sizes", "bar", "MLP", 0.5),
        ("sizes", "bar", "CNN", 0.25),
    }
    assert set(found.y_axis) == {"gap"}


def test_a_figure_comes_as_vectors_titled_by_its_run(shown):
    picture, (panel,) = figures.panels()
    panel.semilogy([1, 2], [0.01, 1000])
    show.figure(picture, "Recorded run (MNIST, reduced). It <rises>.", alt="A line")
    (output,), files = shown, outputs.files(shown[0])
    assert outputs.facts(output)["title"] == "Recorded run (MNIST, reduced)"
    assert "It &lt;rises&gt;." in output["data"]["text/html"]
    assert files["pdf"].startswith(b"%PDF") and csv_of(output).y.tolist() == [0.01, 1000]
    assert ElementTree.fromstring(files["svg"]).tag.endswith("svg")
    assert b"<!-- 1,000 -->" in files["svg"] and b"prefers-color-scheme" not in files["svg"]


def test_on_a_phone_the_panels_stand_in_one_column_and_keep_their_labels():
    picture, axes = figures.panels(3, columns=3, sharey=True)
    axes[0].set_ylabel("gap")
    axes[0].plot([1, 2], label="ours")
    figures.legend(picture)
    assert rendering.narrowed(picture)
    rendering.file(picture, "svg")
    boxes = [panel.get_position() for panel in axes]
    assert boxes[0].y0 > boxes[1].y1 > boxes[1].y0 > boxes[2].y1 and boxes[2].width > 0.7
    assert [panel.get_ylabel() for panel in axes] == ["gap"] * 3 and len(picture.legends) == 1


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
    lines = outputs.files(shown[0])["tex"].decode().splitlines()
    assert lines[4:6] == [r"{[a] 5\%} & 0.33 & 1 \\", rf"b\_1 & {latex.escape('–')} & 2 \\"]


def test_with_no_kernel_an_explorer_keeps_its_frames_and_starts_at_the_default(shown):
    def draw(m=4, δ=0.1):
        picture, (panel,) = figures.panels()
        panel.plot([m], [δ], "o")
        return picture

    show.explorer(draw, "", alt="", frames=[2, 8], controls={"m": (1, 9, 1), "δ": [0.1, 0.2]})
    frames = re.findall(r'data-name="(\d)"( hidden)?', shown[0]["data"]["text/html"])
    assert frames == [("2", " hidden"), ("4", ""), ("8", " hidden")]
    assert csv_of(shown[0])[["m", "x"]].to_numpy().tolist() == [[2, 2], [4, 4], [8, 8]]


@pytest.mark.parametrize(
    "preset, given, first",
    [("quick", {"device": "cpu"}, 0), ("quick", {"m": 7}, 1), ("full", {}, 1)],
)
def test_an_edited_run_is_drawn_before_the_record(preset, given, first):
    run = Run("invariance", store.fields(resolve("invariance", preset, given)), [])
    both = [("Recorded run", None), ("This run", run)]
    assert show.opening(both) == both[first::-1]


def test_a_readers_networks_are_never_drawn_in_a_grey_as_published_values_are():
    for number in range(10):
        red, green, blue = to_rgb(figures.style(f"net.py:make{number}")["color"])
        assert not red == green == blue


@pytest.mark.parametrize(
    "name", ["a`b`c", "<b>net</b>", "__init__.py:*x*", "[a](b)", "&amp; |", "$a$ \\(b\\)", "1. # x"]
)
def test_a_literal_name_reads_the_same_once_its_markdown_is_rendered(name):
    page = BeautifulSoup(MarkdownIt().render(show.literal(name)), "html.parser")
    assert page.text.strip() == name
    assert {tag.name for tag in page.find_all()} <= {"p", "code"}


def test_a_figure_of_exact_values_stops_before_the_first_size_out_of_reach(capsys):
    def square(m):
        sums.afford(10**m, "A square")
        return m * m

    assert figures.affordable(square, range(5)) == {0: 0, 1: 1}
    assert "stops at m = 1" in capsys.readouterr().err


def test_a_figure_of_exact_values_fails_if_no_size_is_within_reach():
    with pytest.raises(sums.TooLarge):
        figures.affordable(lambda m: sums.afford(1e9, "A sum"), range(5))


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
