"""Carry a guarantee to any other network, by how often the two disagree on unlabelled inputs."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.checks import probability, whole_number
from cocolib.core.contract.streams import Stream, pair_of
from cocolib.data.preprocessing import Preprocess
from cocolib.data.sources import network_inputs, one_pass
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

    def _preprocessed(self, images: Any, labels: Any, preprocess: Preprocess) -> Stream:
        return network_inputs(images, labelled=False, preprocess=preprocess)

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
    preprocess: Preprocess | None = None,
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
            data set, a ``DataLoader``, a ``Dataset`` or the path of a folder serves too. It is
            read once, a batch at a time, and any labels are ignored.
        delta: The probability that the bound on the disagreement may fail. The result's
            ``delta`` adds the reference's.
        recipes: If these inputs chose the model from several candidates, their number.
        independent: Whether inputs that repeat one another, or the sample's, are independent draws,
            as in a small table. By default the bound also holds if they were repeated, and an
            overlap with the sample is refused.
        preprocess: From pixels to the inputs of both models.
        seed: Seeds the draws of a reference that is a random mixture.
        device: Where to run the models.

    >>> from cocolib import holdout_bound
    >>> scores = torch.randn(2000, 2, generator=torch.Generator().manual_seed(0))
    >>> reference = holdout_bound(nn.Identity(), scores[:1000], scores[:1000].argmax(1))
    >>> result = disagreement_bound(nn.Softmax(1), reference, scores[1000:])
    >>> result.disagreements, round(result.bound, 4), round(result.delta, 2)
    (0, 0.0076, 0.06)
    """
    check_reference(reference)
    delta = probability(delta)
    whole_delta = probability(reference.delta + delta, "the reference's delta plus delta")
    recipes = whole_number(recipes, "recipes")
    seed = whole_number(seed, "seed", least=0)
    stream = network_inputs(unlabelled, labelled=False, preprocess=preprocess)
    pair = pair_of(stream.ends())
    ours = Predictor(model, pair, device, seed=seed + 1)
    theirs = Predictor(reference.model, pair, device, seed=seed)
    sample_keys = set() if independent else set(reference._keys.tolist())
    key_list: list[int] = []
    differs: list[bool] = []
    for inputs, _ in one_pass(stream):
        new_keys = input_keys(inputs).tolist()
        _check_no_overlap(new_keys, sample_keys)
        key_list += new_keys
        differs += (ours.classes(inputs) != theirs.classes(inputs)).tolist()
    keys = torch.tensor(key_list)
    tally = Tally.of(torch.tensor(differs), is_repeat(keys), independent=independent)
    return DisagreementBound(
        bound=min(1.0, reference.bound + tally.bound(delta / recipes)),
        disagreements=tally.mistakes,
        n=tally.n,
        delta=whole_delta,
        recipes=recipes,
        copies=tally.copies,
        seed=seed,
        model=ours.model(),
        reference=reference,
        _keys=keys,
    )


def check_reference(reference: object) -> None:
    """Refuse anything but a guarantee that rests on labels."""
    if not isinstance(reference, Guarantee) or isinstance(reference, DisagreementBound):
        raise ValueError(
            "reference must be a result of progressive_bound, certify or holdout_bound; "
            f"got a {type(reference).__name__}"
        )


def _check_no_overlap(keys: list[int], sample_keys: set[int]) -> None:
    shared = sum(key in sample_keys for key in keys)
    if shared:
        raise ValueError(
            f"the unlabelled inputs overlap the reference's sample: at least {shared:,} are in "
            "both. Give new inputs, which are in no labelled set and had no part in training "
            "either model. If draws from a small table repeat by chance, pass independent=True."
        )
