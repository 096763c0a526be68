"""Files of weights, however a training script has wrapped them. Reading one runs no code."""

import errno
import io
import os
import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn, serialization
from torch.nn.parameter import is_lazy

from cocolib.core import weight_sets
from cocolib.core.files import atomic
from cocolib.core.weight_sets import Place, Unread

_FROM_FORMATS = pickle.UnpicklingError, struct.error, zipfile.BadZipFile, zlib.error
DAMAGE = ValueError, RuntimeError, EOFError, LookupError, TypeError, AttributeError, *_FROM_FORMATS
"""What readers of archives raise on a file that is not what they expect."""

_MOST_LISTED = 5
_SAVE_A_STATE_DICT = "Save the weights with torch.save(model.state_dict(), path)."
_START_AGAIN = "It is left as it is. To start again, name another file or move this one away."


def verify(path: Path) -> None:
    """Compare a zip with its own checksums, which ``torch.load`` ignores."""
    with zipfile.ZipFile(path) as archive:
        if not any(part.CRC for part in archive.infolist()):  # PyTorch can be told to omit them
            return
        damaged = archive.testzip()
    if damaged:
        raise zipfile.BadZipFile(f"the checksum of {damaged} is wrong")


def _read_torch(path: Path) -> Any:
    """What ``torch.save`` wrote, with an `Unread` in place of each object of a foreign class."""
    try:
        classes = []
        if zipfile.is_zipfile(path):
            verify(path)
            classes = serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins: Any = [(Unread, name) for name in classes]
        with serialization.safe_globals(stand_ins), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except (*DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # a seek past the start
            raise
        cause = error if isinstance(error, zipfile.BadZipFile) else "PyTorch cannot read it safely"
        raise ValueError(f"{path} is damaged, or holds more than weights: {cause}.") from error


def read(path: Path) -> Any:
    """What ``torch.save`` or safetensors wrote, less any objects. Damage is a ValueError."""
    if path.suffix.lower() != ".safetensors":
        return _read_torch(path)
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def write(content: dict[str, Any], path: Path) -> None:
    """Replace the file whole, or raise an OSError and leave it as it was."""
    buffer = io.BytesIO()  # PyTorch's own writer hides why a write failed
    torch.save(content, buffer)
    try:
        with atomic(path) as partial:
            partial.write_bytes(buffer.getbuffer())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read_checkpoint(path: Path, version: int, run: dict[str, Any]) -> dict[str, Any]:
    """The checkpoint of a run, less its ``format``.

    Call this on any file that a run is about to write over, since it may be the user's own.

    Args:
        path: The file.
        version: The ``format`` that the file must have.
        run: The settings that the file's ``run`` must have. One that it lacks counts as off.

    Raises:
        ValueError: The file is not a checkpoint of this run.
    """
    foreign = f"{path} is damaged, or is no checkpoint that cocolib wrote. {_START_AGAIN}"
    try:
        saved = _read_torch(path)
    except ValueError as error:
        raise ValueError(foreign) from error
    if not (isinstance(saved, dict) and isinstance(saved.get("format"), int)):
        raise ValueError(foreign)
    found = saved.pop("format")
    if found != version:
        message = f"{path} has format {found}, and this cocolib reads {version}."
        raise ValueError(f"{message} {_START_AGAIN}")
    if not isinstance(saved.get("run"), dict):
        raise ValueError(foreign)
    changed = [name for name in run if (saved["run"].get(name) or 0) != (run[name] or 0)]
    if changed:
        message = f"{path} belongs to a run with another {', '.join(changed)}."
        raise ValueError(f"{message} {_START_AGAIN}")
    return saved


def file_and_key(source: str | os.PathLike[str]) -> tuple[Path, str]:
    """Split ``w.pt:state_dict_ema`` into the file and the key in it, which is empty if not given.

    A file whose own name has a colon is that file.
    """
    whole = Path(source).expanduser()
    file, _, key = os.fspath(source).rpartition(":")
    if os.path.isfile(whole) or not os.path.isfile(os.path.expanduser(file.strip())):
        return whole, ""
    return Path(file.strip()).expanduser(), key.strip()


def standard(source: str, name: str = "weights") -> str:
    """Check the parameter `name`, which is ``file`` or ``file:key``, and make its path absolute.

    The key is looked for when the weights are loaded.
    """
    path, key = file_and_key(source)
    path = path.resolve()
    if not path.is_file():
        raise FileNotFoundError(f"{name}: there is no file {str(path)!r}.")
    return f"{path}:{key}" if key else str(path)


def load_weights(model: nn.Module, source: str | os.PathLike[str], name: str) -> None:
    """Give a network its weights, from wherever in a file they are.

    Args:
        model: The network, which is changed in place.
        source: ``file``, or ``file:key`` to look only under that key. Dots join nested keys.
        name: What to call the network in an error.

    Raises:
        ValueError: The weights do not fit, or the file leaves doubt about which are meant.
    """
    path, key = file_and_key(source)
    place = _the_one_set(model, path, key, name)
    if any(_objects(place.entries)):
        raise ValueError(f"{path} holds more than weights. {_SAVE_A_STATE_DICT}")
    if place.entries.keys() != model.state_dict().keys():
        model.train()  # layers that cache their filters, as e2cnn's do, now drop them
    _fill_in_tied(place.entries, model)
    try:
        model.load_state_dict(place.entries)
    except RuntimeError as error:
        raise ValueError(f"{path} does not fit {name}: {error}") from None


def _the_one_set(model: nn.Module, path: Path, key: str, name: str) -> Place:
    """The place in the file with the network's weights, if there is no doubt about it."""
    content = read(path)
    places = weight_sets.places(content, key)
    wanted = model.state_dict()
    if not places:
        keys = _listed(map(repr, _keys_with_weights(content)))
        raise ValueError(f"{path} has no weights under {key!r}. The keys that have some: {keys}.")
    chosen = weight_sets.best_fit(places, wanted)
    if not any(weight_sets.fit(chosen, wanted)) and _holds_a_network(content):
        raise ValueError(f"{path} holds more than weights. {_SAVE_A_STATE_DICT}")
    rivals = weight_sets.rivals(places, chosen, model)
    if rivals:
        raise ValueError(_several_sets(path, name, chosen, rivals, wanted))
    if chosen.left_out:
        raise ValueError(
            f"{name} has no place for {_listed(chosen.left_out)} in {path}, so it may be only a "
            "part of the network that was saved. If those play no part in its outputs, name the "
            f"rest: '{path}:{chosen.name}'."
        )
    return chosen


def _several_sets(
    path: Path, name: str, chosen: Place, rivals: list[Place], wanted: dict[str, Any]
) -> str:
    """The message for a file with several different sets of weights for one network."""
    sets = [chosen, *rivals]
    where = [repr(place.name) if place.name else "no key" for place in sets]
    message = f"{path} has different sets of weights for {name}, under {_listed(where)}."
    best = weight_sets.fit(chosen, wanted)
    loadable = [p.name for p in sets if p.name and weight_sets.fit(p, wanted) == best]
    if loadable:
        choices = " or ".join(f"'{path}:{key}'" for key in loadable[:_MOST_LISTED])
        message += f" Say which you mean: {choices}."
    if len(loadable) < len(sets):
        message += " To use a set that is not offered here, save it alone as a state_dict."
    return message


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - _MOST_LISTED
    return (", ".join(names[:_MOST_LISTED]) or "none") + (f" and {more} more" if more > 0 else "")


def _keys_with_weights(content: Any) -> list[str]:
    """The keys at the top of a file that have a tensor somewhere under them."""
    inner = weight_sets.places(content)[1:]
    filled = [place for place in inner if any(map(torch.is_tensor, place.entries.values()))]
    return list(dict.fromkeys(place.name.partition(".")[0] for place in filled))


def _objects(content: Any) -> Iterable[Unread]:
    """Each object of a foreign class in what a file holds."""
    if isinstance(content, Unread):
        yield content
    elif isinstance(content, dict | list | tuple):
        for part in content.values() if isinstance(content, dict) else content:
            yield from _objects(part)


def _holds_a_network(content: Any) -> bool:
    return any(list(found.parameters()) for found in _objects(content))


def _fill_in_tied(entries: dict[str, Any], model: nn.Module) -> None:
    """Enter each shared weight under all its names, since safetensors stores only one of them."""
    state = model.state_dict(keep_vars=True)
    tensors = {key: value for key, value in state.items() if isinstance(value, Tensor)}
    stored = [key for key in tensors if key in entries]
    for missing in tensors.keys() - entries.keys():
        for key in stored:
            if _is_shared(tensors[missing], tensors[key]):
                entries[missing] = entries[key]


def _is_shared(first: Tensor, second: Tensor) -> bool:
    """Whether two of a network's tensors are the same memory."""
    if is_lazy(first) or is_lazy(second):
        return first is second
    same_layout = first.shape == second.shape and first.stride() == second.stride()
    return same_layout and first.data_ptr() == second.data_ptr()
