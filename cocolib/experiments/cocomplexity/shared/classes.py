"""Which two classes a replicate is run on. The paper's measures are defined for two."""

import itertools
import re
from collections.abc import Sequence
from typing import Annotated

import torch

from cocolib.core.seeds import generator
from cocolib.data.datasets import Dataset


def _label_or_name(text: str, _: str) -> int | str:
    is_whole_number = re.fullmatch(r"\d+(\.0*)?", text)
    return int(float(text)) if is_whole_number else text


ClassName = Annotated[str, _label_or_name]
"""A parameter that names a class. Digits are read as its label, and anything else as its name."""


def named_pair(data: Dataset, names: Sequence[str]) -> tuple[int, ...]:
    """The labels of the two classes that the user has named."""
    labels = data.only(names).labels.unique().tolist()
    if len(labels) != 2:
        raise ValueError(f"classes must be two different classes; got {names}")
    return tuple(labels)


def pair_of_outputs(data: Dataset, outputs: Sequence[int]) -> tuple[int, ...]:
    """The labels of the two classes that these outputs of a user's network stand for."""
    present = data.labels.unique().tolist()
    if len(outputs) != 2 or not set(outputs) <= set(present):
        raise ValueError(
            f"outputs {outputs} are not two classes of {data.name}, which has "
            f"{present}. Say on which images to compare them, with `classes`."
        )
    return tuple(sorted(outputs))


def random_pair(data: Dataset, seed: int, replicate: int) -> tuple[int, ...]:
    """Two random labels. No pair comes again until the replicates have used every pair."""
    pairs = list(itertools.combinations(data.labels.unique().tolist(), 2))
    if data.name in ("mnist", "mnist-sample"):
        pairs.remove((6, 9))  # a half turn exchanges them
    if not pairs:
        raise ValueError(f"{data.name} has only one class, and the experiments need two")
    order = torch.randperm(len(pairs), generator=generator(seed, "classes"))
    return pairs[order[replicate % len(pairs)]]
