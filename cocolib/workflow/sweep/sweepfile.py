"""Read a sweep file, and check every point of its grid before any runs."""

import itertools
import json
import math
import os
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import yaml  # type: ignore[import-untyped]

from cocolib.core.calls import rejoined
from cocolib.core.checks import choice
from cocolib.data.datasets import NAMES
from cocolib.data.transforms import TRANSFORMS
from cocolib.models import ARCHITECTURES
from cocolib.models.lenet import LENETS
from cocolib.models.variants import VARIANTS
from cocolib.workflow.base import one_run
from cocolib.workflow.jupyter import notebooks
from cocolib.workflow.results.parameters import EXPERIMENTS, PRESETS, parameter_class, read, resolve
from cocolib.workflow.sweep import arguments, slurmsettings, yamlfile
from cocolib.workflow.sweep.sweepfolder import Point
from cocolib.workflow.sweep.yamlfile import Scalar, Value, YamlFile, line_of

MOST_POINTS = 100_000
_SECTIONS = "chapter", "preset", "fixed", "grid", "slurm"
_DEVICES = "auto", "cpu", "cuda"
_NETWORKS = ARCHITECTURES | VARIANTS | LENETS
_NEVER_PATHS = {*NAMES, *_NETWORKS, *TRANSFORMS, *PRESETS, *_DEVICES, "stl-10"}


@dataclass(frozen=True)
class Sweep:
    """The points of a grid, the names that vary over it, and the settings for Slurm."""

    points: list[Point]
    axes: list[str]
    slurm: dict[str, Any]

    @property
    def chapter(self) -> str:
        """The chapter that every point runs."""
        return self.points[0].chapter

    def describe(self, point: Point) -> str:
        """A point's name, and its place in the grid."""
        names = dict.fromkeys(axis.partition(".")[0] for axis in self.axes)
        values = [f"{name}={json.dumps(point.given.get(name))}" for name in names]
        return " ".join([point.name, *values])


@dataclass(frozen=True)
class _Setting:
    """One value of a parameter, and the line that gives it. None leaves it to the preset."""

    name: str
    value: Any
    line: int


def _file_in(text: str) -> str:
    """The file that a text would name: ``net.py`` for ``net.py:make``, and otherwise all of it."""
    before, found, _ = text.partition(".py:")
    return f"{before}.py" if found else text


def _may_be_path(text: str) -> bool:
    """Whether a text could name a file. A number never does, nor does a name of ours."""
    has_a_letter = re.search(r"[^\W\d]", text) is not None
    return has_a_letter and text.lower() not in _NEVER_PATHS


def _located(value: Scalar, folder: Path) -> str | None:
    """A value's text, with the path of the sweep file's `folder` if it names a file there."""
    file = _file_in(value.text)
    if _may_be_path(value.text) and os.path.exists(folder / file):
        return str(folder.resolve() / file) + value.text.removeprefix(file)
    return None if value.blank else value.text


def _lists_names(value: Scalar, folder: Path) -> bool:
    """Whether a value is several names with commas between, and not a file with one in its name."""
    if value.quoted or not _may_be_path(value.text):
        return False
    file = _file_in(value.text)
    if "," in file and (os.path.exists(folder / file) or os.path.exists(file)):
        return False
    return len(rejoined(value.text.split(","), ",")) > 1


def _read_value(name: str, value: Value, kinds: Mapping[str, Any], folder: Path) -> Any:
    """One value of a parameter, or of an argument of what a parameter names."""
    if isinstance(value, Scalar) and value.blank:
        return None
    if "." in name:
        if isinstance(value, list):
            raise ValueError("expected a value here, and no list or section")
        return arguments.read(value.source)
    if isinstance(value, Scalar) and _lists_names(value, folder):
        value = yamlfile.split(value)
    if isinstance(value, list):
        return read([_located(item, folder) for item in value], kinds[name], name)
    return read(_located(value, folder), kinds[name], name)


def _axis(
    file: YamlFile, name: str, node: yaml.Node, kinds: Mapping[str, Any], *, varied: bool
) -> list[_Setting]:
    """The values that a parameter takes: several if it is `varied`, and otherwise one."""
    with file.at(line_of(node)):
        if varied and name == "device":
            raise ValueError("device changes no result, so it belongs under `fixed`")
        values = yamlfile.alternatives(node) if varied else [yamlfile.value_of(node)]
    settings = []
    for value in values:
        line = value.line if isinstance(value, Scalar) else line_of(node)
        with file.at(line):
            settings.append(_Setting(name, _read_value(name, value, kinds, file.path.parent), line))
    return settings


