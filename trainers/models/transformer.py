"""A causal pre-norm transformer that computes only what the query's output needs."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Shallower stacks keep their activations in a CPU's cache, so recomputing them gains nothing.
_REMATERIALISE_FROM_DEPTH = 4


def layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)


class Layer(nn.Module):
    heads: int
    residual_variance: float
    query_only: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "batch time width"], _: None = None) -> tuple[Array, None]:
        batch, time, width = x.shape
        visible = np.tri(time, dtype=bool)
        # Rows of a matrix suit XLA's CPU kernels better than (batch, time) does.
        rows = x.reshape(-1, width)
        attended = asking = layer_norm("attention_norm")(rows)
        if self.query_only:
            rows, asking, visible = x[:, -1], attended.reshape(x.shape)[:, -1], visible[-1:]

        def project(name: str, inputs: Array) -> Array:
            projected = nn.Dense(width, name=name)(inputs)
            return projected.reshape(batch, -1, self.heads, width // self.heads)

        query, key = project("query", asking), project("key", attended)
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) * (width // self.heads) ** -0.5
        weights = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
        mixed = jnp.einsum("bhqk,bkhd->bqhd", weights, project("value", attended))

        last = nn.initializers.variance_scaling(
            self.residual_variance, "fan_in", "truncated_normal"
        )
        rows += nn.Dense(width, kernel_init=last, name="out")(mixed.reshape(-1, width))
        hidden = nn.gelu(nn.Dense(4 * width, name="mlp_up")(layer_norm("mlp_norm")(rows)))
        rows += nn.Dense(width, kernel_init=last, name="mlp_down")(hidden)
        return rows.reshape(batch, -1, width), None


class Transformer(nn.Module):
    depth: int
    heads: int
    scale_residuals: bool
    on_cpu: bool

    @nn.compact
    def __call__(self, x: Float[Array, "batch time width"]) -> Float[Array, "batch 1 width"]:
        variance = 1 / (2 * self.depth) if self.scale_residuals else 1.0
        if self.depth > 1:
            recompute = self.on_cpu and self.depth >= _REMATERIALISE_FROM_DEPTH
            stack = nn.scan(
                nn.remat(Layer, prevent_cse=False) if recompute else Layer,
                variable_axes={"params": 0},
                split_rngs={"params": True},
                length=self.depth - 1,
            )
            x, _ = stack(self.heads, variance, name="layers")(x, None)
        return Layer(self.heads, variance, query_only=True, name="last_layer")(x)[0]
