"""``cocolib build``: execute the chapters, and write the site that shows them."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cocolib.core.checks import choice, unknown
from cocolib.core.progress import say
from cocolib.workflow import unlisted
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.jupyter import export, jobs, notebooks, site, typeset
from cocolib.workflow.ownership import Folder
from cocolib.workflow.report import items
from cocolib.workflow.report.destination import DESTINATION_VARIABLE, Destination
from cocolib.workflow.results.parameters import EXPERIMENTS, PRESETS
from cocolib.workflow.results.records import SOURCE
from cocolib.workflow.results.runner import duration

Plan = dict[str, dict[str, Any]]
"""The chapters to execute, each with its parameters."""

_CELL_SECONDS = {"smoke": 600, "quick": 1800, "full": 12 * 3600, "paper": 30 * 24 * 3600}
_START_SECONDS = 5  # for a kernel, and a chapter's own cells
_MOST_AT_ONCE = 4
_BENCHMARK = "manual/speed"


def _executed(chapter: str) -> str:
    return f"executed/{chapter}.ipynb"


def _failed(chapter: str) -> str:
    return f"failed/{chapter}.ipynb"


def _chosen(every: Mapping[str, Path], only: Sequence[str]) -> dict[str, Path]:
    """The chapters that `only` names, or all of them if it names none."""
    names = [notebooks.chapter_name(text, every) for text in only]
    return {name: every[name] for name in names or every}


def _plan(chosen: Mapping[str, Path], preset: str, overrides: Mapping[str, Any]) -> Plan:
    """Check each chapter's parameters, and say how long the chapters will take."""
    taken = {chapter: notebooks.parameter_names(path) for chapter, path in chosen.items()}
    known = sorted({name for names in taken.values() for name in names})
    for name in overrides:
        if name not in known:
            raise unknown("parameter", name, known)
    given = {"preset": preset, **overrides}
    plan = {}
    seconds = 0.0
    for chapter, path in chosen.items():
        plan[chapter] = {name: value for name, value in given.items() if name in taken[chapter]}
        experiment = path.stem if path.stem in EXPERIMENTS else None
        seconds += _START_SECONDS + Chapter(plan[chapter], experiment).seconds()
    say(f"Chapters to run at {preset}: {len(plan)}. That takes about {duration(seconds)}.")
    return plan


def _execute(
    every: Mapping[str, Path],
    plan: Plan,
    folder: Folder,
    preset: str,
    timeout: int | None = None,
    purpose: Destination = Destination.SITE,
) -> None:
    """Run the plan's chapters into the folder. The first to fail stops the others."""

    def execute(chapter: str, share: jobs.Share) -> None:
        start = time.monotonic()
        notebooks.execute_into(
            folder,
            every[chapter],
            plan[chapter],
            name=_executed(chapter),
            name_on_failure=_failed(chapter),
            timeout=timeout or _CELL_SECONDS[preset],
            log=lambda line: say(f"    {chapter}: {line}"),
            environment={**share, DESTINATION_VARIABLE: purpose.value},
        )
        folder.remove([_failed(chapter)])
        say(f"{chapter} took {duration(time.monotonic() - start)}.")

    def execute_all(chapters: Sequence[str], at_once: int) -> None:
        devices = {str(given["device"]) for given in plan.values() if "device" in given}
        slots = jobs.shares_here(min(at_once, len(chapters)), devices or {"auto"})
        with contextlib.closing(jobs.run(execute, chapters, slots)) as endings:
            for _, error in endings:
                if error:
                    raise error

    # Small chapters spend much of their time on one core. Large ones, and the benchmark, run alone.
    small = [chapter for chapter in plan if preset in ("smoke", "quick") and chapter != _BENCHMARK]
    execute_all(small, _MOST_AT_ONCE)
    execute_all([chapter for chapter in plan if chapter not in small], 1)


def _with_results(folder: Folder, chapters: Iterable[str]) -> dict[str, Path]:
    """The chapters that this build or an earlier one executed, each with its notebook."""
    found = {}
    for chapter in chapters:
        path = folder.path / _executed(chapter)
        if folder.owned([_executed(chapter)]) and notebooks.ran_to_its_end(path):
            found[chapter] = path
    return found


def _site_names(folder: Folder) -> list[str]:
    """The names in the folder that the site may need. Which it does is known only at the end."""
    within = folder.matching(*(f"html/{name}/**/*" for name in site.FOLDERS))
    return [*(f"html/{name}" for name in site.FRONT_FILES), *within]


def _write_site(folder: Folder, stage: Path, source: Path) -> None:
    files = {f"html/{name}": content for name, content in site.files(stage, source).items()}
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
        repository: The book's address on GitHub, for the buttons on each page.
        source: The folder that holds ``book/``.
        pdf: Whether to make ``out/cocolib.pdf`` too.
    """
    preset = choice("preset", preset, PRESETS)
    out = out.expanduser().resolve()
    if pdf:
        typeset.check()
    every = notebooks.chapters(source / "book")
    plan = _plan(_chosen(every, only), preset, overrides or {})
    theme = site.buttons(repository)
    folder = Folder(out, functools.partial(unlisted.built_file, out))
    with folder.locked(), tempfile.TemporaryDirectory() as scratch:
        needed = [*map(_executed, plan), *_site_names(folder)]
        if pdf:
            needed.append(typeset.FILE)
        folder.check(needed)
        _execute(every, plan, folder, preset, timeout)
        stage = Path(scratch)
        site.prepare(stage, source, _with_results(folder, every), theme)
        _write_site(folder, stage, source)
        if pdf:
            typeset.compile_into(folder, site.render(stage, "latex"))
    return out / "html" / "index.html"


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
    if not only:  # the manual's other pages only show how things are used
        wanted = [name for name in every if not name.startswith("manual/") or name == _BENCHMARK]
    whole = [name for name in wanted if name in every]
    chosen = [item for item in items.all_items() if item.name in wanted or item.chapter in whole]

    needed = [*whole, *(item.chapter for item in chosen)]
    plan = _plan({chapter: every[chapter] for chapter in needed}, "smoke", {})
    export.check(out, whole, [item.name for item in chosen])
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder(Path(scratch))
        _execute(every, plan, folder, "smoke", purpose=Destination.FILES)
        for chapter, path in _with_results(folder, plan).items():
            for entry in export.entries(path, chapter):
                if not entry.facts.is_own and (chapter in whole or entry.name in wanted):
                    found.append(entry)
    return export.write(found, out)
