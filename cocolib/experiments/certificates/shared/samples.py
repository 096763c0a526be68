"""Labelled and unlabelled samples from one training split, and a bound by disagreement on them."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from cocolib.core.seeds import generator
from cocolib.data.datasets import Dataset
from cocolib.generalization.certificates import (
    DisagreementBound,
    Guarantee,
    binomial,
    disagreement_bound,
)
from cocolib.generalization.certificates.copies import input_keys

_DEVIATIONS = 7  # a class then runs out with a probability below 1e-9


def is_balanced(data: Dataset) -> bool:
    """Whether all classes have exactly as many examples, which independent draws do not give."""
    _, counts = data.labels.unique(return_counts=True)
    return bool(counts.min() == counts.max())


def largest_sample(data: Dataset) -> int:
    """The most examples that `independent_sample` draws. A balanced set keeps some in reserve."""
    if not is_balanced(data):
        return len(data)
    classes = len(data.labels.unique())
    # The mean count c of a class solves c + _DEVIATIONS * sqrt(c) = the examples of that class.
    root = math.sqrt(len(data) / classes + _DEVIATIONS**2 / 4) - _DEVIATIONS / 2
    return math.floor(classes * root**2)


def independent_sample(data: Dataset, size: int, seed: int) -> Dataset:
    """Examples in a random order that can stand for independent draws.

    From a balanced set, each draw picks a class at random and takes the next unused example of it.
    """
    most = largest_sample(data)
    if size > most:
        raise ValueError(f"{data.name} gives at most {most:,} independent examples; got {size:,}")
    rng = generator(seed, "independent sample")
    order = torch.randperm(len(data), generator=rng)
    chosen = order[:size].clone()
    if is_balanced(data):
        classes = data.labels.unique()
        drawn = classes[torch.randint(len(classes), (size,), generator=rng)]
        for label in classes:
            places = drawn == label
            unused = order[data.labels[order] == label]
            chosen[places] = unused[: int(places.sum())]
    return Dataset(data.name, data.images[chosen], data.labels[chosen])


def two_parts(data: Dataset, labelled: int, unlabelled: int, seed: int) -> tuple[Dataset, Dataset]:
    """Two independent samples of these sizes. No bound that is called unlabelled reads a label."""
    sample = independent_sample(data, labelled + unlabelled, seed)
    first = Dataset(data.name, sample.images[:labelled], sample.labels[:labelled])
    second = Dataset(data.name, sample.images[labelled:], sample.labels[labelled:])
    return first, second


def by_disagreement(
    model: nn.Module,
    reference: Guarantee,
    labelled: Tensor,
    unlabelled: Tensor,
    *,
    delta: float,
    recipes: int,
    seed: int,
    device: str,
) -> DisagreementBound:
    """`disagreement_bound`, where each exact copy of a labelled image counts as a disagreement.

    The result's ``n`` and ``disagreements`` leave those copies out, and its ``bound`` pays for
    them. It is the larger of the bounds with and without them, so it holds whether or not they are
    independent draws.
    """
    is_shared = torch.isin(input_keys(unlabelled), input_keys(labelled))
    new = unlabelled[~is_shared]
    found = disagreement_bound(
        model, reference, new, delta=delta, recipes=recipes, seed=seed, device=device
    )
    counted = found.disagreements + int(is_shared.sum())
    with_copies = min(1.0, reference.bound + binomial(counted, len(unlabelled), delta / recipes))
    return replace(found, bound=max(found.bound, with_copies))
