"""How much noise on its parameters a network bears before it loses accuracy."""

import math

import torch
from torch import Tensor, nn

from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.networks import precisions, refresh
from cocolib.core.contract.outputs import margins, outputs_of
from cocolib.core.seeds import generator
from cocolib.generalization.margins import NotApplicable
from cocolib.generalization.trained import TrainedModel

_DROP = 0.1  # the fall in accuracy that defines the largest noise
_NOISE_RANGE = 1e-4, 1e2  # σ over the parameters' root mean square
_HALVINGS = 6
_NOISES_IN_A_DRAW = 4
_MOST_EVALUATIONS = 4000


class NoiseTrial:
    """A network under normal noise. The same images and draws of noise are reused at every σ.

    Args:
        model: The network and its training inputs.
        labels: Their labels.
        is_right: For each, whether the network gets it right without noise.
        draws: How often each input is evaluated, up to a limit on all evaluations.
        seed: Decides the order of the inputs, and the noise.
    """

    def __init__(
        self, model: TrainedModel, labels: Tensor, is_right: Tensor, *, draws: int, seed: int
    ) -> None:
        self._model = model
        self._labels = labels
        self._seed = seed
        rng = generator(seed, "showings")
        shuffles = [torch.randperm(len(labels), generator=rng) for _ in range(draws)]
        self._shown = torch.cat(shuffles)[:_MOST_EVALUATIONS]
        self._groups = self._shown.chunk(_NOISES_IN_A_DRAW * draws)  # each gets its own noise
        self._right_without_noise = int(is_right[self._shown].sum())
        self._noisy = snapshot(model.classifier.network)
        self._is_widened = any(dtype.itemsize < 4 for dtype in precisions(self._noisy))
        if self._is_widened:  # in 16 bits, rounding would swallow the noise
            self._noisy.float()

    def largest_noise(self, root_mean_square: float) -> float:
        """The deviation σ at which the noise lowers the accuracy by 0.1.

        It is found by bisection on its log, and then on a line between the last two ends.
        """
        too_near_chance = f"the accuracy is too near chance for noise to lower it by {_DROP}"
        if self._right_without_noise <= _DROP * len(self._shown):
            raise NotApplicable(too_near_chance)
        low, high = (math.log(root_mean_square * end) for end in _NOISE_RANGE)
        drops = {}
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            drops[middle] = self._drop(math.exp(middle))
            if drops[middle] <= _DROP:
                low = middle
            else:
                high = middle
        if high not in drops:
            raise NotApplicable(too_near_chance)
        if low not in drops:
            least = math.exp(high)
            raise NotApplicable(f"even noise of {least:.2g} lowers the accuracy by {_DROP}")
        share = (_DROP - drops[low]) / (drops[high] - drops[low])
        return math.exp(low + share * (high - low))

    def _drop(self, sigma: float) -> float:
        """The accuracy that is lost to noise of this deviation."""
        classifier = self._model.classifier
        rng = generator(self._seed, "noise")
        right = 0
        for group in self._groups:
            _perturb(self._noisy, classifier.network, sigma, rng)
            outputs = torch.cat([self._noisy_outputs(x) for x in self._model.batches(group)])
            logits = classifier.convention.head.logits(outputs)
            right += int((margins(logits, self._labels[group]) > 0).sum())
        return (self._right_without_noise - right) / len(self._shown)

    def _noisy_outputs(self, batch: Tensor) -> Tensor:
        if self._is_widened and batch.is_floating_point():
            batch = batch.float()
        try:
            return outputs_of(self._noisy, batch.to(self._model.classifier.device)).cpu()
        except ValueError as error:
            raise NotApplicable(f"with noise on its weights, in 32 bits or more, {error}") from None


@torch.no_grad()
def _perturb(noisy: nn.Module, network: nn.Module, sigma: float, rng: torch.Generator) -> None:
    """Give a network's copy its parameters plus fresh noise."""
    for target, parameter in zip(noisy.parameters(), network.parameters(), strict=True):
        noise = torch.randn(parameter.shape, generator=rng).to(target)
        target.copy_(parameter.to(target) + sigma * noise)
    refresh(noisy)
