import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from cocolib.workflow.ownership import MANIFEST
from cocolib.workflow.results.canaries import Canaries

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={root}/munge
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
KillWait=2
MaxArraySize=2
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/controller.pid
SlurmdPidFile={root}/node.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 Features=fast
PartitionName=main Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(scope="session")
def canaries():
    """The canaries of the unchanged code, each tiny unit of which is computed once."""
    return Canaries()


@pytest.fixture(scope="session")
def files_in():
    """The content of every file in a folder, hidden ones too, by its path there."""

    def read(folder):
        paths = [path for path in folder.rglob("*") if path.is_file()]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}

    return read


@pytest.fixture(scope="session")
def plant():
    """Put a stranger's file at each of these names in a folder, and return them."""

    def write(folder, names):
        files = {name: f"my own {name}".encode() for name in names}
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return files

    return write


@pytest.fixture(scope="session")
def without_manifests():
    """Copy a folder as cocolib 0.2 would have left it, with no proof of whose its files are."""

    def copy(folder, to):
        return shutil.copytree(folder, to, ignore=shutil.ignore_patterns(MANIFEST))

    return copy


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.1)

    return wait


@pytest.fixture(scope="module")
def cluster(wait_for):
    """A real Slurm of one node on loopback, with its own key, ports and folders."""
    pytest.importorskip("submitit")
    path = os.environ["PATH"] + os.pathsep + "/usr/sbin"
    tools = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd")}
    if not all(tools.values()) or os.geteuid():
        pytest.skip("needs munge, slurmctld and slurmd, and to run as root")
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        os.chmod(root, 0o755)
        for name in ("state", "spool"):
            Path(root, name).mkdir()
        Path(root, "key").touch(0o600)
        Path(root, "key").write_bytes(os.urandom(128))
        facts = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser()}
        text = SLURM_CONF.format(root=root, ports=(free_port(), free_port()), **facts)
        Path(root, "slurm.conf").write_text(text)
        patch.setenv("SLURM_CONF", f"{root}/slurm.conf")
        munge = [f"--{name}-file={root}/{name}" for name in ("key", "pid", "seed")]
        daemons = [subprocess.Popen([tools["munged"], "-Ff", f"--socket={root}/munge", *munge])]
        try:
            wait_for(Path(root, "munge").exists, 20)
            daemons += [subprocess.Popen([tools[name], "-D"]) for name in ("slurmctld", "slurmd")]
            wait_for(lambda: "idle" in subprocess.getoutput("sinfo -h -o %T"), 60)
            yield
            subprocess.run(["scancel", "--user", facts["user"]])
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)
