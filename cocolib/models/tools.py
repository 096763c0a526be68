"""What to do with any network: copy it, call it, and read its precision and its margins."""

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from cocolib.core.contract.copying import snapshot as snapshot
from cocolib.core.contract.outputs import margins as margins


def precision(network: nn.Module) -> torch.dtype:
    """The type of number that a network computes with."""
    return next((p.dtype for p in network.parameters() if p.is_floating_point()), torch.float32)


def has_batch_norm(network: nn.Module) -> bool:
    return any(isinstance(module, _BatchNorm) for module in network.modules())


def refresh(network: nn.Module) -> None:
    """After a change of weights: layers that cache their filters, as e2cnn's do, make new ones."""
    network.train()
    network.eval()


def check_factory(factory: object, otherwise: str = "") -> None:
    """Refuse a network in the place of what makes one, and say what to do with it `otherwise`."""
    if isinstance(factory, nn.Module) or not callable(factory):
        raise ValueError(
            "expected a callable that makes a network, such as CNN or lambda: Net(8); "
            f"got a {type(factory).__name__}. {otherwise}".strip()
        )


def as_input(network: nn.Module, images: Tensor) -> Tensor:
    """A copy, since a network may work in place. Whole numbers, such as tokens, stay whole."""
    return images.to(precision(network) if images.is_floating_point() else images.dtype, copy=True)


def logits(network: nn.Module, images: Tensor, *, maps: bool = True) -> Tensor:
    """The outputs, or their ``.logits``, shaped (images, outputs). The images are not changed.

    Outputs with more axes are flattened, or refused if they may not be `maps`.
    """
    try:
        outputs = network(as_input(network, images))
    except RuntimeError as error:
        kind, shape = type(network).__name__, tuple(images.shape[1:])
        raise ValueError(f"{kind} fails on images shaped {shape}: {error}") from error
    outputs = getattr(outputs, "logits", outputs)
    rows = isinstance(outputs, Tensor) and (len(images) == 1 or outputs.shape[:1] == (len(images),))
    if not (rows and (maps or outputs.dim() <= 2)):
        got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        raise ValueError(f"a network must give logits, with a row for each image; got {got}")
    return outputs.reshape(len(images), -1)


def agree(found: Tensor, expected: Tensor, scale: Tensor, *, tolerance: float = 0) -> bool:
    """Whether outputs differ by no more than rounding does, given some that show their `scale`."""
    tolerance = tolerance or max(1e-3, 10 * torch.finfo(torch.result_type(found, 1.0)).eps)
    return not (found.double() - expected.double()).abs().max() > tolerance * scale.abs().max()


@torch.no_grad()
def fixed_logits(
    network: nn.Module, images: Tensor, witnesses: Tensor, alone: list[Tensor], batch: int = 256
) -> Tensor:
    """`logits` on the CPU, from a network that must be a fixed function of one image.

    Two `witnesses`, on the network's device, join every batch and must give the outputs that they
    give `alone`. That list starts empty, and may be kept for the next call. So the check is made at
    the batch sizes really used, and no batch is of one image.
    """
    found = []
    for part in images.split(batch):
        outputs = logits(network, torch.cat([part.to(witnesses), witnesses])).cpu()
        own, joined = outputs.split([len(part), len(witnesses)])
        if not (alone and agree(joined, alone[0], outputs)):
            first, again = (logits(network, witnesses).cpu() for _ in range(2))
            if not (agree(again, first, first, tolerance=1e-5) and agree(joined, first, outputs)):
                raise ValueError(
                    f"{type(network).__name__} is not a fixed function: even in evaluation mode "
                    "an image's output depends on its batch or on the call. Look for dropout that "
                    "is always on, or batch norm with track_running_stats=False."
                )
            alone[:] = [first]
        found.append(own)
    return torch.cat(found)
