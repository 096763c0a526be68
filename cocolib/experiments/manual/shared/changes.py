"""What each of a report's transforms changes: a row of rates, and the images themselves."""

import copy
import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from cocolib.core import usercode
from cocolib.core.calls import Call
from cocolib.core.contract.streams import Stream
from cocolib.core.rows import as_row
from cocolib.core.seeds import derive
from cocolib.data import transforms
from cocolib.generalization.consistency import Baseline, Consistency
from cocolib.workflow.base import Row

SHOWN = 6
"""How many of the images that change a row lists."""


def rows(baseline: Baseline, names: Sequence[str], seed: int) -> list[Row]:
    """The network's consistency under each of the transforms with these names.

    The first transform of each kind also has its control, ``back``. One of ours at a fixed value
    has that value in ``at``, and its kind in ``family``. A row's ``log`` lists some images whose
    class changes, with their classes before and after.
    """
    controlled: set[type] = set()
    table = []
    for name in names:
        transform = _named(name)
        found = baseline.against(transform, seed=seed)
        row = {"transform": name} | as_row(found) | {"log": _first_changes(found)}
        if isinstance(transform, transforms.Affine) and not transform.back:
            if transform.low == transform.high and not usercode.is_own(name):
                row |= {"family": Call.of(name).head, "at": transform.low}
            if type(transform) not in controlled:
                controlled.add(type(transform))
                control = baseline.against(_there_and_back(transform), seed=seed)
                row |= as_row({"back": control.changed})
        table.append(row)
    return table


def moved(name: str, images: Stream, seed: int) -> Iterator[Tensor]:
    """Each image after the transform with this name, by the draws that its row has."""
    parts = (part.inputs for part in images.parts())
    first_draw = derive(seed, "draw", 0)
    for batch in transforms.in_batches(_named(name), parts, len(images), seed=first_draw):
        yield from batch


def pictures(row: Row, images: Stream, seed: int) -> tuple[list[Tensor], list[Tensor]]:
    """The images that a row's ``log`` lists, before and after its transform."""
    indices = row["log"]["index"]
    before = [image for part in images.parts(torch.tensor(indices)) for image in part.inputs]
    up_to_the_last = itertools.islice(moved(row["transform"], images, seed), max(indices) + 1)
    after = [image.clone() for index, image in enumerate(up_to_the_last) if index in indices]
    return before, after


def _named(name: str) -> transforms.Transform:
    return usercode.function(name, transforms.TRANSFORMS)


def _there_and_back(transform: transforms.Affine) -> transforms.Affine:
    control = copy.copy(transform)
    control.back = True
    return control


def _first_changes(found: Consistency) -> dict[str, list[int]]:
    """The first images whose class changes, with their classes before and after."""
    after = found.after[:, 0]
    index = (found.before != after).nonzero()[:SHOWN, 0]
    return {
        "index": index.tolist(),
        "before": found.before[index].tolist(),
        "after": after[index].tolist(),
    }
