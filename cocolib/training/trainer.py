"""Steps of SGD on a `SparseCNN`, with the data kept on the device."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.outputs import margins
from cocolib.core.devices import resolve_device
from cocolib.core.seeds import generator, seeded
from cocolib.data.datasets import Dataset
from cocolib.generalization.margins import Margins
from cocolib.generalization.normbound.capacity import Capacity
from cocolib.generalization.norms import Layers
from cocolib.generalization.parameters import distance_moved
from cocolib.models.published import SparseCNN
from cocolib.training import metrics, narrow_forward, sparse_forward
from cocolib.training.base import BaseTrainer
from cocolib.training.protocol import CLASSES, DEVIATION, Protocol, epoch_means, standardise

_ONE_AT_A_TIME = threading.RLock()
"""Held for what concurrent runs cannot do at once: seed the global generator, capture a graph."""

_LOSS_SCALE = 2.0**12  # lifts gradients into float16's range; a power of two changes no digit
_STEPS_THAT_REPAY_COMPILING = 10_000
_STEPS_IN_A_GRAPH = 12  # so that one Python can keep many runs' streams full
WIDTH_THAT_REPAYS_TABLES = 17
"""On a CPU, a narrower network takes `narrow_forward` in place of `sparse_forward`."""
_POSITIONS = 28 * 28
_SPARE_ROWS = 4  # in a table, beyond those of the live positions

_Forward = Callable[..., Tensor]
_Replay = Callable[[Tensor], None]
"""Takes a step for each row of image numbers."""


@functools.cache
def _compiled_forward() -> _Forward:
    return torch.compile(sparse_forward.outputs, dynamic=False)


class Trainer(BaseTrainer):
    """The published network, its optimiser and its data, all on one device.

    On CUDA a step is captured once and replayed, since launching its kernels one by one takes
    longer than running them. A long run also fuses them with ``torch.compile``, which needs a C
    compiler. Where there is none, set ``TORCHDYNAMO_DISABLE=1`` in the environment.

    With `as_on_gpu` a CPU does a GPU's arithmetic, though that is slower: the sparse forward pass
    at any width, and float16 if the protocol asks for it.
    """

    def __init__(
        self, protocol: Protocol, data: Dataset, *, seed: int, device: str, as_on_gpu: bool = False
    ) -> None:
        self.protocol = protocol
        self.seed = seed
        self.device = resolve_device(device)
        with _ONE_AT_A_TIME, seeded(seed, "weights"), torch.device("cpu"):
            self.model = SparseCNN(width=protocol.width, bias=protocol.bias).float()
        self.initial = snapshot(self.model)
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._layers = sparse_forward.tensors(self.model)
        self.optimiser = torch.optim.SGD(
            self.model.parameters(),
            protocol.lr,
            protocol.momentum,
            weight_decay=protocol.decay,
            fused=True,
        )

        self._pixels = data.images
        self.images = standardise(data.images).to(self.device)
        self.labels = data.labels.to(self.device)
        self._shown = self.images.clone() if protocol.input_noise else self.images
        self._targets = F.one_hot(self.labels, CLASSES).float()
        self._outputs = torch.zeros_like(self._targets)  # each image's, when last in a batch

        self._background = self.images[:, 0, 0, 0].cpu().median().to(self.device)
        near_ink = sparse_forward.near_ink(self.images, self._background)
        self._live = near_ink | (protocol.input_noise > 0)
        self._live_counts = self._live.sum(1).cpu()
        self._forward: _Forward = sparse_forward.outputs
        if self.device.type == "cpu" and not as_on_gpu:
            if protocol.width < WIDTH_THAT_REPAYS_TABLES:
                self._forward = narrow_forward.outputs
            elif self._live.all():
                self._forward = sparse_forward.everywhere

        half = protocol.half and (self.device.type == "cuda" or as_on_gpu)
        self._dtype = torch.float16 if half else torch.float32
        self._loss_scale = torch.tensor(_LOSS_SCALE if half else 1.0, device=self.device).float()
        if half:
            self.optimiser.grad_scale = self._loss_scale  # type: ignore[attr-defined]
        self._replays: dict[tuple[torch.Size, int, float], _Replay] = {}

    standardise = staticmethod(standardise)

    @torch.enable_grad()
    def epoch(self, index: int) -> dict[str, float]:
        """Train for the epoch of this number, from 0. Returns running means over its batches."""
        batch_size = self.protocol.batch_size
        rate = self.protocol.rate(index)
        self.optimiser.param_groups[0]["lr"] = rate
        if self.protocol.input_noise:
            self._draw_noise(index)
        order = self.order(index)
        live_counts = F.pad(self._live_counts[order], (0, -len(order) % batch_size))
        rooms = (_SPARE_ROWS + live_counts.view(-1, batch_size).sum(1)).tolist()
        order = order.to(self.device)
        if self.device.type == "cuda":
            self._replay(order, rooms, rate)
        else:
            for picks, room in zip(order.split(batch_size), rooms, strict=True):
                self._step(picks, room, self._forward)
        outputs = self._outputs[order]
        loss = F.mse_loss(outputs, self._targets[order])
        return epoch_means(loss, margins(outputs, self.labels[order]))

    def _draw_noise(self, index: int) -> None:
        noise = torch.randn(self.images.shape, generator=generator(self.seed, "noise", index))
        deviation = self.protocol.input_noise / DEVIATION  # on standardised pixels
        self._shown.copy_(self.images + noise.to(self.device) * deviation)

    def _step(self, picks: Tensor, room: int, forward: _Forward) -> None:
        """One step on the images with these numbers, with tables of `room` rows."""
        images = self._shown.index_select(0, picks)
        live = self._live.index_select(0, picks)
        targets = self._targets.index_select(0, picks)
        outputs = forward(self._layers, images, self._background, live, room, self._dtype)
        F.mse_loss(outputs, targets).backward(self._loss_scale)
        self.optimiser.step()
        self.optimiser.zero_grad()
        self._outputs.index_copy_(0, picks, outputs.detach())

    def _usual_room(self) -> int:
        """A size of table that nearly all batches fit: three deviations above the mean, or more."""
        size = self.protocol.batch_size
        counts = self._live_counts.double()
        high = size * counts.mean() + 3 * math.sqrt(size) * counts.std(correction=0)
        multiple = 16 * size
        return multiple * (int(high) // multiple + 1)

    def _replay(self, order: Tensor, rooms: list[int], rate: float) -> None:
        """An epoch's steps on CUDA. A batch that needs unusual room gets it for every position."""
        size = self.protocol.batch_size
        usual_room = self._usual_room()
        is_long = self.protocol.epochs * len(rooms) >= _STEPS_THAT_REPAY_COMPILING
        is_usual = [room <= usual_room for room in rooms[: len(order) // size]]  # of whole batches
        step = 0
        while step < len(rooms):
            usual_ahead = sum(is_usual[step : step + _STEPS_IN_A_GRAPH])
            steps = _STEPS_IN_A_GRAPH if usual_ahead == _STEPS_IN_A_GRAPH else 1
            picks = order[step * size : (step + steps) * size].view(steps, -1)
            fits = step < len(is_usual) and is_usual[step]
            room = usual_room if fits else _POSITIONS * picks.shape[1] + 8
            key = picks.shape, room, rate
            if key in self._replays:
                self._replays[key](picks)
            else:
                self._replays[key] = self._captured(picks, room, compiled=fits and is_long)
            step += steps

    def _captured(self, picks: Tensor, room: int, *, compiled: bool) -> _Replay:
        """Take a step for each row, which warms CUDA up, and capture a graph of such steps."""
        graph = torch.cuda.CUDAGraph()
        slot = picks.clone()  # the graph reads its image numbers here
        current = torch.cuda.current_stream(self.device)
        can_capture = current != torch.cuda.default_stream(self.device)
        side = current if can_capture else torch.cuda.Stream(self.device)
        side.wait_stream(current)
        with _ONE_AT_A_TIME, torch.cuda.stream(side):
            forward = _compiled_forward() if compiled else sparse_forward.outputs
            for batch in slot:
                self._step(batch, room, forward)
            graph.capture_begin(capture_error_mode="thread_local")
            for batch in slot:
                self._step(batch, room, forward)
            graph.capture_end()
        current.wait_stream(side)

        def replay(picks: Tensor) -> None:
            slot.copy_(picks)
            graph.replay()

        return replay

    @torch.no_grad()
    def margins(self, images: Tensor, labels: Tensor) -> Tensor:
        """The margins on standardised images."""
        parts = images.to(self.device).split(64 if self.device.type == "cpu" else 1000)
        outputs = [self._scores(part) for part in parts]
        return margins(torch.cat(outputs).cpu(), labels.cpu())

    def _scores(self, images: Tensor) -> Tensor:
        if self._forward is not sparse_forward.outputs:
            return self._forward(self._layers, images)
        live = sparse_forward.near_ink(images, self._background)
        room = _SPARE_ROWS + int(live.sum())
        return self._forward(self._layers, images, self._background, live, room, self._dtype)

    @functools.cached_property
    def _capacities(self) -> dict[str, Capacity]:
        return {
            "plotted": metrics.capacity(self._pixels),
            "seen": metrics.capacity(standardise(self._pixels)),
        }

    def epoch_measures(self) -> dict[str, float]:
        """The layers' norms, their product, and the gaps that follow."""
        return metrics.norms_and_gaps(self.model, **self._capacities)

    def final_measures(self) -> dict[str, Any]:
        """The fit to the training set, and the norms that are too slow for every epoch."""
        network = snapshot(self.initial)
        network.load_state_dict(self.model.state_dict())
        image = self._pixels[:1]
        layers = Layers(network, image)
        return {
            **metrics.fit(Margins.exact(self.margins(self.images, self.labels))),
            **metrics.operator_norms(self.model),
            "path_norm": layers.path_norm(),
            "distance": distance_moved(network, self.initial.state_dict()),
            **metrics.without_biases(layers, Layers(self.initial, image)),
        }

    def fingerprint(self) -> None:
        """Nothing, since the protocol says all about a published run."""
