"""The weights and batch norms that the ResNet's kernels share."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.models.resnet import EPSILON, MOMENTUM

ByChannel = Float[Array, "channels *ones"]  # it broadcasts against the activations
Total = Callable[[Array], ByChannel]


class ConvWeights(nn.Module):
    """What `nn.Conv` stores."""

    channels: int
    size: int

    @nn.compact
    def __call__(self, inputs: int) -> Float[Array, "size size inputs channels"]:
        shape = (self.size, self.size, inputs, self.channels)
        return self.param("kernel", nn.initializers.lecun_normal(), shape)


def background(images: Array) -> Array:
    """With this taken off nothing cancels, and the moments of line drawings are exact."""
    return jnp.round(images.mean(dtype=jnp.float32))


class NormWeights(nn.Module):
    """What `nn.BatchNorm` stores."""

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


class FoldedNorm(NormWeights):
    """A norm to be folded into the convolution before it."""

    def __call__(self, batch: tuple[Array, Array] | None, removed: Array) -> tuple[Array, Array]:
        """The factor and offset, from the batch's mean and variance or else the running ones.

        The activations lack `removed`, and so does the batch's mean.
        """
        mean, variance = batch or (self.mean.value - removed, self.variance.value)
        if batch:
            self.track(mean + removed, variance)
        factor = self.scale * jax.lax.rsqrt(variance + EPSILON)
        return factor, self.bias - mean * factor


class TwoSumNorm(NormWeights):
    """Has the weights and results of `nn.BatchNorm`. Its gradient takes two sums over the batch,
    where autodiff takes five. A subclass says how its activations are laid out and summed."""

    @staticmethod
    def total(x: Array) -> ByChannel:
        raise NotImplementedError

    def moments(self, x: Array) -> tuple[ByChannel, ByChannel]:
        count = x.size // self.channels
        mean = self.total(x) / count
        return mean, self.total(jnp.square(x - mean)) / count

    def __call__(self, x: Array, training: bool) -> Array:
        wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        shape = jax.eval_shape(self.total, wide).shape
        weights = [each.astype(wide.dtype).reshape(shape) for each in (self.scale, self.bias)]
        if not training:
            mean, variance = (each.value.reshape(shape) for each in (self.mean, self.variance))
            return _normalised(wide, mean, variance, *weights).astype(x.dtype)
        moments = self.moments(jax.lax.stop_gradient(wide))
        self.track(*moments)
        return _normalised_by_own_moments(self.total, wide, *moments, *weights).astype(x.dtype)


def _normalised(x: Array, mean: Array, variance: Array, scale: Array, bias: Array) -> Array:
    return (x - mean) * (jax.lax.rsqrt(variance + EPSILON) * scale) + bias


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalised_by_own_moments(total: Total, *given: Array) -> Array:
    return _normalised(*given)


def _norm_backward(
    total: Total, saved: tuple[Array, ...], upstream: Array
) -> tuple[Array | None, ...]:
    """The gradient of `x` includes what reaches it through its own mean and variance."""
    x, mean, variance, scale, _ = saved
    inverse, count = jax.lax.rsqrt(variance + EPSILON), x.size // scale.size
    bias_grad, scale_grad = total(upstream), total(upstream * (x - mean)) * inverse
    own = upstream - bias_grad / count - (x - mean) * (inverse * scale_grad / count)
    return own * (inverse * scale), None, None, scale_grad, bias_grad


_normalised_by_own_moments.defvjp(lambda _, *given: (_normalised(*given), given), _norm_backward)
