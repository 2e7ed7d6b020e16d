"""A user's attention, which names its activations."""

import flax.linen as nn
import jax.numpy as jnp

from trainers import Transformer, tap


class Attention(nn.Module):
    """Two layers of three heads, whatever `model.depth` and `model.heads` are."""

    names: str = "pattern"

    def named(self, name, x):
        return tap(name, x) if name in self.names else x

    @nn.compact
    def __call__(self, x):
        for _ in range(2):
            query, key, value = (nn.DenseGeneral((3, 2))(x) for _ in range(3))
            causal = jnp.tri(x.shape[1], dtype=bool)
            pattern = nn.dot_product_attention_weights(query, key, mask=causal)
            mixed = self.named("heads", self.named("pattern", pattern) @ value.swapaxes(1, 2))
            x += self.named("update", nn.DenseGeneral(x.shape[-1], (1, 3))(mixed))
        return x


class Gated(Transformer):
    def activation(self, x):
        return x * tap("gate", nn.sigmoid(x))
