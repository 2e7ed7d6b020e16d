import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trainers.kernels.accelerator import convolution
from trainers.kernels.accelerator.resnet import OnePassNorm
from trainers.kernels.cpu import planar


@pytest.mark.parametrize(
    ("module", "axes"),
    [(planar, (3, 1, 2, 0)), (convolution, (1, 3, 2, 0))],
    ids=["cpu", "accelerator"],
)
@pytest.mark.parametrize("side", [4, 5])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_the_convolution_has_the_values_and_gradients_of_the_stock_one(
    size, stride, side, module, axes
):
    random = np.random.RandomState(0)
    images = np.float32(random.standard_normal((2, side, side, 3)))
    weights = {"params": {"kernel": np.float32(random.standard_normal((size, size, 3, 5)))}}
    stock = nn.Conv(5, (size, size), stride, use_bias=False).apply

    def as_product(weights, images):
        output = module.convolve(stride, weights["params"]["kernel"], images.transpose(axes))
        return output.transpose(np.argsort(axes))

    def everything(convolve):
        output, pull = jax.vjp(convolve, weights, images)
        return output, pull(jnp.sin(output))

    ours, theirs = jax.jit(lambda: (everything(as_product), everything(stock)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, theirs)


@pytest.mark.parametrize(("norm", "axis"), [(planar.CpuNorm, 0), (OnePassNorm, 1)])
@pytest.mark.parametrize("training", [True, False])
def test_the_norm_has_the_values_gradients_and_statistics_of_the_stock_one(training, norm, axis):
    random = np.random.RandomState(0)
    # Far from zero, where a variance taken in one pass would cancel.
    planes = np.float32(100 + random.standard_normal((3, 4, 4, 5))).swapaxes(0, axis)
    scale, bias, mean, variance = np.float32(random.uniform(0.5, 2, (4, 3)))
    weights, running = {"scale": scale, "bias": bias}, {"mean": 99 + mean, "var": variance}

    def everything(norm, *arguments):
        def apply(weights, planes):
            variables = {"params": weights, "batch_stats": running}
            return norm.apply(variables, planes, *arguments, mutable=["batch_stats"])

        output, pull, statistics = jax.vjp(apply, weights, planes, has_aux=True)
        return output, pull(jnp.sin(output)), statistics

    stock = nn.BatchNorm(not training, axis=axis, momentum=0.9, use_fast_variance=False)
    ours, theirs = jax.jit(lambda: (everything(norm(3), training), everything(stock)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), ours, theirs)
