"""The parts of the site that can be checked without building it."""

import io
import json
import zipfile

import pytest

from cocolib.workflow import pages
from cocolib.workflow.jupyter import downloads, extension
from cocolib.workflow.report import costs, items
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import SOURCE, Run


def test_the_menu_has_at_most_thirty_entries_at_its_top():
    assert sum(not page.nested for page in pages.contents().values()) <= 30


def test_each_of_the_papers_items_is_on_the_main_path():
    contents = pages.contents()
    found = [item.name for item in items.all_items() if contents[item.chapter].on_main_path]
    assert found == list(items.NAMES)


@pytest.fixture
def small_book(tmp_path):
    """A book's source, with a nested page and a page of the manual."""
    chapters = [{"file": "book/a", "sections": [{"file": "book/b"}]}, {"file": "book/manual/c"}]
    toc = {"root": "book/index", "parts": [{"caption": "Theory", "chapters": chapters}]}
    (tmp_path / "_toc.yml").write_text(json.dumps(toc))
    for page in pages.contents(tmp_path).values():
        page.path.parent.mkdir(exist_ok=True)
        page.path.write_text(f"# {page.name}")
    return tmp_path


def test_nested_pages_are_listed_after_their_parent(small_book):
    listed = [(page.name, page.part) for page in pages.contents(small_book).values()]
    assert listed == [("index", ""), ("a", "Theory"), ("b", "Theory"), ("manual/c", "Theory")]


def test_the_main_path_has_no_nested_page_and_no_manual(small_book):
    listed = pages.contents(small_book).values()
    assert [page.name for page in listed if page.on_main_path] == ["index", "a"]


def test_the_code_to_download_has_none_of_the_builders_own_files(small_book, plant):
    plant(
        small_book, [".env", "notes.md", "book/notes.md", "book/photos/1.png", "book/static/.x.y"]
    )
    names = zipfile.ZipFile(io.BytesIO(downloads.code(small_book))).namelist()
    within = {name.removeprefix("cocolib-source/") for name in names}
    outside_the_package = {name for name in within if not name.startswith("cocolib/")}
    pages_listed = {"book/index.md", "book/a.md", "book/b.md", "book/manual/c.md"}
    assert outside_the_package == {"_toc.yml", *pages_listed}


def test_the_code_to_download_has_every_file_of_the_package_and_the_book():
    names = zipfile.ZipFile(io.BytesIO(downloads.code(SOURCE))).namelist()
    missing = []
    for path in [*(SOURCE / "cocolib").rglob("*"), *(SOURCE / "book").rglob("*")]:
        name = path.relative_to(SOURCE).as_posix()
        is_source = path.is_file() and "/." not in name and path.suffix not in (".pyc", ".lock")
        if is_source and f"cocolib-source/{name}" not in names:
            missing.append(name)
    assert missing == []


KINDS = {
    "cocolib.certify": "function",
    "cocolib.Dataset": "class",
    "cocolib.Dataset.only": "method",
    "cocolib.measures.invariance": "function",
    "cocolib.training.train": "function",
    "cocolib.first.read_all": "function",
    "cocolib.second.read_all": "function",
}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("certify", "cocolib.certify"),
        ("Dataset", "cocolib.Dataset"),
        ("Dataset.only([3, 7])", "cocolib.Dataset.only"),
        ("cc.invariance", "cocolib.measures.invariance"),
        ("train()", "cocolib.training.train"),
        ("first.read_all", "cocolib.first.read_all"),
    ],
)
def test_a_name_in_the_prose_finds_its_reference(code, expected):
    assert extension.documented_name(code, KINDS) == expected


@pytest.mark.parametrize(
    "code", ["invariance", "train", "only", "read_all", "torch.certify", "cocolib certify"]
)
def test_a_name_that_could_mean_something_else_finds_no_reference(code):
    assert extension.documented_name(code, KINDS) is None


def run_on(devices, minutes=10, missing=0):
    """A run of the first units of `noise`, one on each device, and then some that it lacks."""
    parameters = resolve("noise", "smoke", {"replicates": 3})
    units = parameters.units()
    finished = [
        {"kind": type(unit).__name__, "unit": store.fields(unit), "device": device}
        | {"seconds": 60 * minutes}
        for unit, device in zip(units, devices, strict=False)
    ]
    lacking = [store.fields(unit) for unit in units[len(devices) :][:missing]]
    return Run("noise", store.fields(parameters), finished, lacking)


def test_a_run_on_a_cpu_costs_the_sum_of_its_times():
    assert costs.on_a_cpu(run_on(["cpu: A", "cpu: B"])) == "20 min, measured"


def test_a_run_on_a_cpu_has_no_cost_on_a_gpu():
    assert costs.on_a_gpu(run_on(["cpu: A"])) == "not measured"


@pytest.mark.parametrize(("devices", "missing"), [(["cpu: A", "cuda: B"], 0), (["cpu: A"], 1)])
def test_a_cpu_time_is_an_estimate_unless_every_unit_ran_on_one(devices, missing):
    assert costs.on_a_cpu(run_on(devices, missing=missing)).endswith("estimated")


def test_a_gpu_time_says_how_much_of_the_run_it_covers():
    cost = costs.on_a_gpu(run_on(["cuda: B", "cuda: B"], missing=1))
    assert cost == "20 min, measured (B), for 2 of its 3 runs"


def test_an_estimate_counts_the_units_that_a_run_lacks():
    units = resolve("noise", "smoke", {"replicates": 3}).units()[:3]
    estimate = costs.estimated_seconds(run_on(["cuda: B"], missing=2))
    assert estimate == pytest.approx(sum(unit.seconds() for unit in units))


def test_an_estimate_needs_no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_DATA", str(tmp_path))
    assert costs.estimated_seconds(records.load("batch", paper=True)) > 0
