"""The benchmark: the back ends beside the usual ways, and beside the machine's arithmetic."""

import copy
import dataclasses
import json
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

from cocolib import training
from cocolib.cocomplexity import measures
from cocolib.core.devices import resolve_device
from cocolib.data.datasets import load_dataset
from cocolib.ensemble import Ensemble
from cocolib.experiments.cocomplexity import invariance
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.experiments.manual.shared import streaming, timing
from cocolib.experiments.manual.shared.timing import REPEATS, Job
from cocolib.experiments.manual.shared.waiting import Waits
from cocolib.models import ARCHITECTURES
from cocolib.workflow import base
from cocolib.workflow.base import Row, Width, at_most
from cocolib.workflow.presets import Presets

_SLICE, _FAST_SLICE = 2, 64  # networks that are timed by a slow method, and by a fast one
_IMAGES = 256  # the most that they are timed on
_SECONDS = 0.2  # the length of a job on which a second thread is timed
_ROWS = 64  # its images are a multiple of this, so that both threads get whole rows
_ONNX_BATCHES = 4, 16, 64


@dataclass(frozen=True)
class Rates(trial.Trial):
    """Microseconds for one network on one image, by each method, on one thread."""

    timed = (
        *("loop", "vmap", "onnx", "our_loop", "torch", "fast", "limit", "gigaflops"),
        *("gain", "product_gain"),  # from a second thread
    )

    def seconds(self) -> float:
        each = replace(self, n_networks=2 * _FAST_SLICE + 100 * _SLICE)
        gains = 3 * timing.PAIRS * self._length()  # two jobs, each on one thread and on two
        return each.cost(REPEATS * min(self.m, _IMAGES)) + gains

    def _length(self) -> float:
        return _SECONDS * min(self.m / _IMAGES, 1)

    def run(self, device: str) -> list[Row]:
        space = replace(self, n_networks=min(self.n_networks, _FAST_SLICE)).space(device)
        images, few = self.pool().images[: min(self.m, _IMAGES)], space.networks[:_SLICE]
        with FlopCounterMode(display=False) as counter:
            few[0].cpu()(images[:2])
        flops, matrix = counter.get_total_flops() / 2, torch.ones(1024, 1024, device=space.device)
        looped = Ensemble(few, backend="loop", **self.options(device))
        jobs: dict[str, tuple[int, Job | None]] = {
            "loop": (len(few), timing.plain_loop(few, images.to(space.device))),
            "vmap": (len(few), timing.vmap(few, images.to(space.device))),
            "our_loop": (len(few), lambda: looped.signs(images)),
            "fast": (len(space), lambda: space.signs(images)),
            "product": (1, lambda: matrix @ matrix),
        }
        space.signs(images[:2])
        if space.backend == "compiled":
            some = space.networks[: 8 * _SLICE]
            stacked = Ensemble(some, backend="torch", **self.options(device))
            jobs["torch"] = len(stacked), lambda: stacked.signs(images)
            for size in _ONNX_BATCHES:
                jobs[f"onnx {size}"] = 1, timing.onnx_runtime(few[0], images, size)
        work = {name: timing.threads(1)(job) for name, (_, job) in jobs.items() if job}
        best = timing.best_seconds(work, space.device)
        rate = 2 * 1024**3 / best["product"]
        each = {n: 1e6 * best[n] / (jobs[n][0] * len(images)) for n in jobs if n in best}
        row: Row = {name: each.get(name) for name in ("loop", "vmap", "our_loop", "torch", "fast")}
        row["onnx"] = min((each[name] for name in each if name.startswith("onnx")), default=None)
        row |= {"gain": math.nan, "product_gain": math.nan}
        if space.device.type == "cpu":
            length = self._length()
            rows = math.ceil(len(images) * length / best["fast"] / _ROWS)
            more = images[torch.arange(_ROWS * rows) % len(images)]
            products = range(math.ceil(length / best["product"]))
            alike: dict[str, Job] = {"gain": lambda: space.signs(more)}
            alike["product_gain"] = lambda: [matrix @ matrix for _ in products]
            row |= timing.second_thread(alike)
        return [row | {"limit": 1e6 * flops / rate, "gigaflops": rate / 1e9, "flops": flops}]


@dataclass(frozen=True)
class TableSlice(trial.Trial):
    """Seconds for a shear cell of Table 1 and its column of Tables 2 and 3, on each back end."""

    timed = "torch", "fast"

    def seconds(self) -> float:
        return self.cost(6 * 4 * self.m * self.batches)

    def run(self, device: str) -> list[Row]:
        pool = self.pool()
        row = {}
        for column, backend in ("fast", "auto"), ("torch", "torch"):
            start = time.perf_counter()
            options: Row = self.options(device) | {"backend": backend, "balance": False}
            space = Ensemble.random(self.factory(), self.n_networks, seed=self.seed, **options)
            self.invariance(space, pool.images, self.transform_named("shear"))
            for anchored in (False, True):
                measures.dissociation(
                    space, pool.images, pool.labels, anchored=anchored, **self.estimating()
                )
            row[column] = time.perf_counter() - start
        return [row]


@dataclass(frozen=True)
class WholeCell(invariance.Cell):
    """A cell of Table 1 from start to finish, in a process of its own so as to see its memory."""

    timed = "wall", "loop_wall", "gigabytes"

    def seconds(self) -> float:
        return 5 + super().seconds()

    def run(self, device: str) -> list[Row]:
        script = f"import sys; from {__name__} import _measure; _measure(*sys.argv[1:])"
        printed = timing.python("-c", script, json.dumps(dataclasses.asdict(self)), device)
        return [json.loads(printed.splitlines()[-1])]


