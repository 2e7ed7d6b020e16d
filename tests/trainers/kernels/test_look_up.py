import jax
import numpy as np
import pytest

from trainers.kernels.accelerator.look_up import ProductLookUp
from trainers.models.layers import LookUp


@pytest.mark.parametrize("index", [np.int32([-1, 3, 3]), np.uint8([5])], ids=["negative", "narrow"])
def test_the_gradient_goes_to_the_rows_that_were_read(index):
    def gradient(module):
        return jax.jit(jax.grad(lambda table, index: module()(table, index).sum()))

    table = np.ones((300, 2), np.float32)
    np.testing.assert_array_equal(
        *(gradient(each)(table, index) for each in (ProductLookUp, LookUp))
    )
