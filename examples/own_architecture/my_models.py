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
        _, time, width = x.shape
        for _ in range(self.depth):
            # This is nn.Conv with padding="CAUSAL", which trains several times slower on a CPU.
            padded = jnp.pad(nn.LayerNorm()(x), [(0, 0), (self.kernel - 1, 0), (0, 0)])
            window = jnp.concatenate([padded[:, i : i + time] for i in range(self.kernel)], axis=-1)
            value, gate = jnp.split(nn.Dense(2 * width)(window), 2, axis=-1)
            x += nn.Dense(width)(value * nn.silu(gate))
        return x
