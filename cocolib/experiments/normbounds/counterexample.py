"""Train networks whose true error is known exactly, and ask the printed bound about them.

Each rule was decided before its recorded run, and has δ = 0.001.

`Enlarged` fits a linear classifier to real images with their true labels. The printed theorem is
refuted on real images if, at some enlargement and for every seed, margin error plus printed gap is
below the true error, at γ = 20. A pilot with the seed 1000, which no recorded run has, tried the
settings.

`Fit` trains the paper's three convolutions on coin flips, so the true error is 1/2. The printed
theorem is refuted for trained networks of this architecture if, at some side and for every seed,
margin error plus printed gap is below 1/2, at γ = 0.8.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.core.devices import resolve_device
from cocolib.core.seeds import generator, seeded
from cocolib.generalization.normbound.bound import NormBound, norm_bound
from cocolib.models.published import plain_convolutions
from cocolib.workflow import base
from cocolib.workflow.base import Count, DatasetName, Replicates, Row, Width, at_most
from cocolib.workflow.presets import Presets

GAMMA = 0.8
"""The margin for `Fit`."""
_BLUR_WIDTH = 1.5  # in pixels
_BLUR_RADIUS = 3
_BATCH_SIZE = 8
_LEAST_SIDE = 4  # three convolutions leave one position of it
_MOST_VALUES = 2**30  # pixels in memory at once

LINEAR_GAMMA = 20.0
"""The margin for `Enlarged`. It is large, so that the 1 in the formula's ρ + 1 hardly counts."""
_HINGE_WEIGHT = 10.0
_HEADROOM = 1.15  # the squared hinge leaves margins a little short of 1
_ITERATIONS = 500
_SCORED_AT_ONCE = 250


def population(dataset: str) -> tuple[Tensor, Tensor]:
    """The images and labels of both splits of a data set, with mid-grey moved to 0."""
    splits = [base.dataset(dataset, split) for split in Enlarged.reads]
    images = torch.cat([split.images for split in splits])
    labels = torch.cat([split.labels for split in splits])
    return images - 0.5, labels


def enlarge(images: Tensor, factor: int) -> Tensor:
    """The images with each pixel repeated over a block of `factor` x `factor`."""
    return images.repeat_interleave(factor, dim=-2).repeat_interleave(factor, dim=-1)


@torch.enable_grad()
def fit_templates(images: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The weights of a linear support vector machine with no bias, as an image for each class."""
    inputs = images.flatten(1).double()
    weights = inputs.new_zeros(classes, inputs.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weights], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        # PyTorch divides this loss by the number of classes.
        hinge = classes * F.multi_margin_loss(inputs @ weights.T, labels, p=2, reduction="sum")
        loss = _HINGE_WEIGHT * hinge + weights.square().sum() / 2
        loss.backward()
        return loss

    optimiser.step(objective)
    return weights.detach().float().view(classes, *images.shape[1:])


def spread_classifier(templates: Tensor, factor: int) -> nn.Sequential:
    """The linear classifier that scores enlarged images as `templates` score the originals."""
    weights = enlarge(templates, factor).flatten(1) / factor**2
    layer = nn.utils.skip_init(nn.Linear, weights.shape[1], len(weights), bias=False)
    layer.weight = nn.Parameter(weights)
    return nn.Sequential(nn.Flatten(), layer)


@torch.no_grad()
def _error_when_enlarged(model: nn.Module, images: Tensor, labels: Tensor, factor: int) -> float:
    """The share of the images that the model gets wrong, once they are enlarged."""
    answers = [model(enlarge(part, factor)).argmax(1) for part in images.split(_SCORED_AT_ONCE)]
    return float((torch.cat(answers) != labels).double().mean())


@dataclass(frozen=True)
class Enlarged(base.Unit):
    """A linear classifier of real images, with a row for each enlargement.

    The distribution is uniform on the whole data set. So the examples, drawn with replacement, are
    independent, and the error on the whole data set is the true error.
    """

    tolerances = {"*_error": 0.04}
    reads = "train", "test"

    dataset: str
    examples: int
    enlargements: tuple[int, ...]
    seed: int

    def seconds(self) -> float:
        """Roughly how long the fit and its scoring take."""
        areas = sum(factor**2 for factor in self.enlargements)
        return 1 + self.examples * (3e-3 + 1e-4 * areas)

    def run(self, device: str) -> list[Row]:
        """Draw a sample, fit it at its own size, and measure the fit at each enlargement."""
        images, labels = population(self.dataset)
        rng = generator(self.seed, "enlarged sample")
        drawn = torch.randint(len(labels), (self.examples,), generator=rng)
        templates = fit_templates(images[drawn], labels[drawn], classes=int(labels.max()) + 1)
        templates = _HEADROOM * LINEAR_GAMMA * templates
        rows = []
        for factor in self.enlargements:
            model = spread_classifier(templates, factor)
            sample = enlarge(images[drawn], factor)
            bound = norm_bound(
                model, sample, labels[drawn], gamma=LINEAR_GAMMA, independent=True, device=device
            )
            true_error = _error_when_enlarged(model, images, labels, factor)
            setting = {"enlargement": factor, "side": sample.shape[-1]}
            rows.append(setting | _row(bound) | {"true_error": true_error})
        return rows


def _row(bound: NormBound) -> Row:
    """The columns that both kinds of unit keep of a network's bound."""
    return {
        "rho": bound.rho,
        "training_error": bound.training_error,
        "margin_error": bound.margin_error,
        "printed_gap": bound.published_gap,
        "sharper_gap": bound.sharper_gap,
    }


def fields(count: int, side: int, rng: torch.Generator) -> Tensor:
    """Independent images of white noise blurred over a few pixels, of length about 1."""
    offsets = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1)
    taps = torch.exp(-(offsets / _BLUR_WIDTH).square() / 2)
    taps = taps / taps.norm()
    noise_side = side + 2 * _BLUR_RADIUS
    # A matrix that blurs along one axis: each row has the taps at another place.
    blur = F.pad(taps, (side - 1, side - 1)).unfold(0, noise_side, 1)
    images = []
    for _ in range(count):
        noise = torch.randn(1, noise_side, noise_side, generator=rng)
        images.append(blur @ noise @ blur.T / side)
    return torch.stack(images)


