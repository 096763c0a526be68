"""``cocolib build``: execute the chapters, and write the site that shows them."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat

from cocolib.core.checks import choice, unknown
from cocolib.core.progress import say
from cocolib.workflow import pages, unlisted
from cocolib.workflow.base import one_run
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.jupyter import export, jobs, kernels, notebooks, site, typeset
from cocolib.workflow.jupyter.repository import Repository
from cocolib.workflow.ownership import Folder
from cocolib.workflow.report import items, outputs
from cocolib.workflow.report.destination import DESTINATION_VARIABLE, Destination
from cocolib.workflow.results import records
from cocolib.workflow.results.parameters import EXPERIMENTS, PRESETS
from cocolib.workflow.results.records import SOURCE
from cocolib.workflow.results.runner import duration

_CELL_SECONDS = {"smoke": 600, "quick": 1800, "full": 12 * 3600, "paper": 30 * 24 * 3600}
_START_SECONDS = 5  # for a kernel, and a chapter's own cells
_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class _Task:
    """A chapter to execute."""

    chapter: str
    notebook: Path
    parameters: dict[str, Any]
    seconds: float
    """Roughly how long it will take."""
    measures_machine: bool
    """Whether it takes timings, which other work beside it would spoil."""


def _executed(chapter: str) -> str:
    return f"executed/{chapter}.ipynb"


def _failed(chapter: str) -> str:
    return f"failed/{chapter}.ipynb"


def _chosen(every: Mapping[str, Path], only: Sequence[str]) -> dict[str, Path]:
    """The chapters that `only` names, or all of them if it names none."""
    names = [notebooks.chapter_name(text, every) for text in only]
    return {name: every[name] for name in names or every}


@one_run()
def _task(chapter: str, notebook: Path, parameters: dict[str, Any]) -> _Task:
    """Check a chapter's parameters, and find what running it will need."""
    experiment = notebook.stem if notebook.stem in EXPERIMENTS else None
    checked = Chapter(parameters, experiment)
    return _Task(
        chapter,
        notebook,
        parameters,
        seconds=_START_SECONDS + checked.seconds(),
        measures_machine=any(unit.timed for unit in checked.parameters.units()),
    )


def _plan(chosen: Mapping[str, Path], preset: str, overrides: Mapping[str, Any]) -> list[_Task]:
    """Give each chapter the parameters that it takes, and say how long the chapters will run."""
    taken = {chapter: notebooks.parameter_names(path) for chapter, path in chosen.items()}
    known = sorted({name for names in taken.values() for name in names})
    for name in overrides:
        if name not in known:
            raise unknown("parameter", name, known)

    given = {"preset": preset, **overrides}
    plan = []
    for chapter, path in chosen.items():
        parameters = {name: value for name, value in given.items() if name in taken[chapter]}
        plan.append(_task(chapter, path, parameters))
    estimate = duration(sum(task.seconds for task in plan))
    say(f"Chapters to run at {preset}: {len(plan)}. That takes about {estimate}.")
    return plan


def _execute(
    plan: Sequence[_Task],
    folder: Folder,
    preset: str,
    timeout: int | None = None,
    destination: Destination = Destination.SITE,
) -> None:
    """Run the plan's chapters into the folder. The first to fail stops the others."""
    devices = {str(task.parameters["device"]) for task in plan if "device" in task.parameters}

    def execute(task: _Task, share: jobs.Share) -> None:
        start = time.monotonic()
        notebooks.execute_into(
            folder,
            task.notebook,
            task.parameters,
            name=_executed(task.chapter),
            name_on_failure=_failed(task.chapter),
            timeout=timeout or _CELL_SECONDS[preset],
            log=lambda line: say(f"    {task.chapter}: {line}"),
            environment={**share, DESTINATION_VARIABLE: destination.value},
        )
        folder.remove([_failed(task.chapter)])
        say(f"{task.chapter} took {duration(time.monotonic() - start)}.")

    def execute_all(tasks: Sequence[_Task], at_once: int) -> None:
        slots = jobs.shares_here(min(at_once, len(tasks)), devices or {"auto"})
        with contextlib.closing(jobs.run(execute, tasks, slots)) as endings:
            for _, error in endings:
                if error:
                    raise error

    # A small run spends much of its time on one core, and a large one uses the whole machine.
    is_small = preset in ("smoke", "quick")
    side_by_side = [task for task in plan if is_small and not task.measures_machine]
    alone = [task for task in plan if task not in side_by_side]
    side_by_side.sort(key=lambda task: task.seconds, reverse=True)  # so that all end together
    if alone:
        kernels.prepare({})  # while the first kernels wait for their own imports
    execute_all(side_by_side, _MOST_AT_ONCE)
    execute_all(alone, 1)


