"""Executing chapters and building sites, on tiny books that each test writes."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from cocolib.workflow.cli import main
from cocolib.workflow.jupyter import assets, notebooks, typeset
from cocolib.workflow.jupyter.build import build, export_records
from cocolib.workflow.ownership import Folder, InTheWay
from cocolib.workflow.results.records import SOURCE


def write(path, code):
    parameters = new_code_cell('preset = "quick"', metadata={"tags": ["parameters"]})
    cells = [new_markdown_cell(f"# {path.stem}"), parameters, new_code_cell(code)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


def printed(path):
    return "".join(output.text for output in nbformat.read(path, 4).cells[-1].outputs).strip()


def page_in(out, name):
    return (out / f"html/book/{name}.html").read_text("utf-8")


@pytest.fixture(scope="module", autouse=True)
def no_mathjax():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assets, "install", lambda folder: {})
        yield


def tiny_book(source):
    write(source / "book/index.ipynb", "import sys; print('under' + 'way', file=sys.stderr)")
    write(source / "book/part/sums.ipynb", "print(preset, 6 * 7)")
    toc = "{format: jb-book, root: book/index, chapters: [{file: book/part/sums}]}"
    (source / "_toc.yml").write_text(toc)
    (source / "book/static").mkdir()
    for name in ("_config.yml", "book/references.bib", "book/static/book.tex"):
        shutil.copy(SOURCE / name, source / name)
    return source


@pytest.fixture
def book(tmp_path):
    return tiny_book(tmp_path / "my book")


def test_a_build_in_parts_in_a_folder_with_an_awkward_name(book, tmp_path, capsys):
    out = tmp_path / "the {site}"
    build(out, preset="Smoke", only=["index"], source=book)
    assert "underway" in capsys.readouterr().err
    assert "underway" not in page_in(out, "index")
    assert "did not execute" in page_in(out, "part/sums")

    build(out, preset="smoke", only=["book/part/sums.ipynb"], source=book)
    assert "smoke 42" in page_in(out, "part/sums")
    assert "did not execute" not in page_in(out, "index")


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A build for a repository, of a book with a nested page and a manual, and with its PDF."""
    root = tmp_path_factory.mktemp("published")
    source = tiny_book(root / "source")
    main_page = (
        "# Story\n\nSee [a detail](#detail), [a side road](aside.md) and [help](manual/use.md)."
    )
    (source / "book/story.md").write_text(main_page)
    (source / "book/aside.md").write_text("# Aside\n\n(detail)=\n## Nested words")
    (source / "book/manual").mkdir()
    (source / "book/manual/use.md").write_text("# Use\n\nWords of the manual")
    story = {"file": "book/story", "sections": [{"file": "book/aside"}]}
    parts = [
        {"caption": "First part", "chapters": [story, {"file": "book/part/sums"}]},
        {"caption": "Last part", "chapters": [{"file": "book/manual/use"}]},
    ]
    toc = {"format": "jb-book", "root": "book/index", "parts": parts}
    (source / "_toc.yml").write_text(json.dumps(toc))

    def keep_the_source(folder, latex):
        folder.write({"cocolib.tex": (latex / "cocolib.tex").read_bytes()})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typeset, "check", lambda: None)
        patch.setattr(typeset, "compile_into", keep_the_source)
        address = "https://github.com/OWNER/NAME.git"
        build(root / "out", only=["sums"], source=source, repository=address, pdf=True)
    return root / "out"


@pytest.mark.parametrize(
    "address",
    [
        "mybinder.org/v2/gh/OWNER/NAME/main?urlpath=lab/tree/book/part/sums.ipynb",
        "colab.research.google.com/github/OWNER/NAME/blob/colab/part/sums.ipynb",
    ],
)
def test_a_repository_gives_a_notebook_its_launch_buttons(published, address):
    assert address in page_in(published, "part/sums")


def test_the_notebook_that_colab_opens_first_installs_from_the_repository(published):
    with zipfile.ZipFile(published / "html/book/chapters.zip") as archive:
        cells = nbformat.reads(archive.read("chapters/part/sums.ipynb").decode(), 4).cells
    first_code = next(cell.source for cell in cells if cell.cell_type == "code")
    assert "git+https://github.com/OWNER/NAME" in first_code


@pytest.mark.parametrize("words", ["Nested words", "Words of the manual", "Last part"])
def test_the_pdf_leaves_out_what_is_off_the_main_path(published, words):
    assert words not in (published / "cocolib.tex").read_text("utf-8")


