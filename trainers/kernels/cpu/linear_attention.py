"""The linear attentions on a CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trainers.kernels.cpu.dense import materialise
from trainers.kernels.cpu.transformer import CpuBlock
from trainers.kernels.delta_rule import ChunkedDeltaNet
from trainers.models.linear_attention import GatedLinearAttention, convolve
from trainers.models.transformer import Tokens


class _Convolving(CpuBlock):
    def convolve(self, x: Tokens, kernel: Array) -> Tokens:
        return _convolve(x, kernel)


class CpuGatedLinearAttention(_Convolving, GatedLinearAttention):
    """It keeps the scan. A chunked form that is exact under strong gates takes longer here."""


class CpuDeltaNet(_Convolving, ChunkedDeltaNet):
    pass


@jax.custom_vjp
def _convolve(x: Tokens, kernel: Array) -> Tokens:
    """Unless it is stored, XLA computes what comes before it again for each shift."""
    return materialise(convolve(x, kernel))


def _convolve_backward(operands: tuple[Tokens, Array], upstream: Tokens) -> tuple[Tokens, Array]:
    x, kernel = operands
    (batch, time, channels), taps = x.shape, len(kernel)
    future = jnp.pad(materialise(upstream), ((0, 0), (0, taps - 1), (0, 0)))
    shifted = [future[:, shift : shift + time] for shift in reversed(range(taps))]
    of_x = jnp.asarray(sum(each * weight for each, weight in zip(shifted, kernel, strict=True)))
    ones = jnp.ones(batch * time, x.dtype)  # a product is quicker than a sum over rows
    of_kernel = [ones @ (each * x).reshape(-1, channels) for each in shifted]
    return materialise(of_x), jnp.stack(of_kernel)


_convolve.defvjp(lambda x, kernel: (_convolve(x, kernel), (x, kernel)), _convolve_backward)
