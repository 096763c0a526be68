"""Pick-to-Learn: train on a few picked examples, and turn their number into a guarantee."""

import copy
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cocolib.core import weights
from cocolib.core.checks import choice, count, probability, whole_number
from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.labels import class_numbers
from cocolib.core.devices import resolve_device
from cocolib.core.progress import Progress
from cocolib.data.transforms import Transform
from cocolib.generalization.certificates.certificate import Certificate, picking_bound
from cocolib.generalization.certificates.copies import input_keys
from cocolib.generalization.certificates.formulas import percent
from cocolib.generalization.certificates.learner import Learner, Settings
from cocolib.generalization.certificates.sample import Sample
from cocolib.generalization.certificates.scoring import Predictor

CHECKPOINT_FORMAT = 1
_PROBED = 8  # examples, on which a network and an augmentation are told from others
_SEARCHED_AT_ONCE = 256  # examples, among which a round looks for its picks

Row = dict[str, Any]


@dataclass
class _State:
    """All that a checkpoint holds. Examples are known by their place, which no shuffle moves."""

    run: dict[str, Any]
    model: dict[str, Any]
    picked: list[int] = field(default_factory=list)
    history: list[Row] = field(default_factory=list)
    best: Row = field(default_factory=dict)

    def save(self, path: Path) -> None:
        weights.write({"format": CHECKPOINT_FORMAT} | vars(self), path)


