"""Batch norm on activations with channels first and images last.

Autodiff takes five sums over the batch where two will do, and XLA does not vectorise them.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.kernels.cpu.dense import materialise
from trainers.kernels.cpu.planar_conv import Planes
from trainers.models.resnet import EPSILON, MOMENTUM

ByChannel = Float[Array, "channels 1 1 1"]


def _total(x: Planes) -> ByChannel:
    """A product with ones is vectorised. Over the images alone, it rounds as little as a sum."""
    by_position = x.reshape(-1, x.shape[-1]) @ materialise(jnp.ones(x.shape[-1], x.dtype))
    return by_position.reshape(len(x), -1).sum(axis=1).reshape(-1, 1, 1, 1)


def _moments(x: Planes) -> tuple[ByChannel, ByChannel]:
    mean = _total(x) / x[0].size
    return mean, _total(jnp.square(x - mean)) / x[0].size


def _normalised(x: Planes, mean: Array, variance: Array, scale: Array, bias: Array) -> Planes:
    return (x - mean) * (jax.lax.rsqrt(variance + EPSILON) * scale) + bias


def _backward(saved: tuple[Array, ...], upstream: Planes) -> tuple[Array | None, ...]:
    """The gradient of `x` includes what reaches it through its own mean and variance."""
    x, mean, variance, scale, _ = saved
    inverse, count = jax.lax.rsqrt(variance + EPSILON), x[0].size
    of_bias, of_scale = _total(upstream), _total(upstream * (x - mean)) * inverse
    own = upstream - of_bias / count - (x - mean) * (inverse * of_scale / count)
    return own * (inverse * scale), None, None, of_scale, of_bias


_normalised_by_own_moments = jax.custom_vjp(_normalised)
_normalised_by_own_moments.defvjp(lambda *given: (_normalised(*given), given), _backward)


class NormWeights(nn.Module):
    """What `nn.BatchNorm` stores, for norms that compute in their own way."""

    channels: int
    initial_scale: float = 1.0

    def setup(self) -> None:
        shape = (self.channels,)
        self.scale = self.param("scale", nn.initializers.constant(self.initial_scale), shape)
        self.bias = self.param("bias", nn.initializers.zeros, shape)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        self.variance = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)

    def track(self, mean: Array, variance: Array) -> None:
        """Move the running statistics towards a batch's."""
        if not self.is_initializing():
            for running, value in ((self.mean, mean), (self.variance, variance)):
                running.value = MOMENTUM * running.value + (1 - MOMENTUM) * value.ravel()


class PlanarNorm(NormWeights):
    """Has the weights and results of `nn.BatchNorm`."""

    def __call__(self, x: Planes, training: bool) -> Planes:
        wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        weights = [each.astype(wide.dtype).reshape(-1, 1, 1, 1) for each in (self.scale, self.bias)]
        if not training:
            mean, variance = (
                each.value.reshape(-1, 1, 1, 1) for each in (self.mean, self.variance)
            )
            return _normalised(wide, mean, variance, *weights).astype(x.dtype)
        moments = _moments(jax.lax.stop_gradient(wide))
        self.track(*moments)
        return _normalised_by_own_moments(wide, *moments, *weights).astype(x.dtype)
