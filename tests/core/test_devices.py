import subprocess
import sys
import threading

import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.core import devices
from cocolib.training import sparse_forward


def test_an_apple_gpu_is_used_only_by_name(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [devices.resolve_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]


def test_the_sparse_pass_needs_no_take(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "take", None)
    model, x, level = cc.models.SparseCNN(width=2), torch.rand(2, 1, 28, 28), torch.tensor(0.0)
    live = sparse_forward.near_ink(x, level)
    found = sparse_forward.outputs(sparse_forward.tensors(model), x, level, live, 1600)
    torch.testing.assert_close(found, model(x))


def test_tf32_is_off_while_measuring_and_back_afterwards():
    seen, x = set(), torch.randn(8, 1, 2, 2)

    class Watch(nn.Linear):
        def forward(self, x):
            seen.add(torch.backends.cudnn.allow_tf32)
            return super().forward(x.flatten(1))

    cc.Ensemble([Watch(4, 2)]).signs(x)
    cc.Search(lambda: Watch(4, 2), steps=1).dissociation(x, [0, 1] * 4, m=4, batches=1)
    cc.norm_bound(Watch(4, 2, bias=False), x, [0, 1] * 4)
    assert seen == {False} and torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs torch 2.9")
def test_so_it_is_under_the_newer_switches():
    script = """
import torch
from cocolib.core.devices import measuring
conv, matmul = torch.backends.cudnn.conv, torch.backends.cuda.matmul
matmul.fp32_precision = "tf32"
with measuring():
    print(conv.fp32_precision, matmul.fp32_precision)
print(conv.fp32_precision, matmul.fp32_precision)
"""
    found = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert found == ["ieee", "ieee", "tf32", "tf32"]


def test_tf32_stays_off_until_the_last_of_two_overlapping_threads_is_done():
    entered, may_leave = threading.Event(), threading.Event()

    def measure():
        with devices.measuring():
            entered.set()
            may_leave.wait()

    first = threading.Thread(target=measure)
    first.start()
    entered.wait()
    with devices.measuring():
        may_leave.set()
        first.join()
        allowed_meanwhile = torch.backends.cudnn.allow_tf32
    assert not allowed_meanwhile
    assert torch.backends.cudnn.allow_tf32