class _Picking:
    """The rounds of one run. `delta` is the share of one candidate."""

    def __init__(
        self, learner: Learner, sample: Sample, *, delta: float, independent: bool
    ) -> None:
        self.learner = learner
        self.sample = sample
        self.delta = delta
        self.is_copy = sample.is_copy & (not independent)
        self.state = _State({}, learner.network.state_dict())

    def resume(self, path: Path, run: dict[str, Any]) -> None:
        """Go on from the file, if it is there. Otherwise write it, so that a bad path fails now."""
        self.state.run = run
        if path.exists():
            self.state = _State(**weights.read_checkpoint(path, CHECKPOINT_FORMAT, run))
            self.learner.network.load_state_dict(self.state.model)
        else:
            self.state.save(path)

    def errors(self, *, most: int | None = None) -> list[int]:
        """The places of the unpicked errors: all, or the first `most` that are no copies."""
        is_candidate = ~self.is_copy if most else torch.ones_like(self.is_copy)
        is_candidate[self.state.picked] = False
        first_inputs, _ = self.sample.at([0, -1])
        predictor = Predictor(self.learner.network, first_inputs, self.learner.device)
        predictor.check_labels(self.sample.labels)
        found: list[int] = []
        for places in is_candidate.nonzero()[:, 0].split(_SEARCHED_AT_ONCE):
            if len(places):
                found += places[predictor.is_wrong(*self.sample.at(places))].tolist()
            if most and len(found) >= most:
                break
        return found[:most]

    def next_round(self, picks: int, steps: int, *, is_candidate: bool) -> Row:
        """Pick and train. A round that may be chosen also counts its errors."""
        state = self.state
        number = len(state.history) + 1
        state.picked += self.errors(most=picks)
        if state.picked:
            self.learner.train(self.sample.at(state.picked), number, steps)
        state.model = copy.deepcopy(self.learner.network.state_dict())
        row: Row = {"round": number, "picked": len(state.picked), "missed": None, "bound": None}
        if is_candidate:
            missed = self.errors()
            row |= {"missed": len(missed), "bound": self._bound(missed)}
            if not state.best or row["bound"] < state.best["bound"]:
                state.best = row | {"missed": missed, "model": state.model}
        state.history.append(row)
        return dict(row)

    def _bound(self, missed: list[int]) -> float:
        return picking_bound(
            len(self.state.picked) + len(missed),
            len(self.sample),
            self.delta,
            copies=int(self.is_copy.sum()),
            wrong_copies=int(self.is_copy[missed].sum()),
        )

    def return_to_best(self) -> None:
        """Give the network the weights, and the state the picks, of the best round."""
        best = self.state.best
        self.learner.network.load_state_dict(best["model"])
        self.state.picked = self.state.picked[: best["picked"]]
        if best["round"] < len(self.state.history) and self.errors() != best["missed"]:
            raise ValueError(
                f"the network of round {best['round']} does not come back from its state_dict. "
                "Keep all that training changes in parameters or persistent buffers, or use "
                "stop='last'."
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
    independent: bool = False,
    pretrained: bool = False,
    channel_axis: int | None = None,
    device: str | torch.device = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
    report: Callable[[Row], None] | None = None,
) -> Certificate:
    """Train a classifier on a few examples that it picks, and bound its true error.

    Each round picks some examples that the network gets wrong, and trains it further on all the
    picks so far. With k the picks plus the errors among the rest, the bound is
    ``compression(k, n, delta / choices)``. The method is Paccagnan, Campi and Garatti's.

    Args:
        factory: Makes a network that has seen none of these examples. Its frozen parts stay frozen.
        images: Inputs of any shape.
        labels: For each input, the number of the output that should be largest.
        augment: A transform of images, or a list to apply in turn, for training only.
        rehearse: Inputs and labels that owe nothing to the sample, such as drawn or simulated ones.
            They fill about half of each batch. As part of the recipe, they add nothing to k.
        rounds: How many times to pick and train. A round does not depend on how many follow.
        picks: The most examples that a round picks.
        steps: Steps of AdamW in a round, or a list with a number for each round.
        delta: The probability that the bound may fail.
        stop: ``best`` keeps the round with the least bound, and divides δ by `rounds`. ``last``
            pays for no choice, and is faster, since only one round counts all its errors.
        seed: Seeds the network, the order of the examples and the training.
        recipes: The size of a family of calls, fixed beforehand, from which you will keep one.
            Every network, setting and seed in it counts. δ is divided by this too.
        lr: The highest learning rate of a round.
        batch_size: Picks in a step, drawn with replacement.
        independent: Whether any exact copies among the examples are independent draws, as in a
            small table. By default the bound also holds if the data were repeated.
        pretrained: Says that weights which the factory gives for every seed were learnt from other
            data. Without it such a factory is refused, unless it is a frozen part under a new head.
        channel_axis: 1 or -1, to augment images whose shape leaves open where the channels are.
        device: Where to train.
        checkpoint: A file that is written after each round. The same call resumes from it.
        report: Gets each round's row of the history.

    >>> points = torch.randn(1000, 2, generator=torch.Generator().manual_seed(0))
    >>> c = certify(lambda: nn.Linear(2, 2), points, points[:, 0] > 0, rounds=5, picks=4, lr=0.1)
    >>> len(c.picked) <= 20, c.bound < 0.1
    (True, True)
    """
    rounds = count(rounds, "rounds")
    picks = count(picks, "picks")
    lengths = _round_lengths(steps, rounds)
    stop = choice("stop", stop, ("best", "last"))
    delta = probability(delta)
    choices = whole_number(recipes, "recipes") * (rounds if stop == "best" else 1)
    seed = whole_number(seed, "seed", least=0)
    sample = Sample.of(images, labels, seed=seed)
    rehearsed = None if rehearse is None else sample.to_rehearse(rehearse, seed=seed)
    settings = Settings(
        augment=_listed(augment),
        channel_axis=channel_axis,
        lr=_positive(lr, "lr"),
        batch_size=count(batch_size, "batch_size", most=10**6),
        seed=seed,
        device=resolve_device(device),
        rehearsed=rehearsed.at(torch.arange(len(rehearsed))) if rehearsed else None,
    )
    learner = Learner(factory, sample.images, settings)
    pretrained_tensors = _pretrained_tensors(learner, sample, is_declared=pretrained)
    picking = _Picking(learner, sample, delta=delta / choices, independent=independent)

    path = None if checkpoint is None else Path(checkpoint).expanduser()
    if path:
        run = {
            "picks": picks,
            "steps": lengths,
            "stop": stop,
            "seed": seed,
            "lr": settings.lr,
            "batch_size": settings.batch_size,
            "delta": delta,
            "choices": choices,
            "sample": sample.digest,
            "rehearse": rehearsed.digest if rehearsed else None,
            "value of independent": bool(picking.is_copy.any()),
        }
        picking.resume(path, run | learner.fingerprints(sample.images[sample.order[:_PROBED]]))

    finished = len(picking.state.history)
    with Progress(rounds, "rounds", done=finished, costs=lengths) as progress:
        for index in range(finished, rounds):
            is_candidate = stop == "best" or index == rounds - 1
            row = picking.next_round(picks, lengths[index], is_candidate=is_candidate)
            if path:
                picking.state.save(path)
            progress.update(postfix=_in_brief(row))
            if report:
                report(row)

    picking.return_to_best()
    best = picking.state.best
    return Certificate(
        model=learner.network.cpu(),
        bound=best["bound"],
        picked=sample.order[picking.state.picked],
        missed=sample.order[best["missed"]],
        history=picking.state.history,
        round=best["round"],
        n=len(sample),
        delta=delta,
        choices=choices,
        rehearsed=len(rehearsed) if rehearsed else 0,
        copies=int(picking.is_copy.sum()),
        pretrained=pretrained_tensors,
        _keys=input_keys(sample.images),
    )


