"""How much does a transform change what one network says? Each image counts once."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.core.checks import as_images, channels_last, count, unknown
from cocolib.core.devices import measuring
from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.core.seeds import derive, seeded
from cocolib.data import transforms
from cocolib.data.transforms import Transform
from cocolib.generalization.certificates.formulas import binomial
from cocolib.generalization.subject import Subject, class_scores
from cocolib.models.tools import agree, logits

if TYPE_CHECKING:
    import pandas as pd

_TAIL = 0.025  # on each side of an interval
_MOST_FEATURES = 2**29  # images x a layer's values: 2 GB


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
        low, high = self.changed.interval
        found = (
            f"changed {self.changed.value:.3g} (95% interval {low:.3g} to {high:.3g}), "
            f"kappa {self.kappa:.3g} ({self.kappa_low:.3g} to {self.kappa_high:.3g})"
        )
        found = "a constant network, which gives every image one class" if self.constant else found
        return f"Consistency({found}, similarity {self.similarity:.3g}, {len(self.before)} images)"


def rate_over_images(shares: Tensor) -> Estimate:
    """Clopper and Pearson's interval. A count that is not whole is rounded outwards."""
    n, total = len(shares), round(float(shares.sum()), 6)
    low, high = 1 - binomial(n - math.floor(total), n, _TAIL), binomial(math.ceil(total), n, _TAIL)
    return replace(Estimate.of(shares.tolist()), interval=(low, high))


def moved(transform: Transform, images: Tensor, *, seed: int) -> Tensor:
    """The transformed images in their own layout. The transform sees channels first."""
    result = transforms.apply(transform, as_images(images), seed=seed)
    last = images.dim() == 4 and channels_last(images.shape)
    return (result.permute(0, 2, 3, 1) if last else result).reshape(images.shape)


class _Tapped(nn.Module):
    """A network whose outputs are followed by those of one of its layers."""

    def __init__(self, model: nn.Module, layer: str) -> None:
        super().__init__()
        self.model, self.layer = model, layer

    def forward(self, images: Tensor) -> Tensor:
        seen: list[Any] = []

        def keep(_: nn.Module, __: Any, output: Any) -> None:
            output = output[0] if isinstance(output, tuple | list) else output
            seen.append(output.clone() if isinstance(output, Tensor) else output)

        with self.model.get_submodule(self.layer).register_forward_hook(keep):
            outputs = logits(self.model, images)
        if len(seen) != 1:
            raise ValueError(f"layer {self.layer!r} must run once in a pass; it ran {len(seen)}")
        if not isinstance(seen[0], Tensor) or len(seen[0]) != len(images):
            raise ValueError(f"layer {self.layer!r} must give a tensor with a row for each image")
        return torch.cat([outputs, seen[0].reshape(len(images), -1)], 1)


