"""The benchmark: the back ends beside the usual ways, and beside the machine's arithmetic."""

import copy
import dataclasses
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

from cocolib import training
from cocolib.cocomplexity import measures
from cocolib.core.devices import resolve_device
from cocolib.data.datasets import load_dataset
from cocolib.ensemble import Ensemble
from cocolib.experiments.cocomplexity import invariance
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.experiments.manual.shared import timing
from cocolib.experiments.manual.shared.streaming import FUNCTIONS, StreamCost
from cocolib.experiments.manual.shared.timing import Job
from cocolib.experiments.manual.shared.waiting import Waits
from cocolib.models import ARCHITECTURES
from cocolib.workflow import base
from cocolib.workflow.base import Row, Width, at_most
from cocolib.workflow.presets import Presets

# How many networks are timed: by a slow method, by the torch back end, and by the fastest.
_FEW_NETWORKS = 2
_SOME_NETWORKS = 16
_MANY_NETWORKS = 64
_IMAGES = 256  # the most that they are timed on
_ONNX_BATCHES = 4, 16, 64
_MATRIX_SIDE = 1024  # of the product that shows the machine's rate of arithmetic
_GAIN_SECONDS = 0.2  # the length of a job on which a second thread is timed, at full size
_GAIN_IMAGES = 64  # its images are a multiple of this, so that both threads get whole rows
_LOOP_IMAGES = 1000  # in a call of a cell's plain loop, which larger calls only slow down
_BATCH_SIZE = 32  # of a training step
_GPU_STEPS = 125

_METHODS = "loop", "vmap", "onnx", "our_loop", "torch", "fast"


class _Method(NamedTuple):
    """A `job` that runs so many `networks` on some images, and the `column` for its time."""

    column: str
    networks: int
    job: Job


@dataclass(frozen=True)
class Rates(trial.Trial):
    """Microseconds for one network on one image, by each method, on one thread.

    The column ``limit`` is the time of the network's ``flops`` at the rate of a matrix product.
    ``gain`` and ``product_gain`` say how many times faster a second thread makes the fastest back
    end and that product.
    """

    timed = *_METHODS, "limit", "gigaflops", "gain", "product_gain"

    def seconds(self) -> float:
        """An estimate, in which a slow method costs as much as many networks do on a fast one."""
        alike = replace(self, n_networks=2 * _MANY_NETWORKS + 100 * _FEW_NETWORKS)
        gains = 3 * timing.PAIRS * self._gain_seconds()  # two jobs, each on one thread and on two
        return alike.cost(timing.REPEATS * min(self.m, _IMAGES)) + gains

    def _gain_seconds(self) -> float:
        return _GAIN_SECONDS * min(self.m / _LOOP_IMAGES, 1)

    def run(self, device: str) -> list[Row]:
        """One row. A method that does not apply here has None."""
        space = replace(self, n_networks=min(self.n_networks, _MANY_NETWORKS)).space(device)
        images = self.pool().images[: min(self.m, _IMAGES)]
        flops = _flops(space.networks[0], images)
        matrix = torch.ones(_MATRIX_SIDE, _MATRIX_SIDE, device=space.device)

        methods = self._methods(space, images, device)
        jobs = {name: method.job for name, method in methods.items()}
        jobs["product"] = lambda: matrix @ matrix
        with timing.threads(1):
            best = timing.best_seconds(jobs, space.device)

        row: Row = dict.fromkeys(_METHODS)
        for name, method in methods.items():
            microseconds = 1e6 * best[name] / (method.networks * len(images))
            row[method.column] = min(microseconds, row[method.column] or math.inf)
        row |= self._gains(space, images, matrix, best)
        rate = 2 * _MATRIX_SIDE**3 / best["product"]
        return [row | {"limit": 1e6 * flops / rate, "gigaflops": rate / 1e9, "flops": flops}]

    def _methods(self, space: Ensemble, images: Tensor, device: str) -> dict[str, _Method]:
        """Each way to run some of the networks on the images. ONNX Runtime has several."""
        few = space.networks[:_FEW_NETWORKS]
        on_device = images.to(space.device)
        looped = Ensemble(few, backend="loop", **self.options(device))
        methods = {
            "loop": _Method("loop", len(few), timing.plain_loop(few, on_device)),
            "vmap": _Method("vmap", len(few), timing.vmap(few, on_device)),
            "our_loop": _Method("our_loop", len(few), lambda: looped.signs(images)),
            "fast": _Method("fast", len(space), lambda: space.signs(images)),
        }
        space.signs(images[:2])  # which settles its back end
        if space.backend != "compiled":
            return methods
        stacked = Ensemble(space.networks[:_SOME_NETWORKS], backend="torch", **self.options(device))
        methods["torch"] = _Method("torch", len(stacked), lambda: stacked.signs(images))
        for batch in _ONNX_BATCHES:
            job = timing.onnx_runtime(few[0], images, batch)
            if job is not None:
                methods[f"onnx {batch}"] = _Method("onnx", 1, job)
        return methods

    def _gains(
        self, space: Ensemble, images: Tensor, matrix: Tensor, best: Mapping[str, float]
    ) -> Mapping[str, float]:
        """What a second thread gains, on two jobs that their `best` times make equally long."""
        if space.device.type != "cpu":
            return {"gain": math.nan, "product_gain": math.nan}
        seconds = self._gain_seconds()
        least_images = len(images) * seconds / best["fast"]
        count = _GAIN_IMAGES * math.ceil(least_images / _GAIN_IMAGES)
        more_images = images[torch.arange(count) % len(images)]
        products = math.ceil(seconds / best["product"])
        jobs: dict[str, Job] = {
            "gain": lambda: space.signs(more_images),
            "product_gain": lambda: [matrix @ matrix for _ in range(products)],
        }
        return timing.second_thread(jobs)


