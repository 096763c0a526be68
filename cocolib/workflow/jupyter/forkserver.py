"""A process that imports the libraries once, and forks a kernel for each notebook.

The imports cost several times as much as a small chapter. `kernels` runs this file as a script,
with a socket as its standard input, and passes it one more socket, a line, for each kernel:

1. The client writes the kernel's ``arguments``, ``environment`` and ``folder``, as JSON.
2. The kernel answers with its process id.
3. The server closes the line when the kernel has ended.

When the first socket closes, as it does if the client is killed, the server kills its kernels.

The server only imports. It runs no code of the user's, and no arithmetic, since PyTorch's threads
do not survive a fork.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
from pathlib import Path

_POLL_SECONDS = 0.05
_LIBRARIES = (
    "ipykernel.kernelapp",
    "ipykernel.debugger",
    "matplotlib.backends.backend_pdf",
    "matplotlib.backends.backend_svg",
    "pandas.io.formats.style",
    "scipy.stats",
    "torch._dynamo",  # which the first optimiser imports
    "cocolib.workflow.chapter",
    "cocolib.workflow.report.show",
)


def _import_libraries() -> None:
    gc.disable()  # imports leave little garbage, and looking for it is a third of their time
    sys.path[0] = str(Path(__file__).parents[3])  # for the client's cocolib, installed or not
    cocolib = importlib.import_module("cocolib")
    del sys.path[0]

    # These are read on import, which is before a kernel could set them.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    os.environ["JPY_PARENT_PID"] = str(os.getpid())
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # no advice about a debugger in the log
    for name in _LIBRARIES:
        importlib.import_module(name)
    for name in cocolib.__all__:
        getattr(cocolib, name)
    gc.freeze()  # so that no kernel's collector visits, and thereby copies, the shared memory
    gc.enable()


def _kill(kernel: int) -> None:
    """Kill a kernel and the processes that it started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(kernel, signal.SIGKILL)


def _serve(control: socket.socket) -> socket.socket:
    """Fork a process for each line that arrives. Only such a child returns, with its line."""
    lines: dict[int, socket.socket] = {}
    while True:
        for kernel in list(lines):
            has_ended, _ = os.waitpid(kernel, os.WNOHANG)
            if has_ended:
                _kill(kernel)
                lines.pop(kernel).close()
        has_news, _, _ = select.select([control], [], [], _POLL_SECONDS if lines else None)
        if not has_news:
            continue
        _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not descriptors:
            break
        line = socket.socket(fileno=descriptors[0])
        kernel = os.fork()
        if kernel == 0:
            for neighbour in lines.values():
                neighbour.close()
            return line
        lines[kernel] = line
    for kernel in lines:
        _kill(kernel)
    os._exit(0)


def _become_kernel(line: socket.socket) -> None:
    """Give this child what a newly started kernel would have, and run that kernel."""
    import numpy as np
    import torch
    from ipykernel.kernelapp import IPKernelApp

    os.setsid()  # its own group, to be killed as one
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    try:
        with line, line.makefile("r") as reader:
            request = json.loads(reader.readline())
            line.sendall(f"{os.getpid()}\n".encode())
    except (OSError, ValueError):  # the client has gone, or no longer wants a kernel
        os._exit(0)

    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv = request["arguments"]
    np.random.seed()  # or else all kernels would make the same unseeded draws
    torch.default_generator.seed()
    IPKernelApp.launch_instance()


if __name__ == "__main__":
    _import_libraries()
    with socket.socket(fileno=os.dup(sys.stdin.fileno())) as control:
        line = _serve(control)
    _become_kernel(line)
