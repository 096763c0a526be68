"""The benchmark's clock, and the usual ways to run networks that it holds an ensemble against."""

import contextlib
import copy
import importlib.util
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

Job = Callable[[], object]
REPEATS = 5
PAIRS = 3 * REPEATS


def best_seconds(
    work: dict[str, Job], device: torch.device, rounds: int = REPEATS
) -> dict[str, float]:
    """Each job's least time over several rounds. They take turns, so a busy spell hits all."""
    best = dict.fromkeys(work, math.inf)
    for _ in range(rounds):
        for name, job in work.items():
            start = time.perf_counter()
            job()
            torch.zeros(1, device=device).cpu()  # waits for a GPU
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def python(*arguments: str | Path) -> str:
    """Run this interpreter, on the cocolib that is running. Returns what it printed."""
    paths = os.pathsep.join(filter(None, sys.path))
    done = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": paths},
    )
    if done.returncode:
        raise OSError(f"The timed process ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a module's function in a process of its own. Its arguments and result go as JSON."""
    script = (
        "import json, sys\n"
        f"from {function.__module__} import {function.__name__} as function\n"
        "print(json.dumps(function(*json.loads(sys.argv[1]))))"
    )
    printed = python("-c", script, json.dumps(arguments))
    return json.loads(printed.splitlines()[-1])


def peak_gigabytes() -> float:
    """The most memory that this process has had, or NaN if the system does not say."""
    status = Path("/proc/self/status")  # on Linux, getrusage also counts the parent's memory
    if status.exists():
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e9
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    return math.nan


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Within this block PyTorch, and so an ensemble, uses so many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def second_thread(work: dict[str, Job]) -> dict[str, float]:
    """Each job's time on one thread over that on two: the median of pairs, as the jobs take turns.

    The jobs should be equally long. A short one more often finds both cores free.
    """

    def seconds(job: Job, count: int) -> float:
        with threads(count):
            start = time.perf_counter()
            job()
            return time.perf_counter() - start

    gains: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(PAIRS):
        for name, job in work.items():
            gains[name].append(seconds(job, 1) / seconds(job, 2))
    return {name: statistics.median(pairs) for name, pairs in gains.items()}


def plain_loop(networks: Sequence[nn.Module], images: Tensor) -> Job:
    """A job that calls the networks one after another, on the images' device."""
    placed = [network.to(images.device) for network in networks]
    return torch.no_grad()(lambda: [network(images).argmax(1) for network in placed])


def vmap(networks: Sequence[nn.Module], images: Tensor) -> Job:
    """A job that calls the networks together, by ``torch.func.vmap`` over their stacked weights."""
    placed = [network.to(images.device) for network in networks]
    state = torch.func.stack_module_state(placed)
    outline = copy.deepcopy(placed[0])

    def classes(own: object) -> Tensor:
        return torch.func.functional_call(outline, own, (images,)).argmax(1)  # type: ignore[arg-type]

    return torch.no_grad()(lambda: torch.func.vmap(classes)(state))


def onnx_runtime(network: nn.Module, images: Tensor, batch: int) -> Job | None:
    """The network on one thread, `batch` images a call. None without the ``benchmark`` extra."""
    if not all(map(importlib.util.find_spec, ("onnxruntime", "onnxscript"))):
        return None
    import onnxruntime

    whole = images[torch.arange(batch * math.ceil(len(images) / batch)) % len(images)].cpu()
    with warnings.catch_warnings(action="ignore"):
        model = torch.onnx.export(network.cpu(), (whole[:batch],), dynamo=True, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.model_proto.SerializeToString(), options)  # type: ignore[union-attr]
    calls = [{session.get_inputs()[0].name: part.numpy()} for part in whole.split(batch)]
    return lambda: [session.run(None, call) for call in calls]
