"""What the built-in backbones are made of."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from search_spaces.settings.run import ModelSettings
from trainers.models.taps import Taps
from trainers.models.variables import KEPT, PARAMS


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
        lambda each, x: (each(x).astype(x.dtype), None),
        variable_axes={KEPT: 0},
        split_rngs={True: True},
        length=depth,
        unroll=unroll,
    )
    return scanned(layer, x)[0]


def layer_of(
    stack: nn.Module, layer: Layer, name: str, index: int | None
) -> Callable[[Array, Taps], Array]:
    """A layer by itself, with keys from its stack, and the variables that are stored there under
    `name`. `index` is its place among those that `repeat` has stacked."""
    stored = {kind: each[name] for kind, each in stack.variables.items() if name in each}
    own = stored if index is None else jax.tree.map(lambda of_all: of_all[index], stored)
    mutable = [kind for kind in stored if kind != PARAMS and stack.is_mutable_collection(kind)]

    def apply(x: Array, taps: Taps) -> Array:
        assert stack.scope is not None
        keys = {stream: stack.make_rng(stream) for stream in stack.scope.rngs}
        y, changed = layer.apply(own, x, taps, rngs=keys, mutable=mutable)
        for kind, state in changed.items():
            if index is not None:
                state = jax.tree.map(lambda old, new: old.at[index].set(new), stored[kind], state)
            stack.put_variable(kind, name, state)
        return jnp.asarray(y, None if index is None else x.dtype)

    return apply
