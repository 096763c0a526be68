"""A narrow `SparseCNN`'s outputs on a CPU, with its convolutions in `narrow_kernels`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cocolib.core import jit
from cocolib.core.threads import together
from cocolib.training import narrow_kernels
from cocolib.training.sparse_forward import LAST_SIDE, SIDE, Layer


def _run(
    width: int, images: Tensor, parameters: Tensor, features: Tensor, gradients: Tensor | None
) -> None:
    """Write the features. Or, from the gradient by them, write each image's `gradients`."""
    threads = max(min(torch.get_num_threads(), len(images)), 1)
    memory = parameters.new_zeros(threads, narrow_kernels.memory_size(width))
    fields = narrow_kernels.Pass(
        claimed=0,
        started=0,
        n_images=len(images),
        images=images.data_ptr(),
        parameters=parameters.data_ptr(),
        features=features.data_ptr(),
        gradients=0 if gradients is None else gradients.data_ptr(),
        memory=memory.data_ptr(),
    )
    shared = np.array(fields, dtype=np.int64)
    kernel = narrow_kernels.compiled(width, jit.host(), backward=gradients is not None)
    together(kernel, shared.ctypes.data, threads=threads)


class _Features(torch.autograd.Function):
    """What the three convolutions make of images. Only the parameters get a gradient."""

    @staticmethod
    def forward(context: Any, parameters: Tensor, images: Tensor, width: int) -> Tensor:
        context.save_for_backward(parameters, images)
        context.width = width
        features = parameters.new_empty(len(images), width * LAST_SIDE**2)
        _run(width, images, parameters, features, None)
        return features

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, by_features: Tensor) -> tuple[Tensor, None, None]:
        parameters, images = context.saved_tensors
        gradients = parameters.new_empty(len(images), len(parameters))
        _run(context.width, images, parameters, by_features.contiguous(), gradients)
        return gradients.sum(0), None, None


def outputs(layers: list[Layer], images: Tensor, *_: object) -> Tensor:
    """``model(images)``, in float32. It ignores the other arguments of `sparse_forward.outputs`."""
    if images.shape[1:] != (1, SIDE, SIDE) or not images.is_floating_point():
        raise ValueError(
            f"the network takes standardised images shaped (n, 1, {SIDE}, {SIDE}); "
            f"got {images.dtype} shaped {tuple(images.shape)}"
        )
    *convolutions, head = layers
    width = len(convolutions[0].direction)
    parts = []
    for layer in convolutions:
        weight = layer.weight()
        parts += [weight.flatten(), weight.new_zeros(width) if layer.bias is None else layer.bias]
    # The kernels read raw memory, so the type and the layout are made certain here.
    parameters = torch.cat(parts).to("cpu", torch.float32)
    pixels = images.to(parameters).contiguous()
    features = _Features.apply(parameters, pixels, width)  # type: ignore[no-untyped-call]
    with torch.autocast("cpu", enabled=False):  # which would keep the head's first weights
        scores = (head.direction @ features.T).T  # a wide product is quicker when turned over
    return scores if head.bias is None else scores + head.bias
