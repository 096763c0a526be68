"""Training with noise in the inputs, as the paper proposes.

Decided before the recorded runs: noise makes activations sparse if, on true labels and clean
images, every seed has fewer active units at the largest noise than any seed has with none. Likewise
for a lower ρ.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import nn

from cocolib.core.seeds import generator
from cocolib.experiments.normbounds.shared import runs
from cocolib.experiments.normbounds.shared.runs import TrainingRun
from cocolib.training import Protocol, standardise
from cocolib.workflow.base import MainResult, Row, dataset
from cocolib.workflow.presets import Presets

_PROBED_IMAGES = 500


def _active_share(model: Any, images: torch.Tensor) -> float:
    """The share of a sequential network's ReLUs that are above 0, as a mean over its layers."""
    features = standardise(images).to(model[0].bias.device)
    shares = []
    for layer in model:
        features = layer(features)
        if isinstance(layer, nn.ReLU):
            shares.append((features > 0).double().mean().item())
    return sum(shares) / len(shares)


@dataclass(frozen=True)
class NoisyRun(TrainingRun):
    """Noise on the pixels at every showing. The bounds and final errors are on the clean images."""

    # On a clean background a channel has one value, and rounding can flip it everywhere at once.
    tolerances = TrainingRun.tolerances | {"active_clean": 0.05, "active_*": 0.005, "bias": 0.001}

    input_noise: float

    def protocol(self) -> Protocol:
        """The paper's protocol, with noise on the pixels."""
        return replace(super().protocol(), input_noise=self.input_noise)

    @torch.no_grad()
    def extra_columns(self, model: Any) -> Row:
        """The share of hidden units above 0, on test images, and the convolutions' mean bias."""
        clean = dataset(self.dataset, "test").images[:_PROBED_IMAGES]
        noise = self.input_noise * torch.randn(clean.shape, generator=generator(self.seed, "probe"))
        biases = torch.cat([layer.bias for layer in model if hasattr(layer, "kernel_size")])
        return {
            "active_clean": _active_share(model, clean),
            "active_noisy": _active_share(model, clean + noise),
            "bias": biases.mean().item(),
        }


@dataclass(frozen=True, kw_only=True)
class Parameters(runs.Parameters):
    """A run for each level of noise on the pixels, and each share of random labels."""

    varied = ("random_labels",)
    main = MainResult("active_clean", label="share of hidden units that are active")

    input_noise: tuple[float, ...]

    presets = Presets(
        every={"input_noise": [0, 0.1, 0.2, 0.4, 0.8]},
        canary={"input_noise": 0.2, "random_labels": 0},
        smoke={"input_noise": [0, 0.4]},
        quick={"input_noise": [0, 0.2, 0.8]},
        full={"width": 16, "lr": 0.1, "size": 800, "epochs": 30},
        paper={
            "size": 60000,
            "epochs": 200,
            "width": 200,
            "lr": 0.01,
            "decay_factor": 1,
            "replicates": 1,
        },
    )

    def units(self) -> list[TrainingRun]:
        """Each of the grid's runs at each level of noise."""
        noisy: list[TrainingRun] = []
        for run in super().units():
            noisy += [NoisyRun(**asdict(run), input_noise=level) for level in self.input_noise]
        for run in noisy:
            run.protocol()  # checks the level
        return noisy
