import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trainers.kernels.cpu.planar_conv import PlanarConv


@pytest.mark.parametrize("side", [4, 5])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_it_has_the_values_and_gradients_of_the_stock_convolution(size, stride, side):
    random = np.random.RandomState(0)
    images = np.float32(random.standard_normal((2, side, side, 3)))
    weights = {"params": {"kernel": np.float32(random.standard_normal((size, size, 3, 5)))}}
    stock = nn.Conv(5, (size, size), stride, use_bias=False).apply

    def planar(weights, images):
        return PlanarConv(5, size, stride).apply(weights, images.swapaxes(0, 3)).swapaxes(0, 3)

    def everything(convolve):
        output, pull = jax.vjp(convolve, weights, images)
        return output, pull(jnp.sin(output))

    ours, theirs = jax.jit(lambda: (everything(planar), everything(stock)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, theirs)
