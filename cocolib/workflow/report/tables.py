"""Tables that several parts of the book use, and the benchmark's."""

import functools
import tomllib
from typing import Any

import pandas as pd

from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.experiments.manual import speed
from cocolib.workflow.report.figures import NAMES
from cocolib.workflow.results.records import SOURCE, Run


@functools.cache
def published() -> dict[str, Any]:
    """The values that the papers print."""
    return tomllib.loads((SOURCE / "book/results/published.toml").read_text(encoding="utf-8"))


def over_replicates(rows: pd.DataFrame, keys: list[str], *, rate: bool = False) -> pd.DataFrame:
    """One estimate for each group. Its error is over replicates, or over batches if it has one."""

    def pooled(group: pd.DataFrame) -> dict[str, Any]:
        if len(group) == 1 and "stderr" in group:
            return group.iloc[0][["value", "stderr", "low", "high"]].astype(float).to_dict()
        return as_row(Estimate.of(group["value"]))

    groups = rows.groupby(keys, sort=False)
    found = [dict(zip(keys, key, strict=True)) | pooled(group) for key, group in groups]
    table = pd.DataFrame(found, columns=[*keys, "value", "stderr", "low", "high"])
    return table.assign(low=table.low.clip(0, 1), high=table.high.clip(0, 1)) if rate else table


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
    }
    frames = {title: pd.DataFrame(part).reset_index(drop=True) for title, part in tables.items()}
    return {title: frame.dropna(axis=1, how="all") for title, frame in frames.items() if len(frame)}