def test_the_pdf_keeps_the_words_of_a_link_to_a_page_that_it_leaves_out(published):
    printed_words = re.sub(r"\\DUrole\{[^}]*\}|[{}]", "", (published / "cocolib.tex").read_text())
    assert "See a detail, a side road and help." in printed_words


SHOWS = """
from cocolib.workflow.report import figures, show, shown

(record,) = shown.recorded("audit")
own = shown.Shown(record.run, shown.Origin.THIS_RUN)
frames = {}
for slope in (1, 2):
    frames[f"{slope}"], (panel,) = figures.panels()
    panel.plot([0, 1], [0, slope])
show.slider("slope", frames, "Two lines.", alt="A line", start="2", data={"slope": [1, 2]},
            run=record.sized("tiny"))
show.table({"ρ": [0.5]}, "One number.", run=own)
"""


def test_the_export_of_the_book_has_only_the_records_files(book, tmp_path):
    write(book / "book/part/sums.ipynb", SHOWS)
    assert export_records(tmp_path / "book", only=["sums"], source=book) == 1
    names = sorted(path.name for path in (tmp_path / "book/part").iterdir())
    assert names == ["sums-1.csv", "sums-1.pdf", "sums-1.svg"]
    assert "Recorded run (tiny),Two lines." in (tmp_path / "book/contents.csv").read_text("utf-8")


def test_the_export_of_a_notebook_has_its_own_run(export_to, tmp_path):
    assert export_to(tmp_path) == 0
    lines = (tmp_path / "sums-own-1.csv").read_text("utf-8").splitlines()
    assert lines == ["source,ρ", "this run,0.5"]


