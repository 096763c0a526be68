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
from cocolib.workflow.base import Row, dataset
from cocolib.workflow.presets import Presets

_PROBED_IMAGES = 500


@dataclass(frozen=True)
class NoisyRun(TrainingRun):
    """Noise on the pixels at every showing. The bounds and final errors are on the clean images."""

    # On a clean background a channel has one value, and rounding can flip it everywhere at once.
    tolerances = TrainingRun.tolerances | {"active_clean": 0.05, "active_*": 0.005, "bias": 0.001}

    input_noise: float

    def protocol(self) -> Protocol:
        return replace(super().protocol(), input_noise=self.input_noise)

    @torch.no_grad()
    def measure(self, model: Any) -> Row:
        """The share of hidden units above 0, on test images, and the convolutions' mean bias."""
        clean, found = dataset(self.dataset, "test").images[:_PROBED_IMAGES], {}
        noise = self.input_noise * torch.randn(clean.shape, generator=generator(self.seed, "probe"))
        for name, images in ("clean", clean), ("noisy", clean + noise):
            x, shares = standardise(images).to(model[0].bias.device), []
            for layer in model:
                x = layer(x)
                shares += [(x > 0).double().mean().item()] if isinstance(layer, nn.ReLU) else []
            found[f"active_{name}"] = sum(shares) / len(shares)
        biases = torch.cat([layer.bias for layer in model if hasattr(layer, "kernel_size")])
        return found | {"bias": biases.mean().item()}


@dataclass(frozen=True, kw_only=True)
class Parameters(runs.Parameters):
    varied = ("random_labels",)
    main = "active_clean", "share of hidden units that are active", ""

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
        grid = [
            NoisyRun(**asdict(r), input_noise=s) for r in super().units() for s in self.input_noise
        ]
        return [run for run in grid if run.protocol()]  # which checks the values
