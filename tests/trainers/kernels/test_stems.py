import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trainers.kernels.accelerator.stem import MatrixStem
from trainers.kernels.cpu.folded_stem import FoldedStem
from trainers.models.resnet import Stem

each_stem = pytest.mark.parametrize(
    ("ours", "to_images"),
    [(FoldedStem, (3, 1, 2, 0)), (MatrixStem, (3, 0, 2, 1))],
    ids=["cpu", "accelerator"],
)


@each_stem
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


@functools.cache
def fitted_to(low, high):
    """Images of that range, and a stem whose running statistics are theirs."""
    random = np.random.RandomState(0)
    images = np.float32(random.uniform(low, high, (4, 12, 12, 1)))
    kernel = np.float32(random.normal(0, 1 / 7, (7, 7, 1, 64)))
    convolved = np.asarray(
        nn.Conv(64, (7, 7), 2, use_bias=False).apply({"params": {"kernel": kernel}}, images)
    )
    norm = {"scale": np.ones(64, np.float32), "bias": np.zeros(64, np.float32)}
    moments = {"mean": convolved.mean(axis=(0, 1, 2)), "var": convolved.var(axis=(0, 1, 2))}
    return images, {"conv": {"kernel": kernel}, "norm": norm}, {"norm": moments}


@functools.partial(jax.jit, static_argnums=0)
def scored(stem, images, params, statistics):
    return stem().apply({"params": params, "batch_stats": statistics}, images, False)


@each_stem
@pytest.mark.parametrize("pixels", [(0, 0.05), (0, 1), (0.95, 1)], ids=["dark", "any", "light"])
def test_in_bfloat16_it_scores_about_as_exactly_as_the_plain_stem(pixels, ours, to_images):
    *given, statistics = fitted_to(*pixels)
    exact = scored(Stem, *given, statistics)
    narrow = jax.tree.map(lambda each: each.astype(jnp.bfloat16), given)
    found = (
        scored(ours, *narrow, statistics).transpose(to_images),
        scored(Stem, *narrow, statistics),
    )
    our_error, plain_error = (np.linalg.norm(np.float32(each) - exact) for each in found)
    assert our_error < 2 * plain_error


@each_stem
def test_it_takes_whole_numbers_as_the_plain_stem_does(ours, to_images):
    images, *weights = fitted_to(0, 255)
    found, expected = (scored(stem, np.uint8(images), *weights) for stem in (ours, Stem))
    np.testing.assert_allclose(found.transpose(to_images), expected, atol=1e-4, strict=True)
