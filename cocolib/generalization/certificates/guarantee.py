"""What all guarantees share: their opening words, their file, and the check against the data."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from cocolib.core import weights
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.networks import check_factory, refresh
from cocolib.core.contract.streams import Stream
from cocolib.data.preprocessing import Preprocess
from cocolib.generalization.certificates.formulas import percent
from cocolib.generalization.certificates.mixture import Mixture

FORMAT = 1
"""The version of a guarantee's file."""

_ROUNDING = 1e-9
Factory = Callable[[], nn.Module]


class Guarantee:
    """With probability at least 1 - `delta`, the true error of `model` is at most `bound`."""

    bound: float
    delta: float
    model: nn.Module
    _keys: Tensor
    """Those of the inputs that the guarantee rests on, in their order."""

    def __repr__(self) -> str:
        opening = (
            f"The true error is at most {percent(self.bound)}, "
            f"with probability at least 1 - {self.delta:g} over the sample."
        )
        return "\n".join([opening, *self._details()])

    def _details(self) -> list[str]:
        """The lines that say what was counted, and what is assumed."""
        raise NotImplementedError

    def _recomputed(self, images: Any, labels: Any, device: str | torch.device) -> float:
        """The bound that the model's answers on these data give."""
        raise NotImplementedError

    def _preprocessed(self, images: Any, labels: Any, preprocess: Preprocess) -> Stream:
        """The data as the model's inputs, for a guarantee that can be made with a `preprocess`."""
        raise ValueError(f"a {type(self).__name__} is made with no preprocess, and checked so too")

    def check(
        self,
        images: Any,
        labels: Any = None,
        *,
        preprocess: Preprocess | None = None,
        device: str | torch.device = "auto",
    ) -> bool:
        """Count again on the same data, and confirm that the count supports the bound.

        This cannot show how the model was trained, or that the data are independent draws.
        Give it the `preprocess` that the guarantee was made with, if there was one.

        Returns:
            True. If the data are others, or the bound does not follow, a ValueError says so.
        """
        if preprocess is not None:
            images = self._preprocessed(images, labels, preprocess)
            labels = None
        found = self._recomputed(images, labels, device)
        if found > self.bound + _ROUNDING:
            raise ValueError(
                f"the guarantee does not hold up: it claims {percent(self.bound)}, and the model's "
                f"answers on these data give {percent(found)}"
            )
        return True

    def _check_keys(self, keys: Tensor) -> None:
        """Refuse inputs other than those that the guarantee rests on."""
        if torch.equal(keys, self._keys):
            return
        if torch.equal(keys.sort().values, self._keys.sort().values):
            raise ValueError("these are the guarantee's inputs in another order. Use its own.")
        shared = int(torch.isin(keys, self._keys).sum())
        raise ValueError(
            f"these are not the guarantee's inputs: it rests on {len(self._keys):,}, and "
            f"{shared:,} of these {len(keys):,} are among them"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the counts, the weights and a digest of each input. `load_guarantee` reads them."""
        weights.write({"format": FORMAT, "guarantee": _stored(self)}, Path(path).expanduser())


def copies_line(copies: int, treatment: str) -> list[str]:
    """A guarantee's line about its copies, if it has any."""
    if not copies:
        return []
    return [
        f"{copies:,} of them are copies of others, {treatment}.",
        "If independent draws gave those, independent=True makes the bound lower.",
    ]


def _stored(value: Any) -> Any:
    """A guarantee, or one of its fields, as numbers, text, tensors, lists and dictionaries."""
    if isinstance(value, Guarantee):
        fields = {name: _stored(part) for name, part in vars(value).items()}
        return {"kind": type(value).__name__, "fields": fields}
    if isinstance(value, Mixture):
        networks = [_stored(network) for network in value.networks]
        return {"kind": "Mixture", "networks": networks, "counts": value.counts}
    if isinstance(value, nn.Module):
        return {"kind": "network", "state": value.state_dict()}
    return value


class _WeightsAlone(nn.Module):
    """Stands in for a network that was loaded with no factory."""

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__()
        self._state = state

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return self._state

    def forward(self, _: Tensor) -> NoReturn:
        raise ValueError("only its weights were loaded. Give load_guarantee the network's factory.")


def network_with(state: dict[str, Any], network: nn.Module) -> nn.Module:
    """A copy of the network that has these weights, on the CPU in evaluation mode."""
    twin = snapshot(network).cpu()
    try:
        twin.load_state_dict(state)
    except RuntimeError as error:
        raise ValueError(f"the saved weights do not fit {type(twin).__name__}: {error}") from None
    refresh(twin)
    return twin


def _restored(value: Any, factory: Factory | None, reference_factory: Factory | None) -> Any:
    """The inverse of `_stored`."""
    if not isinstance(value, dict):
        return value
    if value["kind"] == "network":
        state = value["state"]
        return network_with(state, factory()) if factory else _WeightsAlone(state)
    if value["kind"] == "Mixture":
        networks = [_restored(network, factory, None) for network in value["networks"]]
        return Mixture(networks, value["counts"])
    kinds: dict[str, Any] = {kind.__name__: kind for kind in Guarantee.__subclasses__()}
    fields = {}
    for field in dataclasses.fields(kinds[value["kind"]]):
        maker = reference_factory if field.name == "reference" else factory
        fields[field.name] = _restored(value["fields"][field.name], maker, None)
    return kinds[value["kind"]](**fields)


def load_guarantee(
    path: str | os.PathLike[str],
    factory: Factory | None = None,
    *,
    reference_factory: Factory | None = None,
) -> Any:
    """Read a guarantee that its ``save`` wrote. No code in the file is run.

    The file holds what someone claims. Its ``check`` tests that against the data.

    Args:
        path: The file.
        factory: Makes a network that the saved weights fit. Without it the guarantee can be read,
            but its model cannot be run, and so it cannot be checked.
        reference_factory: The same for the reference of a `disagreement_bound`, if that has
            another architecture.
    """
    for maker in filter(None, (factory, reference_factory)):
        check_factory(maker)
    path = Path(path).expanduser()
    saved = weights.read(path)
    if not isinstance(saved, dict) or "guarantee" not in saved:
        raise ValueError(f"{path} is not the file of a guarantee")
    if saved.get("format") != FORMAT:
        raise ValueError(
            f"{path} has format {saved.get('format')}, and this cocolib reads {FORMAT}."
        )
    try:
        return _restored(saved["guarantee"], factory, reference_factory or factory)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: {error} is missing or unknown") from None
