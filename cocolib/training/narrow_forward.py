"""A narrow `SparseCNN`'s outputs on a CPU, with its convolutions in `narrow_kernels`."""

from typing import Any

import torch
from torch import Tensor

from cocolib.core import jit
from cocolib.training import narrow_kernels
from cocolib.training.narrow_kernels import LAST_SIDE, SIDE
from cocolib.training.sparse_forward import Layer


def _run(
    width: int, images: Tensor, parameters: Tensor, features: Tensor, *, backward: bool
) -> Tensor:
    """Call a kernel, and return the gradient by the parameters that it leaves."""
    gradient = torch.zeros_like(parameters)
    memory = parameters.new_zeros(narrow_kernels.memory_size(width))
    tensors = images, parameters, features, gradient, memory
    kernel = narrow_kernels.compiled(width, jit.host(), backward=backward)
    kernel(len(images), *(tensor.data_ptr() for tensor in tensors))
    return gradient


class _Features(torch.autograd.Function):
    """What the three convolutions make of images. Only the parameters get a gradient."""

    @staticmethod
    def forward(context: Any, parameters: Tensor, images: Tensor, width: int) -> Tensor:
        context.save_for_backward(parameters, images)
        context.width = width
        features = parameters.new_empty(len(images), width * LAST_SIDE**2)
        _run(width, images, parameters, features, backward=False)
        return features

    @staticmethod
    def backward(context: Any, by_features: Tensor) -> tuple[Tensor, None, None]:
        parameters, images = context.saved_tensors
        gradient = _run(context.width, images, parameters, by_features.contiguous(), backward=True)
        return gradient, None, None


def outputs(layers: list[Layer], images: Tensor, *_: object) -> Tensor:
    """``model(images)``. It takes the arguments of `sparse_forward.outputs`, and needs two."""
    *convolutions, head = layers
    width = len(convolutions[0].direction)
    parts = []
    for layer in convolutions:
        weight = layer.weight()
        parts += [weight.flatten(), weight.new_zeros(width) if layer.bias is None else layer.bias]
    # The kernels read raw memory, so the type and the layout are made certain here.
    parameters = torch.cat(parts).to("cpu", torch.float32)
    pixels = images.to(parameters).reshape(len(images), SIDE**2).contiguous()
    features = _Features.apply(parameters, pixels, width)  # type: ignore[no-untyped-call]
    scores = (head.direction @ features.T).T  # a wide product is quicker when turned over
    return scores if head.bias is None else scores + head.bias