def _is_fit_to_show(executed: Path) -> bool:
    """Whether a notebook ran to its end, and has none of the mislabelled files of cocolib 0.2."""
    cells = nbformat.read(executed, 4).cells
    shown = [output for cell in cells for output in cell.get("outputs", [])]
    return notebooks.ran_to_its_end(executed) and not any(map(outputs.is_outdated, shown))


def _with_results(folder: Folder, chapters: Iterable[str]) -> dict[str, Path]:
    """The chapters that this build or an earlier one executed, each with its notebook."""
    found = {}
    for chapter in chapters:
        path = folder.path / _executed(chapter)
        if folder.owned([_executed(chapter)]) and _is_fit_to_show(path):
            found[chapter] = path
    return found


def _site_names(folder: Folder) -> list[str]:
    """The names in the folder that the site may need. Which it does is known only at the end."""
    within = folder.matching(*(f"html/{name}/**/*" for name in site.FOLDERS))
    return [*(f"html/{name}" for name in site.FRONT_FILES), *within]


def _write_site(folder: Folder, site_files: Mapping[str, bytes]) -> None:
    """Write the site's files, and remove those that only an earlier build had."""
    files = {f"html/{name}": content for name, content in site_files.items()}
    folder.write(files)
    folder.remove(name for name in _site_names(folder) if name not in files)


def build(
    out: Path,
    *,
    preset: str = "quick",
    only: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
    timeout: int | None = None,
    repository: str | None = None,
    source: Path = SOURCE,
    pdf: bool = False,
) -> Path:
    """Build the site in ``out/html``, and return its first page.

    Args:
        out: The folder for the site and the executed notebooks.
        preset: The size at which the chapters run.
        only: The chapters to execute; by default all. Others keep their results from the last
            build in this folder, or appear unexecuted.
        overrides: Parameters for each chapter that takes them.
        timeout: The most seconds for one cell; by default the preset's limit.
        repository: The book's address on GitHub, for the links to it, to Binder and to Colab.
        source: The folder that holds ``book/``.
        pdf: Whether to make ``out/cocolib.pdf`` too.
    """
    preset = choice("preset", preset, PRESETS)
    out = out.expanduser().resolve()
    if pdf:
        typeset.check()
    every = notebooks.chapters(source / "book")
    plan = _plan(_chosen(every, only), preset, overrides or {})
    home = Repository.at(repository) if repository else None
    folder = Folder(out, functools.partial(unlisted.built_file, out))
    with folder.locked(), tempfile.TemporaryDirectory() as scratch:
        needed = [_executed(task.chapter) for task in plan] + _site_names(folder)
        if pdf:
            needed.append(typeset.FILE)
        folder.check(needed)
        _execute(plan, folder, preset, timeout)
        stage = Path(scratch)
        site.prepare(stage, source, _with_results(folder, every), home)
        _write_site(folder, site.files(stage, source, home))
        if pdf:
            typeset.compile_into(folder, site.render(stage, "latex"))
    return out / "html" / "index.html"


def _chapters_with_findings(source: Path) -> list[str]:
    """The book's notebooks, without those of the manual that only show how a thing is used."""
    found = []
    for page in pages.contents(source).values():
        has_record = records.path_of(page.path.stem).exists()
        if page.path.suffix == ".ipynb" and (has_record or not page.in_manual):
            found.append(page.name)
    return found


def export_records(out: Path, *, only: Sequence[str] = (), source: Path = SOURCE) -> int:
    """Write the book's figures and tables. The chapters draw them, so each is run at `smoke`.

    Args:
        out: The folder for the files.
        only: The chapters and the papers' items to write; by default all.
        source: The folder that holds ``book/``.
    """
    every = notebooks.chapters(source / "book")
    known = every | dict.fromkeys(items.NAMES, Path())
    wanted = [notebooks.chapter_name(text, known) for text in only]
    wanted = wanted or _chapters_with_findings(source)
    whole = [name for name in wanted if name in every]
    chosen = [item for item in items.all_items() if item.name in wanted or item.chapter in whole]

    needed = [*whole, *(item.chapter for item in chosen)]
    plan = _plan({chapter: every[chapter] for chapter in needed}, "smoke", {})
    export.check(out, whole, [item.name for item in chosen])
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder(Path(scratch))
        _execute(plan, folder, "smoke", destination=Destination.FILES)
        for chapter, path in _with_results(folder, needed).items():
            for entry in export.entries(path, chapter):
                if not entry.facts.is_own and (chapter in whole or entry.name in wanted):
                    found.append(entry)
    return export.write(found, out)
