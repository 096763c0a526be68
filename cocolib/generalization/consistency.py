"""How much does a transform change what one network says? Each image counts once."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.core.checks import count, unknown
from cocolib.core.contract.outputs import agree
from cocolib.core.devices import measuring
from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.core.seeds import derive
from cocolib.core.spool import Spool
from cocolib.data import transforms
from cocolib.data.preprocessing import Preprocess
from cocolib.data.transforms import Transform
from cocolib.generalization.certificates.formulas import binomial
from cocolib.generalization.trained import TrainedModel

_TAIL = 0.025  # on each side of an interval
_MOST_FEATURES = 2**29  # images x a layer's values: a temporary file of 2 GB


@dataclass(frozen=True)
class Consistency:
    """What `consistency` finds."""

    changed: Estimate
    """How often the top class changes. Its ``draws`` hold each image's share of changes."""
    kappa: float
    """Cohen's κ is 1 if no class changes, and 0 if they agree by chance. NaN if `constant`."""
    kappa_low: float
    kappa_high: float
    """κ at the ends of the interval of `changed`. The rate of agreement by chance is held fixed."""
    cosine: Estimate
    """The `similarity` with its error. Its ``draws`` hold each image's own."""
    classes: int
    """How many classes the network gives to the images, before or after."""
    before: Tensor = field(compare=False, repr=False)
    """Each image's top class."""
    after: Tensor = field(compare=False, repr=False)
    """The same after the transform, shaped (images, draws)."""

    @property
    def similarity(self) -> float:
        """The mean cosine between outputs before and after, both less the mean output before."""
        return self.cosine.value

    @property
    def constant(self) -> bool:
        """Whether every image gets one class, so that none can change."""
        return self.classes == 1

    def __repr__(self) -> str:
        if self.constant:
            finding = "a constant network, which gives every image one class"
        else:
            low, high = self.changed.interval
            finding = (
                f"changed {self.changed.value:.3g} (95% interval {low:.3g} to {high:.3g}), "
                f"kappa {self.kappa:.3g} ({self.kappa_low:.3g} to {self.kappa_high:.3g})"
            )
        images = len(self.before)
        return f"Consistency({finding}, similarity {self.similarity:.3g}, {images} images)"


def rate_over_images(shares: Tensor) -> Estimate:
    """The mean of the images' shares, with Clopper and Pearson's interval.

    A total that is not a whole number is rounded outwards at each end.
    """
    n = len(shares)
    total = round(float(shares.sum()), 6)
    low = 1 - binomial(n - math.floor(total), n, _TAIL)
    high = binomial(math.ceil(total), n, _TAIL)
    return replace(Estimate.of(shares.tolist()), interval=(low, high))


def _class_shares(predictions: Tensor, classes: int) -> Tensor:
    return predictions.flatten().bincount(minlength=classes).double() / predictions.numel()


def _kappa(changed: float, chance: float) -> float:
    """Cohen's κ from the rates of disagreement and of agreement by chance."""
    if chance == 1:  # every image has one class
        return math.nan
    return max(1 - changed / (1 - chance), -1)


def _mean_cosine(cosines: Tensor) -> Estimate:
    estimate = Estimate.of(cosines.tolist())
    low, high = torch.tensor(estimate.interval, dtype=torch.float64).clamp(-1, 1).tolist()
    return replace(estimate, interval=(low, high))


def _find_layer(network: nn.Module, name: str) -> nn.Module:
    layers = {key: module for key, module in network.named_modules() if key}
    if name not in layers:
        raise unknown("layer", name, layers)
    if isinstance(layers[name], torch.jit.ScriptModule):
        raise ValueError(
            f"layer {name!r} is TorchScript, which hides its outputs. Give the network as it was "
            "before scripting."
        )
    return layers[name]


