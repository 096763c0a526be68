"""The ``cocolib`` command."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

import cocolib
from cocolib.core.checks import choice, unknown, whole_number
from cocolib.core.files import user_folder
from cocolib.data.datasets import NAMES
from cocolib.data.downloads import download
from cocolib.experiments.base import one_run
from cocolib.workflow.jupyter import lab, typeset
from cocolib.workflow.jupyter.build import build, export_records
from cocolib.workflow.jupyter.export import export
from cocolib.workflow.report import tables
from cocolib.workflow.results import recording, records, runner, store
from cocolib.workflow.results.parameters import EXPERIMENTS, PRESETS, resolve
from cocolib.workflow.results.records import Run
from cocolib.workflow.sweep.sweep import sweep


def _listed(given: Sequence[str]) -> list[str]:
    return [name.strip() for text in given for name in text.split(",")]


def _build(options: argparse.Namespace) -> None:
    overrides = dict(options.p) | ({"record": True} if options.record else {})
    if "preset" in overrides:
        raise unknown("parameter", "preset", ["--preset"])
    timeout = None if options.timeout is None else whole_number(options.timeout, "--timeout")
    page = build(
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


def _copy(options: argparse.Namespace) -> None:
    for path in lab.copy(options.folder):
        print(f"{path} is yours, and is left as it is. Move it to get the book's version.")
    start = shlex.quote(str(options.folder.expanduser() / f"{lab.START}.ipynb"))
    print(f"The chapters are in {options.folder}. Open them with: jupyter lab {start}")


def _export(options: argparse.Namespace) -> None:
    out, given = options.out.expanduser(), {path.stem: path for path in options.notebooks}
    if given and options.only:
        raise ValueError("give either executed notebooks or --only, and not both")
    if len(given) < len(options.notebooks):
        raise ValueError("two of those notebooks have one name, so give each its own --out")
    if given:
        count = export(given, out, own=True)
    else:
        count = export_records(out, only=_listed(options.only))
    print(f"{count} figures and tables are in {out}. Their captions are in contents.csv.")


def _sweep(options: argparse.Namespace) -> None:
    if options.out is None and not options.dry_run:
        raise ValueError("say where the results go, with --out DIR")
    if options.slurm and options.jobs != 1:
        raise ValueError("on Slurm, set max_parallel under `slurm:` in the file, and not --jobs")
    jobs, out = whole_number(options.jobs, "--jobs"), options.out or Path()
    sweep(options.file, out, at_once=jobs, on_slurm=options.slurm, dry_run=options.dry_run)


def _data(options: argparse.Namespace) -> None:
    if not options.timeout > 0:
        raise ValueError(f"--timeout must be a positive number of seconds; got {options.timeout}")
    for name in options.names:
        download(name, mirrors=options.mirror, timeout=options.timeout, report=runner.say)
        print(f"{name} is ready. The data folder is {user_folder('data')}.")


def _record(options: argparse.Namespace) -> None:
    preset = choice("preset", options.preset, PRESETS)
    names = [choice("experiment", name, EXPERIMENTS) for name in options.names]
    experiments = {name: resolve(name, preset, dict(options.p)) for name in names}
    folder = store.Cache(options.folder)
    for run in recording.gather(experiments, folder, preset, drop=options.drop):
        print(f"Recorded {run.experiment}: {run.size}.")


@one_run()
def _stamp(options: argparse.Namespace) -> None:
    for name in [choice("experiment", name, EXPERIMENTS) for name in options.names] or EXPERIMENTS:
        for paper in (False, True):
            if run := recording.stamp(name, paper=paper):
                compared = run.checks[-1]["compared"]
                print(f"Stamped {records.path_of(name, paper=paper)}, after comparing {compared}.")


def _benchmark(options: argparse.Namespace) -> None:
    given = {"dataset": "mnist-sample", "growth": 1} | dict(options.p)
    parameters = resolve("speed", options.preset, given)
    cache = store.Cache(user_folder("units"))
    results = list(runner.run(parameters.units(), parameters.device, cache))
    run = Run("speed", store.fields(parameters), results)
    print(f"{results[0]['device']}; torch {results[0]['versions']['torch']}\n{run.size}")
    for title, table in tables.speed_tables(run).items():
        print(f"\n{title}\n{table.to_string(index=False, float_format='{:.2f}'.format)}")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="cocolib", description="Build and run the cocolib book.")
    parser.add_argument("--version", action="version", version=cocolib.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("build", help="execute the chapters and make the site")
    command.set_defaults(run=_build)
    command.add_argument("--preset", default="quick", help=", ".join(PRESETS))
    command.add_argument(
        "--only", action="append", default=[], metavar="CHAPTER", help="execute just this chapter"
    )
    command.add_argument(
        "--out", type=Path, default=Path("_build"), metavar="DIR", help="the site goes in DIR/html"
    )
    command.add_argument("--record", action="store_true", help="make this run the record")
    command.add_argument("--timeout", type=float, metavar="SECONDS", help="the limit for one cell")
    command.add_argument("--repository", metavar="URL", help="on GitHub; adds launch buttons")
    command.add_argument("--pdf", action="store_true", help="also make DIR/cocolib.pdf, by LaTeX")
    runner.add_overrides(command)

    command = commands.add_parser("copy", help="write the chapters and the manual as notebooks")
    command.set_defaults(run=_copy)
    command.add_argument("folder", type=Path, metavar="DIR", help="your edits there are kept")

    command = commands.add_parser("export", help="write figures and tables as files")
    command.set_defaults(run=_export)
    command.add_argument(
        "notebooks", nargs="*", type=Path, metavar="NOTEBOOK", help="executed; by default the book"
    )
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the files")
    command.add_argument(
        "--only", action="append", default=[], metavar="CHAPTER", help="just this chapter's"
    )

    command = commands.add_parser("sweep", help="run a chapter at every point of a grid")
    command.set_defaults(run=_sweep)
    command.add_argument("file", type=Path, metavar="FILE", help="the sweep, in YAML")
    command.add_argument("--out", type=Path, metavar="DIR", help="the folder for the results")
    command.add_argument("--jobs", type=int, default=1, metavar="N", help="points to run at once")
    command.add_argument("--slurm", action="store_true", help="submit the points as a job array")
    command.add_argument("--dry-run", action="store_true", help="check the file, list the points")

    command = commands.add_parser("data", help="download and verify a data set")
    command.set_defaults(run=_data)
    command.add_argument("names", nargs="+", metavar="NAME", help=", ".join(NAMES[1:]))
    command.add_argument(
        "--mirror", action="append", default=[], metavar="URL", help="use this instead of the usual"
    )
    command.add_argument(
        "--timeout", type=float, default=30, metavar="SECONDS", help="wait so long for a mirror"
    )

    command = commands.add_parser("record", help="turn a folder of finished units into records")
    command.set_defaults(run=_record)
    command.add_argument("names", nargs="+", metavar="NAME", help="experiments")
    command.add_argument("--from", dest="folder", type=Path, required=True, metavar="DIR")
    command.add_argument("--preset", default="full", help="the one that they were computed at")
    command.add_argument("--drop", action="store_true", help="drop units no longer asked for")
    runner.add_overrides(command)

    command = commands.add_parser("stamp", help="check records, and give them a redefined canary")
    command.set_defaults(run=_stamp)
    command.add_argument("names", nargs="*", metavar="NAME", help="experiments; by default all")

    command = commands.add_parser("benchmark", help="time the back ends against the usual ways")
    command.set_defaults(run=_benchmark)
    command.add_argument("--preset", default="full", help="the sizes; by default the published")
    runner.add_overrides(command)

    options = parser.parse_args(arguments)
    return runner.exit_status(lambda: options.run(options))
