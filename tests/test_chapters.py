"""The chapters as they are written."""

import ast
import builtins
import dataclasses
import functools
import re
import symtable

import nbformat
import papermill
import pytest

import cocolib
from cocolib.core.usercode import imports
from cocolib.workflow import pages, spelling
from cocolib.workflow.jupyter import notebooks
from cocolib.workflow.jupyter.cells import tags
from cocolib.workflow.results.parameters import EXPERIMENTS, parameter_class
from cocolib.workflow.results.records import SOURCE
from cocolib.workflow.sweep import excerpt

CHAPTERS = notebooks.chapters()
WITH_EXPERIMENTS = [name for name, path in CHAPTERS.items() if path.stem in EXPERIMENTS]
HIDDEN = {"hide-input", "remove-input", "remove-cell", "check"}
NOT_RUN_BY_READERS = {"check", "solution"}
IN_EVERY_EXPERIMENT = {"preset", "cache", "record", "labels"}

each_chapter = pytest.mark.parametrize("name", CHAPTERS)


@functools.cache
def cells_of(name):
    return nbformat.read(CHAPTERS[name], 4).cells


def code_cells(name):
    return [cell for cell in cells_of(name) if cell.cell_type == "code"]


def nodes_in(cells):
    return [node for cell in cells for node in ast.walk(ast.parse(cell.source))]


@functools.cache
def parameters_of(name):
    return papermill.inspect_notebook(str(CHAPTERS[name]))


def fields_of(name):
    return {field.name for field in dataclasses.fields(parameter_class(CHAPTERS[name].stem))}


def symbols_of(cell):
    return symtable.symtable(cell.source, "cell", "exec")


def bound_in(cell):
    """The global names that a cell sets."""
    symbols = symbols_of(cell).get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def kept_from(cell):
    """The names that a cell leaves behind. `symtable` also counts those of its comprehensions."""
    targets = [node.target for node in nodes_in([cell]) if isinstance(node, ast.comprehension)]
    nodes = [node for target in targets for node in ast.walk(target)]
    return bound_in(cell) - {node.id for node in nodes if isinstance(node, ast.Name)}


def read_in(table):
    """The global names that are read in a table of symbols, or in a scope within it."""
    used = [symbol for symbol in table.get_symbols() if symbol.is_referenced()]
    names = {symbol.get_name() for symbol in used if symbol.is_global()}
    return names.union(*map(read_in, table.get_children()))


def needed_by(cell):
    """The names that a cell reads and does not set."""
    return read_in(symbols_of(cell)) - bound_in(cell) - set(dir(builtins))


def test_every_notebook_is_in_the_contents():
    assert CHAPTERS.keys() <= pages.contents().keys()


@each_chapter
def test_a_chapter_is_stored_without_outputs(name):
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(name))


@each_chapter
def test_papermill_lists_every_parameter(name):
    assigned = re.findall(r"^(\w+) =", code_cells(name)[0].source, re.MULTILINE)
    assert list(parameters_of(name)) == assigned


@each_chapter
def test_every_parameter_is_explained(name):
    assert [key for key, parameter in parameters_of(name).items() if not parameter["help"]] == []


@pytest.mark.parametrize("name", WITH_EXPERIMENTS)
def test_a_chapter_adds_only_the_usual_parameters_to_its_experiments(name):
    assert parameters_of(name).keys() - fields_of(name) == IN_EVERY_EXPERIMENT


@pytest.mark.parametrize("name", [name for name in WITH_EXPERIMENTS if name != "manual/speed"])
def test_a_chapter_lists_all_its_experiments_parameters(name):
    assert fields_of(name) <= parameters_of(name).keys()


def visible_nodes(name):
    return nodes_in(cell for cell in code_cells(name) if not tags(cell) & HIDDEN)


@each_chapter
def test_visible_code_uses_no_private_attribute(name):
    attributes = [node.attr for node in visible_nodes(name) if isinstance(node, ast.Attribute)]
    assert [attribute for attribute in attributes if attribute.startswith("_")] == []


@each_chapter
def test_visible_code_uses_only_documented_names(name):
    paths = [path for cell in code_cells(name) for path in imports(cell.source.encode())]
    imported = {path.rpartition(".")[2] for path in paths if path.startswith("cocolib.")}
    imported -= {"chapter", "parameters"}  # modules that chapters import from, and never bind
    modules = imported - set(cocolib.__all__)
    used = set()
    for node in visible_nodes(name):
        if isinstance(node, ast.Name) and node.id in imported:
            used.add(node.id)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in modules:
            used.add(node.attr)
    documented = re.findall(r"\w+", (SOURCE / "book/manual/api.md").read_text("utf-8"))
    assert used - {*documented, *cocolib.__all__} == set()


@each_chapter
def test_no_cell_rebinds_a_parameter(name):
    first, *cells = code_cells(name)
    for cell in cells:
        assert not kept_from(cell) & bound_in(first), cell.source


@each_chapter
def test_only_a_check_asserts(name):
    others = [cell for cell in code_cells(name) if "check" not in tags(cell)]
    assert [ast.unparse(node) for node in nodes_in(others) if isinstance(node, ast.Assert)] == []


@each_chapter
def test_a_readers_cells_need_nothing_from_a_check_or_a_solution(name):
    readers_names = set()
    other_names = set()
    for cell in code_cells(name):
        if tags(cell) & NOT_RUN_BY_READERS:
            other_names |= kept_from(cell)
        else:
            assert not needed_by(cell) & (other_names - readers_names), cell.source
            readers_names |= kept_from(cell)


@each_chapter
def test_no_cell_changes_the_kernels_state(name):
    changes = re.compile(r"set_grad_enabled|torch.manual_seed|random.seed|rcParams")
    sources = [cell.source for cell in code_cells(name) if "fork_rng" not in cell.source]
    assert list(filter(changes.search, sources)) == []


@pytest.mark.parametrize("name", WITH_EXPERIMENTS)
def test_a_sweeps_point_needs_nothing_from_the_cells_that_it_leaves_out(name):
    _, *cells = excerpt.cells(nbformat.read(CHAPTERS[name], 4).cells)
    known = set()
    for cell in cells:
        assert needed_by(cell) <= known, cell.source
        known |= bound_in(cell)


@each_chapter
def test_each_exercise_has_a_solution_that_starts_with_its_reasoning(name):
    cells = cells_of(name)
    for index, cell in enumerate(cells):
        if "{admonition} Exercise" in cell.source:
            assert "solution" in tags(cells[index + 1]), cell.source
            assert cells[index + 1].cell_type == "markdown", cell.source


@each_chapter
def test_no_cell_is_taken_for_a_misspelt_parameter_when_the_first_ones_are_run_again(name):
    cells = [cell for cell in code_cells(name) if not tags(cell) & NOT_RUN_BY_READERS]
    parameters = sorted(bound_in(cells[0]))
    namespace = dict.fromkeys(parameters) | {"In": [cell.source for cell in cells]}
    spelling.check(namespace, [*parameters, "seed", "device"])