class Baseline:
    """A network's answers on the images as they are, to set against any number of transforms."""

    @measuring()
    def __init__(
        self, model: nn.Module, images: Any, layer: str | None, device: str | torch.device
    ) -> None:
        with seeded(0, "lazy layers"):
            self.subject = Subject(model, images, device)
        self._layer, x = layer, self.subject.images
        self._width = self.subject.outputs(x[:1]).shape[1]
        if layer is not None:
            if layer not in (names := [name for name, _ in model.named_modules() if name]):
                raise unknown("layer", layer, names)
            self.subject = Subject(_Tapped(self.subject.model, layer), x, device)
            values = len(x) * self.subject.outputs(x[:1]).shape[1]
            count(values, f"the size of layer {layer!r} on all the images", most=_MOST_FEATURES)
        self.classes, self._features = self._read(self.subject.outputs(x))
        self._centre = self._features.mean(0)
        self._flat = agree(self._features, self._features[:1], self._features, tolerance=1e-6)

    def _read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        features = outputs if self._layer is None else outputs[:, self._width :]
        return class_scores(outputs[:, : self._width]).argmax(1), features.float()

    def _draw(self, transform: Transform, seed: int) -> tuple[Tensor, Tensor]:
        """Each image's new class, and its cosine."""
        images = moved(transform, self.subject.images, seed=seed)
        classes, cosines = [], []
        parts = self._features.split(len(self.subject.batches(images)[0]))
        for before, outputs in zip(parts, self.subject.each(images), strict=True):
            top, after = self._read(outputs)
            pair = ((features - self._centre).double() for features in (before, after))
            classes.append(top)
            cosines.append(F.cosine_similarity(*pair, eps=1e-30))  # type: ignore[arg-type, misc]
        return torch.cat(classes), torch.cat(cosines)

    @measuring()
    def against(self, transform: Transform, *, draws: int = 1, seed: int = 0) -> Consistency:
        seeds = (derive(seed, "draw", index) for index in range(count(draws, "draws")))
        found = [self._draw(transform, each) for each in seeds]
        after, cosines = (torch.stack(part, 1) for part in zip(*found, strict=True))
        changed = rate_over_images((after != self.classes[:, None]).double().mean(1))
        first, second = (
            c.flatten().bincount(minlength=self._width + 1).double() / c.numel()
            for c in (self.classes, after)
        )
        classes, chance = int((first + second).count_nonzero()), float(first @ second)
        kappa, most, least = (
            max(1 - rate / (1 - chance), -1) if classes > 1 else math.nan
            for rate in (changed.value, *changed.interval)
        )
        cosine = Estimate.of((cosines.mean(1) * (math.nan if self._flat else 1)).tolist())
        low, high = torch.tensor(cosine.interval, dtype=torch.float64).clamp(-1, 1).tolist()
        cosine = replace(cosine, interval=(low, high))
        return Consistency(changed, kappa, least, most, cosine, classes, self.classes, after)


def _noting_a_constant(found: Consistency) -> Consistency:
    if found.constant:
        message = "The network gives every image one class. It is constant here, and not invariant."
        warnings.warn(message, stacklevel=3)
    return found


def consistency(
    model: nn.Module,
    images: Any,
    transform: Transform,
    *,
    draws: int = 1,
    layer: str | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Consistency:
    """How often a transform changes a network's top class, among any number of classes.

    It takes one pass over the images and one more for each draw, and a few images more to check the
    network. Errors are over images, so they say how another set of as many would differ. With one
    draw the interval of ``changed`` is exact. More draws make the value steadier, but the interval
    stays as wide, to be safe.

    Args:
        images: The floats that the model sees, after any standardisation.
        draws: How many times each image is transformed, if the transform is random.
        layer: A name from ``model.named_modules()``. The ``similarity`` is then that of its output.

    >>> corners = torch.eye(4).view(4, 1, 2, 2)  # the class is the place of the bright pixel
    >>> r = consistency(nn.Flatten(), corners, lambda x: x.mT)
    >>> r.changed.value, round(r.kappa, 3), round(r.similarity, 3)
    (0.5, 0.333, 0.333)
    """
    baseline = Baseline(model, images, layer, device)
    return _noting_a_constant(baseline.against(transform, draws=draws, seed=seed))


def consistency_curve(
    model: nn.Module,
    images: Any,
    transform: Callable[..., Transform],
    values: Iterable[Any],
    *,
    control: bool = False,
    draws: int = 1,
    layer: str | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> "pd.DataFrame":
    """`consistency` under ``transform(value)``, with a row for each value.

    The columns are ``value`` and those of `as_row`. With `control`, ``back``, ``back_low`` and
    ``back_high`` say how often the class changes under ``transform(value, back=True)``.

    >>> corners = torch.eye(4).view(4, 1, 2, 2)
    >>> turn = lambda quarters: lambda x: x.rot90(quarters, (2, 3))
    >>> consistency_curve(nn.Flatten(), corners, turn, values=[0, 1]).changed.tolist()
    [0.0, 1.0]
    """
    import pandas as pd

    if isinstance(transform, transforms.Affine) or not (values := list(values)):
        raise ValueError("a curve needs a family, such as Rotation, and values, such as [0, 15]")
    baseline, rows = Baseline(model, images, layer, device), []
    for value in values:
        found = _noting_a_constant(baseline.against(transform(value), draws=draws, seed=seed))
        rows.append({"value": value} | as_row(found))
        if control:
            back = baseline.against(transform(value, back=True), draws=draws, seed=seed)
            rows[-1] |= as_row({"back": back.changed})
    return pd.DataFrame(rows).drop(columns=["before_count", "after_count"])
