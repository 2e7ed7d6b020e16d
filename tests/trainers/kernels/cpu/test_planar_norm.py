import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trainers.kernels.cpu.planar_norm import PlanarNorm


@pytest.mark.parametrize("training", [True, False])
def test_it_has_the_values_gradients_and_statistics_of_the_stock_norm(training):
    random = np.random.RandomState(0)
    # Far from zero, where a variance taken in one pass would cancel.
    planes = np.float32(100 + random.standard_normal((3, 4, 4, 5)))
    scale, bias, mean, variance = np.float32(random.uniform(0.5, 2, (4, 3)))
    weights, running = {"scale": scale, "bias": bias}, {"mean": 99 + mean, "var": variance}

    def everything(norm, *arguments):
        def apply(weights, planes):
            variables = {"params": weights, "batch_stats": running}
            return norm.apply(variables, planes, *arguments, mutable=["batch_stats"])

        output, pull, statistics = jax.vjp(apply, weights, planes, has_aux=True)
        return output, pull(jnp.sin(output)), statistics

    stock = nn.BatchNorm(not training, axis=0, momentum=0.9, use_fast_variance=False)
    ours, theirs = jax.jit(lambda: (everything(PlanarNorm(3), training), everything(stock)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), ours, theirs)
