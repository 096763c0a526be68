"""Which of the user's images serve for what in a report: training, held out, or unlabelled."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cocolib.core import usercode
from cocolib.core.contract.streams import Stream
from cocolib.data.datasets import MissingSplit
from cocolib.data.preprocessing import Preprocess
from cocolib.experiments.manual.shared.splits import Split, open_split, open_unlabelled
from cocolib.generalization.certificates.copies import stream_keys
from cocolib.workflow import base


@dataclass(frozen=True)
class Images:
    """A report's data set. Within `base.one_run` each of its parts is opened once.

    Attributes:
        dataset: Its standard name.
        preprocess_name: The name of the user's function from pixels to the network's input.
        unseen: Whether the user says that the images for the bound had no part in training.
    """

    dataset: str
    preprocess_name: str | None
    unseen: bool

    def preprocess(self) -> Preprocess | None:
        """The user's function from pixels to the network's input, if there is one."""
        name = self.preprocess_name
        if name is None:
            return None
        return base.once(("preprocess", name), lambda: usercode.function(name, {}))

    def train(self) -> Split:
        """The training split, which is the whole data set if it has no splits."""
        return base.once(("train", self), lambda: self._open("train", self.is_wholly_unseen()))

    def test(self) -> Split | None:
        """The test split, if there is one."""
        return base.once(("test", self), self._open_any_test)

    def is_wholly_unseen(self) -> bool:
        """Whether the data set has one split, which had no part in training."""
        return self.unseen and self.test() is None

    def held_out(self) -> Split | None:
        """The images that the network is said never to have seen, if there are any."""
        return self.train() if self.is_wholly_unseen() else self.test()

    def unlabelled(self, folder: str) -> Split:
        """A folder of images with no labels, which are resized as the training split is."""
        key = "unlabelled", folder, self
        return base.once(key, lambda: open_unlabelled(folder, self.train(), self.preprocess()))

    def in_training_split(self, images: Stream) -> Tensor:
        """For each of these images, whether the training split has it. Both are read whole."""
        training_keys = base.once(("training keys", self), lambda: stream_keys(self.train().stream))
        return torch.isin(stream_keys(images), training_keys)

    def _open(self, split: str, bounded: bool) -> Split:
        return open_split(self.dataset, split, self.preprocess(), bounded=bounded)

    def _open_any_test(self) -> Split | None:
        try:
            return self._open("test", bounded=True)
        except MissingSplit:
            return None
