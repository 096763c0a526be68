import gc
import os
import shutil

import pytest
import torch
from torch import nn

import cocolib as cc


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since a worker often waits for Slurm, a kernel or a browser."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_finish():
    """The imported libraries are never garbage, so no later collection need search them."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or writes the user's finished units, or their choice of records."""
    of_this_run = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # what one worker has computed serves the others
        of_this_run = of_this_run.parent
    os.environ["COCOLIB_UNITS"] = str(of_this_run / "units")
    os.environ.pop("COCOLIB_RESULTS", None)


@pytest.fixture(scope="session", autouse=True)
def one_core_for_a_worker():
    """PyTorch's threads spin while they wait, so workers that share the cores take one each."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded_globals():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def digits():
    return cc.load_dataset("mnist-sample").only([3, 7])


@pytest.fixture(scope="session")
def as_networks():
    """Functions on a few points, as an ensemble of linear networks on one-hot images."""

    def make(functions):
        networks = []
        for function in functions:
            layer = nn.Linear(len(function), 1, bias=False)
            layer.weight.data = torch.tensor([function], dtype=torch.float32)
            networks.append(nn.Sequential(nn.Flatten(), layer))
        return cc.Ensemble(networks, device="cpu")

    return make


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=chromium,
            chromium_sandbox=not as_root,
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
