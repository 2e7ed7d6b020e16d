"""Convolution and batch norm, on activations with channels first and images last.

XLA's CPU kernel for a convolution's weight gradient took two thirds of the paper's step, so a
convolution is one matrix product here. With as few as four channels, only the images are long
enough to vectorise over.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from trainers.kernels.cpu.dense import materialise, take_rows
from trainers.kernels.resnet_parts import ByChannel, TwoSumNorm

Planes = Float[Array, "channels side side n"]


@functools.cache
def _reads(side: int, size: int, stride: int) -> Int[np.ndarray, "offsets outputs"]:
    """The input position that each output position reads at each offset, or -1 for padding."""
    margins = jax.lax.padtype_to_pads((side, side), (size, size), (stride, stride), "SAME")
    positions = np.pad(np.arange(side**2).reshape(side, side), margins, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(positions, (size, size))
    return windows[::stride, ::stride].reshape(-1, size**2).T


def _inverse(
    reads: Int[np.ndarray, "offsets outputs"], inputs: int
) -> Int[np.ndarray, "offsets inputs"]:
    readers = np.full((len(reads), inputs + 1), -1)
    np.put_along_axis(readers, reads, np.arange(reads.shape[1]), axis=1)
    return readers[:, :-1]


def _patches(
    x: Planes, at: Int[np.ndarray, "offsets positions"]
) -> Float[Array, "offsets*channels _"]:
    channels, area, n = len(x), x.shape[1] ** 2, x.shape[-1]
    if np.array_equal(at, np.arange(area)[None]):
        return x.reshape(channels, -1)
    rows = x.reshape(-1, n)
    index = np.where(at[:, None] < 0, len(rows), at[:, None] + area * np.arange(channels)[:, None])
    if (at < 0).any():
        rows = jnp.concatenate([materialise(rows), jnp.zeros_like(rows[:1])])
    return take_rows(rows, index).reshape(len(at) * channels, -1)


def _conv_forward(stride: int, kernel: Array, x: Planes) -> tuple[Planes, tuple[Array, ...]]:
    patches = _patches(x, _reads(x.shape[1], len(kernel), stride))
    product = materialise(kernel.reshape(len(patches), -1).T) @ patches
    side = -(-x.shape[1] // stride)
    return product.reshape(-1, side, side, x.shape[-1]), (kernel, x, patches)


def _conv_backward(stride: int, saved: tuple[Array, ...], upstream: Planes) -> tuple[Array, Planes]:
    """Autodiff would scatter, which XLA does one row at a time. Here each input gathers."""
    kernel, x, patches = saved
    flat = upstream.reshape(len(upstream), -1)
    # XLA repacks the right operand, so the smaller goes there.
    kernel_grad = patches @ flat.T if len(patches) >= len(flat) else materialise(flat @ patches.T).T
    readers = _inverse(_reads(x.shape[1], len(kernel), stride), x.shape[1] ** 2)
    backwards = materialise(jnp.moveaxis(kernel, 2, 0).reshape(len(x), -1))
    return kernel_grad.reshape(kernel.shape), (backwards @ _patches(upstream, readers)).reshape(
        x.shape
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def convolve(stride: int, kernel: Array, x: Planes) -> Planes:
    return _conv_forward(stride, kernel, x)[0]


convolve.defvjp(_conv_forward, _conv_backward)


class CpuNorm(TwoSumNorm):
    @staticmethod
    def total(x: Planes) -> ByChannel:
        """A product with ones is vectorised. Over the images alone, it rounds as a sum does."""
        by_position = x.reshape(-1, x.shape[-1]) @ materialise(jnp.ones(x.shape[-1], x.dtype))
        return by_position.reshape(len(x), -1).sum(axis=1).reshape(-1, 1, 1, 1)
