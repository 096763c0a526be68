"""The class that a network, or a random mixture of networks, gives to each input."""

import torch
from torch import Tensor, nn

from cocolib.core.contract.classifier import Classifier
from cocolib.core.contract.labels import class_numbers
from cocolib.core.progress import counted
from cocolib.core.seeds import generator
from cocolib.generalization.certificates.mixture import Mixture

_INPUTS_IN_A_STEP = 4096  # of progress


class Predictor:
    """A private copy of a model, for inputs like the given ones. Nothing is learnt from looking.

    A `Mixture`'s draws depend on the `seed` and on each input's place, and not on the batches.
    """

    def __init__(
        self, model: nn.Module, inputs: Tensor, device: str | torch.device, *, seed: int = 0
    ) -> None:
        self._mixture = model if isinstance(model, Mixture) else Mixture([], [1])
        networks = list(model.networks) if isinstance(model, Mixture) else [model]
        self._classifiers = [Classifier(network, inputs, device) for network in networks]
        self._rng = generator(seed, "mixture")

    @property
    def outputs(self) -> int:
        """How many classes every one of the networks has."""
        return min(classifier.classes for classifier in self._classifiers)

    def check_labels(self, labels: Tensor) -> None:
        """Refuse a label that numbers no output."""
        class_numbers(labels, len(labels), self.outputs)

    def classes(self, inputs: Tensor) -> Tensor:
        """The class that each input gets when it is alone."""
        parts = inputs.split(_INPUTS_IN_A_STEP)
        return torch.cat([self._answers(part) for part in counted(parts, len(parts), "batches")])

    def _answers(self, inputs: Tensor) -> Tensor:
        drawn = self._mixture.draw(len(inputs), self._rng)
        answers = torch.empty_like(drawn)
        for index in drawn.unique().tolist():
            own = drawn == index
            answers[own] = self._classifiers[index].predictions(inputs[own])
        return answers

    def is_wrong(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """For each input, whether its class is not its label."""
        self.check_labels(labels)
        return self.classes(inputs) != labels

    def model(self) -> nn.Module:
        """The copy that gave the answers, moved to the CPU. The predictor is then finished."""
        networks = [classifier.network.cpu() for classifier in self._classifiers]
        return Mixture(networks, self._mixture.counts) if self._mixture.networks else networks[0]
