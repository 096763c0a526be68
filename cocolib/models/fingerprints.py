"""Short texts that change when the user's code does something else, whatever its source says.

Another processor or number of threads must give the same text, since a sweep's nodes share their
results. So outputs are rounded well above their own rounding error.
"""

import hashlib

import torch
from torch import Tensor, nn

from cocolib.core.contract.calling import Convention
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.outputs import outputs_of
from cocolib.core.seeds import generator, seeded


def values(tensor: Tensor) -> str:
    """A tensor's projection on a random direction: to eight digits from float64, or else four."""
    rng = generator(0, "fingerprint")
    direction = torch.rand(tensor.numel(), generator=rng, dtype=torch.float64) - 0.5
    projection = float(tensor.flatten().double() @ direction)
    digits = 8 if tensor.dtype == torch.float64 else 4
    return f"{projection:.{digits}g}"


@torch.no_grad()
def network(model: nn.Module, images: Tensor) -> str:
    """A digest of a network's whole ``state_dict``, and the `values` of its outputs."""
    digest = hashlib.sha256()
    for name, state in model.state_dict().items():
        digest.update(name.encode())
        if isinstance(state, Tensor):
            plain = state.dequantize() if state.is_quantized else state
            digest.update(plain.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    in_double = images.double() if images.is_floating_point() else images
    try:
        outputs = _outputs(snapshot(model).double(), in_double)
    except ValueError:  # its forward holds constants of its own precision
        outputs = _outputs(snapshot(model), images)
    return digest.hexdigest()[:16] + values(outputs)


def _outputs(model: nn.Module, images: Tensor) -> Tensor:
    with seeded(0, "fingerprint"):
        convention = Convention.of(model, images)
    with seeded(0, "fingerprint"):  # afresh, so that the trials above change no draw
        return outputs_of(model, convention.prepare(images))
