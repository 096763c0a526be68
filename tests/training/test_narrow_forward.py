"""The compiled convolutions, against PyTorch's own."""

import pytest
import torch

from cocolib.core import jit
from cocolib.models import SparseCNN
from cocolib.training import narrow_forward, narrow_kernels, sparse_forward

HOST = jit.host()
AVX2 = jit.Target(HOST.triple, "haswell", "+avx,+avx2,+fma")
SSE = jit.Target(HOST.triple, "x86-64", "+sse2")
NEON = jit.Target("aarch64-unknown-linux-gnu", "generic", "+neon")


def outputs_and_gradients(forward, model, images):
    outputs = forward(images)
    direction = torch.linspace(-1, 2, outputs.numel()).view_as(outputs)
    return outputs, torch.autograd.grad(outputs, list(model.parameters()), direction)


def check(model, images):
    layers = sparse_forward.tensors(model)
    found = outputs_and_gradients(lambda x: narrow_forward.outputs(layers, x), model, images)
    expected = outputs_and_gradients(model, model, images)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("width, bias", [(1, True), (5, False), (8, True), (15, True), (16, False)])
def test_outputs_and_gradients_are_pytorchs(width, bias):
    model = SparseCNN(width=width, bias=bias).to(memory_format=torch.channels_last)
    check(model, torch.randn(3, 1, 28, 28).mT)  # noise, so that every edge of a map counts


@pytest.mark.skipif("+avx2" not in HOST.features, reason="needs an x86 processor with AVX2")
@pytest.mark.parametrize("target", [AVX2, SSE], ids=["avx2", "sse"])
def test_narrower_processors_give_the_same(target, monkeypatch):
    monkeypatch.setattr(jit, "host", lambda: target)
    check(SparseCNN(width=8), torch.randn(2, 1, 28, 28))


def test_more_threads_than_cores_give_the_same():
    before = torch.get_num_threads()
    torch.set_num_threads(5)
    try:
        check(SparseCNN(width=8), torch.randn(23, 1, 28, 28))
    finally:
        torch.set_num_threads(before)


def test_autocast_changes_nothing():
    layers, images = sparse_forward.tensors(SparseCNN(width=8)), torch.randn(3, 1, 28, 28)
    with torch.autocast("cpu"):
        found = narrow_forward.outputs(layers, images)
    assert torch.equal(found, narrow_forward.outputs(layers, images))


@pytest.mark.parametrize("images", [torch.ones(2, 4, 14, 14), torch.ones(2, 1, 28, 28).byte()])
def test_other_images_are_refused(images):
    with pytest.raises(ValueError, match="takes standardised images"):
        narrow_forward.outputs(sparse_forward.tensors(SparseCNN(width=8)), images)


def test_an_arm_processor_gets_vector_code():
    module, machine = jit.optimised(narrow_kernels._Convolutions(4, NEON).backward(), NEON)
    assert "fmla\tv" in machine.emit_assembly(module)


def test_a_nan_spoils_its_own_images_outputs_and_no_others():
    images = torch.randn(3, 1, 28, 28)
    images[1, 0, 27, 27] = torch.nan
    outputs = narrow_forward.outputs(sparse_forward.tensors(SparseCNN(width=8)), images)
    assert outputs.isnan().sum(1).tolist() == [0, 10, 0]
