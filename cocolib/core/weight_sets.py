"""Find one network's weights among all that a training script has saved in a file.

A place in the file is named by the keys that lead to it, joined by dots, as in ``run.student``.
Keys that share a prefix count as a place too, so ``module`` names all of ``module.0.weight``,
``module.0.bias`` and so on. The file as a whole has the empty name.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy


class Unread:
    """Stands in for each object in a file that only its author's code could make."""

    state: Any = None

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        self.state = state

    def parameters(self) -> Iterator[Tensor]:
        """The object's parameters, if it was an ``nn.Module``."""
        if not isinstance(self.state, dict):
            return
        yield from filter(torch.is_tensor, self.state.get("_parameters", {}).values())
        for module in self.state.get("_modules", {}).values():
            if isinstance(module, Unread):
                yield from module.parameters()


@dataclass(frozen=True)
class Place:
    """A part of a file that may hold a set of weights."""

    name: str
    entries: dict[str, Any]
    left_out: tuple[str, ...] = ()
    """Weights that were saved in one dictionary with these, but under another prefix."""

    def contains(self, other: "Place") -> bool:
        """Whether the other place lies strictly inside this one."""
        return other is not self and (not self.name or other.name.startswith(f"{self.name}."))


def is_weight(value: Any) -> bool:
    """Whether a value may be a weight. A tensor of whole numbers is taken for a counter."""
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _entries(content: Any) -> dict[str, Any]:
    """What a dictionary, a list or a pickled network holds. An optimiser's state is passed over."""
    if isinstance(content, Unread):
        content = list(content.parameters())
    if isinstance(content, list | tuple):
        content = dict(enumerate(content))
    if not isinstance(content, dict) or "param_groups" in content:
        return {}
    entries: Any = OrderedDict((str(key), value) for key, value in content.items())
    entries._metadata = getattr(content, "_metadata", None)  # the version of each layer's format
    return entries


def _without_prefix(entries: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The entries whose keys start with the prefix and a dot, under the rest of their keys."""
    start = f"{prefix}."
    group: Any = OrderedDict()
    for key, value in entries.items():
        if key.startswith(start):
            group[key.removeprefix(start)] = value
    group._metadata = {}
    for layer, version in (getattr(entries, "_metadata", None) or {}).items():
        if f"{layer}.".startswith(start):
            group._metadata[layer[len(start) :]] = version
    return group


def _within(place: Place) -> Iterator[Place]:
    """The place, and all those inside it, outermost first."""
    yield place
    start = f"{place.name}." if place.name else ""
    for key, value in place.entries.items():
        entries = _entries(value)
        if entries and "." not in key:  # a key with a dot is reached below, through its prefix
            yield from _within(Place(start + key, entries))
    prefixes = dict.fromkeys(key.partition(".")[0] for key in place.entries if "." in key)
    weights = [key for key, value in place.entries.items() if is_weight(value)]
    for prefix in prefixes:
        others = tuple(start + key for key in weights if not key.startswith(f"{prefix}."))
        group = _without_prefix(place.entries, prefix)
        yield from _within(Place(start + prefix, group, place.left_out + others))


def places(content: Any, key: str = "") -> list[Place]:
    """Every place in what a file holds, or only the place named `key` and those inside it."""
    found = list(_within(Place("", _entries(content))))
    if not key:
        return found
    named = next((place for place in found if place.name == key), None)
    return list(_within(Place(key, named.entries))) if named else []


def fit(place: Place, wanted: dict[str, Any]) -> tuple[int, int]:
    """How many of the wanted entries a place has: with the right shape, and by name at all."""
    names = place.entries.keys() & wanted.keys()
    shaped = sum(_same_shape(place.entries[name], wanted[name]) for name in names)
    return shaped, len(names)


def _same_shape(saved: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Tensor) or is_lazy(wanted):
        return True
    return isinstance(saved, Tensor) and saved.shape == wanted.shape


def best_fit(found: list[Place], wanted: dict[str, Any]) -> Place:
    """The first place with most of the wanted entries.

    If no place has any, the network's own hooks may still know the names, so this is the place
    with the most weights.
    """
    best = max(found, key=lambda place: fit(place, wanted))
    if any(fit(best, wanted)):
        return best
    return max(found, key=lambda place: sum(map(is_weight, place.entries.values())))


def _could_fill(place: Place, needed: Counter[torch.Size]) -> bool:
    """Whether a place has a weight of each of the needed shapes, under whatever names."""
    offered = Counter(value.shape for value in place.entries.values() if is_weight(value))
    return bool(needed) and needed <= offered


def _differs(place: Place, chosen: Place) -> bool:
    """Whether a place holds a value that the chosen one lacks, in a weight of the same shape."""
    for name, weight in place.entries.items():
        if not is_weight(weight):
            continue
        compared = [chosen.entries[name]] if name in chosen.entries else chosen.entries.values()
        alike = [other for other in compared if is_weight(other) and other.shape == weight.shape]
        if alike and not any(other is weight or torch.equal(other, weight) for other in alike):
            return True
    return False


def rivals(found: list[Place], chosen: Place, model: nn.Module) -> list[Place]:
    """The other sets of weights for this network, such as a moving average of the chosen ones."""
    wanted = model.state_dict()
    chosen_fit = fit(chosen, wanted)
    if not any(chosen_fit):
        wanted = chosen.entries  # the names that the network's hooks may know
        chosen_fit = fit(chosen, wanted)
    shapes = Counter(weight.shape for weight in model.parameters() if not is_lazy(weight))
    others = [place for place in found if place is not chosen and not place.contains(chosen)]
    sets = [p for p in others if fit(p, wanted) == chosen_fit or _could_fill(p, shapes)]
    different = [place for place in sets if _differs(place, chosen)]
    return [place for place in different if not any(map(place.contains, different))]
