"""The ResNet's stem, arranged for a CPU. It computes what `Stem` does.

A convolution's batch statistics follow from the mean and covariance of its patches, so the norm
folds into the kernel. The batch is then convolved and pooled one window at a time, which fits in
the cache, and its 53 × 53 × 64 activations never exist. Images come last in every array: whatever
is picked out by position is then a contiguous run of them.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from trainers.kernels.cpu.dense import materialise, take_rows
from trainers.kernels.cpu.planar import Planes
from trainers.kernels.resnet_parts import ConvWeights, FoldedNorm, background
from trainers.models.resnet import STEM_CHANNELS as CHANNELS
from trainers.models.resnet import STEM_KERNEL as KERNEL

_NO_WINNER = 3  # of a window whose ReLU is off, so that none of its three rows has a gradient

Arrays = Any  # a tuple of arrays, as a scan carries or cuts them
Padded = Float[Array, "rows columns colours n"]


def _convolved_side(images: Padded) -> int:
    return (len(images) - KERNEL) // 2 + 1


def _patches(
    images: Padded, rows: Int[Array, " r"], columns: Int[Array, " c"], height: int = KERNEL
) -> Float[Array, "pixels c*r*n"]:
    """What the kernel sees at these convolved positions, column by column."""
    side, _, colours, n = images.shape
    down, across, colour, _, _ = np.indices((height, KERNEL, colours, 1, 1), sparse=True)
    row = jnp.minimum(2 * rows + down, side - 1)
    index = (row * side + 2 * columns[:, None] + across) * colours + colour
    return take_rows(images.reshape(-1, n), index).reshape(height * KERNEL * colours, -1)


def _moments(images: Padded) -> tuple[Array, Array]:
    """The mean and covariance of all patches.

    A patch lies within four strips of two rows, and shares three with the patch below it. So each
    strip is multiplied with itself and the next three once, and not for each patch that holds it.
    """
    side, strips = _convolved_side(images), (KERNEL + 1) // 2

    def from_strip(first: Array) -> tuple[Array, Array]:
        all_four = _patches(images, first[None], jnp.arange(side), 2 * strips)
        top = _patches(images, first[None], jnp.arange(side), 2)
        return top.sum(axis=1), (all_four @ top.T).reshape(strips, len(top), len(top))

    by_strip = jax.lax.map(from_strip, jnp.arange(side + strips - 1))
    by_place = (np.arange(side + strips - 1) - np.arange(strips)[:, None]) // side == 0
    sums, products = (jnp.tensordot(np.float32(by_place), part, 1) for part in by_strip)
    blocks = [
        [products[b, a - b] if a >= b else products[a, b - a].T for b in range(strips)]
        for a in range(strips)
    ]
    size, count = KERNEL**2 * images.shape[2], side**2 * images.shape[-1]
    mean = sums.ravel()[:size] / count
    return mean, jnp.block(blocks)[:size, :size] / count - jnp.outer(mean, mean)


def _pairs(images: Padded) -> tuple[Int[np.ndarray, "windows 2"], bool]:
    """The convolved rows or columns that each window adds, and whether to take them from the end.

    A window pools three lines, and shares one with the window taken before it. SAME padding leaves
    the first window of an odd side without that line, and the last of an even side. The edge is
    repeated in the place of further padding, which changes no maximum.
    """
    side = _convolved_side(images)
    pairs = np.minimum(np.arange(side + side % 2), side - 1).reshape(-1, 2)
    return (pairs, False) if side % 2 else (pairs[:, ::-1], True)


def _zeros(*shape: int) -> Array:
    return jnp.zeros(shape, jnp.float32)


def _padding(*shape: int) -> Array:
    return jnp.full(shape, -jnp.inf, jnp.float32)


def _best(shared: Array, added: Array) -> tuple[Array, Array]:
    """The highest of a window's three lines, and which it is."""
    first, second = jnp.split(added, 2, axis=1)
    leading = jnp.maximum(shared, first)
    winner = jnp.where(second > leading, 2, (first > shared).astype(jnp.int8))
    return materialise(jnp.maximum(leading, second)), materialise(winner)


def _to_winner(upstream: Array, winner: Array, from_next: Array) -> tuple[Array, Array]:
    """The gradients of what `_best` was given. The next window shares the second added line."""
    shared, first, second = (jnp.where(winner == line, upstream, 0) for line in range(3))
    return shared, jnp.concatenate(jax.lax.optimization_barrier([first, second + from_next]), 1)


