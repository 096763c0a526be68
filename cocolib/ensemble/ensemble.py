"""A function space, stood in for by a finite set of networks."""

import contextlib
import hashlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from cocolib.core.checks import as_images, choice, count
from cocolib.core.devices import measuring, resolve_device, spread
from cocolib.core.seeds import generator, seeded
from cocolib.ensemble.balancing import balance, balance_compiled
from cocolib.ensemble.choice import BACKENDS, Choice, choose, forecast
from cocolib.ensemble.plan import Unsupported
from cocolib.models.tools import check_factory, logits, snapshot

_SHAPES = 2  # of image, for which a back end's copy of the weights is kept
_ROW = 32  # images that the torch back end takes at once
_TILE = 64, 1024  # networks and images in one task on the CPU


class Ensemble:
    """Two-class networks, each a fixed function from images to +1 and -1.

    The sign is +1 where the second output exceeds the first, or where a single output is positive.
    The ensemble works on copies in evaluation mode, so the given networks never change. A chain of
    common layers is compiled, however its ``forward`` is written. Any other module runs in a loop.
    The weights are read when the first images come: for other weights, make a new ensemble.

    Args:
        networks: Modules that map ``(n, channels, height, width)`` to ``(n, outputs)``.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        outputs: For networks with more than two outputs, the two to compare.
        fit_batch_norm: Images to fit each batch norm's statistics to, once. This centres the
            hidden features, so that few random networks give all images the same class. In a
            network with no batch norm each layer's bias is moved instead, or added.
        backend: ``compiled``, ``torch`` or ``loop``. ``auto`` takes the first of them that applies.
        fast: False means ``backend="loop"``.
        seed: For lazy layers, which draw their weights when they first see images.

    >>> from cocolib.models import CNN
    >>> Ensemble.random(CNN, n=5, seed=0).signs(torch.rand(3, 1, 28, 28)).shape
    torch.Size([5, 3])
    """

    @measuring()
    def __init__(
        self,
        networks: Iterable[nn.Module],
        *,
        device: str | torch.device = "auto",
        outputs: tuple[int, int] | None = None,
        fit_batch_norm: Any = None,
        backend: str = "auto",
        fast: bool = True,
        seed: int = 0,
    ) -> None:
        self.device, self._outputs, self._seed = resolve_device(device), outputs, seed
        self._wanted = choice("backend", backend, BACKENDS) if fast else "loop"
        if isinstance(networks, nn.Module) and not isinstance(networks, nn.ModuleList):
            networks = [networks]
        self.networks = tuple(snapshot(network) for network in networks)
        if not self.networks:
            raise ValueError("an ensemble needs at least one network")
        if len(self) > 1 and all(_same_weights(self.networks[0], n) for n in self.networks[1:]):
            warnings.warn(
                f"All {len(self)} networks have the same weights, so a maximum over them says "
                "nothing about the architecture. Does the factory set a seed or return one module?",
                stacklevel=2,
            )
        if fit_batch_norm is not None:
            self._balance(as_images(fit_batch_norm))
        self._choices: dict[torch.Size, Choice] = {}  # for each shape of image, the latest last
        self._table: tuple[object, SignTable] | None = None
        self.evaluations = 0
        """How many times a network has been applied to an image."""

    @classmethod
    def random(
        cls, factory: Callable[[], nn.Module], n: int = 1000, *, seed: int = 0, **options: Any
    ) -> "Ensemble":
        """`n` fresh networks. The i-th depends only on `seed` and i. Options are the class's."""
        check_factory(factory, "For given networks use Ensemble([...]).")

        def make(index: int) -> nn.Module:
            with seeded(seed, "network", index), torch.device("cpu"):
                return factory()

        return cls(map(make, range(count(n, "n"))), seed=seed, **options)

    def __len__(self) -> int:
        return len(self.networks)

    def __repr__(self) -> str:
        chosen = self._latest()
        reasons = "".join(f"; {why}" for why in dict.fromkeys(chosen.why_not.values()))
        return f"Ensemble({len(self)} networks, {chosen.name} on {self.device}{reasons})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_choices": {}}  # compiled code has addresses of this process

    def __setstate__(self, state: dict[str, Any]) -> None:
        wanted = "auto" if state.pop("_batch", None) else "loop"  # as a release's pickle says it
        vars(self).update({"_wanted": wanted, "_seed": 0, "_choices": {}} | state)

    def _latest(self) -> Choice:
        chosen = next(reversed(self._choices.values()), None)
        return chosen or forecast(self.networks, self._wanted, self.device)

    @property
    def backend(self) -> str:
        """The back end that ran the latest images. Before any, the one that is expected to."""
        return self._latest().name

    @property
    def why_not(self) -> dict[str, str]:
        """For each back end that is faster than `backend`, why it is not used."""
        return self._latest().why_not

    @property
    def batched(self) -> bool:
        """Whether `backend` is faster than the loop."""
        return self.backend != "loop"

    def signs(self, images: Any) -> Tensor:
        """Each network's class for each image: float32 ``(networks, images)`` on the CPU."""
        return self.evaluate(torch.arange(len(self)), as_images(images)).float()

    @measuring()
    def evaluate(self, networks: Tensor, images: Tensor) -> Tensor:
        """The signs, as int8, of the networks with these indices on images in standard form."""
        signs = torch.empty(len(networks), len(images), dtype=torch.int8)
        self.evaluations += signs.numel()
        if not signs.numel():
            return signs
        chosen, on_cpu = self._choice(images), self.device.type == "cpu"
        threads = torch.get_num_threads() if on_cpu and chosen.name == "torch" else 1
        rows, columns = _TILE if on_cpu else (16 * _TILE[0], 16 * _TILE[1])
        if chosen.name == "compiled":
            rows, columns = chosen.runner.tile(len(images))  # it has threads of its own
        elif chosen.name == "loop":
            rows = 1  # networks may differ in their number of outputs
        elif threads > 1 and len(networks) < 4 * threads * rows:
            columns = min(columns, _ROW * math.ceil(len(images) / (_ROW * threads)))

        def fill(tile: tuple[slice, slice]) -> None:
            outputs = chosen.runner.outputs(images[tile[1]], networks[tile[0]])
            signs[tile] = self._signs_of(outputs)

        tiles = itertools.product(_slices(len(networks), rows), _slices(len(images), columns))
        spread(fill, list(tiles), threads=threads)
        return signs

    def table(self, images: Tensor) -> "SignTable":
        """The signs on a pool of images. They are kept until another pool is asked for."""
        key = images.shape, hashlib.sha256(images.numpy().data).digest()
        if self._table is None or self._table[0] != key:
            self._table = key, SignTable(self, images.clone())
        return self._table[1]

    def _choice(self, images: Tensor) -> Choice:
        shape = images.shape[1:]
        if not (chosen := self._choices.pop(shape, None)):
            chosen = choose(self.networks, self._wanted, self.device, self._probe(images))
        self._choices = dict([*self._choices.items(), (shape, chosen)][-_SHAPES:])
        return chosen

    def _probe(self, like: Tensor) -> Tensor:
        """Two random images of this shape. Lazy layers draw their weights on seeing them."""
        probe = torch.rand(2, *like.shape[1:], generator=generator(0, "probe"), dtype=torch.float32)
        for index, network in enumerate(self.networks):
            if any(map(is_lazy, (*network.parameters(), *network.buffers()))):
                with seeded(self._seed, "lazy", index):
                    logits(network.cpu(), probe)
        return probe

    def _balance(self, images: Tensor) -> None:
        probe = self._probe(images)
        if choose(self.networks[:1], self._wanted, self.device, probe).name == "compiled":
            with contextlib.suppress(Unsupported):
                return balance_compiled([network.cpu() for network in self.networks], images)
        for network in self.networks:
            balance(network.to(self.device), images.to(self.device))

    def margins(self, outputs: Tensor) -> Tensor:
        """What the sign is taken of, from outputs shaped (networks, outputs, images)."""
        width, pair = outputs.shape[1], self._outputs or (0, 1)
        if self._outputs is None and width > 2:
            raise ValueError(
                f"the networks have {width} outputs, and a sign compares two. "
                "Say which, as in outputs=(3, 7), or `outputs: [3, 7]` in a sweep. "
                "For all the classes of one network, use consistency."
            )
        if self._outputs and not (len(pair) == len(set(pair) & set(range(width))) == 2):
            raise ValueError(f"outputs must be two different indices below {width}; got {pair}")
        first = outputs[:, pair[0]] if width > 1 else torch.zeros_like(outputs[:, 0])
        return outputs[:, pair[1] if width > 1 else 0] - first

    def _signs_of(self, outputs: Tensor) -> Tensor:
        margin = self.margins(outputs).cpu()
        if margin.isnan().any():
            raise ValueError("a network returned NaN, which has no sign. Check its weights.")
        return (margin > 0).to(torch.int8) * 2 - 1


