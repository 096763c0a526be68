"""Does invariance co-complexity at initialisation predict the gap after training?

Decided before the recorded run. Each architecture's measure and gap are averaged over replicates.
The statistic is Kendall's τ between them, averaged over the tasks with invariant labels and the
sample sizes. Its 95% interval resamples architectures. A measure *predicts* the gap if the interval
is above 0 both with and without the MLPs. The paper's maximum is the measure on trial; the others
are there for comparison.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.cocomplexity.measures import dissociation
from cocolib.core import usercode
from cocolib.core.contract.networks import batch_norms, start_training
from cocolib.core.seeds import derive, generator, seeded
from cocolib.data import transforms
from cocolib.ensemble import Ensemble
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow import base
from cocolib.workflow.base import Count, Row
from cocolib.workflow.presets import Presets

PLAIN = "plain"
"""The control task. Its measures are means over the transforms."""

_BATCH = 25
_TEST_IMAGES = 1000


@dataclass(frozen=True)
class Candidate(trial.Trial):
    """An architecture's measures, and its gap on each task at each size, in one replicate.

    In a task every image, for training and test alike, is transformed once by a fresh draw.
    """

    reads = "train", "test"
    tolerances = dict.fromkeys(("*maximum", "mean", "dissociation"), 0.006) | dict.fromkeys(
        ("trained", "*_error", "gap"), 0.012
    )

    transforms: tuple[str, ...]
    sizes: tuple[int, ...]
    steps: int

    def seconds(self) -> float:
        tasks, runs = len(self.transforms) + 1, (len(self.transforms) + 1) * len(self.sizes)
        training = runs * (15 * _BATCH * self.steps + 5 * _TEST_IMAGES) / self.n_networks
        return 2 * self.cost(tasks * self.m * self.batches) + self.cost(training) + runs

    def _task(self, split: str, size: int, task: str) -> tuple[Tensor, Tensor]:
        data = base.dataset(self.dataset, split).only(self.classes)
        seed = derive(self.seed, "task", split, self.replicate)
        picks = torch.randperm(len(data), generator=generator(seed))[:size]
        images = data.images[picks]
        if task != PLAIN:
            images = transforms.apply(self.transform_named(task), images, seed=derive(seed, task))
        return images, 2.0 * (data.labels[picks] == self.classes[1]) - 1

    def _rates(self, space: Ensemble, images: Tensor, task: str) -> Tensor:
        """Shaped (transforms, batches, networks)."""
        moves = map(self.transform_named, self.transforms if task == PLAIN else [task])
        return torch.stack([self.rates(space, images, move) for move in moves])

    @torch.enable_grad()
    def _trained(self, images: Tensor, signs: Tensor, device: str) -> Ensemble:
        """Adam on the logistic loss, with a rate that falls from 0.01 to 0, and no regulariser."""
        space = replace(self, n_networks=1, balanced=False).space(device)
        convention = space.convention(images)  # lazy layers get their weights
        network = space.networks[0].to(space.device)
        start_training(network)
        prepared = convention.prepare(images).to(space.device)
        signs = signs.to(space.device)
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        with seeded(self.seed, "training", self.replicate, device=space.device):
            for step in range(self.steps):
                picks = torch.randperm(len(signs))[:_BATCH]
                margins = space.margins(convention.logits(network, prepared[picks]))
                optimiser.zero_grad()
                F.softplus(-signs[picks] * margins).mean().backward()
                optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / self.steps)
                optimiser.step()
        fit = images if batch_norms(network) else None  # its running means lag behind
        return Ensemble([network], fit_batch_norm=fit, centre_outputs=False, **self.options(device))

    def _at_initialisation(self, images: Tensor, labels: Tensor, device: str) -> dict[str, Row]:
        space = replace(self, balanced=False).space(device)
        can_balance = batch_norms(space.networks[0]) or usercode.is_own(self.architecture)
        even = replace(self, balanced=True).space(device) if can_balance else None
        found = {}
        for task in self.transforms:
            rates = self._rates(space, images, task)
            balanced = self._rates(even, images, task) if even else rates
            found[task] = torch.stack([rates.amax(2).mean(), rates.mean(), balanced.amax(2).mean()])
        found[PLAIN] = torch.stack(list(found.values())).mean(0)
        shared = {
            "dissociation": dissociation(space, images, labels, **self.sampling()).value,
            "parameters": sum(p.numel() for p in space.networks[0].parameters()),
        }
        names = "maximum", "mean", "balanced_maximum"
        return {t: dict(zip(names, v.tolist(), strict=True)) | shared for t, v in found.items()}

    def run(self, device: str) -> list[Row]:
        images, labels = self._task("test", self.m * self.batches, PLAIN)
        rows = []
        for task, measures in self._at_initialisation(images, labels, device).items():
            test = self._task("test", _TEST_IMAGES, task)
            for size in self.sizes:
                sample = self._task("train", size, task)
                network = self._trained(*sample, device)
                errors = [float((network.signs(x) != y).double().mean()) for x, y in (sample, test)]
                outcome = {
                    "trained": float(self._rates(network, images, task).mean()),
                    "train_error": errors[0],
                    "test_error": errors[1],
                    "gap": errors[1] - errors[0],
                }
                rows.append({"task": task, "size": size, **measures, **outcome})
        return rows


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    main = "gap", "gap", ""
    also_varied = "task", "balanced"
    balances_own = False  # every candidate is measured both ways
    counts = trial.Parameters.counts | {"steps": "step"}

    sizes: tuple[Count, ...]
    steps: Count

    presets = Presets(
        every={
            "transforms": ["rotation", "scale", "translation"],
            "balanced": False,
            "architectures": [
                "mlp",
                "mlp-2",
                "mlp-3",
                "cnn",
                "cnn-1",
                "cnn-2",
                "cnn-4",
                "cnn-global",
                "cnn-mean",
                "cnn-stride",
                "se-cnn",
                "se-cnn-2",
                "se-cnn-apart",
                "re-cnn",
                "re-cnn-exact",
                "re-cnn-2",
                "re-cnn-apart",
            ],
        },
        canary={
            "architectures": ["mlp-2", "cnn-1"],
            "transforms": "rotation",
            "sizes": 100,
            "steps": 12,
        },
        smoke={
            "architectures": ["mlp", "mlp-2", "cnn-1", "cnn-stride"],
            "transforms": "rotation",
            "sizes": 10,
            "steps": 2,
            "n_networks": 4,
        },
        quick={
            "architectures": ["mlp", "mlp-3", "cnn", "cnn-1", "cnn-2", "cnn-stride", "re-cnn-2"],
            "transforms": "rotation",
            "sizes": 50,
            "steps": 40,
            "n_networks": 30,
            "m": 100,
            "batches": 2,
        },
        full={
            "dataset": "mnist",
            "sizes": [50, 200],
            "steps": 150,
            "replicates": 3,
            "n_networks": 100,
            "m": 250,
            "batches": 2,
        },
        paper={"n_networks": 1000, "m": 1000},
    )

    def units(self) -> list[Candidate]:
        if self.balanced != (False,):
            raise ValueError("this chapter measures balanced networks too, so leave `balanced` out")
        own: Row = {"transforms": self.transforms, "sizes": self.sizes, "steps": self.steps}
        units = [Candidate(**fields | own) for fields in self.trials()]
        for unit in units:
            if not 2 <= min(self.sizes) <= max(self.sizes) <= len(unit.pool()):
                raise ValueError(f"sizes must be from 2 to {len(unit.pool())}; got {self.sizes}")
        return units
