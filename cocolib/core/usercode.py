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
import operator
import os
import site
import sys
import sysconfig
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch

from cocolib.core.calls import Call
from cocolib.core.checks import choice, unknown
from cocolib.core.seeds import seeded
from cocolib.core.weights import load_weights

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
LIVE = "<live>:"


class _LiveObject(NamedTuple):
    thing: Any
    digest: str
    """A random number, in place of a digest of the source."""


_LIVE: dict[str, _LiveObject] = {}


def live(thing: Any, label: str) -> str:
    """A name for an object in this process. It has no source to go by, so its digest is new."""
    name = f"{LIVE}{label}"
    number = 1
    while name in _LIVE and _LIVE[name].thing is not thing:
        number += 1
        name = f"{LIVE}{label} #{number}"
    _LIVE[name] = _LiveObject(thing, uuid.uuid4().hex)
    return name


def is_own(name: str) -> bool:
    """Whether a name is of the user's code, and not one of cocolib's, such as ``cnn``."""
    return ":" in name or name.endswith(".py")


def _place_and_attribute(call: Call) -> tuple[str, str]:
    """The file or module before the colon, and the dotted name after it."""
    place, _, attribute = call.head.rpartition(":")
    return place.strip(), attribute.strip()


def standard(name: str) -> str:
    """The name with a file's path made absolute, and its arguments in one spelling."""
    if name in _LIVE:
        return name
    call = Call.of(name)
    place, attribute = _place_and_attribute(call)
    if not (place and all(part.isidentifier() for part in attribute.split("."))):
        raise ValueError(f"{name!r} must name something in the file, as in {name}:make")
    if place.endswith(".py") or os.sep in place:
        place = str(Path(place).expanduser().resolve())
        if not os.path.isfile(place):
            raise FileNotFoundError(f"There is no file {place!r}.")
    return str(replace(call, head=f"{place}:{attribute}"))


def standard_among(what: str, name: str, known: Mapping[str, Any]) -> str:
    """The standard name of the user's code, or of one of ours with arguments that it takes."""
    if is_own(name):
        return standard(name)
    call = Call.of(name)
    name = str(replace(call, head=choice(what, call.head, known)))
    find(name, known)  # raises if the arguments are wrong
    return name


def _given(found: Any, call: Call) -> Any:
    """The object with the call's arguments bound to it, if the call has any."""
    if not (call.arguments or call.keywords):
        return found
    try:
        if not inspect.isbuiltin(found):  # which may have no signature
            inspect.signature(found).bind_partial(*call.arguments, **call.keywords)
    except TypeError as error:
        raise ValueError(f"{call} has the wrong arguments: {error}") from None
    return functools.partial(found, *call.arguments, **call.keywords)


def find(name: str, known: Mapping[str, Any]) -> Any:
    """The object with a standard name, which is the user's own or one of those `known`."""
    if is_own(name):
        return load(name)
    call = Call.of(name)
    return _given(known[call.head], call)


def function(name: str, known: Mapping[str, Any]) -> Callable[..., Any]:
    """A function of tensors, such as a transform or a loss, with the name's arguments.

    A class, or a function that needs nothing more, is called and makes it. Any other function is
    given the tensors, and so must get its other arguments by keyword.
    """
    found = find(name, known)
    base = found.func if isinstance(found, functools.partial) else found
    if not callable(base):
        raise ValueError(f"{name} must be a function or a class; got {base!r:.80}")
    is_factory = isinstance(base, type) or (inspect.isfunction(base) and _needs_nothing(found))
    if not is_factory:
        return found
    try:
        return found()
    except (TypeError, AttributeError) as error:
        raise ValueError(f"{name} has the wrong arguments: {error}") from error


def _needs_nothing(work: Callable[..., Any]) -> bool:
    """Whether a function has a default for every parameter."""
    parameters = inspect.signature(work).parameters.values()
    return all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """The statements within a node at any depth. Expressions, most of a tree, hold none."""
    for block in ("body", "handlers", "cases", "orelse", "finalbody"):
        for statement in getattr(node, block, ()):
            yield statement
            yield from _statements(statement)


