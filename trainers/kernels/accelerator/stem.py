"""The ResNet's stem, as a matrix product and one pass over its result.

A convolution's batch statistics follow from the mean and covariance of its patches, so the norm
folds into the kernel. Runs that share a batch share the patches, and their products are one.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.kernels.accelerator.convolution import Rows, mix, summed_products, windows
from trainers.kernels.resnet_parts import ConvWeights, FoldedNorm, background
from trainers.models.resnet import STEM_CHANNELS, STEM_KERNEL

_ALIGNMENT = 8  # a matrix unit takes whole multiples of this many inputs
_PLACE_BITS = 0b1111


class MatrixStem(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "n h w colours"], training: bool) -> Rows:
        kernel = ConvWeights(STEM_CHANNELS, STEM_KERNEL, name="conv")(x.shape[-1])
        x = x.astype(jnp.result_type(x, kernel))
        kernel = kernel.reshape(-1, STEM_CHANNELS).astype(jnp.promote_types(x.dtype, jnp.float32))
        # A score may not depend on its batch, and any other fixed centre drowns dark images.
        centre = jnp.asarray(background(x) if training else 0, x.dtype)
        seen = windows(x.transpose(1, 3, 2, 0) - centre, STEM_KERNEL, 2, padding=-centre)
        # An input of ones takes the offset into the product.
        ones = _ALIGNMENT - len(kernel) % _ALIGNMENT
        patches = jnp.concatenate(seen + [jnp.ones_like(seen[0][:, :1])] * ones, axis=1)
        statistics = _statistics(kernel, patches) if training else None
        norm = FoldedNorm(STEM_CHANNELS, name="norm")
        factor, offset = norm(statistics, centre * kernel.sum(axis=0))
        folded = jnp.pad(jnp.vstack([kernel * factor, offset]), [(0, ones - 1), (0, 0)])
        return _relu_and_pool(mix(folded.astype(x.dtype), patches))


def _statistics(kernel: Float[Array, "pixels channels"], patches: Rows) -> tuple[Array, Array]:
    """The mean and variance of each channel of the convolution."""
    pixels = len(kernel)
    products = summed_products(patches, patches) / patches[:, 0].size
    mean = products[pixels, :pixels]
    covariance = products[:pixels, :pixels] - mean[:, None] * mean
    # These sums cancel, so they need more digits than a matrix unit keeps by default.
    exact = jax.lax.Precision.HIGHEST
    variance = (jnp.dot(covariance, kernel, precision=exact) * kernel).sum(axis=0)
    return (mean[:, None] * kernel).sum(axis=0), jnp.maximum(variance, 0)


@jax.custom_jvp
def _relu_and_pool(x: Rows) -> Rows:
    """Its gradient is a select, where that of `max_pool` is a scatter."""
    return _highest(x).astype(x.dtype)


@_relu_and_pool.defjvp
def _pool_jvp(primals: tuple[Rows], tangents: tuple[Rows]) -> tuple[Rows, Rows]:
    best = _highest(*primals)
    winner, moved = _bits(best) & _PLACE_BITS, enumerate(windows(*tangents, 3, 2), 1)
    chosen = [jnp.where(winner == place, each, 0) for place, each in moved]
    return best.astype(primals[0].dtype), sum(chosen[1:], chosen[0])


def _highest(x: Rows) -> Rows:
    """Each window's highest value, or zero, with its place in the four lowest bits.

    That changes a float32 by at most two parts in a million. For a value and an index apart, XLA
    reads `x` twice.
    """
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    marked = [
        jnp.where(each <= 0, 0, (_bits(each) & ~_PLACE_BITS | place).view(wide.dtype))
        for place, each in enumerate(windows(wide, 3, 2), 1)
    ]
    return functools.reduce(jnp.maximum, marked)


def _bits(x: Array) -> Array:
    return x.view(f"int{8 * x.dtype.itemsize}")
