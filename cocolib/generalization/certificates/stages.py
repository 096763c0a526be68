"""Progressive validation: score each part of the sample before learning from it."""

import hashlib
import itertools
import math
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core import weights
from cocolib.core.checks import count, probability, whole_number
from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.labels import class_numbers
from cocolib.core.contract.networks import check_factory
from cocolib.core.devices import resolve_device
from cocolib.core.progress import Progress
from cocolib.core.seeds import generator, seeded
from cocolib.generalization.certificates.copies import input_keys, is_repeat
from cocolib.generalization.certificates.formulas import progressive
from cocolib.generalization.certificates.guarantee import Guarantee, copies_line, network_with
from cocolib.generalization.certificates.mixture import Mixture
from cocolib.generalization.certificates.scoring import Predictor

CHECKPOINT_FORMAT = 1

Learn = Callable[[Tensor, Tensor], nn.Module]

_TRAINED_ON: weakref.WeakKeyDictionary[nn.Module, Tensor] = weakref.WeakKeyDictionary()
"""For each module that a `learn` has returned, the keys of the inputs that it had been given."""


@dataclass(frozen=True, eq=False, repr=False)
class ProgressiveBound(Guarantee):
    """The `bound` that follows from `errors` among `n` examples, each scored before it was learnt.

    It is about `model`, a `Mixture` of the scored networks. `last` was trained on the whole sample,
    and has no bound until it goes through `disagreement_bound`. `history` has a dictionary for each
    stage, with the numbers of examples ``learnt`` and ``scored``, and the ``errors``. Those include
    the `copies`: scored examples that repeat an earlier one, and were not said to be independent.
    """

    bound: float
    errors: int
    n: int
    delta: float
    recipes: int
    copies: int
    seed: int
    history: list[dict[str, int]]
    model: Mixture
    last: nn.Module
    _keys: Tensor = field(compare=False)

    def _details(self) -> list[str]:
        return [
            f"That is for .model, which answers by one of {len(self.history)} networks at random.",
            f"They got {self.errors:,} of {self.n:,} examples wrong before learning from them.",
            *copies_line(self.copies, "and count as wrong"),
            "This assumes that the examples are independent draws from the distribution of",
            "interest, and that `learn` knew nothing of them but what it was handed.",
        ]

    def _recomputed(self, images: Any, labels: Any, device: str | torch.device) -> float:
        # With no copies counted, either none was scored or they were declared independent.
        sample = _Shuffled.of(images, labels, self.seed, independent=not self.copies)
        self._check_keys(sample.keys)
        scored = sum(self.model.counts)
        cuts = itertools.accumulate(self.model.counts, initial=len(sample) - scored)
        stages = zip(self.model.networks, itertools.pairwise(cuts), strict=True)
        errors = sum(sample.scored(network, *block, device).errors for network, block in stages)
        return progressive(errors, scored, self.delta / self.recipes)


@dataclass(frozen=True)
class _Stage:
    """A network that has learnt the places before `start`, and its mistakes from there to `end`."""

    network: nn.Module
    start: int
    end: int
    is_wrong: Tensor

    @property
    def errors(self) -> int:
        return int(self.is_wrong.sum())

    @property
    def error_rate(self) -> float:
        return self.errors / len(self.is_wrong)