@dataclass(frozen=True)
class Fit(base.Unit):
    """The paper's three convolutions, with no biases, trained on noise with random labels."""

    tolerances = {"*_error": 0.04}

    side: int
    examples: int
    width: int
    epochs: int
    seed: int

    def seconds(self) -> float:
        """Roughly how long the training takes."""
        return 1 + 3e-8 * self.epochs * self.examples * self.width * self.side**2

    def run(self, device: str) -> list[Row]:
        """One row, with the trained network's errors and bounds."""
        rng = generator(self.seed, "coin flips")
        images = fields(self.examples, self.side, rng)
        labels = torch.randint(2, (self.examples,), generator=rng)
        with seeded(self.seed, "weights"):
            model = plain_convolutions(side=self.side, width=self.width, classes=2)

        place = resolve_device(device)
        model.to(place, memory_format=torch.channels_last)  # type: ignore[call-overload]
        targets = F.one_hot(labels, 2).float()
        self._train(model, images.to(place), targets.to(place), rng)
        return [_row(norm_bound(model, images, labels, gamma=GAMMA, device=device))]

    @torch.enable_grad()
    def _train(
        self, model: nn.Module, images: Tensor, targets: Tensor, rng: torch.Generator
    ) -> None:
        """SGD with momentum and decay on the squared loss, as in the paper."""
        # A fit needs ρ near sqrt(m), shared among four layers. The rate and the decay follow that.
        rate = 3 * self.examples**-0.75
        decay = 0.02 * self.examples**-0.25
        optimiser = torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=decay)
        schedule = torch.optim.lr_scheduler.LinearLR(
            optimiser, start_factor=1, end_factor=0, total_iters=self.epochs
        )
        for _ in range(self.epochs):
            order = torch.randperm(self.examples, generator=rng).to(images.device)
            for batch in order.split(_BATCH_SIZE):
                optimiser.zero_grad()
                F.mse_loss(model(images[batch]), targets[batch]).backward()
                optimiser.step()
            schedule.step()


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """`dataset`, `enlargements` and `draws` are for `Enlarged`, and `examples` for both kinds."""

    main = base.MainResult("printed_gap", label="printed bound on the gap", where="kind == 'Fit'")
    counts = {"examples": "example", "epochs": "epoch", "replicates": "replicate"}

    dataset: tuple[DatasetName, ...]
    enlargements: tuple[Count, ...]
    draws: Count
    sides: tuple[Count, ...]
    examples: Annotated[int, at_most(20_000)]
    channels: Width
    epochs: Annotated[int, at_most(10**6)]
    replicates: Replicates

    presets = Presets(
        every={
            "dataset": "mnist-sample",
            "enlargements": [1, 2, 4, 8],
            "draws": 1,
            "channels": 4,
            "replicates": 1,
        },
        canary={"enlargements": 2, "sides": 24, "examples": 32, "epochs": 30},
        smoke={"enlargements": [1, 2], "sides": [8, 16], "examples": 32, "epochs": 2},
        quick={"sides": [16, 28, 48], "examples": 100, "epochs": 40},
        full={
            "dataset": "stl10",
            "draws": 5,
            "sides": [28, 96, 240],
            "examples": 1000,
            "epochs": 50,
        },
        paper={"sides": [28, 128, 192, 256, 320], "epochs": 60, "replicates": 3},
    )

    def units(self) -> list[base.Unit]:
        """The networks on noise, and then the linear classifiers of real images."""
        return [*self._on_coin_flips(), *self._on_real_images()]

    def _on_real_images(self) -> list[Enlarged]:
        if len(self.dataset) != 1:
            raise ValueError(f"this chapter takes one data set; got {self.dataset}")
        (dataset,) = self.dataset
        values = base.dataset(dataset).images[0].numel() * max(self.enlargements) ** 2
        if values * max(self.examples, _SCORED_AT_ONCE) > _MOST_VALUES:
            raise ValueError(
                f"enlargements must be small enough to give at most {_MOST_VALUES:,} pixels "
                f"in all; got {self.enlargements} for {self.examples} examples"
            )
        return [
            Enlarged(dataset, self.examples, self.enlargements, self.seed + draw)
            for draw in range(self.draws)
        ]

    def _on_coin_flips(self) -> list[Fit]:
        if min(self.sides) < _LEAST_SIDE or self.examples * max(self.sides) ** 2 > _MOST_VALUES:
            raise ValueError(
                f"sides must be at least {_LEAST_SIDE}, and give at most {_MOST_VALUES:,} pixels "
                f"in all; got {self.sides} for {self.examples} examples"
            )
        return [
            Fit(side, self.examples, self.channels, self.epochs, self.seed + replicate)
            for replicate in range(self.replicates)
            for side in self.sides
        ]
