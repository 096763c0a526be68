import pytest
import torch

from cocolib.core.spool import Spool

MATRIX = torch.arange(6.0).view(2, 3)


@pytest.mark.parametrize("tensor", [MATRIX, MATRIX.T, MATRIX[1:, 2], MATRIX[1, 1], MATRIX[1]])
def test_a_tensor_comes_back_whatever_its_strides(tensor):
    spool = Spool()
    spool[0] = tensor
    assert torch.equal(spool[0], tensor)