def _forward(kernel: Array, offset: Array, images: Padded) -> tuple[Planes, Arrays]:
    (pairs, reverse), n = _pairs(images), images.shape[-1]
    side = len(pairs)

    def row_of_windows(carried: Arrays, inputs: Arrays) -> tuple[Arrays, Arrays]:
        (planes, above), (i, rows) = carried, inputs

        def window(carried: Arrays, inputs: Arrays) -> tuple[Arrays, Arrays]:
            (planes, beside), (j, columns, above) = carried, inputs
            convolved = kernel @ _patches(images, rows, columns)
            by_row, column = _best(beside, convolved)
            pooled, row = _best(above, by_row)
            active = nn.relu(pooled + offset[:, None])
            planes = jax.lax.dynamic_update_slice(planes, active[:, None, None], (0, i, j, 0))
            row = jnp.where(active > 0, row, _NO_WINNER)
            return (planes, convolved[:, 2 * n :]), (by_row[:, n:], row, column)

        start = planes, _padding(CHANNELS, 2 * n)
        (planes, _), (below, *winners) = jax.lax.scan(
            window, start, (np.arange(side), pairs, above), reverse=reverse
        )
        return (planes, below), tuple(winners)

    start = _zeros(CHANNELS, side, side, n), _padding(side, CHANNELS, n)
    (planes, _), winners = jax.lax.scan(
        row_of_windows, start, (np.arange(side), pairs), reverse=reverse
    )
    return planes, (images, *winners)


def _backward(saved: Arrays, upstream: Planes) -> tuple[Array, Array, None]:
    images, *winners = saved
    (pairs, reverse), n = _pairs(images), images.shape[-1]
    side = len(pairs)

    def row_of_windows(carried: Arrays, inputs: Arrays) -> tuple[Arrays, None]:
        (*totals, below), (i, rows, *winners) = carried, inputs

        def window(carried: Arrays, inputs: Arrays) -> tuple[Arrays, Array]:
            (kernel_grad, offset_grad, beside), (j, columns, below, row, column) = carried, inputs
            own = materialise(upstream[:, i, j])
            above, by_row = _to_winner(own, row, below)
            beside, by_position = _to_winner(by_row, column, beside)
            kernel_grad += _patches(images, rows, columns) @ by_position.T
            return (kernel_grad, offset_grad + jnp.where(row == _NO_WINNER, 0, own), beside), above

        start: Arrays = *totals, _zeros(CHANNELS, 2 * n)
        (*totals, _), above = jax.lax.scan(
            window, start, (np.arange(side), pairs, below, *winners), reverse=not reverse
        )
        return (*totals, above), None

    pixels = KERNEL**2 * images.shape[2]
    start = _zeros(pixels, CHANNELS), _zeros(CHANNELS, n), _zeros(side, CHANNELS, n)
    (kernel_grad, offset_grad, _), _ = jax.lax.scan(
        row_of_windows, start, (np.arange(side), pairs, *winners), reverse=not reverse
    )
    return kernel_grad.T, offset_grad.sum(axis=1), None


def _activations(kernel: Array, offset: Array, images: Padded) -> Planes:
    return _forward(kernel, offset, images)[0]


# Only training uses this, since it gives the images no gradient.
_activations_in_training = jax.custom_vjp(_activations)
_activations_in_training.defvjp(_forward, _backward)


class FoldedStem(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"], training: bool) -> Array:
        kernel = ConvWeights(CHANNELS, KERNEL, name="conv")(x.shape[-1])
        x = x.astype(jnp.result_type(x, kernel))
        centre = background(x) if training else 0.5
        margins = jax.lax.padtype_to_pads(x.shape[1:3], (KERNEL, KERNEL), (2, 2), "SAME")
        padded = jnp.pad(x.astype(jnp.float32), [(0, 0), *margins, (0, 0)]) - centre
        images = materialise(materialise(padded.reshape(len(x), -1)).T)
        images, statistics = images.reshape(*padded.shape[1:], -1), None
        kernel = kernel.reshape(-1, CHANNELS).T.astype(jnp.float32)
        if training:
            mean, covariance = _moments(images)
            statistics = kernel @ mean, jnp.maximum((kernel @ covariance * kernel).sum(axis=1), 0)
        factor, offset = FoldedNorm(CHANNELS, name="norm")(statistics, centre * kernel.sum(axis=1))
        activations = _activations_in_training if training else _activations
        return activations(kernel * factor[:, None], offset, images).astype(x.dtype)
