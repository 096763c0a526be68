"""Carry a guarantee to any other network, by how often the two disagree on unlabelled inputs."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.checks import probability, whole_number
from cocolib.core.contract.streams import batches
from cocolib.generalization.certificates.copies import input_keys, is_repeat
from cocolib.generalization.certificates.formulas import percent
from cocolib.generalization.certificates.guarantee import Guarantee, copies_line
from cocolib.generalization.certificates.scoring import Predictor
from cocolib.generalization.certificates.tally import Tally


@dataclass(frozen=True, eq=False, repr=False)
class DisagreementBound(Guarantee):
    """The `bound` for a `model` that has `disagreements` with a `reference` on `n` inputs.

    `delta` is the whole chance of failing: the reference's, plus that of the disagreement. To check
    it, call ``check`` with the unlabelled inputs, and ``reference.check`` with the labelled ones.
    """

    bound: float
    disagreements: int
    n: int
    delta: float
    recipes: int
    copies: int
    seed: int
    model: nn.Module
    reference: Guarantee
    _keys: Tensor = field(compare=False)

    def _details(self) -> list[str]:
        which = "the network" if self.recipes == 1 else f"any of the {self.recipes:,} candidates"
        return [
            f"The reference's true error is at most {percent(self.reference.bound)}.",
            f"The two disagree on {self.disagreements:,} of {self.n:,} unlabelled inputs.",
            *copies_line(self.copies, "so the bound is one that also holds without them"),
            "This assumes what the reference does, and that these inputs are independent draws",
            "from its distribution that had no part in training or choosing the reference",
            f"or {which}. An overlap with a training set of your own cannot be seen.",
        ]

    def _recomputed(self, images: Any, labels: Any, device: str | torch.device) -> float:
        again = disagreement_bound(
            self.model,
            self.reference,
            images,
            delta=self.delta - self.reference.delta,
            recipes=self.recipes,
            independent=not self.copies,
            seed=self.seed,
            device=device,
        )
        self._check_keys(again._keys)
        return again.bound


def disagreement_bound(
    model: nn.Module,
    reference: Guarantee,
    unlabelled: Any,
    *,
    delta: float = 0.01,
    recipes: int = 1,
    independent: bool = False,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> DisagreementBound:
    """Bound the true error of any trained network, with no further label.

    The network can only be wrong where the reference's model is, or where the two disagree. So the
    bound is ``reference.bound + binomial(disagreements, n, delta / recipes)``. The theorem is
    Kääriäinen's. The network may have been trained in any way, on the reference's sample too.

    Args:
        model: Any trained network, which takes the same inputs as the reference's.
        reference: A result of `progressive_bound`, `certify` or `holdout_bound`.
        unlabelled: Inputs that neither model has met, from the same distribution as the sample. A
            data set, a ``DataLoader`` or a ``Dataset`` serves too, and its labels are not read.
        delta: The probability that the bound on the disagreement may fail. The result's
            ``delta`` adds the reference's.
        recipes: If these inputs chose the model from several candidates, their number.
        independent: Whether inputs that repeat one another, or the sample's, are independent draws,
            as in a small table. By default the bound also holds if they were repeated, and an
            overlap with the sample is refused.
        seed: Seeds the draws of a reference that is a random mixture.
        device: Where to run the models.

    >>> from cocolib import holdout_bound
    >>> scores = torch.randn(2000, 2, generator=torch.Generator().manual_seed(0))
    >>> reference = holdout_bound(nn.Identity(), scores[:1000], scores[:1000].argmax(1))
    >>> result = disagreement_bound(nn.Softmax(1), reference, scores[1000:])
    >>> result.disagreements, round(result.bound, 4), round(result.delta, 2)
    (0, 0.0076, 0.06)
    """
    _check_reference(reference)
    delta = probability(delta)
    whole_delta = probability(reference.delta + delta, "the reference's delta plus delta")
    recipes = whole_number(recipes, "recipes")
    seed = whole_number(seed, "seed", least=0)
    predictors: list[Predictor] = []
    parts = []
    for inputs, _ in batches(unlabelled, labelled=False):
        keys = input_keys(inputs)
        if not independent:
            _check_no_overlap(keys, reference)
        predictors = predictors or [
            Predictor(model, inputs, device, seed=seed + 1),
            Predictor(reference.model, inputs, device, seed=seed),
        ]
        ours, theirs = (predictor.classes(inputs) for predictor in predictors)
        parts.append((ours != theirs, keys))
    differs, keys = (torch.cat(column) for column in zip(*parts, strict=True))
    tally = Tally.of(differs, is_repeat(keys), independent=independent)
    return DisagreementBound(
        bound=min(1.0, reference.bound + tally.bound(delta / recipes)),
        disagreements=tally.mistakes,
        n=tally.n,
        delta=whole_delta,
        recipes=recipes,
        copies=tally.copies,
        seed=seed,
        model=predictors[0].model(),
        reference=reference,
        _keys=keys,
    )


def _check_reference(reference: object) -> None:
    if not isinstance(reference, Guarantee) or isinstance(reference, DisagreementBound):
        raise ValueError(
            "reference must be a result of progressive_bound, certify or holdout_bound; "
            f"got a {type(reference).__name__}"
        )


def _check_no_overlap(keys: Tensor, reference: Guarantee) -> None:
    shared = int(torch.isin(keys, reference._keys).sum())
    if shared:
        raise ValueError(
            f"the unlabelled inputs overlap the reference's sample: at least {shared:,} are in "
            "both. Give new inputs, which are in no labelled set and had no part in training "
            "either model. If draws from a small table repeat by chance, pass independent=True."
        )
