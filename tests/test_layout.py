"""The direction of imports, and what each part of the package needs installed."""

import ast
import shutil
import subprocess
import sys
from importlib import metadata
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import cocolib
from cocolib.core.usercode import imports

PACKAGE = Path(cocolib.__file__).parent
LEVELS = [
    ["core"],
    ["data", "models"],
    ["generalization", "ensemble"],
    ["training", "cocomplexity"],
    ["workflow"],
    ["experiments"],
]
BELOW = {name: [name, *chain(*LEVELS[:i])] for i, level in enumerate(LEVELS) for name in level}
BELOW["training"].remove("ensemble")


# All that a GPU host has, by the names that pip knows. Their own requirements are there too.
ON_A_GPU_HOST = "torch numpy scipy pandas tqdm filelock pyyaml pillow safetensors llvmlite"


def sources(folder):
    """The text of each module in a folder."""
    paths = list((PACKAGE / folder).rglob("*.py"))
    assert paths
    return [path.read_bytes() for path in paths]


@pytest.mark.parametrize("folder", BELOW)
def test_imports_run_down(folder):
    names = {name for source in sources(folder) for name in imports(source)}
    reached = {name.split(".")[1] for name in names if name.startswith("cocolib.")}
    assert reached <= set(BELOW[folder])


@pytest.mark.parametrize("folder", BELOW)
def test_no_import_is_relative(folder):
    nodes = [node for source in sources(folder) for node in ast.walk(ast.parse(source))]
    assert not any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)


def test_every_module_is_in_one_of_those_folders():
    found = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert found == {*BELOW, "__init__.py", "__main__.py"}


def python(script, *arguments, **options):
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True, **options)


def test_an_edit_changes_the_keys_of_only_the_units_that_use_it(tmp_path):
    script = """
from pathlib import Path
from cocolib.workflow.results import parameters, store

def print_keys():
    store.source_digest.cache_clear()
    units = [parameters.resolve(name, "smoke", {}).units()[0] for name in ("noise", "invariance")]
    print(*(store.identity(unit)["code"] for unit in units))

print_keys()
for folder in ("ensemble", "training"):
    for path in Path("cocolib", folder).rglob("*.py"):
        path.write_bytes(path.read_bytes() + b"# an edit")
    print_keys()
"""
    shutil.copytree(PACKAGE, tmp_path / "cocolib")
    keys = [line.split() for line in python(script, cwd=tmp_path).splitlines()]
    training, invariance = zip(*keys, strict=True)
    assert training[0] == training[1] != training[2]
    assert invariance[0] != invariance[1] == invariance[2]


def with_requirements(distributions):
    """These distributions and all that they require, by their canonical names."""
    found = set()
    waiting = list(distributions)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name in found:
            continue
        found.add(name)
        for needed in map(Requirement, metadata.requires(name) or []):
            if needed.marker is None or needed.marker.evaluate({"extra": ""}):
                waiting.append(needed.name)
    return found


def test_experiments_run_on_a_host_with_only_the_numerical_libraries(tmp_path):
    present = with_requirements(ON_A_GPU_HOST.split()) | {"cocolib"}
    present.add("packaging")  # safetensors.torch imports it, without saying so
    absent = [
        module
        for module, owners in metadata.packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, owners))
    ]
    assert {"matplotlib", "papermill", "platformdirs"} <= set(absent)
    script = f"""
import importlib, runpy, sys
from importlib.machinery import PathFinder
class BareHost(PathFinder):
    @classmethod
    def find_spec(cls, name, *where):
        return None if name in {absent} else super().find_spec(name, *where)
sys.meta_path[sys.meta_path.index(PathFinder)] = BareHost
for name in {experiment_modules()}:
    importlib.import_module(name)
runpy.run_module("cocolib.experiments", run_name="__main__")
"""
    command = "invariance --preset smoke -p architectures mlp --out"
    python(script, *command.split(), tmp_path)
    assert len(list(tmp_path.glob("cell-*.json"))) == 4


def experiment_modules():
    paths = (PACKAGE / "experiments").glob("*/[!_]*.py")
    return [f"cocolib.experiments.{path.parent.name}.{path.stem}" for path in paths]


def test_imports_need_no_jupyter_and_set_no_style():
    script = """
import sys, matplotlib, torch
sys.modules.update(dict.fromkeys(["papermill", "IPython", "nbformat", "jupyter_client"]))
before = repr(dict.items(matplotlib.rcParams))
import cocolib, cocolib.workflow.report.figures
print(len(cocolib.load_sweep(sys.argv[1])), repr(dict.items(matplotlib.rcParams)) == before)
"""
    assert python(script, Path(__file__).parent / "release/ad384f7/sweep").split() == ["2", "True"]
