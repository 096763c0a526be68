"""Find chapters, and execute one through papermill on this interpreter."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from cocolib.core.checks import choice
from cocolib.core.progress import say
from cocolib.workflow.jupyter import kernels
from cocolib.workflow.jupyter.cells import Cell
from cocolib.workflow.ownership import Folder
from cocolib.workflow.results.records import SOURCE

_STARTS = 4  # tries at starting a kernel, which can fail on a busy machine


class ChapterError(ValueError):
    """A chapter that raised an error, hung, or lost its kernel."""


def chapters(book: Path = SOURCE / "book") -> dict[str, Path]:
    """The book's notebooks, under names such as ``cocomplexity/invariance``."""
    found = {}
    for path in book.rglob("*.ipynb"):
        name = path.relative_to(book).with_suffix("")
        if not any(part.startswith(".") for part in name.parts):
            found[name.as_posix()] = path
    return dict(sorted(found.items()))


def chapter_name(text: str, known: Mapping[str, Path]) -> str:
    """The chapter meant by its name, its path, or the last part of its name."""
    path = text.replace("\\", "/").removesuffix(".ipynb")
    name = path.rpartition("book/")[2]
    candidates = [full for full in known if full.endswith(f"/{name.lower()}")]
    if len(candidates) == 1:
        return candidates[0]
    return choice("chapter", name, known)


def parameter_names(notebook: Path) -> list[str]:
    """The names that a notebook's cell of parameters sets."""
    return list(papermill.inspect_notebook(str(notebook)))


def ran_to_its_end(executed: Path) -> bool:
    """Whether papermill finished every cell of a notebook that it wrote."""
    cells = nbformat.read(executed, 4).cells
    return all(cell.metadata.get("papermill", {}).get("status") == "completed" for cell in cells)


@dataclass
class _Progress:
    """A file for papermill that passes a kernel's standard error on, line by line."""

    log: Callable[[str], None]

    def write(self, text: str) -> None:
        for line in text.splitlines():
            self.log(line)

    def flush(self) -> None:
        pass


def execute(
    notebook: Path,
    output: Path,
    parameters: Mapping[str, Any],
    *,
    timeout: int | None = None,
    log: Callable[[str], None] = lambda line: say(f"    {line}"),
    environment: Mapping[str, str] | None = None,
    select: Callable[[Sequence[Cell]], list[Cell]] = list,
) -> None:
    """Run a notebook, and write it with its outputs to `output`, even if it fails.

    Args:
        notebook: The notebook to run.
        output: A file that may be written over. In a user's folder, use `execute_into`.
        parameters: Values for its cell of parameters.
        timeout: The most seconds for one cell.
        log: Takes each line that the kernel writes to standard error.
        environment: Variables to add to the kernel's environment.
        select: Takes the notebook's cells, and gives those to run.
    """
    content = nbformat.read(notebook, 4)
    content.cells = select(content.cells)
    output.parent.mkdir(parents=True, exist_ok=True)
    for start in range(1, _STARTS + 1):
        try:
            with tempfile.TemporaryDirectory() as sockets:
                papermill.execute_notebook(
                    content,
                    str(output).replace("{", "{{").replace("}", "}}"),  # papermill formats the path
                    dict(parameters),
                    kernel_name="python3",
                    kernel_manager_class=kernels.manager_class(sockets, environment or {}),
                    shutdown_kernel="immediate",
                    progress_bar=False,
                    coalesce_streams=True,
                    request_save_on_cell_execute=False,
                    stderr_file=_Progress(log),
                    execution_timeout=timeout,
                )
            return
        except papermill.PapermillExecutionError as error:
            fault = f"{error.ename}: {error.evalue}"
        except CellTimeoutError:
            fault = f"a cell ran for more than {timeout} s"
        except DeadKernelError:
            fault = "its kernel died, perhaps for lack of memory"
        except RuntimeError as error:
            fault = f"its kernel did not start: {error}"
            if start < _STARTS:
                continue
        raise ChapterError(f"Chapter {notebook.parent.name}/{notebook.stem} failed: {fault}")


def execute_into(
    folder: Folder,
    notebook: Path,
    parameters: Mapping[str, Any],
    *,
    name: str,
    name_on_failure: str,
    **options: Any,
) -> None:
    """Run a notebook, and keep it in `folder` as `name`. The `options` are those of `execute`."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "executed.ipynb")
        try:
            execute(notebook, output, parameters, **options)
        except ChapterError as error:
            if not output.exists() or folder.offer({name_on_failure: output.read_bytes()}):
                raise
            kept = folder.path / name_on_failure
            raise ChapterError(f"{error}\nIts notebook so far is {kept}") from None
        folder.write({name: output.read_bytes()})
