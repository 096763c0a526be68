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
_RATE = 0.01
_TEST_IMAGES = 1000


def _error(network: Ensemble, images: Tensor, signs: Tensor) -> float:
    """The share of the images to which an ensemble of one network gives the wrong sign."""
    return float((network.signs(images) != signs).double().mean())


@dataclass(frozen=True)
class Candidate(trial.Trial):
    """An architecture's measures, and its gap on each task at each size, in one replicate.

    In a task every image, for training and test alike, is transformed once by a fresh draw.
    """

    reads = "train", "test"
    tolerances = {
        "*maximum": 0.006,
        "mean": 0.006,
        "dissociation": 0.006,
        "trained": 0.012,
        "*_error": 0.012,
        "gap": 0.012,
    }

    transforms: tuple[str, ...]
    sizes: tuple[int, ...]
    steps: int

    def seconds(self) -> float:
        """The time to measure both ensembles, and to train and test a network for each row."""
        tasks = len(self.transforms) + 1
        trainings = tasks * len(self.sizes)
        measuring = 2 * self.cost(tasks * self.m * self.batches)
        passes = trainings * (15 * _BATCH * self.steps + 5 * _TEST_IMAGES)  # of one network
        return measuring + self.cost(passes / self.n_networks) + trainings

    def _examples(self, split: str, size: int, task: str) -> tuple[Tensor, Tensor]:
        """Up to `size` random images as the task has them, and their classes as -1 and 1."""
        data = base.dataset(self.dataset, split).only(self.classes)
        seed = derive(self.seed, "task", split, self.replicate)
        picks = torch.randperm(len(data), generator=generator(seed))[:size]
        images = data.images[picks]
        if task != PLAIN:
            images = transforms.apply(self.transform_named(task), images, seed=derive(seed, task))
        signs = 2.0 * (data.labels[picks] == self.classes[1]) - 1
        return images, signs

    def _rates(self, space: Ensemble, images: Tensor, task: str) -> Tensor:
        """How often each network changes its class, shaped (transforms, batches, networks)."""
        names = self.transforms if task == PLAIN else [task]
        rates = [self.rates(space, images, self.transform_named(name)) for name in names]
        return torch.stack(rates)

    @torch.enable_grad()
    def _trained(self, images: Tensor, signs: Tensor, device: str) -> Ensemble:
        """Train one network by Adam on the logistic loss, with a rate that falls evenly to 0."""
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
                loss = F.softplus(-signs[picks] * margins).mean()
                optimiser.zero_grad()
                loss.backward()
                optimiser.param_groups[0]["lr"] = _RATE * (1 - step / self.steps)
                optimiser.step()

        refit_on = images if batch_norms(network) else None  # its running means lag behind
        options = self.options(device)
        return Ensemble([network], fit_batch_norm=refit_on, centre_outputs=False, **options)

    def _invariances(self, space: Ensemble, images: Tensor, device: str) -> dict[str, Row]:
        """For each task, three summaries of how often the untrained networks change their class.

        A built-in network with no batch norm is not balanced, so its two maxima are the same.
        """
        can_balance = bool(batch_norms(space.networks[0])) or usercode.is_own(self.architecture)
        balanced_space = replace(self, balanced=True).space(device) if can_balance else None
        summaries = {}
        for task in self.transforms:
            rates = self._rates(space, images, task)
            balanced = (
                rates if balanced_space is None else self._rates(balanced_space, images, task)
            )
            maximum = rates.amax(dim=2).mean()
            balanced_maximum = balanced.amax(dim=2).mean()
            summaries[task] = torch.stack([maximum, rates.mean(), balanced_maximum])
        summaries[PLAIN] = torch.stack(list(summaries.values())).mean(dim=0)

        names = "maximum", "mean", "balanced_maximum"
        return {
            task: dict(zip(names, values.tolist(), strict=True))
            for task, values in summaries.items()
        }

    def _at_initialisation(self, images: Tensor, signs: Tensor, device: str) -> dict[str, Row]:
        """For each task, every measure that needs no training."""
        space = replace(self, balanced=False).space(device)
        invariances = self._invariances(space, images, device)
        of_any_task = {
            "dissociation": dissociation(space, images, signs, **self.sampling_options()).value,
            "parameters": sum(weight.numel() for weight in space.networks[0].parameters()),
        }
        return {task: row | of_any_task for task, row in invariances.items()}

    def run(self, device: str) -> list[Row]:
        """Measure the untrained networks, and then train one for each task and size."""
        images, signs = self._examples("test", self.m * self.batches, PLAIN)
        rows = []
        for task, measures in self._at_initialisation(images, signs, device).items():
            test = self._examples("test", _TEST_IMAGES, task)
            for size in self.sizes:
                sample = self._examples("train", size, task)
                network = self._trained(*sample, device)
                train_error = _error(network, *sample)
                test_error = _error(network, *test)
                outcome = {
                    "trained": float(self._rates(network, images, task).mean()),
                    "train_error": train_error,
                    "test_error": test_error,
                    "gap": test_error - train_error,
                }
                rows.append({"task": task, "size": size, **measures, **outcome})
        return rows


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """A `Candidate` for each architecture and replicate."""

    main = base.MainResult("gap", label="gap")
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
        """The candidates, if their two classes have enough images for every size."""
        if self.balanced != (False,):
            raise ValueError("this chapter measures balanced networks too, so leave `balanced` out")
        units = [
            Candidate(**fields, transforms=self.transforms, sizes=self.sizes, steps=self.steps)
            for fields in self.trials()
        ]
        for unit in units:
            available = len(unit.pool())
            if min(self.sizes) < 2 or max(self.sizes) > available:
                raise ValueError(f"sizes must be from 2 to {available}; got {self.sizes}")
        return units
