"""What each subcommand of ``cocolib`` does with its parsed options."""

import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from cocolib.core.checks import choice, unknown, whole_number
from cocolib.core.files import user_folder
from cocolib.core.progress import say
from cocolib.data.downloads import download
from cocolib.workflow import catalogue
from cocolib.workflow.base import one_run
from cocolib.workflow.jupyter import build as building
from cocolib.workflow.jupyter import export as exporting
from cocolib.workflow.jupyter import lab, typeset
from cocolib.workflow.report import items
from cocolib.workflow.results import recording, records, renewal, store
from cocolib.workflow.results.canaries import Canaries
from cocolib.workflow.results.parameters import EXPERIMENTS, PRESETS, resolve
from cocolib.workflow.sweep import summary
from cocolib.workflow.sweep import sweep as sweeping


def _listed(given: Sequence[str]) -> list[str]:
    """The names in an option that may be repeated, or hold several with commas between."""
    return [name.strip() for text in given for name in text.split(",")]


def _experiments(given: Sequence[str]) -> list[str]:
    return [choice("experiment", name, EXPERIMENTS) for name in given]


def build(options: Namespace) -> None:
    """Execute the chapters and make the site."""
    overrides = dict(options.p)
    if "preset" in overrides:
        raise unknown("parameter", "preset", ["--preset"])
    if options.record:
        overrides["record"] = True
    timeout = None if options.timeout is None else whole_number(options.timeout, "--timeout")
    page = building.build(
        options.out,
        preset=options.preset,
        only=_listed(options.only),
        overrides=overrides,
        timeout=timeout,
        repository=options.repository,
        pdf=options.pdf,
    )
    print(f"The book is at {page.as_uri()}")
    if options.pdf:
        print(f"The PDF is {page.parents[1] / typeset.FILE}")


def copy(options: Namespace) -> None:
    """Write the chapters and the manual as notebooks."""
    left_alone = lab.copy(options.folder)
    if left_alone:
        print("These are yours, and are left as they are. Move one to get the book's version:")
    for path in left_alone:
        print(f"  {path}")
    start = shlex.quote(str(options.folder.expanduser() / f"{lab.START}.ipynb"))
    print(f"The chapters are in {options.folder}. Open them with: jupyter lab {start}")


def _entries(paths: Sequence[Path], labels: str | None) -> list[exporting.Entry]:
    """The figures and tables of executed notebooks and of sweeps' folders."""
    stems = {path.resolve().name if path.is_dir() else path.stem: path for path in paths}
    if len(stems) < len(paths):
        raise ValueError("two of those have one name, so give each its own --out")
    found = []
    for stem, path in stems.items():
        if path.is_dir():
            found += summary.entries(path, stem, labels)
        else:
            found += exporting.entries(path, stem)
    return found


def _export_paths(paths: Sequence[Path], out: Path, only: Sequence[str], labels: str | None) -> int:
    """Write what the paths hold, or `only` these of the papers' items. Returns how many that is."""
    wanted = {choice("item", name, items.NAMES) for name in only}
    found = _entries(paths, labels)
    absent = wanted - {entry.facts.item for entry in found}
    if absent:
        raise ValueError(f"There is no {min(absent)} in {', '.join(map(str, paths))}.")
    if wanted:
        found = [entry for entry in found if entry.facts.item in wanted]
    return exporting.write(found, out)


def export(options: Namespace) -> None:
    """Write the figures and tables of the book, of executed notebooks or of sweeps, as files."""
    out = options.out.expanduser()
    paths = [path.expanduser() for path in options.paths]
    only = _listed(options.only)
    if options.labels and not (paths and all(path.is_dir() for path in paths)):
        raise ValueError("--labels is for a sweep's folder. A chapter has the parameter `labels`.")
    if paths:
        count = _export_paths(paths, out, only, options.labels)
    else:
        count = building.export_records(out, only=only)
    print(f"{count} figures and tables are in {out}. Their captions are in {exporting.CONTENTS}.")


def sweep(options: Namespace) -> None:
    """Run a chapter at every point of a grid."""
    if options.out is None and not options.dry_run:
        raise ValueError("say where the results go, with --out DIR")
    if options.slurm and options.jobs != 1:
        raise ValueError("on Slurm, set max_parallel under `slurm:` in the file, and not --jobs")
    sweeping.sweep(
        options.file,
        options.out or Path(),
        at_once=whole_number(options.jobs, "--jobs"),
        on_slurm=options.slurm,
        dry_run=options.dry_run,
    )


def data(options: Namespace) -> None:
    """Download and verify data sets."""
    if not options.timeout > 0:
        raise ValueError(f"--timeout must be a positive number of seconds; got {options.timeout}")
    for name in options.names:
        download(name, mirrors=options.mirror, timeout=options.timeout, report=say)
        print(f"{name} is ready. The data folder is {user_folder('data')}.")


def record(options: Namespace) -> None:
    """Turn a folder of finished units into records."""
    preset = choice("preset", options.preset, PRESETS)
    names = _experiments(options.names)
    experiments = {name: resolve(name, preset, dict(options.p)) for name in names}
    cache = store.Cache(options.folder)
    for run in recording.gather(experiments, cache, preset, drop=options.drop):
        print(f"Recorded {run.experiment}: {run.size}.")


@one_run()
def stamp(options: Namespace) -> None:
    """Renew the canaries that have been redefined."""
    canaries = Canaries()
    for name in _experiments(options.names) or EXPERIMENTS:
        for paper in (False, True):
            if renewal.stamp(name, canaries, paper=paper):
                print(f"Renewed the canary of {records.path_of(name, paper=paper)}.")


def benchmark(options: Namespace) -> None:
    """Time the back ends against the usual ways."""
    catalogue.findings("manual/speed").benchmark(options.preset, dict(options.p))