def test_a_notebook_that_has_not_run_cannot_be_exported(tmp_path):
    notebook = write(tmp_path / "in.ipynb", SHOWS)
    assert main(["export", "--out", str(tmp_path / "own"), str(notebook)]) == 1


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder of a real build, whose book is beside it."""
    root = tmp_path_factory.mktemp("built")
    source = tiny_book(root / "source")
    write(source / "book/part/sums.ipynb", SHOWS)
    build(root / "out", preset="smoke", source=source)
    return root / "out"


@pytest.fixture
def rebuild(built):
    return lambda out, **options: build(out, source=built.parent / "source", **options)


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(notebooks, "execute", lambda *_, **__: pytest.fail("work began"))
    monkeypatch.setattr(notebooks, "parameter_names", lambda notebook: ["preset"])  # for speed


def test_a_strangers_file_under_any_name_stops_a_build_before_work(
    built, rebuild, no_work, tmp_path, plant, files_in
):
    for index, name in enumerate(files_in(built)):
        out = tmp_path / str(index)
        theirs = plant(out, [name])
        with pytest.raises(InTheWay, match=re.escape(name)):
            rebuild(out)
        assert theirs.items() <= files_in(out).items()


@pytest.mark.parametrize("name", ["executed/part/sums.ipynb", "html/book/index.html"])
def test_a_file_edited_since_stops_a_build_before_work(
    built, rebuild, no_work, tmp_path, files_in, name
):
    out = shutil.copytree(built, tmp_path / "out")
    (out / name).write_bytes((out / name).read_bytes() + b"\n")
    before = files_in(out)
    with pytest.raises(InTheWay, match=name):
        rebuild(out)
    assert files_in(out) == before


def test_a_build_keeps_a_users_other_files_and_drops_its_own_old_ones(
    built, book, tmp_path, plant, files_in
):
    out = shutil.copytree(built, tmp_path / "out")
    assert (out / "html/_static/files/part/sums/sums-1.csv").exists()
    theirs = plant(out, ["html/CNAME", "html/404.html", "html/book/.DS_Store", "stage/_config.yml"])
    build(out, only=["sums"], source=book)  # where the chapter has no figure
    assert theirs.items() <= files_in(out).items()
    assert not (out / "html/_static/files/part/sums/sums-1.csv").exists()


def test_a_build_goes_on_in_a_folder_with_a_stage_and_no_manifest(
    built, rebuild, tmp_path, without_manifests
):
    out = without_manifests(built, tmp_path / "out")
    (out / "html/book/cocolib.zip").unlink()  # which cocolib 0.2 did not write
    downloads = shutil.ignore_patterns("*.ipynb", "*.zip")  # which were added after Sphinx ran
    shutil.copytree(out / "html", out / "stage/_build/html", ignore=downloads)
    (out / "stage/_config.yml").write_text("title: cocolib\n")
    earlier = (out / "executed/index.ipynb").read_bytes()
    rebuild(out, only=["index"])
    assert (out / "earlier/executed/index.ipynb").read_bytes() == earlier
    assert "Two lines." in page_in(out, "part/sums")


def test_a_chapter_that_version_0_2_executed_appears_unexecuted(built, rebuild, tmp_path):
    out = shutil.copytree(built, tmp_path / "out")
    name = "executed/part/sums.ipynb"
    without_origins = (out / name).read_bytes().replace(b'"origin"', b'"other"')
    Folder(out).write({name: without_origins})
    rebuild(out, only=["index"])
    assert "did not execute" in page_in(out, "part/sums")


def test_a_failure_keeps_the_chapters_last_results(built, book, tmp_path):
    out = shutil.copytree(built, tmp_path / "out")
    write(book / "book/part/sums.ipynb", "1 / 0")
    with pytest.raises(notebooks.ChapterError, match=r"failed/part/sums\.ipynb"):
        build(out, only=["sums"], source=book)
    assert "ZeroDivisionError" in (out / "failed/part/sums.ipynb").read_text("utf-8")
    assert "Two lines." in (out / "executed/part/sums.ipynb").read_text("utf-8")


@pytest.fixture
def export_to(built):
    return lambda out: main(["export", "--out", str(out), str(built / "executed/part/sums.ipynb")])


def test_an_export_leaves_a_strangers_file_under_any_name(export_to, tmp_path, plant, files_in):
    assert export_to(tmp_path / "real") == 0
    for index, name in enumerate(files_in(tmp_path / "real")):
        theirs = plant(tmp_path / str(index), [name])
        assert export_to(tmp_path / str(index)) == 1, name
        assert theirs.items() <= files_in(tmp_path / str(index)).items()


def test_an_export_leaves_a_table_that_was_edited_since(export_to, tmp_path):
    assert export_to(tmp_path) == 0
    (tmp_path / "sums-own-1.tex").write_text("my layout")
    assert export_to(tmp_path) == 1
    assert (tmp_path / "sums-own-1.tex").read_text() == "my layout"


def test_an_export_goes_on_in_a_folder_with_no_manifest(export_to, tmp_path, without_manifests):
    assert export_to(tmp_path / "first") == 0
    assert export_to(without_manifests(tmp_path / "first", tmp_path / "second")) == 0


@pytest.mark.parametrize("name", ["contents.csv", "part/sums-1.pdf"])
def test_an_export_of_the_book_is_refused_before_work(book, no_work, tmp_path, plant, name):
    plant(tmp_path / "out", [name])
    with pytest.raises(InTheWay, match=name):
        export_records(tmp_path / "out", source=book)


def test_an_exports_text_is_never_a_formula(tmp_path):
    table = "show.table({'@a': ['=1+1'], 'b': [-1.5]}, '=2+2')"
    notebook = write(tmp_path / "in.ipynb", f"from cocolib.workflow.report import show\n{table}")
    notebooks.execute(notebook, tmp_path / "=x.ipynb", {})
    for _ in range(2):
        assert main(["export", "--out", str(tmp_path), str(tmp_path / "=x.ipynb")]) == 0
    assert (tmp_path / "=x-1.csv").read_text().split() == ["'@a,b", "'=1+1,-1.5"]
    assert (tmp_path / "contents.csv").read_text().splitlines()[1:] == [
        "'=x-1,csv tex,table,,'=2+2,,,,"
    ]


@pytest.fixture
def latexmk(tmp_path, monkeypatch):
    """Stand in for LaTeX with a line of shell."""

    def install(line):
        for name in ("latexmk", "xelatex"):
            (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    return install


def test_a_strangers_pdf_stops_a_build_before_work(rebuild, no_work, latexmk, tmp_path, plant):
    latexmk("exit 1")
    plant(tmp_path / "out", [typeset.FILE])
    with pytest.raises(InTheWay, match=typeset.FILE):
        rebuild(tmp_path / "out", pdf=True)


def test_a_failure_of_latex_gives_its_error_and_keeps_its_log(latexmk, tmp_path):
    latexmk("printf 'first line\\n! No such font\\nl.3\\n'; exit 1")
    with pytest.raises(ValueError, match="No such font"):
        typeset.compile_into(Folder(tmp_path / "out"), tmp_path)
    assert "first line" in (tmp_path / "out/failed/latex.log").read_text()


def test_the_pdf_names_what_it_lacks_before_any_chapter_runs(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["build", "--pdf", "--out", str(tmp_path / "out")]) == 1
    assert "needs latexmk and xelatex" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not all(map(shutil.which, ["xelatex", "pdftotext"])), reason="needs LaTeX")
def test_the_pdf_has_a_frame_for_a_slider(book, tmp_path):
    write(book / "book/part/sums.ipynb", SHOWS)
    build(tmp_path / "out", preset="smoke", source=book, pdf=True)
    text = subprocess.check_output(["pdftotext", tmp_path / "out/cocolib.pdf", "-"], text=True)
    assert "Two lines. One frame of a slider, at slope: 2." in text
    assert "0.500" in text


@pytest.mark.parametrize(
    "code, cause",
    [
        ("1 / 0", "ZeroDivisionError"),
        ("while True: pass", "more than 5 s"),
        ("import os; os._exit(1)", "kernel died"),
    ],
)
def test_a_failing_chapter_is_named(book, tmp_path, code, cause):
    write(book / "book/part/sums.ipynb", code)
    with pytest.raises(notebooks.ChapterError, match=f"part/sums failed: .*{cause}"):
        build(tmp_path / "out", only=["sums"], timeout=5, source=book)


def test_another_environments_kernel_is_ignored(tmp_path, monkeypatch):
    (tmp_path / "kernels/python3").mkdir(parents=True)
    other = {"argv": ["false"], "display_name": "other", "language": "python"}
    (tmp_path / "kernels/python3/kernel.json").write_text(json.dumps(other))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    notebook = write(tmp_path / "in.ipynb", "import sys; print(sys.executable)")
    notebooks.execute(notebook, tmp_path / "out.ipynb", {})
    assert printed(tmp_path / "out.ipynb") == sys.executable


def test_a_failed_start_is_retried(tmp_path, monkeypatch):
    faults = [RuntimeError("Kernel died before replying")]
    execute = papermill.execute_notebook

    def unlucky(*arguments, **options):
        if faults:
            raise faults.pop()
        execute(*arguments, **options)

    monkeypatch.setattr(papermill, "execute_notebook", unlucky)
    notebooks.execute(write(tmp_path / "in.ipynb", "print(1)"), tmp_path / "out.ipynb", {})
    assert printed(tmp_path / "out.ipynb") == "1"


def test_fifty_jobs_eight_at_once_lose_none(tmp_path):
    notebook = write(tmp_path / "in.ipynb", "print(preset)")

    def job(index):
        notebooks.execute(notebook, tmp_path / f"{index}.ipynb", {"preset": index})
        return int(printed(tmp_path / f"{index}.ipynb"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(job, range(50))) == list(range(50))


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("--preset smok", "Did you mean 'smoke'"),
        ("--only cocomplexity/invarience", "Did you mean 'cocomplexity/invariance'"),
        ("-p bathces 3", "Did you mean 'batches'"),
        ("-p m 0", "m must be"),
        ("--only index --repository NAME", "--repository must be"),
    ],
)
def test_the_command_checks_everything_before_it_starts(tmp_path, capsys, arguments, cause):
    assert main(["build", "--out", str(tmp_path / "out"), *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def plain_papermill(folder, arguments):
    chapter = notebooks.chapters()["cocomplexity/invariance"]
    command = [sys.executable, "-m", "papermill", chapter, "out.ipynb", *arguments.split()]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    options = {"capture_output": True, "text": True, "env": os.environ | {"PATH": path}}
    return subprocess.run(command, cwd=folder, **options)


def test_plain_papermill_works_from_any_folder(tmp_path):
    arguments = "-p preset smoke -p architectures MLP -p transforms shear -p m 1e2 -p batches 1"
    done = plain_papermill(tmp_path, f"{arguments} -p balanced false,true --log-output")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("units") <= 4
    assert "12 networks, m = 100, 1 batch, reduced" in (tmp_path / "out.ipynb").read_text("utf-8")


def test_plain_papermill_refuses_a_misspelt_parameter(tmp_path):
    done = plain_papermill(tmp_path, "-p n_netwroks 3")
    assert done.returncode != 0
    assert "Did you mean 'n_networks'" in done.stderr


def test_the_benchmark_prints_its_tables(capsys):
    assert main(["benchmark", "--preset", "smoke", "-p", "architectures", "mlp"]) == 0
    output = capsys.readouterr().out
    assert all(words in output for words in ("reduced", "MLP", "vmap", "times faster", "memory"))