def _axes(
    file: YamlFile, top: Mapping[str, yaml.Node], kinds: Mapping[str, Any]
) -> tuple[list[list[_Setting]], list[str]]:
    """The values of each parameter that the file sets, and the names of those under ``grid:``."""
    preset = {"preset": top["preset"]} if "preset" in top else {}
    fixed = file.section(top.get("fixed"), "parameter", kinds, arguments=True)
    grid = file.section(top.get("grid"), "parameter", kinds, arguments=True)

    axes: dict[str, list[_Setting]] = {}
    for section in (preset, fixed, grid):
        for name, node in section.items():
            with file.at(line_of(node)):
                if name in axes:
                    raise ValueError(f"{name} is given twice")
            axes[name] = _axis(file, name, node, kinds, varied=section is grid)

    size = math.prod(map(len, axes.values()))
    with file.at(line_of(top.get("grid"))):
        if size > MOST_POINTS:
            raise ValueError(f"the grid has {size:,} points, and the limit is {MOST_POINTS:,}")
    return list(axes.values()), list(grid)


def _chapter(file: YamlFile, node: yaml.Node | None) -> str:
    """The full name of the chapter that the file names, which must run an experiment."""
    chapters = notebooks.chapters()
    runnable = {name: path for name, path in chapters.items() if path.stem in EXPERIMENTS}
    with file.at(line_of(node)):
        if not isinstance(node, yaml.ScalarNode):
            raise ValueError("name one chapter, as in `chapter: cocomplexity/invariance`")
        return notebooks.chapter_name(node.value, runnable)


def _kinds(chapter: str, *, elsewhere: bool) -> dict[str, Any]:
    """The type of each parameter that a sweep may set."""
    notebook = notebooks.chapters()[chapter]
    kinds = typing.get_type_hints(parameter_class(notebook.stem), include_extras=True)
    kinds["preset"] = Annotated[str, lambda text, name: choice(name, text, PRESETS)]
    if elsewhere:
        kinds["device"] = Annotated[str, lambda text, name: choice(name, text, _DEVICES)]
    return {name: kinds[name] for name in notebooks.parameter_names(notebook) if name in kinds}


def _slurm(file: YamlFile, section: yaml.Node | None) -> dict[str, Any]:
    """The checked settings under ``slurm:``."""
    settings = {}
    for name, node in file.section(section, "Slurm setting", slurmsettings.KINDS).items():
        with file.at(line_of(node)):
            value = Scalar.of(node)
            if not value.blank:
                settings[name] = read(value.text, slurmsettings.KINDS[name], name)
    return settings


def _point(chapter: str, settings: list[_Setting], *, elsewhere: bool) -> Point:
    """The point with these settings. Making its units checks them together."""
    given = arguments.applied({setting.name: setting.value for setting in settings})
    overrides = {name: value for name, value in given.items() if name != "preset"}
    if elsewhere:
        overrides["device"] = "auto"
    experiment = chapter.rpartition("/")[2]
    parameters = resolve(experiment, given.get("preset", "quick"), overrides)
    parameters.checked_units()
    return Point(chapter, json.loads(json.dumps(given)), parameters)


def _line_at_fault(
    chapter: str, settings: list[_Setting], error: Exception, *, elsewhere: bool
) -> int:
    """The line of the setting that causes a point's error, found by leaving each out in turn.

    That is the last without which the point is valid, or else the last that changes the error.
    """
    changing = []
    for suspect in reversed(settings):
        try:
            _point(chapter, [each for each in settings if each is not suspect], elsewhere=elsewhere)
        except (ValueError, OSError) as other:
            if str(other) != str(error):
                changing.append(suspect.line)
        else:
            return suspect.line
    return changing[0] if changing else 1


def _points(
    file: YamlFile, chapter: str, axes: list[list[_Setting]], *, elsewhere: bool
) -> list[Point]:
    """Every combination of the axes' values. Two that come to the same are one point."""
    points = {}
    for combination in itertools.product(*axes):
        settings = [setting for setting in combination if setting.value is not None]
        try:
            point = _point(chapter, settings, elsewhere=elsewhere)
        except (ValueError, OSError) as error:
            with file.at(_line_at_fault(chapter, settings, error, elsewhere=elsewhere)):
                raise
        points[point.name] = point
    return list(points.values())


@one_run()
def load(path: Path, *, elsewhere: bool = False) -> Sweep:
    """Read a sweep file.

    Args:
        path: The file, in YAML.
        elsewhere: Whether the points will run on other machines, so that their device need not be
            on this one.

    Raises:
        ValueError: For any fault, with the file, the line and the cause.
    """
    file = YamlFile(path.expanduser())
    top = file.section(file.root, "section", _SECTIONS)
    chapter = _chapter(file, top.get("chapter"))
    kinds = _kinds(chapter, elsewhere=elsewhere)
    axes, varied = _axes(file, top, kinds)
    slurm = _slurm(file, top.get("slurm"))
    points = _points(file, chapter, axes, elsewhere=elsewhere)
    return Sweep(points, varied, slurm)
