"""Pick-to-Learn: train on a few picked examples, and turn their number into a guarantee."""

import copy
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core import weights
from cocolib.core.checks import choice, count, probability, whole_number
from cocolib.core.devices import resolve_device
from cocolib.core.progress import say
from cocolib.data.transforms import Transform
from cocolib.generalization.certificates.formulas import compression, percent
from cocolib.generalization.certificates.learner import Learner
from cocolib.generalization.certificates.sample import Sample
from cocolib.generalization.certificates.scoring import mistakes

CHECKPOINT_FORMAT = 1
_QUIET_SECONDS = 15  # between lines of progress


@dataclass
class _State:
    """Examples are known by their place in the sample's order, which a shuffle leaves alone."""

    run: dict[str, Any]
    model: dict[str, Any]
    picked: list[int] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        weights.write({"format": CHECKPOINT_FORMAT} | vars(self), path)


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A `model`, on the CPU in evaluation mode, and the `bound` on its true error.

    `picked` are the indices of the examples that it was trained on, in the order of picking, and
    `missed` those of its errors among the rest. It is the network of this `round`, and δ was
    divided among `choices` of round and recipe. `history` has a dictionary for each round, with
    the numbers ``picked`` and ``missed`` and the ``bound``. The last two are None for a round that
    could not be chosen. It was also trained on `rehearsed` examples from outside the sample.
    """

    model: nn.Module
    bound: float
    picked: Tensor
    missed: Tensor
    history: list[dict[str, Any]]
    round: int
    n: int
    delta: float
    choices: int
    rehearsed: int = 0

    def __repr__(self) -> str:
        free = f"The {self.rehearsed:,} rehearsed examples are part of the recipe.\n"
        paid = f", and pays for {self.choices:,} choices" if self.choices > 1 else ""
        return (
            f"The true error is at most {percent(self.bound)}, "
            f"with probability at least 1 - {self.delta:g} over the sample.\n"
            f"Of {self.n:,} examples the network was trained on {len(self.picked):,}, "
            f"and gets {len(self.missed):,} of the others wrong.\n"
            f"It is that of round {self.round} of {len(self.history)}{paid}.\n"
            f"{free if self.rehearsed else ''}"
            "This assumes that the examples are independent draws from the distribution of\n"
            "interest, and that the factory and the recipes were fixed without looking at them."
        )


@torch.inference_mode(False)
def certify(
    factory: Callable[[], nn.Module],
    images: Any,
    labels: Any,
    *,
    augment: Transform | Sequence[Transform] | None = None,
    rehearse: tuple[Any, Any] | None = None,
    rounds: int = 30,
    picks: int = 16,
    steps: int | Sequence[int] = 200,
    delta: float = 0.01,
    stop: str = "best",
    seed: int = 0,
    recipes: int = 1,
    lr: float = 3e-3,
    batch_size: int = 64,
    device: str | torch.device = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
    report: Callable[[dict[str, Any]], None] | None = None,
) -> Certificate:
    """Train a classifier and bound its true error, with no example set aside.

    Each round picks some examples that the network gets wrong, and trains it further on all the
    picks so far. With k the picks plus the errors among the rest, the bound is
    ``compression(k, n, delta / choices)``. The method is Paccagnan, Campi and Garatti's.

    Args:
        factory: Makes a network that has seen none of these examples. It gives logits, or an
            object with ``.logits``. One logit stands for class 1 against class 0.
        images: Inputs of any shape, which go to the network as they are, in its precision.
        labels: For each input, the number of the output that should be largest.
        augment: A transform of images, or a list to apply in turn, for training only.
        rehearse: Inputs and labels that owe nothing to the sample, such as drawn or simulated ones.
            They fill about half of each batch. As part of the recipe, they add nothing to k.
        rounds: How many times to pick and train. A round does not depend on how many follow.
        picks: The most examples that a round picks.
        steps: Steps of AdamW in a round, or a list with a number for each round.
        delta: The probability that the bound may fail.
        stop: ``best`` keeps the round with the least k, and divides δ by `rounds`. ``last`` pays
            for no choice, and is faster, since only one round counts all its errors.
        seed: Seeds the network, the order of the examples and the training.
        recipes: The size of a family of calls, fixed beforehand, from which you will keep one.
            Every network, setting and seed in it counts. δ is divided by this too.
        lr: The highest learning rate of a round.
        batch_size: Picks in a step, drawn with replacement.
        device: Where to train.
        checkpoint: A file that is written after each round. The same call resumes from it.
        report: Gets each round's row of the history. By default a long run prints its progress.

    >>> points = torch.randn(1000, 2, generator=torch.Generator().manual_seed(0))
    >>> c = certify(lambda: nn.Linear(2, 2), points, points[:, 0] > 0, rounds=5, picks=4, lr=0.1)
    >>> len(c.picked) <= 20, c.bound < 0.1
    (True, True)
    """
    rounds, picks = count(rounds, "rounds"), count(picks, "picks")
    lengths, stop = _lengths(steps, rounds), choice("stop", stop, ("best", "last"))
    delta, seed = probability(delta), whole_number(seed, "seed", least=0)
    choices = whole_number(recipes, "recipes") * (rounds if stop == "best" else 1)
    if not 0 < lr < math.inf:
        raise ValueError(f"lr must be a positive number; got {lr!r}")
    lr, batch_size = float(lr), count(batch_size, "batch_size")
    place, sample = resolve_device(device), Sample.of(images, labels, seed=seed)
    free = None if rehearse is None else sample.apart(rehearse, seed=seed)
    rehearsed = (free.images[free.order], free.labels[free.order]) if free else None
    learner = Learner(factory, _listed(augment), lr, batch_size, seed, place, rehearsed)
    network = learner.start(torch.zeros_like(sample.images[:2]))
    if free:
        mistakes(network, free, free.order[:0], place)  # which checks their labels

    state = _State({}, network.state_dict())
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    if path:
        state.run = {"picks": picks, "steps": lengths, "stop": stop, "seed": seed, "lr": lr}
        state.run |= {"batch_size": batch_size, "delta": delta, "choices": choices}
        state.run |= {"sample": sample.digest, "rehearse": free.digest if free else None}
        state.run |= learner.fingerprints(network, sample.images[sample.order[:8]])
        if path.exists():
            state = _State(**weights.read_checkpoint(path, CHECKPOINT_FORMAT, state.run))
            network.load_state_dict(state.model)
        else:
            state.save(path)  # so that a path that cannot be written fails now
    report, places = report or _progress(rounds), sample.order.argsort()

    def errors(most: int | None = None) -> list[int]:
        """Among the unpicked examples, as places in the sample's order."""
        rest = sample.order[~torch.isin(torch.arange(len(sample)), torch.tensor(state.picked))]
        return places[mistakes(network, sample, rest, learner.device, most=most)].tolist()

    for number in range(len(state.history) + 1, rounds + 1):
        state.picked += errors(picks)
        if state.picked:
            chosen = sample.order[state.picked]
            given = sample.images[chosen], sample.labels[chosen]
            learner.train(network, *given, number, lengths[number - 1])
        state.model = copy.deepcopy(network.state_dict())
        row: dict[str, Any] = {"round": number, "picked": len(state.picked)}
        row |= {"missed": None, "bound": None}
        if stop == "best" or number == rounds:
            missed = errors()
            bound = compression(len(state.picked) + len(missed), len(sample), delta / choices)
            row |= {"missed": len(missed), "bound": bound}
            if not state.best or bound < state.best["bound"]:
                state.best = row | {"missed": missed, "model": state.model}
        state.history.append(row)
        if path:
            state.save(path)
        report(dict(row))

    best = state.best
    network.load_state_dict(best["model"])
    state.picked = state.picked[: best["picked"]]
    if best["round"] < rounds and errors() != best["missed"]:
        raise ValueError(
            f"the network of round {best['round']} does not come back from its state_dict. Keep "
            "all that training changes in parameters or persistent buffers, or use stop='last'."
        )
    return Certificate(
        model=network.cpu(),
        bound=best["bound"],
        picked=sample.order[state.picked],
        missed=sample.order[best["missed"]],
        history=state.history,
        round=best["round"],
        n=len(sample),
        delta=delta,
        choices=choices,
        rehearsed=len(free) if free else 0,
    )


def _listed(augment: Transform | Sequence[Transform] | None) -> list[Transform]:
    if isinstance(augment, list | tuple):
        return list(augment)
    return [] if augment is None else [augment]  # type: ignore[list-item]


def _lengths(steps: int | Sequence[int], rounds: int) -> list[int]:
    each = list(steps) if isinstance(steps, list | tuple | range) else [steps] * rounds
    if len(each) != rounds:
        raise ValueError(f"steps must be one number, or {rounds} of them; got {len(each)}")
    return [count(length, "steps") for length in each]


def _progress(rounds: int) -> Callable[[dict[str, Any]], None]:
    spoken = time.monotonic()

    def report(row: dict[str, Any]) -> None:
        nonlocal spoken
        if time.monotonic() - spoken >= _QUIET_SECONDS:
            bound = "" if row["bound"] is None else f", bound {percent(row['bound'])}"
            say(f"Round {row['round']} of {rounds}: {row['picked']:,} picked{bound}.")
            spoken = time.monotonic()

    return report