@dataclass(frozen=True)
class _Shuffled:
    """A sample as it was given, and a random `order` of its positions."""

    inputs: Tensor
    labels: Tensor
    keys: Tensor
    order: Tensor
    is_copy: Tensor
    """For each place in the order, whether its example repeats an earlier one."""

    @classmethod
    def of(cls, images: Any, labels: Any, seed: int, *, independent: bool) -> "_Shuffled":
        inputs = as_inputs(images)
        classes = class_numbers(labels, len(inputs))
        keys = input_keys(inputs)
        order = torch.randperm(len(inputs), generator=generator(seed, "progressive order"))
        is_copy = is_repeat(keys[order], classes[order]) & (not independent)
        return cls(inputs, classes, keys, order, is_copy)

    def __len__(self) -> int:
        return len(self.order)

    def digest(self) -> str:
        content = torch.stack([self.keys, self.labels]).numpy().tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def scored(
        self, network: nn.Module, start: int, end: int, device: str | torch.device
    ) -> _Stage:
        """Score a network on these places. A copy counts as wrong, as it may have been learnt."""
        part = self.order[start:end]
        inputs = self.inputs[part]
        predictor = Predictor(network, inputs, device)
        predictor.check_labels(self.labels)
        is_wrong = predictor.is_wrong(inputs, self.labels[part]) | self.is_copy[start:end]
        return _Stage(network, start, end, is_wrong)

    def learnt(self, learn: Learn, end: int, seed: int, device: torch.device) -> nn.Module:
        """A copy of the network that `learn` makes from the examples before this place."""
        part = self.order[:end]
        with seeded(seed, "learn", end, device=device):
            network = learn(self.inputs[part], self.labels[part])
        if not isinstance(network, nn.Module):
            raise ValueError(f"learn must return the network; got a {type(network).__name__}")
        self._check_no_leak(network, end)
        return snapshot(network).cpu()

    def _check_no_leak(self, network: nn.Module, end: int) -> None:
        """Refuse a module that an earlier call trained on examples which are still to be scored."""
        given = self.keys[self.order[:end]]
        to_score = self.keys[self.order[end:]]
        trained_on = _TRAINED_ON.get(network, given[:0])
        if (torch.isin(to_score, trained_on) & ~torch.isin(to_score, given)).any():
            raise ValueError(
                "learn returned a network that an earlier call trained on examples which are still "
                "to be scored, so its mistakes would bound nothing. Make a new network, and a new "
                "optimiser, for each call."
            )
        _TRAINED_ON[network] = torch.cat([trained_on, given]).unique()