class Baseline:
    """A network's answers on the images as they are, to set against any number of transforms.

    The arguments are those of `consistency`.
    """

    @measuring()
    def __init__(
        self,
        model: nn.Module,
        images: Any,
        layer: str | int | None,
        device: str | torch.device,
        *,
        preprocess: Preprocess | None = None,
        channel_axis: int | None = None,
    ) -> None:
        self._model = TrainedModel(
            model, images, device, preprocess=preprocess, channel_axis=channel_axis
        )
        self._layer = None if layer is None else str(layer)
        self._features = Spool()  # each batch's, under its number
        self._read_as_they_are()

    def _read_as_they_are(self) -> None:
        """Note each image's class and features, and the features' mean."""
        predictions: list[int] = []
        total = torch.zeros((), dtype=torch.float64)
        least = torch.tensor(math.inf)
        most = torch.tensor(-math.inf)
        for number, batch in enumerate(self._model.batches()):
            top, features = self._answers(batch)
            predictions += top.tolist()
            self._check_room(self._model.stream.length or len(predictions), features)
            self._features[number] = features
            total = total + features.double().sum(0)
            least = features.amin(0).minimum(least)
            most = features.amax(0).maximum(most)
        self._predictions = torch.tensor(predictions)
        self._mean_features = (total / len(predictions)).float()
        self._features_are_constant = agree(least, most, torch.cat([least, most]), tolerance=1e-6)

    def _check_room(self, images: int, features: Tensor) -> None:
        size = images * features.shape[1]
        if self._layer is not None and size > _MOST_FEATURES:
            raise ValueError(
                f"layer {self._layer!r} gives {size:,} values on the images, and the limit is "
                f"{_MOST_FEATURES:,}. Give fewer images, or a smaller layer."
            )

    def _answers(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """A batch's top classes, and the features whose similarity is measured."""
        classifier = self._model.classifier
        if self._layer is None:
            outputs = classifier.quick_outputs(batch)
            features = outputs
        else:
            outputs, features = self._outputs_and_layer(batch, self._layer)
        return classifier.convention.head.logits(outputs).argmax(1), features.float()

    def _outputs_and_layer(self, batch: Tensor, name: str) -> tuple[Tensor, Tensor]:
        """The network's outputs for a batch, and those of one of its layers."""
        classifier = self._model.classifier
        rows: list[int] = []
        seen: list[Any] = []

        def note_rows(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            rows.append(len(arguments[0]))  # the classifier adds inputs of its own, at the end

        def keep(_: nn.Module, __: Any, output: Any) -> None:
            first = output[0] if isinstance(output, tuple | list) else output
            seen.append(first.clone() if isinstance(first, Tensor) else first)

        layer = _find_layer(classifier.network, name)
        with (
            classifier.network.register_forward_pre_hook(note_rows),
            layer.register_forward_hook(keep),
        ):
            outputs = classifier.outputs(batch)
        if len(seen) != 1:
            raise ValueError(f"layer {name!r} must run once in a pass; it ran {len(seen)} times")
        if not isinstance(seen[0], Tensor) or seen[0].shape[:1] != (rows[0],):
            raise ValueError(f"layer {name!r} must give a tensor with a row for each image")
        return outputs, seen[0][: len(batch)].reshape(len(batch), -1).cpu()

    def _draw(self, transform: Transform, seed: int) -> tuple[Tensor, Tensor]:
        """Each image's class after one draw of the transform, and its features' cosine."""
        predictions: list[int] = []
        cosines: list[float] = []
        for number, batch in enumerate(self._model.transformed(transform, seed=seed)):
            top, features = self._answers(batch)
            before = (self._features[number] - self._mean_features).double()
            after = (features - self._mean_features).double()
            predictions += top.tolist()
            cosines += F.cosine_similarity(before, after, eps=1e-30).tolist()
        return torch.tensor(predictions), torch.tensor(cosines, dtype=torch.float64)

    @measuring()
    def against(self, transform: Transform, *, draws: int = 1, seed: int = 0) -> Consistency:
        """The network's consistency under so many draws of a transform."""
        seeds = [derive(seed, "draw", index) for index in range(count(draws, "draws"))]
        results = [self._draw(transform, draw_seed) for draw_seed in seeds]
        before = self._predictions
        after = torch.stack([predictions for predictions, _ in results], 1)
        cosines = torch.stack([cosines for _, cosines in results], 1).mean(1)
        if self._features_are_constant:  # less their mean they are only rounding errors
            cosines.fill_(math.nan)

        changed = rate_over_images((after != before[:, None]).double().mean(1))
        least_changed, most_changed = changed.interval
        shares_before = _class_shares(before, self._model.classifier.classes)
        shares_after = _class_shares(after, self._model.classifier.classes)
        chance = float(shares_before @ shares_after)
        return Consistency(
            changed=changed,
            kappa=_kappa(changed.value, chance),
            kappa_low=_kappa(most_changed, chance),
            kappa_high=_kappa(least_changed, chance),
            cosine=_mean_cosine(cosines),
            classes=int((shares_before + shares_after).count_nonzero()),
            before=before,
            after=after,
        )


def _warn_if_constant(found: Consistency) -> None:
    """That no class changes is true of a constant network, but is easily taken for invariance."""
    if found.constant:
        message = "The network gives every image one class. It is constant here, and not invariant."
        warnings.warn(message, stacklevel=3)


def consistency(
    model: nn.Module,
    images: Any,
    transform: Transform,
    *,
    draws: int = 1,
    layer: str | int | None = None,
    preprocess: Preprocess | None = None,
    channel_axis: int | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Consistency:
    """How often a transform changes a network's top class, among any number of classes.

    It takes one pass over the images and one more for each draw, and a few images more to check the
    network. Errors are over images, so they say how another set of as many would differ. With one
    draw the interval of ``changed`` is exact. More draws make the value steadier, but the interval
    stays as wide, to be safe.

    Args:
        model: The network, which is copied.
        images: Its inputs. With a transform of your own they may be any, such as a table's rows.
            A data set, a ``DataLoader``, a ``Dataset`` or the path of a folder is read a batch at a
            time, once for each pass.
        transform: One of `cocolib.transforms`, or a function of a batch of one input. That gets
            images with their channels first, and any other input as the network takes it.
        draws: How many times each image is transformed, if the transform is random.
        layer: A name from ``model.named_modules()``. The ``similarity`` is then that of its output.
        preprocess: Applied after the transform and before the network, as standardising is.
            It may be timm's transform, or an image processor from Hugging Face.
        channel_axis: 1 or -1, for images whose shape leaves open where the channels are.
        seed: Decides the transform's draws.
        device: Where the network runs.

    >>> corners = torch.eye(4).view(4, 1, 2, 2)  # the class is the place of the bright pixel
    >>> r = consistency(nn.Flatten(), corners, lambda x: x.mT)
    >>> r.changed.value, round(r.kappa, 3), round(r.similarity, 3)
    (0.5, 0.333, 0.333)
    """
    baseline = Baseline(
        model, images, layer, device, preprocess=preprocess, channel_axis=channel_axis
    )
    found = baseline.against(transform, draws=draws, seed=seed)
    _warn_if_constant(found)
    return found


def consistency_curve(
    model: nn.Module,
    images: Any,
    transform: Callable[..., Transform],
    values: Iterable[Any],
    *,
    control: bool = False,
    draws: int = 1,
    layer: str | int | None = None,
    preprocess: Preprocess | None = None,
    channel_axis: int | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> pd.DataFrame:
    """A table of `consistency` under ``transform(value)``, with a row for each value.

    The columns are ``value`` and those of `as_row`. With `control`, ``back``, ``back_low`` and
    ``back_high`` say how often the class changes under ``transform(value, back=True)``. The other
    arguments are those of `consistency`.

    >>> corners = torch.eye(4).view(4, 1, 2, 2)
    >>> turn = lambda quarters: lambda x: x.rot90(quarters, (2, 3))
    >>> consistency_curve(nn.Flatten(), corners, turn, values=[0, 1]).changed.tolist()
    [0.0, 1.0]
    """
    values = list(values)
    if isinstance(transform, transforms.Warp) or not values:
        raise ValueError("a curve needs a family, such as Rotation, and values, such as [0, 15]")
    baseline = Baseline(
        model, images, layer, device, preprocess=preprocess, channel_axis=channel_axis
    )
    rows = []
    for value in values:
        found = baseline.against(transform(value), draws=draws, seed=seed)
        _warn_if_constant(found)
        row = {"value": value} | as_row(found)
        if control:
            back = baseline.against(transform(value, back=True), draws=draws, seed=seed)
            row |= as_row({"back": back.changed})
        rows.append(row)
    return pd.DataFrame(rows).drop(columns=["before_count", "after_count"])
