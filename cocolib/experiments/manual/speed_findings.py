"""The benchmark's tables, and the command that prints them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from cocolib.core.files import user_folder
from cocolib.experiments.manual import speed
from cocolib.experiments.manual.shared.streaming import StreamCost
from cocolib.experiments.manual.shared.waiting import Waits
from cocolib.workflow.base import Unit
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.shown import Results, Shown
from cocolib.workflow.results import runner, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run

_WAITS = {
    "import_torch": "import torch",
    "help": "cocolib --help",
    "point": "a point",
    "further_point": "a further point",
}

# The parts of the full record that take most of its time. The command leaves them out unless asked.
_COMMANDS_DEFAULTS = {"dataset": "mnist-sample", "growth": 1, "stream_images": 0}


@dataclass(frozen=True)
class Table:
    """Tidy `rows` under a `title`, with the `headings` of the columns that a reader gets."""

    title: str
    rows: pd.DataFrame
    headings: Mapping[str, str]

    def data(self) -> pd.DataFrame:
        """The columns that have a heading, less any in which nothing was measured."""
        return self.rows[list(self.headings)].dropna(axis="columns", how="all")

    def printed(self) -> pd.DataFrame:
        """The `data`, with words in place of keys."""
        rows = self.data()
        for column, words in ("architecture", NAMES), ("wait", _WAITS):
            if column in rows:
                rows[column] = rows[column].map(words)
        return rows.rename(columns=self.headings)


def _rows(run: Run, kind: type[Unit], *settings: str) -> pd.DataFrame:
    """These settings and the timed columns, for each unit of one kind. A run may have none."""
    rows = [unit["unit"] | unit["rows"][0] for unit in run.units if unit["kind"] == kind.__name__]
    table = pd.DataFrame(rows, columns=[*settings, *kind.timed])
    return table.astype(dict.fromkeys(kind.timed, float))


def rates(run: Run) -> Table:
    """The time of one evaluation by each method, for each architecture."""
    headings = {
        "architecture": "network",
        "loop": "plain loop",
        "vmap": "vmap",
        "onnx": "ONNX Runtime",
        "our_loop": "our loop",
        "torch": "our torch",
        "fast": "cocolib",
        "limit": "arithmetic",
    }
    rows = _rows(run, speed.Rates, "architecture")
    return Table("Microseconds for one network on one image", rows, headings)


def ratios(run: Run) -> Table:
    """The `rates` against that of the fastest back end, and what a second thread gains."""
    rows = rates(run).rows
    rows = rows.assign(
        loop_over_fast=rows.loop / rows.fast,
        vmap_over_fast=rows.vmap / rows.fast,
        onnx_over_fast=rows.onnx / rows.fast,
        fast_over_limit=rows.fast / rows.limit,
        gigaflops=rows.gigaflops.round().astype(int),
    )
    headings = {
        "architecture": "network",
        "loop_over_fast": "loop / cocolib",
        "vmap_over_fast": "vmap / cocolib",
        "onnx_over_fast": "ONNX / cocolib",
        "fast_over_limit": "cocolib / arithmetic",
        "gigaflops": "at GFLOP/s",
        "gain": "second thread",
        "product_gain": "for the product",
    }
    return Table("The same as ratios, and what a second thread gains", rows, headings)


def slices(run: Run) -> Table:
    """The time of a part of the published tables, on both fast back ends."""
    rows = _rows(run, speed.TableSlice, "architecture")
    rows = rows.assign(torch_over_fast=rows.torch / rows.fast)
    headings = {
        "architecture": "network",
        "torch": "our torch",
        "fast": "cocolib",
        "torch_over_fast": "torch / cocolib",
    }
    return Table("Seconds for a slice of Tables 1 to 3", rows, headings)


def cells(run: Run) -> Table:
    """The time and the memory of a whole cell of Table 1, at each size."""
    rows = _rows(run, speed.WholeCell, "n_networks", "m")
    rows = rows.assign(
        loop_hours=rows.loop_wall / 3600,
        speedup=(rows.loop_wall / rows.wall).round().astype(int),
    )
    headings = {
        "n_networks": "networks",
        "m": "m",
        "wall": "seconds",
        "loop_hours": "plain loop, hours",
        "speedup": "times faster",
        "gigabytes": "memory, GB",
    }
    return Table("The CNN's rotation cell, start to finish", rows, headings)


def growth(run: Run) -> pd.DataFrame:
    """Each cell's ``work`` against the first's, and the seconds that ``linear`` growth gives it."""
    rows = cells(run).rows[["n_networks", "m", "wall", "gigabytes"]]
    pairs = rows.n_networks * rows.m
    work = pairs / pairs.iloc[0]
    return rows.assign(work=work, linear=work * rows.wall.iloc[0])


def steps(run: Run) -> Table:
    """The time of a training step, at each width."""
    rows = _rows(run, speed.Steps, "width")
    rows = rows.assign(loop_over_fast=rows.loop / rows.fast)
    headings = {
        "width": "width",
        "loop": "plain loop",
        "fast": "cocolib",
        "loop_over_fast": "loop / cocolib",
        "half": "cocolib, half",
    }
    return Table("Milliseconds for a training step of the sparse network", rows, headings)


def waits(run: Run) -> Table:
    """The time of the command's start and of a sweep's point, beside that of ``import torch``."""
    timed = _rows(run, Waits).assign(baseline=lambda rows: rows.import_torch)
    rows = timed.melt("baseline", var_name="wait", value_name="seconds").dropna()
    rows = rows.assign(over_import=rows.seconds / rows.baseline).reset_index(drop=True)
    headings = {"wait": "wait", "seconds": "seconds", "over_import": "times the import"}
    return Table("The command's start, and a point of a sweep", rows, headings)


def streams(run: Run) -> Table:
    """The time and the memory of each function that reads a stream."""
    rows = _rows(run, StreamCost, "function", "images")
    rows = rows.assign(streamed_over_plain=rows.streamed / rows.plain)
    headings = {
        "function": "function",
        "streamed_over_plain": "time / plain passes",
        "images": "images",
        "gigabytes": "memory, GB",
        "gigabytes_at_a_tenth": "at a tenth of them",
    }
    return Table("The cost of a stream", rows, headings)


def every_run(results: Results) -> list[Shown]:
    """All the records and the chapter's own run, since each may be of another machine.

    The most complete record comes first, but for an own run that the reader has edited.
    """
    records = sorted(results.records, key=lambda each: len(each.run.missing))
    return Results(records, results.own).every


def machine(run: Run) -> str:
    """The device that a run was timed on, and the version of PyTorch."""
    first = run.units[0]
    return f"{first['device']}; torch {first['versions']['torch']}"


def benchmark(preset: str, overrides: Mapping[str, str]) -> None:
    """Time this machine on the bundled sample, and print the tables: ``cocolib benchmark``."""
    parameters = resolve("speed", preset, {**_COMMANDS_DEFAULTS, **overrides})
    cache = store.Cache(user_folder("units"))
    results = list(runner.run(parameters.units(), parameters.device, cache))
    run = Run("speed", store.fields(parameters), results)
    print(f"{machine(run)}\n{run.size}")
    for tabulate in rates, ratios, slices, cells, steps, waits, streams:
        table = tabulate(run)
        if len(table.rows):
            text = table.printed().to_string(index=False, float_format="{:.2f}".format)
            print(f"\n{table.title}\n{text}")
