"""The names that the book prints, for tables and verdicts as well as for figures."""

import os
from typing import Any

from cocolib.core.usercode import LIVE


class _Names(dict[Any, str]):
    def __missing__(self, key: Any) -> str:
        """A variant's name, or the end of the user's path. Legends hide what starts with _."""
        path, colon, code = str(key).removeprefix(LIVE).partition(":")
        return os.path.basename(path).lstrip("_") + colon + code


NAMES = _Names(
    {
        "mlp": "MLP",
        "cnn": "CNN",
        "se-cnn": "SE-CNN",
        "re-cnn": "RE-CNN",
        "re-cnn-exact": "exact RE-CNN",
        "lenet": "LeNet class",
        "lenet-sequential": "LeNet Sequential",
    }
)
"""Each architecture's name as the book prints it."""