class SignTable:
    """The signs of an ensemble on a pool of images, each computed when first asked for."""

    @measuring()
    def __init__(self, space: Ensemble, images: Tensor) -> None:
        count(len(space) * len(images), "networks x images", most=2**32)
        self._evaluate, self.images = space.evaluate, images
        self._signs = torch.zeros(len(space), len(images), dtype=torch.int8)

    def signs(self, networks: Tensor, picks: Tensor) -> Tensor:
        """The signs, as int8, of these networks on the images with these indices."""
        distinct, place = picks.unique(return_inverse=True)
        known = self._signs[networks[:, None], distinct]
        groups: dict[bytes, list[int]] = {}  # networks that lack the same images run together
        missing = (known == 0).numpy()
        for row in np.flatnonzero(missing.any(1)).tolist():
            groups.setdefault(missing[row].tobytes(), []).append(row)
        for rows in groups.values():
            group, lacking = networks[rows], distinct[known[rows[0]] == 0]
            self._signs[group[:, None], lacking] = self._evaluate(group, self.images[lacking])
        return (self._signs[networks[:, None], distinct] if groups else known)[:, place]

    def all_constant(self) -> bool:
        """Whether no network has given both classes so far."""
        least, most = self._signs.aminmax(dim=1)
        return not bool((least * most < 0).any())


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _same_weights(first: nn.Module, second: nn.Module) -> bool:
    ours, theirs = list(first.parameters()), list(second.parameters())
    pairs = zip(ours, theirs, strict=False)
    same = (not (is_lazy(a) or is_lazy(b)) and torch.equal(a.cpu(), b.cpu()) for a, b in pairs)
    return 0 < len(ours) == len(theirs) and all(same)
