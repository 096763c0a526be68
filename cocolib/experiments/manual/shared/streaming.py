"""The cost of a stream: the time beside plain passes of a ResNet-18, and the memory."""

import importlib.util
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from cocolib.core.devices import resolve_device
from cocolib.core.seeds import generator, seeded
from cocolib.data.transforms import Rotation
from cocolib.experiments.manual.shared import timing
from cocolib.generalization.certificates import holdout_bound
from cocolib.generalization.consistency import consistency
from cocolib.workflow import base
from cocolib.workflow.base import Row

FUNCTIONS = ("holdout_bound", "consistency")

_CLASSES = 1000
_TIMED_IMAGES = 1000  # enough that the checks before the first batch add only 2%
_ROUNDS = 3
_PLAIN_BATCH = 32
_TURN = Rotation(15)


class _MadeImages(Dataset[tuple[Tensor, int]]):
    """Different colour images of 224 x 224, each made when it is asked for."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        blocks = torch.rand(3, 7, 1, 7, 1, generator=generator(index, "made image"))
        return blocks.expand(3, 7, 32, 7, 32).reshape(3, 224, 224), index % _CLASSES


def _streamed(function: str, network: nn.Module, images: _MadeImages, device: str) -> None:
    if function == "holdout_bound":
        holdout_bound(network, images, device=device)
    else:
        with warnings.catch_warnings(action="ignore"):  # that an untrained network is constant
            consistency(network, images, _TURN, device=device)


@torch.no_grad()
def _plain(function: str, network: nn.Module, images: _MadeImages, device: torch.device) -> None:
    """The passes that the function needs, as they are usually written."""
    for batch, _ in DataLoader(images, _PLAIN_BATCH, generator=torch.Generator()):
        network(batch.to(device)).argmax(1)
        if function == "consistency":
            network(_TURN(batch).to(device)).argmax(1)


def _peaks(function: str, images: int, device: str) -> Row:
    """This process's peak memory after a tenth of the images, and after all of them."""
    with seeded(0, "stream"):
        network = nn.Sequential(nn.AvgPool2d(1, 32), nn.Flatten(), nn.Linear(3 * 7 * 7, _CLASSES))
    peaks = {}
    for column, length in ("gigabytes_at_a_tenth", images // 10), ("gigabytes", images):
        _streamed(function, network, _MadeImages(max(length, 1)), device)
        peaks[column] = timing.peak_gigabytes()
    return peaks


@dataclass(frozen=True)
class StreamCost(base.Unit):
    """One `function` on lazily made images.

    Its memory is that of a new process, with a tiny network on all the `images`. Its time is that
    with an untrained ResNet-18 on up to 1000 of them, and is missing without torchvision.
    """

    timed = "plain", "streamed", "gigabytes_at_a_tenth", "gigabytes"
    function: str
    images: int

    def seconds(self) -> float:
        """An estimate from the number of passes."""
        passes = 1 if self.function == "holdout_bound" else 2
        timed_images = 2 * _ROUNDS * min(self.images, _TIMED_IMAGES)
        return 5 + passes * (0.004 * self.images + 0.03 * timed_images)

    def run(self, device: str) -> list[Row]:
        """One row, of seconds and gigabytes."""
        peaks = timing.in_new_process(_peaks, self.function, self.images, device)
        return [self._times(device) | peaks]

    def _times(self, device: str) -> Row:
        if importlib.util.find_spec("torchvision") is None:
            return {"plain": None, "streamed": None}
        from torchvision.models import resnet18

        place = resolve_device(device)
        with seeded(0, "stream"):
            network = resnet18().eval().to(place)
        images = _MadeImages(min(self.images, _TIMED_IMAGES))
        jobs: dict[str, timing.Job] = {
            "plain": lambda: _plain(self.function, network, images, place),
            "streamed": lambda: _streamed(self.function, network, images, device),
        }
        return dict(timing.best_seconds(jobs, place, _ROUNDS))
