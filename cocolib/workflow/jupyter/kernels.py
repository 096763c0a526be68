"""Start and stop kernels on this interpreter: by a fork, wherever that is safe."""

import asyncio
import atexit
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import connection
from typing import Any

import torch
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner

from cocolib.workflow.jupyter import forkserver

_LONGEST_SOCKET_FOLDER = 90  # a Unix socket's whole path has about 100 characters at most
_RUNNING = weakref.WeakSet[AsyncKernelManager]()


def can_fork() -> bool:
    """Whether kernels may be forked. Neither CUDA nor the libraries of macOS survive a fork."""
    return sys.platform == "linux" and torch.cuda.device_count() == 0


class _Server:
    """A running `forkserver`, whose libraries have loaded with these variables set."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, forkserver.__file__],
                stdin=theirs.fileno(),
                env={**os.environ, **environment},
                start_new_session=True,  # out of Ctrl-C's reach, as a plain kernel is
            )
        atexit.register(self._stop)

    def new_line(self) -> socket.socket:
        """A connection to a kernel, which the server will fork once its imports are done."""
        line, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"k"], [theirs.fileno()])
        return line

    def _stop(self) -> None:
        self._control.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # it is still importing
            self.process.wait(1)
        self.process.kill()


_servers: dict[frozenset[tuple[str, str]], _Server] = {}
_servers_lock = threading.Lock()


def _server(environment: Mapping[str, str]) -> _Server:
    """The server for these variables.

    The numerical libraries read theirs, such as the number of threads, as they load. So each
    setting needs its own server. cocolib reads its own variables only when it uses them.
    """
    on_load = {name: text for name, text in environment.items() if not name.startswith("COCOLIB_")}
    key = frozenset(on_load.items())
    with _servers_lock:
        if key not in _servers or _servers[key].process.poll() is not None:
            _servers[key] = _Server(on_load)
        return _servers[key]


def prepare(environment: Mapping[str, str]) -> None:
    """Start the imports for kernels with these variables now, if they will be forked later."""
    if can_fork():
        _server(environment)


class _ForkedKernel:
    """A server's child, with the part of `subprocess.Popen` that a provisioner uses."""

    stdin = stdout = stderr = None

    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self.pid: int | None = None
        weakref.finalize(self, line.close)

    async def start(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        """Ask for the kernel, and wait until it has been forked."""
        request = {"arguments": arguments, "environment": environment, "folder": os.getcwd()}
        answer = b""
        with contextlib.suppress(ConnectionError):
            self._line.sendall(f"{json.dumps(request)}\n".encode())
            answer = await asyncio.to_thread(self._line.recv, 64)
        if not answer:
            raise RuntimeError("the process that imports its libraries gave no answer")
        self.pid = int(answer)

    def poll(self) -> int | None:
        """None while the kernel runs. The server closes its line when it has ended."""
        return 1 if connection.wait([self._line], timeout=0) else None

    def wait(self) -> int:
        connection.wait([self._line])
        return 1

    def send_signal(self, number: int) -> None:
        if self.pid is None:
            self._line.shutdown(socket.SHUT_RDWR)  # which ends the wait in `start`
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class _ForkingProvisioner(LocalProvisioner):
    """Gets its kernel from the server that has the variables in `environment`."""

    environment: Mapping[str, str]

    async def launch_kernel(self, cmd: list[str], **options: Any) -> KernelConnectionInfo:
        kernel = _ForkedKernel(_server(self.environment).new_line())
        self.process = kernel  # type: ignore[assignment]
        await kernel.start(cmd[cmd.index("-m") + 1 :], options["env"])
        return self.connection_info


def manager_class(sockets: str, environment: Mapping[str, str]) -> type[AsyncKernelManager]:
    """A manager of kernels on this interpreter.

    Args:
        sockets: A folder for the files through which the kernels talk.
        environment: Variables to add to the kernels' environment.
    """

    class Manager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            # With no folders to search, "python3" is the running interpreter.
            self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
            if os.name == "posix" and len(sockets) < _LONGEST_SOCKET_FOLDER:
                self.transport = "ipc"  # files cannot collide as ports do
                self.ip = os.path.join(sockets, "k")
            if can_fork():
                self.provisioner = _ForkingProvisioner(kernel_spec=self.kernel_spec, parent=self)
                self.provisioner.environment = environment
            _RUNNING.add(self)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            options["env"] = {**os.environ, **environment}
            await super().start_kernel(**options)

    return Manager


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """Kill the kernels that other threads run, and any that start within the block."""
    over = threading.Event()

    def kill() -> None:
        while not over.wait(0.1):
            for manager in list(_RUNNING):
                process = getattr(manager.provisioner, "process", None)
                if process:
                    process.kill()

    killer = threading.Thread(target=kill)
    killer.start()
    try:
        yield
    finally:
        over.set()
        killer.join()
