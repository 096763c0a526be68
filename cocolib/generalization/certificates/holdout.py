"""The bound from a test set."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.checks import probability, whole_number
from cocolib.core.contract.streams import Stream, pair_of
from cocolib.data.preprocessing import Preprocess
from cocolib.data.sources import network_inputs, one_pass
from cocolib.generalization.certificates.copies import input_keys, is_repeat
from cocolib.generalization.certificates.guarantee import Guarantee, copies_line
from cocolib.generalization.certificates.mixture import Mixture
from cocolib.generalization.certificates.scoring import Predictor
from cocolib.generalization.certificates.tally import Tally


@dataclass(frozen=True, repr=False)
class HoldoutBound(Guarantee):
    """The `bound` that follows from `errors` among `n` unseen examples.

    `model` is a copy of the network, on the CPU in evaluation mode. `copies` of the examples repeat
    another, and were not said to be independent draws.
    """

    bound: float
    errors: int
    n: int
    delta: float
    recipes: int
    copies: int
    model: nn.Module = field(compare=False)
    _keys: Tensor = field(compare=False)

    def _details(self) -> list[str]:
        which = "the network" if self.recipes == 1 else f"any of the {self.recipes:,} candidates"
        return [
            f"The network gets {self.errors:,} of {self.n:,} examples wrong.",
            *copies_line(self.copies, "so the bound is one that also holds without them"),
            "This assumes that the examples are independent draws from the distribution of",
            f"interest, and had no part in training or choosing {which}.",
        ]

    def _preprocessed(self, images: Any, labels: Any, preprocess: Preprocess) -> Stream:
        return network_inputs(images, labels, labelled=True, preprocess=preprocess)

    def _recomputed(self, images: Any, labels: Any, device: str | torch.device) -> float:
        again = holdout_bound(
            self.model,
            images,
            labels,
            delta=self.delta,
            recipes=self.recipes,
            independent=not self.copies,
            device=device,
        )
        is_reordered = torch.equal(again._keys.sort().values, self._keys.sort().values)
        if isinstance(self.model, Mixture) or not is_reordered:  # a mixture's draws go by place
            self._check_keys(again._keys)
        return again.bound


def holdout_bound(
    model: nn.Module,
    images: Any,
    labels: Any = None,
    *,
    delta: float = 0.05,
    recipes: int = 1,
    independent: bool = False,
    preprocess: Preprocess | None = None,
    device: str | torch.device = "auto",
) -> HoldoutBound:
    """Bound a classifier's true error by its errors on examples that it has never seen.

    The bound is ``binomial(errors, n, delta / recipes)``. The model is left as it is.

    Args:
        model: Any trained network.
        images: Its inputs. Or, with no `labels`, a data set, a ``DataLoader``, a ``Dataset`` or
            the path of a folder of class folders. Those are read once, a batch at a time.
        labels: For each input, the number of the output that should be largest.
        delta: The probability that the bound may fail.
        recipes: If these examples chose the model from several candidates, their number.
        independent: Whether any exact copies among the examples are independent draws, as in a
            small table. By default the bound also holds if the data were repeated.
        preprocess: From pixels to the model's inputs, such as timm's transform or an image
            processor. The bound is for the model on its results.
        device: Where to run the model.

    >>> scores = torch.tensor([[2.0, 1.0], [0.0, 3.0], [5.0, 4.0]])
    >>> result = holdout_bound(nn.Identity(), scores, [0, 1, 1])
    >>> result.errors, round(result.bound, 3)
    (1, 0.865)
    """
    delta = probability(delta)
    recipes = whole_number(recipes, "recipes")
    stream = network_inputs(images, labels, labelled=True, preprocess=preprocess)
    predictor = Predictor(model, pair_of(stream.ends()), device)
    stream.check_classes(predictor.outputs)
    rows = []  # as plain numbers, since small tensors between large ones would fragment memory
    for inputs, classes in one_pass(stream):
        assert classes is not None
        columns = predictor.is_wrong(inputs, classes), input_keys(inputs), classes
        rows += torch.stack(columns, 1).tolist()
    is_wrong, keys, classes = torch.tensor(rows).T.contiguous()
    tally = Tally.of(is_wrong.bool(), is_repeat(keys, classes), independent=independent)
    return HoldoutBound(
        bound=tally.bound(delta / recipes),
        errors=tally.mistakes,
        n=tally.n,
        delta=delta,
        recipes=recipes,
        copies=tally.copies,
        model=predictor.model(),
        _keys=keys.clone(),
    )
