"""What a user waits for round the arithmetic, beside the time that ``import torch`` takes."""

import functools
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from cocolib.experiments.manual.shared import timing
from cocolib.workflow import base
from cocolib.workflow.base import Row

_SWEEP = """
chapter: cocomplexity/invariance
preset: smoke
fixed: {{architectures: mlp, transforms: rotation, device: cpu}}
grid: {{seed: {seeds}}}
"""


def _sweep_seconds(points: int) -> float:
    """The time of a whole ``cocolib sweep`` of so many small points, one after another."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "sweep.yaml")
        file.write_text(_SWEEP.format(seeds=list(range(points))), encoding="utf-8")
        start = time.perf_counter()
        timing.python("-m", "cocolib", "sweep", file, "--out", Path(scratch, "results"))
        return time.perf_counter() - start


@dataclass(frozen=True)
class Waits(base.Unit):
    """Seconds for ``import torch``, ``cocolib --help`` and a sweep's point, in new processes.

    The column ``point`` is the whole sweep's time over its `points`, so it has a share of the
    command's start. The column ``further_point`` is what each point after the first adds.
    """

    timed = "import_torch", "help", "point", "further_point"
    points: int

    def seconds(self) -> float:
        """An estimate for the starts, and for each point."""
        return 30 + 2 * self.points

    def run(self, device: str) -> list[Row]:
        """One row of seconds. The points run on the CPU, whatever the device."""
        starts: dict[str, timing.Job] = {
            "import_torch": functools.partial(timing.python, "-c", "import torch"),
            "help": functools.partial(timing.python, "-m", "cocolib", "--help"),
        }
        row: Row = timing.best_seconds(starts, torch.device("cpu"))
        one = _sweep_seconds(1)
        whole = _sweep_seconds(self.points)
        row["point"] = whole / self.points
        row["further_point"] = (whole - one) / (self.points - 1) if self.points > 1 else None
        return [row]
