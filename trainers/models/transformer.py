"""A causal pre-norm transformer.

`tap(name, x)` is `x`. It marks an activation that a loaded model can show or replace.
"""

from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from search_spaces.settings.run import ModelSettings
from trainers.models.layers import (
    Layer,
    Weights,
    layer_norm,
    layer_of,
    repeat,
    residual_variance,
)
from trainers.models.taps import CLOSED, Taps

Tokens = Float[Array, "batch time width"]
Heads = Float[Array, "batch heads time size"]

_ROTARY_BASE = 10_000.0


class Transformer(Layer):
    """The transformer, as one of its `model.depth` layers. Override any method in a subclass, whose
    fields with defaults are its `model.options`."""

    settings: ModelSettings = ModelSettings()
    dropout: float = 0
    last_only: bool = False  # only the last position's output is read

    @nn.compact
    def __call__(self, x: Tokens, tap: Taps = CLOSED) -> Tokens:
        update = self.self_attention(layer_norm("attention_norm")(x), tap)
        x = self.wanted_positions(x) + self.dropped(tap("attention", update))
        if self.settings.attention_only:
            return x
        x = tap("middle", x)
        update = self.mlp(layer_norm("mlp_norm")(x), tap)
        return x + self.dropped(tap("mlp", update))

    def self_attention(self, x: Tokens, tap: Taps) -> Tokens:
        width = x.shape[-1]
        query = self.split_heads(self.dense(self.wanted_positions(x), width, "query"))
        key = self.split_heads(self.dense(x, width, "key"))
        value = self.split_heads(self.dense(x, width, "value"))
        if self.settings.positions == "rotary":
            query, key = rotate(query, key.shape[2]), rotate(key, key.shape[2])
        mixed = self.attend(tap("queries", query), tap("keys", key), tap("values", value), tap)

        kernel, bias = Weights(residual_variance(self.settings), name="out")(width, width)
        if tap is not CLOSED:  # the same sum, by way of what each head adds to it
            by_head = tap("heads", mixed @ kernel.reshape(self.settings.heads, -1, width))
            if tap.needs("heads"):
                return by_head.sum(axis=1) + bias
        return self.affine(self.join_heads(mixed), kernel, bias)

    def attend(self, query: Heads, key: Heads, value: Heads, tap: Taps) -> Heads:
        """With fewer queries than keys, they are of the last positions."""
        queries, keys = query.shape[2], key.shape[2]
        causal = jnp.tri(queries, keys, keys - queries, dtype=bool)
        return tap("pattern", self.attention(query, key, causal).astype(value.dtype)) @ value

    def attention(
        self, query: Heads, key: Heads, causal: Bool[Array, "from to"]
    ) -> Float[Array, "batch heads from to"]:
        """The weight that each position gives to each other: zero wherever `causal` is false."""
        pattern: Array = nn.dot_product_attention_weights(
            query.swapaxes(1, 2), key.swapaxes(1, 2), mask=causal, force_fp32_for_softmax=True
        )
        return pattern

    def mlp(self, x: Tokens, tap: Taps) -> Tokens:
        width = x.shape[-1]
        neurons = tap("neurons", self.activation(self.dense(x, 4 * width, "mlp_up")))
        return self.dense(neurons, width, "mlp_down", residual_variance(self.settings))

    def activation(self, x: Array) -> Array:
        return nn.gelu(x)

    def wanted_positions(self, x: Tokens) -> Tokens:
        """A subclass gets them all, since any of its methods may count on that."""
        return x[:, -1:] if self.last_only and type(self) is Transformer else x

    def dropped(self, x: Tokens) -> Tokens:
        """The last position has the same mask, whether or not the others were computed."""
        if not self.dropout:
            return x
        shared = (1,) if self.last_only and x.ndim == 3 else ()
        kept: Array = nn.Dropout(self.dropout, shared, deterministic=False)(x)
        return kept

    def split_heads(self, x: Tokens) -> Heads:
        return x.reshape(*x.shape[:2], self.settings.heads, -1).swapaxes(1, 2)

    def join_heads(self, x: Heads) -> Tokens:
        return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


class TransformerStack(nn.Module):
    settings: ModelSettings
    last_only: bool = False  # compute no more than the last position's output needs
    dropout: float = 0
    layer: Callable[..., Transformer] = Transformer  # or a subclass, with its options
    unroll: ClassVar[bool] = False  # compile each layer by itself, in the place of a loop

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        model = self.settings
        if model.depth > 1:
            layer = self.layer(model, self.dropout, name="layers")
            x = repeat(layer, model.depth - 1, x, self.unroll)
        return self.layer(model, self.dropout, self.last_only, name="last_layer")(x)

    def one_layer(self, index: int, x: Tokens, tap: Taps) -> Tokens:
        is_last = index == self.settings.depth - 1
        last_only = is_last and self.last_only and not tap.needs_all_positions()
        layer = self.tapped_layer(tap)(self.settings, self.dropout, last_only, parent=None)
        place = ("last_layer", None) if is_last else ("layers", index)
        return layer_of(self, layer, *place)(x, tap)

    def tapped_layer(self, tap: Taps) -> Callable[..., Transformer]:
        return self.layer


def rotate(x: Float[Array, "*heads positions size"], time: int) -> Array:
    """Rotary positions, for the last of `time` positions."""
    positions, size = x.shape[-2:]
    angles = np.arange(time)[-positions:, None] / _ROTARY_BASE ** (np.arange(0, size, 2) / size)
    cos, sin = (jnp.asarray(wave(angles), x.dtype) for wave in (np.cos, np.sin))
    a, b = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)