def _measure(fields: str, device: str) -> None:
    cell = invariance.Cell(**json.loads(fields))
    images, start = cell.pool().images[: cell.m], time.perf_counter()
    (row,) = cell.run(device)
    row |= {"wall": time.perf_counter() - start, "gigabytes": timing.peak_gigabytes()}
    space = replace(cell, n_networks=_SLICE).space(device)
    images = images[:1000]  # larger calls only slow the loop down
    loop = timing.plain_loop(space.networks, images.to(space.device))
    each = timing.best_seconds({"loop": loop}, space.device)["loop"]
    evaluations = 2 * cell.n_networks * cell.m * cell.batches
    print(json.dumps(row | {"loop_wall": evaluations * each / (_SLICE * len(images))}))


@torch.enable_grad()
def plain_epoch(model: nn.Module, optimiser: torch.optim.Optimizer, batches: Iterable[Any]) -> None:
    """An epoch as it is usually written: the reference for the trainer's speed and its steps."""
    device = next(model.parameters()).device
    for images, labels in batches:
        optimiser.zero_grad()
        F.mse_loss(model(images.to(device)), F.one_hot(labels.to(device), 10).float()).backward()
        optimiser.step()


@dataclass(frozen=True)
class Steps(base.Unit):
    """Milliseconds for a training step of the `SparseCNN`, on the bundled sample."""

    timed = "loop", "fast", "half"
    width: int

    def seconds(self) -> float:
        return 3 + self.width / 15

    def run(self, device: str) -> list[Row]:
        steps = min(self.width**2, max(1, 800 // self.width))  # about a second's work, or less
        on_gpu = resolve_device(device).type == "cuda"
        steps = 125 if on_gpu else steps
        protocol = training.Protocol(width=self.width, size=32 * steps, lr=1e-3)
        data = training.training_set(load_dataset(), protocol, seed=0)
        trainer = training.Trainer(protocol, data, seed=0, device=device)
        model = copy.deepcopy(trainer.model).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        optimiser = torch.optim.SGD(model.parameters(), protocol.lr, 0.9, weight_decay=1e-4)
        pairs = TensorDataset(training.standardise(data.images), data.labels)
        loader = DataLoader(pairs, 32, shuffle=True, generator=torch.Generator())
        jobs: dict[str, Job] = {
            "loop": lambda: plain_epoch(model, optimiser, loader),
            "fast": lambda: trainer.epoch(0),
        }
        if on_gpu:
            half = training.Trainer(replace(protocol, half=True), data, seed=0, device=device)
            jobs["half"] = lambda: half.epoch(0)
        best = timing.best_seconds(jobs, trainer.device)
        return [{name: 1e3 * seconds / len(loader) for name, seconds in best.items()}]


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    main = "fast", "microseconds an image", "kind == 'Rates'"
    balances_own = False  # only times are measured

    widths: tuple[Width, ...]
    growth: Annotated[int, at_most(1000)]
    """The CNN's rotation cell is also timed at this many times the networks, m, and both."""
    slice_networks: Annotated[int, at_most(10**5, least=0)] = 0
    """Tables 1 to 3 are also timed on both fast back ends, with so many networks and one batch."""
    sweep_points: Annotated[int, at_most(1000, least=0)] = 0
    """The command's start is also timed, and a sweep of so many small points."""
    stream_images: Annotated[int, at_most(10**7, least=0)] = 0
    """`holdout_bound` and `consistency` are also measured on so many lazily made images."""

    presets = Presets(
        every={"growth": 3, "widths": [16, 200]},
        canary={"architectures": "cnn", "growth": 1, "widths": 2},
        smoke={"architectures": ["mlp", "lenet"], "growth": 1, "widths": 2, "slice_networks": 2},
        quick={
            "architectures": ["mlp", "cnn", "lenet"],
            "growth": 1,
            "n_networks": 16,
            "m": 128,
            "widths": 4,
        },
        full={
            "dataset": "mnist",
            "architectures": ["mlp", "cnn", "se-cnn", "re-cnn", "lenet", "lenet-sequential"],
            "slice_networks": 16,
            "sweep_points": 20,
            "stream_images": 50_000,
        },
        paper={
            "architectures": ["mlp", "cnn", "se-cnn", "re-cnn"],
            "growth": 1,
            "slice_networks": 0,
            "sweep_points": 0,
            "stream_images": 0,
        },
    )

    def units(self) -> list[base.Unit]:
        trials = list(self.trials())
        cell = replace(WholeCell(**trials[0], transform="rotation"), architecture="cnn")
        factors = dict.fromkeys((1, self.growth))
        cells = [
            replace(cell, n_networks=a * self.n_networks, m=b * self.m)
            for b in factors
            for a in factors
        ]
        part: Row = {"n_networks": self.slice_networks, "batches": 1}
        published = [fields for fields in trials if fields["architecture"] in ARCHITECTURES]
        slices = [TableSlice(**fields | part) for fields in published if self.slice_networks]
        rates = [Rates(**fields) for fields in trials]
        waits = [Waits(self.sweep_points)] if self.sweep_points else []
        streamed = streaming.FUNCTIONS if self.stream_images else ()
        streams = [streaming.StreamCost(function, self.stream_images) for function in streamed]
        return [*rates, *slices, *cells, *map(Steps, self.widths), *waits, *streams]
