"""Rough running times on two cores, which tell a user how long a run will take.

No result depends on them.
"""

_ONE_IMAGE = {"mlp": 0.3e-6, "cnn": 5e-6, "se": 40e-6, "re": 25e-6, "lenet": 5e-6}
"""Seconds for one network on one image, by the first word of the architecture's name."""
_ONE_IMAGE_OTHERWISE = 2e-4
_DRAWING_A_NETWORK = 3e-3
_STEP_OVERHEAD = 2e-3
_SEARCH_SLOWDOWN = 30  # a search runs plain PyTorch, with gradients
_IMAGES_IN_A_STEP = 64
_IMAGES_SCORED_FOR_A_PAIR = 6


def _one_image(architecture: str) -> float:
    family = architecture.partition("-")[0]
    return _ONE_IMAGE.get(family, _ONE_IMAGE_OTHERWISE)


def sampling(architecture: str, images: float) -> float:
    """The seconds to draw one network and to evaluate it on so many images."""
    return _DRAWING_A_NETWORK + images * _one_image(architecture)


def searching(architecture: str, steps: int, m: int) -> float:
    """The seconds for a gradient search of so many steps, on one batch of `m` pairs."""
    images = _IMAGES_IN_A_STEP * steps + _IMAGES_SCORED_FOR_A_PAIR * m
    return _STEP_OVERHEAD * steps + _SEARCH_SLOWDOWN * _one_image(architecture) * images
