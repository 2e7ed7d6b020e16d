"""What the built-in backbones are made of."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from search_spaces.settings.run import ModelSettings
from trainers.models.taps import Taps


class Weights(nn.Module):
    """A dense layer's kernel and bias, apart from their use, since some layers split them."""

    variance: float = 1.0  # times 1 / fan-in

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> tuple[Array, Array]:
        init = nn.initializers.variance_scaling(self.variance, "fan_in", "truncated_normal")
        kernel = self.param("kernel", init, (inputs, outputs))
        return kernel, self.param("bias", nn.initializers.zeros, (outputs,))


class Layer(nn.Module):
    """One of a backbone's layers. A subclass is called with its input and its `Taps`."""

    def dense(self, x: Array, outputs: int, name: str, variance: float = 1.0) -> Array:
        return self.affine(x, *Weights(variance, name=name)(x.shape[-1], outputs))

    def affine(self, x: Float[Array, "*rows inputs"], kernel: Array, bias: Array) -> Array:
        return x @ kernel + bias


class LookUp(nn.Module):
    """Rows of an embedding."""

    def __call__(self, table: Float[Array, "rows width"], index: Int[Array, "..."]) -> Array:
        return table[index]


def layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)


def dropout(x: Array, rate: float) -> Array:
    return nn.Dropout(rate, deterministic=False)(x) if rate else x


def residual_variance(model: ModelSettings) -> float:
    return 1 / (2 * model.depth) if model.scale_residuals else 1.0


def repeat(layer: Layer, depth: int, x: Array, unroll: bool = False) -> Array:
    """`depth` such layers in turn. They compile as one, and their weights are stored stacked."""
    scanned: Callable[[Layer, Array], tuple[Array, None]] = nn.scan(
        lambda each, x: (each(x), None),
        variable_axes={"params": 0},
        split_rngs={"params": True, "dropout": True},
        length=depth,
        unroll=unroll,
    )
    return scanned(layer, x)[0]


def of_layer(stacked: Any, index: int) -> Any:
    """One layer's share of the weights that `repeat` has stacked."""
    return jax.tree.map(lambda of_all: of_all[index], stacked)


def apply_one(stack: nn.Module, layer: Layer, weights: Any, x: Array, taps: Taps) -> Array:
    """A layer by itself, which in training takes its key from its stack."""
    keys = {"dropout": stack.make_rng("dropout")} if stack.has_rng("dropout") else None
    return jnp.asarray(layer.apply({"params": weights}, x, taps, rngs=keys))
