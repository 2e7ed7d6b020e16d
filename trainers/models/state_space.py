"""A selective state-space layer in the style of Mamba (Gu and Dao, 2023)."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.models.layers import Layer, dropout, layer_norm
from trainers.models.recurrent import Steps
from trainers.models.taps import CLOSED, Taps

EXPANSION = 2
STATES = 8  # per channel
CONVOLUTION = 4
_INITIAL_STEP_SIZES = (1e-3, 1e-1)


def selective_scan(
    x: Steps,
    step_size: Steps,
    rates: Float[Array, "states width"],
    write: Float[Array, "time batch states"],
    read: Float[Array, "time batch states"],
    taps: Taps = CLOSED,
) -> Steps:
    """Each channel's states decay at their `rates`. The input sets how fast time passes."""

    def step(tap: Taps, state: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        x, size, write, read = inputs
        state = jnp.exp(-size[:, None] * rates) * state + write[..., None] * (size * x)[:, None]
        state = tap("state", state)
        return state, (read[..., None] * state).sum(axis=1)

    zeros = jnp.zeros((x.shape[1], *rates.shape), x.dtype)
    # Recomputing the decay is cheaper than storing it for every state.
    return taps.scan(step, zeros, (x, step_size, write, read), recompute=True)


def _initial_step_size(key: Array, channels: int) -> Array:
    """What softplus turns into log-uniform step sizes."""
    low, high = map(math.log, _INITIAL_STEP_SIZES)
    return jnp.log(
        jnp.expm1(jnp.exp(jax.random.uniform(key, (channels,), minval=low, maxval=high)))
    )


def _initial_log_rates(key: Array, channels: int) -> Array:
    return jnp.log(jnp.arange(1.0, STATES + 1))[:, None] * jnp.ones(channels)


class StateSpaceLayer(Layer):
    dropout: float
    residual_variance: float

    @nn.compact
    def __call__(self, x: Steps, taps: Taps = CLOSED) -> Steps:
        time, width = len(x), x.shape[-1]
        inner, rank = EXPANSION * width, math.ceil(width / 16)
        signal, gate = jnp.split(self.dense(layer_norm("norm")(x), 2 * inner, "in"), 2, axis=-1)

        kernel = self.param("convolution", nn.initializers.lecun_normal(), (CONVOLUTION, inner))
        past = jnp.pad(signal, ((CONVOLUTION - 1, 0), (0, 0), (0, 0)))
        signal = nn.silu(sum(past[i : i + time] * kernel[i] for i in range(CONVOLUTION)))

        selected = self.dense(signal, rank + 2 * STATES, "select")
        timing, write, read = jnp.split(selected, [rank, rank + STATES], axis=-1)
        timing = self.dense(timing, inner, "timing")
        step_size = nn.softplus(timing + self.param("step", _initial_step_size, inner))
        rates = jnp.exp(self.param("log_rates", _initial_log_rates, inner))
        y = selective_scan(signal, step_size, rates, write, read, taps)
        y += signal * self.param("skip", nn.initializers.ones, (inner,))
        branch = self.dense(y * nn.silu(gate), width, "out", self.residual_variance)
        return x + dropout(branch, self.dropout)
