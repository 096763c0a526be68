"""The report's two bounds from new images, as columns of its table."""

from torch import nn

from cocolib.core.contract.streams import Picked
from cocolib.core.rows import as_row
from cocolib.data.datasets import NAMES
from cocolib.experiments.manual.shared.roles import Images
from cocolib.generalization.certificates import Guarantee, disagreement_bound, holdout_bound
from cocolib.workflow.base import Row


def by_holdout(
    model: nn.Module, images: Images, *, most: int | None, delta: float, seed: int, device: str
) -> Row | None:
    """The bound from the held-out images that are no training images, or None if there are none.

    With `most`, it takes only so many of the held-out images, at random.
    """
    held_out = images.held_out()
    if held_out is None:
        return None
    stream = held_out.sample(most, seed) if most else held_out.stream
    left_out = 0
    has_official_splits = images.dataset in NAMES
    if not (images.unseen or has_official_splits):
        is_seen = images.in_training_split(stream)
        if is_seen.all():
            return None
        left_out = int(is_seen.sum())
        stream = Picked(stream, (~is_seen).nonzero()[:, 0])
    found = holdout_bound(model, stream, delta=delta, preprocess=images.preprocess(), device=device)
    return as_row({"holdout": found}) | {"holdout_left_out": left_out}


def by_disagreement(
    model: nn.Module,
    reference: Guarantee,
    images: Images,
    *,
    folder: str,
    delta: float,
    seed: int,
    device: str,
) -> Row:
    """The bound that a `folder` of unlabelled images carries over from the reference."""
    unlabelled = images.unlabelled(folder).stream
    if not images.is_wholly_unseen():
        seen = int(images.in_training_split(unlabelled).sum())
        if seen:
            raise ValueError(
                f"{seen:,} of the unlabelled images are training images too. The bound by "
                "disagreement needs images that had no part in training either network."
            )
    found = disagreement_bound(
        model,
        reference,
        unlabelled,
        delta=delta,
        preprocess=images.preprocess(),
        seed=seed,
        device=device,
    )
    return {
        "disagreement_bound": found.bound,
        "disagreement_count": found.disagreements,
        "disagreement_n": found.n,
        "disagreement_delta": found.delta,
        "reference_bound": found.reference.bound,
    }
