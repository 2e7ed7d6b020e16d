"""Convolutions as matrix products. Under `vmap`, XLA's own become grouped ones.

Activations have their rows first, and each row is a matrix product of its own. A weight's gradient
is a small matrix summed over all positions of all images. As one product it would keep few cores
busy, and XLA would copy both operands to split it.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

Rows = Float[Array, "rows channels columns n"]


def shifts(x: Rows, axis: int, size: int, stride: int, padding: ArrayLike = 0) -> list[Rows]:
    """What a window along the rows or the columns sees at each of its places, with SAME padding."""
    margins = [(0, 0)] * x.ndim
    [margins[axis]] = jax.lax.padtype_to_pads([x.shape[axis]], [size], [stride], "SAME")
    padded = jnp.pad(x, margins, constant_values=padding)
    span = padded.shape[axis] - size + 1
    return [jax.lax.slice_in_dim(padded, at, at + span, stride, axis) for at in range(size)]


def windows(x: Rows, size: int, stride: int, padding: ArrayLike = 0) -> list[Rows]:
    """The same for a square window, whose places go row by row."""
    lines = shifts(x, 0, size, stride, padding)
    return [each for line in lines for each in shifts(line, 2, size, stride, padding)]


def summed_products(a: Rows, b: Rows) -> Float[Array, "a_channels b_channels"]:
    wide = jnp.promote_types(a.dtype, jnp.float32)
    return jnp.einsum("hiwn,hjwn->hij", a, b, preferred_element_type=wide).sum(axis=0)


@jax.custom_vjp
def mix(matrix: Float[Array, "inputs channels"], x: Rows) -> Rows:
    """A 1 × 1 convolution. Its gradient is written out, since autodiff would transpose `x`."""
    for_each_row = jnp.broadcast_to(matrix.T, (len(x), *matrix.T.shape))
    return jax.lax.dot_general(for_each_row, x, (((2,), (1,)), ((0,), (0,))))


def _mix_backward(saved: tuple[Array, Rows], upstream: Rows) -> tuple[Array, Rows]:
    matrix, x = saved
    return summed_products(x, upstream).astype(matrix.dtype), mix(matrix.T, upstream)


mix.defvjp(lambda matrix, x: (mix(matrix, x), (matrix, x)), _mix_backward)


def convolve(stride: int, kernel: Float[Array, "size size inputs channels"], x: Rows) -> Rows:
    patches = jnp.concatenate(windows(x, len(kernel), stride), axis=1)
    return mix(kernel.reshape(patches.shape[1], -1), patches)
