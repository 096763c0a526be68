"""The benchmark's tables, and the command that prints them."""

from collections.abc import Mapping

import pandas as pd

from cocolib.core.files import user_folder
from cocolib.experiments.manual import speed
from cocolib.experiments.manual.shared import streaming
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.results import runner, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run


def _waits(run: Run) -> dict[str, list[object]]:
    """The columns of the table of waits, which are empty if the run timed none."""
    names = {
        "import_torch": "import torch",
        "help": "cocolib --help",
        "point": "a point",
        "further_point": "a further point",
    }
    rows = [unit["rows"][0] for unit in run.units if unit["kind"] == "Waits"]
    timed = [(row, column) for row in rows for column in names if row[column] is not None]
    return {
        "wait": [names[column] for _, column in timed],
        "seconds": [row[column] for row, column in timed],
        "times the import": [row[column] / row["import_torch"] for row, column in timed],
    }


def _streams(run: Run) -> dict[str, pd.Series]:
    """The columns of the table of streams, which are empty if the run measured none."""
    timed = streaming.StreamCost.timed
    rows = run.table[run.table.kind == "StreamCost"].reindex(columns=["function", "images", *timed])
    rows = rows.astype(dict.fromkeys(timed, float))
    return {
        "function": rows.function,
        "time / plain passes": rows.streamed / rows.plain,
        "images": rows.images.astype(int),
        "memory, GB": rows.gigabytes,
        "at a tenth of them": rows.gigabytes_at_a_tenth,
    }


def speed_tables(run: Run) -> dict[str, pd.DataFrame]:
    """The benchmark's tables, under their titles."""
    columns = "architecture", "n_networks", "m", *speed.Rates.timed, *speed.WholeCell.timed
    rows = run.table.reindex(columns=[*{*run.table, *columns}])  # a record may lack some kinds
    rows = rows.astype(dict.fromkeys(speed.Rates.timed, float))
    kinds = "Rates", "TableSlice", "WholeCell", "Steps"
    rates, slices, cells, steps = (rows[rows.kind == kind] for kind in kinds)
    network = {"network": rates.architecture.map(NAMES)}
    each = network | {
        "plain loop": rates.loop,
        "vmap": rates.vmap,
        "ONNX Runtime": rates.onnx,
        "our loop": rates.our_loop,
        "our torch": rates.torch,
        "cocolib": rates.fast,
        "arithmetic": rates.limit,
    }
    ratios = network | {
        "loop / cocolib": rates.loop / rates.fast,
        "vmap / cocolib": rates.vmap / rates.fast,
        "ONNX / cocolib": rates.onnx / rates.fast,
        "cocolib / arithmetic": rates.fast / rates.limit,
        "at GFLOP/s": rates.gigaflops.round().astype(int),
        "second thread": rates.gain,
        "for the product": rates.product_gain,
    }
    sliced = {
        "network": slices.architecture.map(NAMES),
        "our torch": slices.torch,
        "cocolib": slices.fast,
        "torch / cocolib": slices.torch / slices.fast,
    }
    whole = {
        "networks": cells.n_networks.astype(int),
        "m": cells.m.astype(int),
        "seconds": cells.wall,
        "plain loop, hours": cells.loop_wall / 3600,
        "times faster": (cells.loop_wall / cells.wall).round().astype(int),
        "memory, GB": cells.gigabytes.astype(float),
    }
    training = {
        "width": steps.width.astype(int),
        "plain loop": steps.loop,
        "cocolib": steps.fast,
        "loop / cocolib": steps.loop / steps.fast,
    } | ({"cocolib, half": steps["half"]} if "half" in steps else {})
    tables = {
        "Microseconds for one network on one image": each,
        "The same as ratios, and what a second thread gains": ratios,
        "Seconds for a slice of Tables 1 to 3": sliced,
        "The CNN's rotation cell, start to finish": whole,
        "Milliseconds for a training step of the sparse network": training,
        "Waits round the arithmetic": _waits(run),
        "The cost of a stream": _streams(run),
    }
    frames = {title: pd.DataFrame(part).reset_index(drop=True) for title, part in tables.items()}
    return {title: frame.dropna(axis=1, how="all") for title, frame in frames.items() if len(frame)}


def benchmark(preset: str, overrides: Mapping[str, str]) -> None:
    """Time this machine on the bundled sample, and print the tables: ``cocolib benchmark``."""
    parameters = resolve("speed", preset, {"dataset": "mnist-sample", "growth": 1, **overrides})
    cache = store.Cache(user_folder("units"))
    results = list(runner.run(parameters.units(), parameters.device, cache))
    run = Run("speed", store.fields(parameters), results)
    print(f"{results[0]['device']}; torch {results[0]['versions']['torch']}\n{run.size}")
    for title, table in speed_tables(run).items():
        print(f"\n{title}\n{table.to_string(index=False, float_format='{:.2f}'.format)}")
