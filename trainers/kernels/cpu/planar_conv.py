"""A convolution as one matrix product, on activations with channels first and images last.

XLA's CPU kernel for a convolution's weight gradient took two thirds of the paper's step, and
with as few as four channels, only the images are long enough to vectorise over.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from trainers.kernels.cpu.dense import materialise, take_rows

Planes = Float[Array, "channels side side n"]


@functools.cache
def _reads(side: int, size: int, stride: int) -> Int[np.ndarray, "taps outputs"]:
    """The input position that each tap reads for each output position, or -1 for padding."""
    margins = jax.lax.padtype_to_pads((side, side), (size, size), (stride, stride), "SAME")
    positions = np.pad(np.arange(side**2).reshape(side, side), margins, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(positions, (size, size))
    return windows[::stride, ::stride].reshape(-1, size**2).T


def _inverse(reads: Int[np.ndarray, "taps outputs"], inputs: int) -> Int[np.ndarray, "taps inputs"]:
    readers = np.full((len(reads), inputs + 1), -1)
    np.put_along_axis(readers, reads, np.arange(reads.shape[1]), axis=1)
    return readers[:, :-1]


def _picked(x: Planes, at: Int[np.ndarray, "taps positions"]) -> Float[Array, "taps*channels _"]:
    channels, area, n = len(x), x.shape[1] ** 2, x.shape[-1]
    if np.array_equal(at, np.arange(area)[None]):
        return x.reshape(channels, -1)
    rows = x.reshape(-1, n)
    index = np.where(at[:, None] < 0, len(rows), at[:, None] + area * np.arange(channels)[:, None])
    if (at < 0).any():
        rows = jnp.concatenate([materialise(rows), jnp.zeros_like(rows[:1])])
    return take_rows(rows, index).reshape(len(at) * channels, -1)


def _forward(stride: int, kernel: Array, x: Planes) -> tuple[Planes, tuple[Array, ...]]:
    taps = _picked(x, _reads(x.shape[1], len(kernel), stride))
    product = materialise(kernel.reshape(len(taps), -1).T) @ taps
    side = -(-x.shape[1] // stride)
    return product.reshape(-1, side, side, x.shape[-1]), (kernel, x, taps)


def _backward(stride: int, saved: tuple[Array, ...], upstream: Planes) -> tuple[Array, Planes]:
    """Autodiff would scatter, which XLA does one row at a time. Here each input gathers."""
    kernel, x, taps = saved
    flat = upstream.reshape(len(upstream), -1)
    # XLA repacks the right operand, so the smaller goes there.
    of_kernel = taps @ flat.T if len(taps) >= len(flat) else materialise(flat @ taps.T).T
    readers = _inverse(_reads(x.shape[1], len(kernel), stride), x.shape[1] ** 2)
    backwards = materialise(jnp.moveaxis(kernel, 2, 0).reshape(len(x), -1))
    return of_kernel.reshape(kernel.shape), (backwards @ _picked(upstream, readers)).reshape(
        x.shape
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(stride: int, kernel: Array, x: Planes) -> Planes:
    return _forward(stride, kernel, x)[0]


_convolve.defvjp(_forward, _backward)


class PlanarConv(nn.Module):
    """Has the weights and results of `nn.Conv` with SAME padding and no bias."""

    channels: int
    size: int
    stride: int

    @nn.compact
    def __call__(self, x: Planes) -> Planes:
        shape = (self.size, self.size, len(x), self.channels)
        return _convolve(
            self.stride, self.param("kernel", nn.initializers.lecun_normal(), shape), x
        )