def replay(
    certificate: Certificate,
    factory: Callable[[], nn.Module],
    images: Any,
    labels: Any,
    **recipe: Any,
) -> nn.Module:
    """Train a certificate's network again from its picks alone. This gives a network, and no bound.

    On the same machine the weights are those of ``certificate.model``, to the last bit.

    Args:
        certificate: A result of `certify`.
        factory: As it was given to `certify`.
        images: The whole sample, of which only the picks are read.
        labels: Those of the whole sample.
        recipe: The other keywords that `certify` was given.
    """
    inputs = as_inputs(images)
    classes = class_numbers(labels, len(inputs))
    steps = _round_lengths(recipe.get("steps", 200), len(certificate.history))
    recipe |= {"rounds": certificate.round, "steps": steps[: certificate.round]}
    recipe |= {"stop": "last", "checkpoint": None}
    picked = certificate.picked
    return certify(factory, inputs[picked], classes[picked], **recipe).model


def _listed(augment: Transform | Sequence[Transform] | None) -> list[Transform]:
    if augment is None:
        return []
    return list(augment) if isinstance(augment, Sequence) else [augment]


def _positive(value: float, name: str) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number; got {value!r}")
    return float(value)


def _pretrained_tensors(learner: Learner, sample: Sample, *, is_declared: bool) -> int:
    """How many tensors of weights owe nothing to the seed. Refuses a trained factory."""
    trainable, frozen = learner.fixed_weights()
    if is_declared:
        return len(trainable) + len(frozen)
    if trainable or learner.ignores_the_seed(sample.images[sample.order[:_PROBED]]):
        what = trainable[0] if trainable else "outputs"
        raise ValueError(
            f"the factory gives the same {what} whatever the seed, as a trained network does, and "
            "the bound is false if it has learnt from these examples. If its weights come from "
            "other data, or from a fixed seed, pass pretrained=True. For a network that was "
            "trained on these examples, use progressive_bound or disagreement_bound."
        )
    return len(frozen)


def _round_lengths(steps: int | Sequence[int], rounds: int) -> list[int]:
    lengths = list(steps) if isinstance(steps, Sequence) else [steps] * rounds
    if len(lengths) != rounds:
        raise ValueError(f"steps must be one number, or {rounds} of them; got {len(lengths)}")
    return [count(length, "steps") for length in lengths]


def _in_brief(row: Row) -> str:
    bound = "" if row["bound"] is None else f", bound {percent(row['bound'])}"
    return f"{row['picked']:,} picked{bound}"
