"""The names that the book prints, for tables and verdicts as well as for figures."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from cocolib.core.usercode import LIVE
from cocolib.workflow.results.records import DATA_NAMES


class _Names(dict[Any, str]):
    """Printed names, in which one that is not listed stands for itself."""

    def __missing__(self, key: Any) -> str:
        """A variant's name, or the end of the user's path. Legends hide what starts with _."""
        path, colon, code = str(key).removeprefix(LIVE).partition(":")
        return os.path.basename(path).lstrip("_") + colon + code


_BOOKS_NAMES = DATA_NAMES | {
    "mlp": "MLP",
    "cnn": "CNN",
    "se-cnn": "SE-CNN",
    "re-cnn": "RE-CNN",
    "re-cnn-exact": "exact RE-CNN",
    "lenet": "LeNet class",
    "lenet-sequential": "LeNet Sequential",
}

NAMES = _Names(_BOOKS_NAMES)
"""The printed name of each architecture, transform and data set, or the user's label for it."""

_labels: dict[str, str] = {}  # those of the names that the user has chosen


def relabel(labels: Mapping[str, str]) -> None:
    """Print these labels in place of the usual names, and forget any earlier labels."""
    _labels.clear()
    _labels.update(labels)
    NAMES.clear()
    NAMES.update(_BOOKS_NAMES | _labels)


def with_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """The table, with a column ``NAME_label`` for each column that holds a labelled name."""
    labelled = [name for name, column in rows.items() if column.astype(str).isin(_labels).any()]
    return rows.assign(**{f"{name}_label": rows[name].map(_labels) for name in labelled})
