"""Run All in the copied notebooks, and every live slider, by the messages that JupyterLab sends.

Papermill allows no input, so a build never makes a live slider. This kernel does. It is shared by
the notebooks and reset between them, so that the libraries and the records are loaded once.
"""

import subprocess
import sys

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from cocolib.workflow import catalogue
from cocolib.workflow.jupyter import lab
from cocolib.workflow.jupyter.cells import tags

NOTEBOOKS = {
    name: [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source]
    for name, notebook in lab.notebooks().items()
}

# A reader gets other outputs than the site where there is a slider, or a run of their own to put
# first. The other notebooks have only cells that the site's build runs, in the same way.
UNLIKE_THE_SITE = [
    name
    for name, cells in NOTEBOOKS.items()
    if name in catalogue.experiments().values() or any("explorer(" in c.source for c in cells)
]

# Writing figures as files takes most of a chapter's time, and the build's tests do that.
# Here they are written only after a slider has moved.
SKIP_FILES = """
from cocolib.workflow.report import rendering

def file(picture, kind, write=rendering.file, kernel=get_ipython().kernel):
    moved = kernel.get_parent()["header"]["msg_type"] == "comm_msg"
    return write(picture, kind) if moved and kind == "svg" else b""

rendering.file = file
"""


class Session:
    """The browser's end of a conversation with a kernel."""

    def __init__(self, client):
        self.client = client

    def run(self, source):
        """Run a cell, and return the messages that it caused."""
        request = self.client.execute(source, allow_stdin=True, stop_on_error=False)
        messages = self._answers(request)
        self.client.get_shell_msg(timeout=60)
        return messages

    def move(self, slider, state):
        """Change a slider's state, and return the messages that this caused."""
        content = {"comm_id": slider["comm_id"], "data": {"method": "update", "state": state}}
        request = self.client.session.msg("comm_msg", content)
        self.client.shell_channel.send(request)
        return self._answers(request["header"]["msg_id"])

    def _answers(self, request):
        messages = []
        while True:
            message = self.client.get_iopub_msg(timeout=900)
            is_ours = message["parent_header"].get("msg_id") == request
            if is_ours and message["content"].get("execution_state") == "idle":
                return messages
            messages.append(message)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    this_python = KernelSpecManager(kernel_dirs=[])
    manager = KernelManager(kernel_name="python3", kernel_spec_manager=this_python)
    manager.start_kernel(cwd=tmp_path_factory.mktemp("kernel"))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        session = Session(client)
        assert not errors(session.run(SKIP_FILES))
        yield session
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def of_type(messages, kind):
    return [message["content"] for message in messages if message["msg_type"] == kind]


def errors(messages):
    """The tracebacks that were shown, in a cell's output or inside a widget."""
    return ["\n".join(error["traceback"]) for error in of_type(messages, "error")]


def figures(messages):
    """The titles of the figures that were shown."""
    facts = [shown["metadata"].get("cocolib", {}) for shown in of_type(messages, "display_data")]
    return [each["title"] for each in facts if each.get("kind") == "figure"]


def sliders(messages):
    opened = of_type(messages, "comm_open")
    return [each for each in opened if each["data"]["state"]["_model_name"].endswith("SliderModel")]


def ends(slider):
    """The states at the slider's two ends, leaving out one at which it starts."""
    state = slider["data"]["state"]
    if "index" in state:
        key, values = "index", [0, len(state["_options_labels"]) - 1]
    else:
        key, values = "value", [state["min"], state["max"]]
    return [{key: value} for value in values if value != state[key]]


def run_all(kernel, name, *edits, cells=None):
    """Run a notebook's first `cells` at the smoke preset, with these lines after its parameters."""
    kernel.run("%reset -f")
    messages = []
    for cell in NOTEBOOKS[name][:cells]:
        added = ['preset = "smoke"', *edits] if "parameters" in tags(cell) else []
        messages += kernel.run("\n".join([cell.source, *added]))
        assert not errors(messages), errors(messages)[0]
    return messages


def test_no_copy_needs_a_name_from_a_check_or_a_solution(tmp_path):
    """The site's build runs those cells too, but Run All does not."""
    lab.copy(tmp_path)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    done = subprocess.run([*command, "--no-cache"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", UNLIKE_THE_SITE)
def test_run_all_finishes_and_each_slider_redraws_at_both_ends(kernel, name):
    made = sliders(run_all(kernel, name))
    assert bool(made) == any("show.explorer(" in cell.source for cell in NOTEBOOKS[name])
    for slider in made:
        for state in ends(slider):
            messages = kernel.move(slider, state)
            assert not errors(messages), errors(messages)[0]
            assert len(figures(messages)) == 1


def test_an_error_inside_a_widget_is_reported(kernel):
    source = "from cocolib.workflow.report import sliders\n"
    source += "sliders.live(lambda x=1: 1 / x, {'x': (0, 1, 1)}, {'x': 1}, print)"
    (slider,) = sliders(kernel.run(source))
    (error,) = errors(kernel.move(slider, {"value": 0}))
    assert "ZeroDivisionError" in error


@pytest.mark.parametrize("name", ["cocomplexity/invariance", "cocomplexity/theorem6"])
def test_changing_only_the_preset_draws_the_readers_run_first(kernel, name):
    assert figures(run_all(kernel, name, cells=2))[0].startswith("This run")


@pytest.mark.parametrize("name", ["normbounds/bound", "cocomplexity/theorem6"])
def test_none_asks_for_the_default_of_a_notebooks_own_parameter(kernel, name):
    lines = NOTEBOOKS[name][0].source.splitlines()
    names = [line.split()[0] for line in lines if not line.startswith("preset")]
    assert figures(run_all(kernel, name, *(f"{name} = None" for name in names), cells=2))


def test_a_network_and_its_data_may_be_objects_in_the_chapter_on_the_bound(kernel):
    edits = [
        "import torch",
        "layer = torch.nn.Linear(4, 2, bias=False)",
        "layer.weight.data = torch.tensor([[3.0, 0, 0, 0], [0, 4.0, 0, 0]])",
        "network = torch.nn.Sequential(torch.nn.Flatten(), layer)",
        "dataset = torch.eye(4).reshape(4, 1, 2, 2), torch.tensor([0, 1, 0, 1])",
    ]
    for model in ("network", "lambda: network"):
        run_all(kernel, "normbounds/bound", *edits, f"model = {model}", cells=2)
        (printed,) = of_type(kernel.run("print(round(yours.rho, 4), end='')"), "stream")
        assert printed["text"] == "5.0"
