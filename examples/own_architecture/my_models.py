"""An architecture of one's own: any Flax module from (batch, time, width) to the same shape."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class GatedConvolution(nn.Module):
    """Causal convolutions with gates, and no attention or recurrence."""

    depth: int  # filled from model.depth
    kernel: int = 3  # from model.options.kernel

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        for _ in range(self.depth):
            mixed = nn.Conv(2 * width, self.kernel, padding="CAUSAL")(nn.LayerNorm()(x))
            value, gate = jnp.split(mixed, 2, axis=-1)
            x += nn.Dense(width)(value * nn.silu(gate))
        return x
