"""The chapters as they are written."""

import ast
import builtins
import dataclasses
import re
import symtable

import nbformat
import papermill
import pytest

import cocolib
from cocolib.core.usercode import imports
from cocolib.workflow import spelling
from cocolib.workflow.jupyter import notebooks
from cocolib.workflow.jupyter.cells import tags
from cocolib.workflow.results.parameters import EXPERIMENTS, parameter_class
from cocolib.workflow.results.records import SOURCE
from cocolib.workflow.sweep import excerpt

CHAPTERS = notebooks.chapters()


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_is_listed_clean_and_explains_every_parameter(name):
    assert f"book/{name}\n" in (SOURCE / "_toc.yml").read_text()
    cells = [c for c in nbformat.read(CHAPTERS[name], 4).cells if c.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    listed = papermill.inspect_notebook(str(CHAPTERS[name]))
    assert list(listed) == re.findall(r"^(\w+) =", cells[0].source, re.MULTILINE)
    assert all(parameter["help"] for parameter in listed.values())
    if (stem := CHAPTERS[name].stem) in EXPERIMENTS:
        fields = {field.name for field in dataclasses.fields(parameter_class(stem))}
        assert listed.keys() - fields == {"preset", "cache", "record", "labels"}
        assert fields <= listed.keys() or stem == "speed"


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_imports_from_todays_paths_and_shows_only_documented_names(name):
    cells = [c for c in nbformat.read(CHAPTERS[name], 4).cells if c.cell_type == "code"]
    paths = [path for cell in cells for path in imports(cell.source.encode())]
    ours = {path.rpartition(".")[2] for path in paths if path.startswith("cocolib.")}
    ours -= {"chapter", "parameters"}  # modules that chapters import from, and never bind
    hidden = {"hide-input", "remove-input", "remove-cell", "check"}
    seen = [ast.parse(c.source) for c in cells if not hidden & set(c.metadata.get("tags", []))]
    nodes = [node for tree in seen for node in ast.walk(tree)]
    used = {node.id for node in nodes if isinstance(node, ast.Name) and node.id in ours}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            used |= (
                {node.attr}
                if getattr(node.value, "id", "") in ours - set(cocolib.__all__)
                else set()
            )
    documented = re.findall(r"\w+", (SOURCE / "book/manual/api.md").read_text("utf-8"))
    assert used <= {*documented, *cocolib.__all__}


def bound_in(source):
    """The global names that a cell sets."""
    symbols = symtable.symtable(source, "cell", "exec").get_symbols()
    return {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}


def loop_names(tree):
    """Those of comprehensions, which `symtable` counts as the cell's own."""
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.comprehension))
    return {n.id for loop in loops for n in ast.walk(loop.target) if isinstance(n, ast.Name)}


def needed_by(table):
    """The global names that a cell reads."""
    names = {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
    return names.union(*map(needed_by, table.get_children()))


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_readers_cells_stand_alone_and_leave_the_parameters_and_the_kernel_as_they_are(name):
    first, *cells = [c for c in nbformat.read(CHAPTERS[name], 4).cells if c.cell_type == "code"]
    parameters, readers, unseen = bound_in(first.source), set(dir(builtins)), set()
    for cell in cells:
        made, tree = bound_in(cell.source), ast.parse(cell.source)
        needed = needed_by(symtable.symtable(cell.source, "cell", "exec")) - made
        made -= loop_names(tree)
        assert not made & parameters, cell.source
        if "check" not in tags(cell):
            assert not any(isinstance(node, ast.Assert) for node in ast.walk(tree)), cell.source
        if tags(cell) & {"check", "solution"}:
            unseen |= made
        else:
            assert not needed & unseen - readers, cell.source
            readers |= made
        changes = re.findall(
            r"set_grad_enabled|torch.manual_seed|random.seed|rcParams", cell.source
        )
        assert not changes or "fork_rng" in cell.source


@pytest.mark.parametrize("name", [name for name in CHAPTERS if CHAPTERS[name].stem in EXPERIMENTS])
def test_a_sweeps_point_needs_nothing_from_the_cells_that_it_leaves_out(name):
    _, *cells = excerpt.cells(nbformat.read(CHAPTERS[name], 4).cells)
    known = set(dir(builtins))
    for cell in cells:
        known |= bound_in(cell.source)
        assert needed_by(symtable.symtable(cell.source, "cell", "exec")) <= known, cell.source


@pytest.mark.parametrize("name", CHAPTERS)
def test_each_exercise_has_a_solution_that_starts_with_its_reasoning(name):
    cells = nbformat.read(CHAPTERS[name], 4).cells
    for cell, after in zip(cells, [*cells[1:], None], strict=True):
        if "{admonition} Exercise" in cell.source:
            assert "solution" in tags(after) and after.cell_type == "markdown", cell.source


@pytest.mark.parametrize("name", CHAPTERS)
def test_no_cell_is_taken_for_a_misspelt_parameter_when_the_first_ones_are_run_again(name):
    cells = [c for c in nbformat.read(CHAPTERS[name], 4).cells if c.cell_type == "code"]
    history = [cell.source for cell in cells if not tags(cell) & {"check", "solution"}]
    parameters = sorted(bound_in(history[0]))
    spelling.check(dict.fromkeys(parameters) | {"In": history}, [*parameters, "seed", "device"])
