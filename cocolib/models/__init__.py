"""The papers' networks, and those that the book adds."""

from cocolib.models import classifiers
from cocolib.models.published import (
    ARCHITECTURES,
    CNN,
    MLP,
    RotationCNN,
    ScaleCNN,
    Shrink,
    SparseCNN,
    plain_convolutions,
)
