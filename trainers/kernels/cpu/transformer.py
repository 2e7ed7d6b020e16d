"""The transformer, with all positions of all sequences as the rows of one matrix.

With a third axis, XLA's CPU code takes a fifth longer.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.kernels.cpu.attention import attend_in_blocks
from trainers.kernels.cpu.dense import CpuLayer
from trainers.models.layers import repeat
from trainers.models.taps import Taps
from trainers.models.transformer import Heads, Tokens, Transformer, TransformerStack

Rows = Float[Array, "batch*time width"]

_LONGEST_SUMMED = 5  # tokens. At 17, products are the quicker
_SHORTEST_BLOCKED = 128  # queries. At 63, whole patterns are the quicker


class CpuTransformer(TransformerStack):
    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        if self.layer is not Transformer:  # rows would hide what a subclass overrides
            return super().__call__(x)
        model, rows = self.settings, x.reshape(-1, x.shape[-1])
        layer = functools.partial(RowLayer, model, self.dropout, batch=len(x))
        if model.depth > 1:
            rows = repeat(layer(name="layers"), model.depth - 1, rows)
        return layer(self.last_only, name="last_layer")(rows).reshape(len(x), -1, x.shape[-1])

    def tapped_layer(self, tap: Taps) -> Callable[..., Transformer]:
        """Rows would hide the activations, so under clamps it keeps its axes."""
        return ClampedLayer if tap.only_clamps and self.layer is Transformer else self.layer


class CpuBlock(CpuLayer, Transformer):
    def activation(self, x: Array) -> Array:
        return _gelu(x)


class ClampedLayer(CpuBlock):
    def attend(self, query: Heads, key: Heads, value: Heads, tap: Taps) -> Heads:
        attend = _attend_by_sums if key.shape[2] <= _LONGEST_SUMMED else super().attend
        shown = attend(query, key, value, tap)  # computed only if something reads it
        return shown if tap.needs("pattern") else _attend(query, key, value, self.last_only)

    def wanted_positions(self, x: Tokens) -> Tokens:
        return x[:, -1:] if self.last_only else x


class RowLayer(CpuBlock):
    batch: int = 1

    def attend(self, query: Heads, key: Heads, value: Heads, tap: Taps) -> Heads:
        return _attend(query, key, value, self.last_only)

    def wanted_positions(self, x: Rows) -> Rows:
        return self._tokens(x)[:, -1] if self.last_only else x

    def split_heads(self, x: Rows) -> Heads:
        return super().split_heads(self._tokens(x))

    def join_heads(self, x: Heads) -> Rows:
        return super().join_heads(x).reshape(-1, x.shape[1] * x.shape[3])

    def _tokens(self, x: Rows) -> Tokens:
        return x.reshape(self.batch, -1, x.shape[-1])


def _attend_by_sums(query: Heads, key: Heads, value: Heads, tap: Taps) -> Heads:
    """XLA takes longer to start each of many tiny products than to multiply and add."""
    queries, keys = query.shape[2], key.shape[2]
    scores = (query[:, :, :, None] * key[:, :, None]).sum(axis=-1, dtype=jnp.float32)
    causal = jnp.tri(queries, keys, keys - queries, dtype=bool)
    pattern = jax.nn.softmax(jnp.where(causal, scores * query.shape[-1] ** -0.5, -jnp.inf))
    return (tap("pattern", pattern.astype(value.dtype))[..., None] * value[:, :, None]).sum(axis=3)


def _attend(query: Heads, key: Heads, value: Heads, last_only: bool) -> Heads:
    """Either way is quicker than the plain layer's, but does not show the pattern."""
    if query.shape[2] >= _SHORTEST_BLOCKED:
        return attend_in_blocks(query, key, value)
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    causal = not last_only  # the last position sees every key
    return jax.nn.dot_product_attention(query, key, value, is_causal=causal).swapaxes(1, 2)


@jax.custom_jvp
def _gelu(x: Array) -> Array:
    """The tanh form. Its slope is one saved array, where autodiff would keep five."""
    return jax.nn.gelu(x)


@_gelu.defjvp
def _gelu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, slope = jax.jvp(jax.nn.gelu, primals, (jnp.ones_like(primals[0]),))
    return value, slope * tangents[0]
