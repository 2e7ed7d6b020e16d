"""Our transformer, with another attention function."""

import jax
import jax.numpy as jnp

from trainers import Transformer


class SigmoidAttention(Transformer):
    """Each key is let in or not by itself, so the weights need not add up to one."""

    bias: float = -2.0  # from model.options.bias

    def attention(self, query: jax.Array, key: jax.Array, causal: jax.Array) -> jax.Array:
        """From two arrays of (batch, heads, time, size) to (batch, heads, from, to)."""
        scores = query @ key.swapaxes(-1, -2) / query.shape[-1] ** 0.5
        return jnp.where(causal, jax.nn.sigmoid(scores + self.bias), 0)