def _cuts(n: int, stages: int, skip: float) -> list[int]:
    """The sizes of the parts that `learn` is given. Between two of them lies a scored block."""
    if not 0 <= skip < 1:
        raise ValueError(f"skip must be a share of the sample, from 0 and below 1; got {skip!r}")
    first = math.floor(round(skip * n, 6))  # rounded, as 0.29 * 100 is just below 29
    if first == 0:
        first = max(1, n // (stages + 1))
    if n - first < stages:
        raise ValueError(
            f"{n - first} of the {n} examples are left to score, which is too few for {stages} "
            "stages. Lower stages or skip."
        )
    return [first + (n - first) * stage // stages for stage in range(stages + 1)]


@dataclass(frozen=True)
class _Checkpoint:
    """The stages scored so far, and the learner's own state if it has any."""

    path: Path
    run: dict[str, Any]
    learn: Any

    def save(self, stages: list[_Stage]) -> None:
        has_state = hasattr(self.learn, "state_dict") and bool(stages)
        entries = [
            {
                "weights": stage.network.state_dict(),
                "start": stage.start,
                "end": stage.end,
                "is_wrong": stage.is_wrong,
            }
            for stage in stages
        ]
        content = {
            "format": CHECKPOINT_FORMAT,
            "run": self.run,
            "stages": entries,
            "learner": self.learn.state_dict() if has_state else None,
        }
        weights.write(content, self.path)

    def resume(self) -> list[dict[str, Any]]:
        """The saved stages. The learner gets its own state back."""
        if not self.path.exists():
            self.save([])  # so that a path that cannot be written fails now
        saved = weights.read_checkpoint(self.path, CHECKPOINT_FORMAT, self.run)
        if saved["learner"] is not None and hasattr(self.learn, "load_state_dict"):
            self.learn.load_state_dict(saved["learner"])
        return saved["stages"]


def progressive_bound(
    learn: Learn,
    images: Any,
    labels: Any,
    *,
    stages: int = 20,
    skip: float = 0.5,
    delta: float = 0.01,
    seed: int = 0,
    recipes: int = 1,
    independent: bool = False,
    device: str | torch.device = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
) -> ProgressiveBound:
    """Train in any way at all, and bound the true error with no label held back.

    The sample is shuffled, and `learn` is called on growing parts of it. Each network is scored on
    the next block before `learn` sees that. The bound is ``progressive(errors, n, delta /
    recipes)``. The idea is Blum, Kalai and Langford's.

    Args:
        learn: Your training: ``learn(images, labels)`` gets all the examples so far, as tensors,
            and returns the network. It may go on from where it was. It must not reach the sample
            by any other road, which nothing here can check.
        images: Inputs of any shape.
        labels: For each input, the number of the output that should be largest.
        stages: How many networks are scored, each on an equal block. `learn` is called once more.
        skip: The share of the sample that is learnt before the first score, since early networks
            are poor. With 0 it is the size of one block.
        delta: The probability that the bound may fail.
        seed: Seeds the shuffle, and the global generators while `learn` runs.
        recipes: The size of a family of calls, fixed beforehand, from which you will keep one.
        independent: Whether any exact copies among the examples are independent draws, as in a
            small table. By default a copy of an earlier example counts as a mistake.
        device: Where to score the networks.
        checkpoint: A file that is written after each stage. The same call resumes from it. If
            `learn` has ``state_dict`` and ``load_state_dict``, its own state is kept there too.

    >>> def nearest_mean(x, y):
    ...     layer = nn.Linear(2, 2, bias=False)
    ...     layer.weight.data = torch.stack([x[y == 0].mean(0), x[y == 1].mean(0)])
    ...     return layer
    >>> points = torch.randn(2000, 2, generator=torch.Generator().manual_seed(0))
    >>> result = progressive_bound(nearest_mean, points, points[:, 0] > 0, stages=5)
    >>> result.n, result.bound < 0.05
    (1000, True)
    """
    check_factory(learn, "For a trained network, use holdout_bound or disagreement_bound.")
    delta = probability(delta)
    recipes = whole_number(recipes, "recipes")
    seed = whole_number(seed, "seed", least=0)
    device = resolve_device(device)
    sample = _Shuffled.of(images, labels, seed, independent=independent)
    cuts = _cuts(len(sample), count(stages, "stages"), skip)
    file = None
    if checkpoint is not None:
        run: dict[str, Any] = {"sample": sample.digest(), "stages or skip": cuts, "seed": seed}
        run["value of independent"] = bool(sample.is_copy.any())
        file = _Checkpoint(Path(checkpoint).expanduser(), run, learn)

    scored, last = _run_stages(learn, sample, cuts, seed, device, file)

    history = [
        {"learnt": stage.start, "scored": stage.end - stage.start, "errors": stage.errors}
        for stage in scored
    ]
    errors = sum(row["errors"] for row in history)
    counts = [row["scored"] for row in history]
    return ProgressiveBound(
        bound=progressive(errors, sum(counts), delta / recipes),
        errors=errors,
        n=sum(counts),
        delta=delta,
        recipes=recipes,
        copies=int(sample.is_copy[cuts[0] :].sum()),
        seed=seed,
        history=history,
        model=Mixture([stage.network for stage in scored], counts),
        last=last,
        _keys=sample.keys,
    )


def _run_stages(
    learn: Learn,
    sample: _Shuffled,
    cuts: list[int],
    seed: int,
    device: torch.device,
    file: _Checkpoint | None,
) -> tuple[list[_Stage], nn.Module]:
    """The scored stages, and the network that has learnt the whole sample."""
    saved = file.resume() if file else []
    blocks = list(itertools.pairwise(cuts))
    stages: list[_Stage] = []
    with Progress(len(cuts), "stages", done=len(saved)) as progress:
        for index in range(len(saved), len(cuts)):
            network = sample.learnt(learn, cuts[index], seed, device)
            if index == len(saved):  # only now is there a module to put the saved weights in
                stages = [_restored(entry, network, sample, device) for entry in saved]
            if index < len(blocks):
                stages.append(sample.scored(network, *blocks[index], device))
                if file:
                    file.save(stages)
            progress.update(postfix=f"{stages[-1].error_rate:.2%} wrong in the last block")
    return stages, network


def _restored(
    entry: dict[str, Any], like: nn.Module, sample: _Shuffled, device: torch.device
) -> _Stage:
    """A checkpoint's stage, with its weights in a copy of a later network.

    That network has learnt the stage's block, and would bring along whatever it keeps outside its
    ``state_dict``. So the copy must make the very mistakes that the stage made.
    """
    network = network_with(entry["weights"], like)
    stage = sample.scored(network, entry["start"], entry["end"], device)
    if not torch.equal(stage.is_wrong, entry["is_wrong"]):
        raise ValueError(
            "the checkpoint's networks do not come back from their state_dict, so the run cannot "
            "resume. Keep all that training changes in parameters or persistent buffers, and "
            "resume on the same kind of device."
        )
    return stage