def _flops(network: nn.Module, images: Tensor) -> float:
    """The floating-point operations that the plain module takes for one image."""
    with FlopCounterMode(display=False) as counter:
        network.cpu()(images[:2])
    return counter.get_total_flops() / 2


@dataclass(frozen=True)
class TableSlice(trial.Trial):
    """Seconds for a shear cell of Table 1 and its column of Tables 2 and 3, on each back end."""

    timed = "torch", "fast"

    def seconds(self) -> float:
        """An estimate from four evaluations for each pair. The torch back end is the slower."""
        return self.cost(6 * 4 * self.m * self.batches)

    def run(self, device: str) -> list[Row]:
        """One row, with the time on the back end that ``auto`` takes, and on ``torch``."""
        return [{"fast": self._time("auto", device), "torch": self._time("torch", device)}]

    def _time(self, backend: str, device: str) -> float:
        pool = self.pool()
        options: Row = self.options(device) | {"backend": backend, "balance": False}
        start = time.perf_counter()
        space = Ensemble.random(self.factory(), self.n_networks, seed=self.seed, **options)
        self.invariance(space, pool.images, self.transform_named("shear"))
        for anchored in (False, True):
            measures.dissociation(
                space, pool.images, pool.labels, anchored=anchored, **self.estimate_options()
            )
        return time.perf_counter() - start


@dataclass(frozen=True)
class WholeCell(invariance.Cell):
    """A cell of Table 1 from start to finish, in a process of its own so as to see its memory."""

    timed = "wall", "loop_wall", "gigabytes"

    def seconds(self) -> float:
        """The cell's estimate, and the start of a process."""
        return 5 + super().seconds()

    def run(self, device: str) -> list[Row]:
        """The cell's row, with its seconds, its memory, and the seconds of a plain loop."""
        return [timing.in_new_process(_timed_cell, dataclasses.asdict(self), device)]


def _timed_cell(fields: Row, device: str) -> Row:
    cell = invariance.Cell(**fields)
    images = cell.pool().images[: min(cell.m, _LOOP_IMAGES)]
    start = time.perf_counter()
    (row,) = cell.run(device)
    row["wall"] = time.perf_counter() - start
    row["gigabytes"] = timing.peak_gigabytes()

    few = replace(cell, n_networks=_FEW_NETWORKS).space(device)
    loop = timing.plain_loop(few.networks, images.to(few.device))
    loop_seconds = timing.best_seconds({"loop": loop}, few.device)["loop"]
    evaluations = 2 * cell.n_networks * cell.m * cell.batches
    row["loop_wall"] = evaluations * loop_seconds / (len(few) * len(images))
    return row


@torch.enable_grad()
def plain_epoch(model: nn.Module, optimiser: torch.optim.Optimizer, batches: Iterable[Any]) -> None:
    """An epoch as it is usually written: the reference for the trainer's speed and its steps."""
    device = next(model.parameters()).device
    for images, labels in batches:
        optimiser.zero_grad()
        targets = F.one_hot(labels.to(device), 10).float()
        loss = F.mse_loss(model(images.to(device)), targets)
        loss.backward()
        optimiser.step()


@dataclass(frozen=True)
class Steps(base.Unit):
    """Milliseconds for a training step of the `SparseCNN`, on the bundled sample."""

    timed = "loop", "fast", "half"
    width: int

    def seconds(self) -> float:
        """An estimate from the width."""
        return 3 + self.width / 15

    def run(self, device: str) -> list[Row]:
        """One row, for the plain loop and our trainer, and on a GPU for that in half precision."""
        on_gpu = resolve_device(device).type == "cuda"
        cpu_steps = min(self.width**2, max(1, 800 // self.width))  # a second's work, or less
        steps = _GPU_STEPS if on_gpu else cpu_steps
        protocol = training.Protocol(width=self.width, size=_BATCH_SIZE * steps, lr=1e-3)
        data = training.training_set(load_dataset(), protocol, seed=0)
        trainer = training.Trainer(protocol, data, seed=0, device=device)

        model: Any = copy.deepcopy(trainer.model)
        model.to(memory_format=torch.contiguous_format)
        optimiser = torch.optim.SGD(
            model.parameters(), protocol.lr, momentum=0.9, weight_decay=1e-4
        )
        pairs = TensorDataset(training.standardise(data.images), data.labels)
        loader = DataLoader(pairs, _BATCH_SIZE, shuffle=True, generator=torch.Generator())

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
    """The sizes of Table 1's cells, and what else to time."""

    main = base.MainResult("fast", label="microseconds an image", where="kind == 'Rates'")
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
        """A unit for each row of the benchmark's tables."""
        trials = list(self.trials())
        units: list[base.Unit] = [Rates(**fields) for fields in trials]
        if self.slice_networks:
            size: Row = {"n_networks": self.slice_networks, "batches": 1}
            published = [fields for fields in trials if fields["architecture"] in ARCHITECTURES]
            units += [TableSlice(**fields | size) for fields in published]
        units += self._whole_cells(trials[0])
        units += [Steps(width) for width in self.widths]
        if self.sweep_points:
            units.append(Waits(self.sweep_points))
        if self.stream_images:
            units += [StreamCost(function, self.stream_images) for function in FUNCTIONS]
        return units

    def _whole_cells(self, fields: Row) -> list[WholeCell]:
        """The CNN's rotation cell at its own size, and with more networks, more pairs, and both."""
        cell = replace(WholeCell(**fields, transform="rotation"), architecture="cnn")
        factors = sorted({1, self.growth})
        return [
            replace(cell, n_networks=more_networks * self.n_networks, m=more_pairs * self.m)
            for more_pairs in factors
            for more_networks in factors
        ]
