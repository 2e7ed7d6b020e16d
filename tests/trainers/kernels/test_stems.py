import functools

import jax
import numpy as np
import pytest

from trainers.kernels.accelerator.stem import MatrixStem
from trainers.kernels.cpu.folded_stem import FoldedStem
from trainers.models.resnet import Stem


@pytest.mark.parametrize(
    ("ours", "to_images"),
    [(FoldedStem, (3, 1, 2, 0)), (MatrixStem, (3, 0, 2, 1))],
    ids=["cpu", "accelerator"],
)
@pytest.mark.parametrize("side", [12, 13, 14, 15])  # SAME pads each remainder of 4 differently
def test_it_equals_the_plain_stem_on_colour_images(side, ours, to_images):
    random = np.random.RandomState(0)
    shape = (5, side, side, 3)
    # Flat white regions make ties in the pooling, and cancellation in the variance.
    images = np.float32(
        np.where(random.random_sample(shape) < 0.03, random.random_sample(shape), 1)
    )
    init = functools.partial(Stem().init, training=False)
    variables = jax.jit(init)(jax.random.key(0), images)
    variables["params"]["norm"]["scale"] = np.float32(random.standard_normal(64))
    direction = np.float32(random.standard_normal((5, *[-(-side // 4)] * 2, 64)))

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def everything(stem, axes):
        def train(params):
            trained = variables | {"params": params}
            output, statistics = stem.apply(trained, images, True, mutable="batch_stats")
            return output.transpose(axes), statistics

        output, pull, statistics = jax.vjp(train, variables["params"], has_aux=True)
        return (
            output,
            pull(direction),
            statistics,
            stem.apply(variables | statistics, images, False).transpose(axes),
        )

    def close(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-4 * np.abs(theirs).max())

    jax.tree.map(close, everything(ours(), to_images), everything(Stem(), (0, 1, 2, 3)))
