"""Load the user's own code, named as ``file.py:name`` or ``package.module:name``.

The user's modules are read afresh each time, and `digest` covers them all. So an edit is never
hidden by Python's caches, nor by ours. Installed packages are imported as usual. A name may carry
arguments, and an object in a running kernel is given a name by `live`.
"""

import ast
import copy
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from cocolib.core.calls import Call
from cocolib.core.checks import choice, unknown
from cocolib.core.seeds import seeded
from cocolib.core.weights import load_weights

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
LIVE = "<live>:"
_LIVE: dict[str, tuple[Any, str]] = {}  # each object, and what stands for a digest of its source


def live(thing: Any, label: str) -> str:
    """A name for an object in this process. It has no source to go by, so its digest is new."""
    name, number = f"{LIVE}{label}", 1
    while _LIVE.get(name, (thing,))[0] is not thing:
        name = f"{LIVE}{label} #{(number := number + 1)}"
    _LIVE[name] = thing, uuid.uuid4().hex
    return name


def is_own(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def standard(name: str) -> str:
    """The name with a file's path made absolute, and its arguments in one spelling."""
    if name in _LIVE:
        return name
    call = Call.of(name)
    place, _, attribute = (part.strip() for part in call.head.rpartition(":"))
    if not (place and all(part.isidentifier() for part in attribute.split("."))):
        raise ValueError(f"{name!r} must name something in the file, as in {name}:make")
    if place.endswith(".py") or os.sep in place:
        if not (path := Path(place).expanduser().resolve()).is_file():
            raise FileNotFoundError(f"There is no file {str(path)!r}.")
        place = str(path)
    return str(replace(call, head=f"{place}:{attribute}"))


def standard_among(what: str, name: str, known: Mapping[str, Any]) -> str:
    """The standard name of the user's code, or of one of ours with arguments that it takes."""
    if is_own(name):
        return standard(name)
    call = Call.of(name)
    name = str(replace(call, head=choice(what, call.head, known)))
    find(name, known)
    return name


def _given(found: Any, call: Call) -> Any:
    if not (call.arguments or call.keywords):
        return found
    try:
        if not inspect.isbuiltin(found):  # which may have no signature
            inspect.signature(found).bind_partial(*call.arguments, **call.keywords)
    except TypeError as error:
        raise ValueError(f"{call} has the wrong arguments: {error}") from None
    return functools.partial(found, *call.arguments, **call.keywords)


def find(name: str, known: Mapping[str, Any]) -> Any:
    """`load`, for a standard name that may also be one of those `known`."""
    return load(name) if is_own(name) else _given(known[Call.of(name).head], Call.of(name))


def function(name: str, known: Mapping[str, Any]) -> Callable[..., Any]:
    """A function of tensors, such as a transform or a loss, with the name's arguments.

    A class, or a function that needs nothing more, is called and makes it. Any other function is
    given the tensors, and so must get its other arguments by keyword.
    """
    found = find(name, known)
    base = found.func if isinstance(found, functools.partial) else found
    if not callable(base):
        raise ValueError(f"{name} must be a function or a class; got {base!r:.80}")
    if not (isinstance(base, type) or (inspect.isfunction(base) and _needs_nothing(found))):
        return found
    try:
        return found()
    except (TypeError, AttributeError) as error:
        raise ValueError(f"{name} has the wrong arguments: {error}") from error


def _needs_nothing(work: Callable[..., Any]) -> bool:
    parameters = inspect.signature(work).parameters.values()
    return all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters)


def imports(source: bytes, package: str = "") -> Iterator[str]:
    """Every dotted name that a module may import, wherever in it the statement stands."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _files(name: str, search: list[str]) -> Iterator[tuple[str, str | None]]:
    """The packages above a module and then the module, each with its file. Nothing is run."""
    parts = name.split(".")
    for depth, part in enumerate(parts):
        spec = importlib.machinery.PathFinder.find_spec(part, search)
        if spec is None and not depth and part != "__main__":
            spec = importlib.util.find_spec(part)  # an editable installation
        if spec is None:
            return
        yield ".".join(parts[: depth + 1]), spec.origin
        if spec.origin is None:  # a folder with no __init__.py
            search = [os.path.join(folder, part) for folder in search]
        else:
            search = list(spec.submodule_search_locations or [])


def _installed(name: str, file: str) -> bool:
    """In Python's own folders, or unpacked elsewhere by an installer, as clusters often have it."""
    top = Path(file).parents[name.count(".") + file.endswith("__init__.py")]
    listed = (record.read_text("utf-8") for record in top.glob("*.dist-info/RECORD"))
    start = name.partition(".")[0] + "/"
    return file.startswith(_INSTALLED) or any(f"\n{start}" in f"\n{text}" for text in listed)


def _closure(place: str) -> tuple[str, dict[str, bytes]]:
    """The folder to import from, and the source of each of the user's modules that is reached."""
    is_file = os.path.isabs(place)
    folder = os.path.dirname(place) if is_file else os.getcwd()
    importlib.invalidate_caches()
    sources = {"": Path(place).read_bytes()} if is_file else {}
    waiting = set(imports(sources[""])) if is_file else {place}
    while waiting:
        for name, file in _files(waiting.pop(), [folder, *sys.path]):
            if name == "cocolib" or (file and not file.endswith(".py")):
                break
            if file and _installed(name, file):
                break
            if name not in sources:
                sources[name] = Path(file).read_bytes() if file else b""
                package = name if file and file.endswith("__init__.py") else name.rpartition(".")[0]
                waiting |= set(imports(sources[name], package))
    return folder, sources


def digest(name: str) -> str:
    """A digest of the user's source behind a standard name."""
    if name in _LIVE:
        return _LIVE[name][1]
    sources = _closure(Call.of(name).head.rpartition(":")[0])[1]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


def load(name: str) -> Any:
    """The object with this name, with any arguments bound to it. This runs the user's module."""
    if name in _LIVE:
        return _LIVE[name][0]
    call = Call.of(standard(name))
    place, _, attribute = call.head.rpartition(":")
    setting = sys.dont_write_bytecode
    try:
        folder, sources = _closure(place)
        sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
        for module_name in sources:
            sys.modules.pop(module_name, None)
        sys.dont_write_bytecode = True  # bytecode is dated only to the second
        if os.path.isabs(place):
            module = sys.modules["cocolib_own"] = type(sys)("cocolib_own")
            module.__file__ = place
            exec(compile(sources[""], place, "exec"), vars(module))
        else:
            module = importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{place} cannot be imported: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = setting
    try:
        found = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value)]
        raise unknown(f"name in {place}:", attribute, offered) from None
    return _given(found, call)


def trained(factory: str, weights: str | os.PathLike[str] | None) -> torch.nn.Module:
    """The user's network, with the weights in a file. Loading them runs no code.

    The file is from ``torch.save`` or safetensors, and holds a ``state_dict`` in any wrapping.
    """
    with seeded(0, "own"):
        found = load(factory)
        model = copy.deepcopy(found) if isinstance(found, torch.nn.Module) else found()
    if not isinstance(model, torch.nn.Module):
        raise ValueError(f"{factory} must make an nn.Module; got a {type(model).__name__}")
    if weights is not None:
        load_weights(model, weights, factory)
    return model
