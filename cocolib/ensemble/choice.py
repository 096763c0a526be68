"""Choose the fastest back end that computes what the modules do."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cocolib.core.contract.calling import Convention
from cocolib.core.contract.outputs import agree, outputs_of
from cocolib.core.seeds import generator
from cocolib.ensemble.backends.compiled import Program
from cocolib.ensemble.backends.loop import Loop
from cocolib.ensemble.backends.runner import Block, Runner, Tiling, as_logits
from cocolib.ensemble.backends.torch import Batch
from cocolib.ensemble.plan import Plan, Unsupported
from cocolib.ensemble.planning import plan_of, runs_own_code

_FastBackend = type[Program] | type[Batch]
_FAST: dict[str, _FastBackend] = {"compiled": Program, "torch": Batch}
BACKENDS = "auto", *_FAST, "loop"
_used: contextvars.ContextVar[set[str]] = contextvars.ContextVar("back ends in use")


class Choice(NamedTuple):
    """A back end, by its name."""

    name: str
    why_not: dict[str, str]
    """For each faster back end, why it is not used."""
    runner: Any = None
    """A `Runner`. A forecast has none."""


class _Planned:
    """A fast back end as a `Runner`. Networks that share a plan share their convention."""

    def __init__(self, backend: Program | Batch, convention: Convention) -> None:
        self._backend = backend
        self._convention = convention

    def convention(self, index: int) -> Convention:
        return self._convention

    def tiling(self, networks: int, inputs: int) -> Tiling:
        return self._backend.tiling(networks, inputs)

    def logits(self, inputs: Tensor, networks: Tensor) -> Tensor:
        outputs = self._backend.outputs(self._convention.prepare(inputs), networks)
        return as_logits(outputs, self._convention.head)


class Compiled(_Planned):
    """The compiled back end as a `Runner`. It can also run several blocks in one pass."""

    _backend: Program

    def logits(self, inputs: Tensor, networks: Tensor, blocks: Sequence[Block] = ()) -> Tensor:
        """The logits, as for any `Runner`. If `blocks` are given, only theirs mean anything."""
        outputs = self._backend.outputs(self._convention.prepare(inputs), networks, blocks)
        return as_logits(outputs, self._convention.head)


@contextlib.contextmanager
def watch() -> Iterator[set[str]]:
    """The names of the back ends that are chosen within this block."""
    names: set[str] = set()
    token = _used.set(names)
    try:
        yield names
    finally:
        _used.reset(token)


def forecast(networks: Sequence[nn.Module], wanted: str, device: torch.device) -> Choice:
    """What `choose` is expected to give, before any inputs are known."""
    plan = functools.cache(lambda: plan_of(networks, None))
    return _first_that_loads(wanted, lambda backend: backend.check(plan(), device))


def choose(loop: Loop, wanted: str) -> Choice:
    """The back end for the loop's networks and its kind of input. The loop is the last resort."""
    convention = loop.convention(0)
    prepared = convention.prepare(loop.examples)
    plan = functools.cache(lambda: _plan_for(loop.networks, prepared))

    def load(kind: _FastBackend) -> Runner:
        backend = kind(plan(), loop.device)
        _check_on_probe(backend, loop.networks, prepared.shape[1:])
        runner = Compiled if kind is Program else _Planned
        return runner(backend, convention)

    chosen = _first_that_loads(wanted, load)
    if chosen.name == "loop":
        if wanted in _FAST:
            raise ValueError(f"backend {wanted!r} cannot be used: {chosen.why_not[wanted]}")
        chosen = chosen._replace(runner=loop)
    _used.get(set()).add(chosen.name)
    return chosen


def _plan_for(networks: Sequence[nn.Module], prepared: Tensor) -> Plan:
    if prepared.dtype != torch.float32:
        raise Unsupported("the network takes numbers other than float32")
    return plan_of(networks, prepared.shape[1:])


def _first_that_loads(wanted: str, load: Callable[[_FastBackend], Runner | None]) -> Choice:
    why_not: dict[str, str] = {}
    for name, kind in _FAST.items():
        if wanted not in ("auto", name):
            why_not[name] = f"backend is {wanted!r}"
            continue
        try:
            return Choice(name, why_not, load(kind))
        except (Unsupported, RuntimeError) as error:  # such as PyTorch's, on a sparse weight
            why_not[name] = str(error)
    return Choice("loop", why_not)


def _check_on_probe(
    backend: Program | Batch, networks: Sequence[nn.Module], shape: Sequence[int]
) -> None:
    """Raise `Unsupported` unless the back end gives the modules' outputs on four random inputs.

    Code of the user's own may treat the stand-in unlike a tensor, so each network that has any is
    tried. Of those made of known layers alone, the first and the last are enough.
    """
    uniform = torch.rand(2, *shape, generator=generator(0, "probe"), dtype=torch.float32)
    probe = torch.cat([uniform, 8 * uniform - 4])
    ends = 0, len(networks) - 1
    tried = [i for i, network in enumerate(networks) if i in ends or runs_own_code(network)]
    outputs = backend.outputs(probe, torch.tensor(tried)).cpu()
    for index, found in zip(tried, outputs, strict=True):
        if not _gives(networks[index], probe, found.T):
            raise Unsupported("its outputs differ from the network's on a probe")


def _gives(network: nn.Module, probe: Tensor, found: Tensor) -> bool:
    try:
        expected = outputs_of(network.cpu(), probe)
    except ValueError:
        return False
    if found.shape != expected.shape or not torch.equal(found.isfinite(), expected.isfinite()):
        return False
    return agree(found, expected, expected)
