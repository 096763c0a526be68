"""A data set's splits, with a test split that holds no training image."""

import torch

from cocolib.data.datasets import NAMES, Dataset, MissingSplit
from cocolib.generalization.certificates.copies import input_keys
from cocolib.workflow import base


def splits(dataset: str) -> dict[str, Dataset]:
    """The training split, and under ``test`` the test images that are not in it, if there are any.

    A named data set keeps its official test split. A test split that is there but cannot be read
    is an error.
    """
    train = base.dataset(dataset)
    try:
        test = base.dataset(dataset, "test")
    except MissingSplit:
        return {"train": train}
    if dataset not in NAMES:
        is_new = ~torch.isin(input_keys(test.images), input_keys(train.images))
        if not is_new.any():
            return {"train": train}
        test = Dataset(test.name, test.images[is_new], test.labels[is_new])
    return {"train": train, "test": test}