def imports(source: bytes, package: str = "") -> Iterator[str]:
    """Every dotted name that a module may import, wherever in it the statement stands."""
    for node in _statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            written = "." * node.level + (node.module or "")
            module = importlib.util.resolve_name(written, package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _files(name: str, search: list[str]) -> Iterator[tuple[str, str | None]]:
    """The packages above a module and then the module, each with its file. Nothing is run."""
    parts = name.split(".")
    for depth, part in enumerate(parts):
        spec = importlib.machinery.PathFinder.find_spec(part, search)
        if spec is None and depth == 0 and part != "__main__":
            spec = importlib.util.find_spec(part)  # an editable installation
        if spec is None:
            return
        yield ".".join(parts[: depth + 1]), spec.origin
        if spec.origin is None:  # a folder with no __init__.py
            search = [os.path.join(folder, part) for folder in search]
        else:
            search = list(spec.submodule_search_locations or [])


def _is_installed(name: str, file: str) -> bool:
    """Whether a module is in Python's own folders, or an installer has unpacked it elsewhere.

    Clusters often have the second kind. The installer's ``RECORD`` then lists the package.
    """
    if file.startswith(_INSTALLED):
        return True
    depth = name.count(".")
    if file.endswith("__init__.py"):
        depth += 1
    import_root = Path(file).parents[depth]
    package_folder = name.partition(".")[0] + "/"
    for record in import_root.glob("*.dist-info/RECORD"):
        lines = record.read_text("utf-8").splitlines()
        if any(line.startswith(package_folder) for line in lines):
            return True
    return False


def _is_users(name: str, file: str | None) -> bool:
    """Whether a module is the user's own source. A folder with no ``__init__.py`` has no file."""
    if name == "cocolib":
        return False
    return not file or (file.endswith(".py") and not _is_installed(name, file))


def _folder(place: str) -> str:
    """The folder to import from: the one that holds the user's file, or else the current one."""
    return os.path.dirname(place) if os.path.isabs(place) else os.getcwd()


def _sources(place: str) -> dict[str, bytes]:
    """The source of each of the user's modules that a file or module reaches by its imports.

    The key is the module's name. A file's own source has the empty name.
    """
    importlib.invalidate_caches()
    search = [_folder(place), *sys.path]
    sources = {}
    waiting = {place}
    if os.path.isabs(place):
        sources[""] = Path(place).read_bytes()
        waiting = set(imports(sources[""]))
    while waiting:
        for name, file in _files(waiting.pop(), search):
            if not _is_users(name, file):
                break
            if name not in sources:
                sources[name] = Path(file).read_bytes() if file else b""
                is_package = file and file.endswith("__init__.py")
                package = name if is_package else name.rpartition(".")[0]
                waiting.update(imports(sources[name], package))
    return sources


def digest(name: str) -> str:
    """A digest of the user's source behind a standard name."""
    if name in _LIVE:
        return _LIVE[name].digest
    place, _ = _place_and_attribute(Call.of(name))
    sources = sorted(_sources(place).items())
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:16]


def _import_afresh(place: str) -> ModuleType:
    """Run the user's file or module, and those of theirs that it imports, from today's source."""
    sources = _sources(place)
    folder = _folder(place)
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    for name in sources:
        sys.modules.pop(name, None)
    if not os.path.isabs(place):
        return importlib.import_module(place)
    module = ModuleType("cocolib_own")
    module.__file__ = place
    sys.modules[module.__name__] = module
    exec(compile(sources[""], place, "exec"), vars(module))
    return module


def load(name: str) -> Any:
    """The object with this name, with any arguments bound to it. This runs the user's module."""
    if name in _LIVE:
        return _LIVE[name].thing
    call = Call.of(standard(name))
    place, attribute = _place_and_attribute(call)
    setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # bytecode is dated only to the second, and could hide an edit
    try:
        module = _import_afresh(place)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{place} cannot be imported: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = setting
    try:
        found = operator.attrgetter(attribute)(module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value)]
        raise unknown(f"name in {place}:", attribute, offered) from None
    return _given(found, call)


def trained(factory: str, weights: str | os.PathLike[str] | None) -> torch.nn.Module:
    """The user's network, with the weights in a file. Loading them runs no code.

    The file is from ``torch.save`` or safetensors, and holds a ``state_dict`` in any wrapping.
    Where it holds several, ``file:key`` says which.
    """
    with seeded(0, "own"):
        found = load(factory)
        model = copy.deepcopy(found) if isinstance(found, torch.nn.Module) else found()
    if not isinstance(model, torch.nn.Module):
        raise ValueError(f"{factory} must make an nn.Module; got a {type(model).__name__}")
    if weights is not None:
        load_weights(model, weights, factory)
    return model
