"""The transformer, with all positions of all sequences as the rows of one matrix.

With a third axis, XLA's CPU code takes a fifth longer. Attention and the GELU have gradients of
their own, which store less.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trainers.kernels.cpu.dense import CpuLayer, materialise
from trainers.models.layers import repeat
from trainers.models.taps import Taps
from trainers.models.transformer import Heads, Tokens, Transformer, TransformerLayer

Rows = Float[Array, "batch*time width"]


class CpuTransformer(Transformer):
    """`one_layer` stays the plain one, which shows its activations."""

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        model, rows = self.settings, x.reshape(-1, x.shape[-1])
        layer = functools.partial(RowLayer, model, self.dropout, batch=len(x))
        if model.depth > 1:
            rows = repeat(layer(name="layers"), model.depth - 1, rows)
        return layer(self.last_only, name="last_layer")(rows).reshape(len(x), -1, x.shape[-1])


class RowLayer(CpuLayer, TransformerLayer):
    batch: int = 1

    def attend(self, query: Heads, key: Heads, value: Heads, tap: Taps) -> Heads:
        query, key, value = (materialise(x.reshape(-1, *x.shape[2:])) for x in (query, key, value))
        mixed = _attend(query * query.shape[-1] ** -0.5, key, value)
        return mixed.reshape(self.batch, -1, *mixed.shape[1:])

    def activation(self, x: Array) -> Array:
        return _gelu(x)

    def wanted_positions(self, x: Rows) -> Rows:
        return self._tokens(x)[:, -1] if self.last_only else x

    def split_heads(self, x: Rows) -> Heads:
        return super().split_heads(self._tokens(x))

    def join_heads(self, x: Heads) -> Rows:
        return super().join_heads(x).reshape(-1, x.shape[1] * x.shape[3])

    def _tokens(self, x: Rows) -> Tokens:
        return x.reshape(self.batch, -1, x.shape[-1])


@jax.custom_jvp
def _gelu(x: Array) -> Array:
    """The tanh form. Its slope is one saved array, where autodiff would keep five."""
    return jax.nn.gelu(x)


@_gelu.defjvp
def _gelu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, slope = jax.jvp(jax.nn.gelu, primals, (jnp.ones_like(primals[0]),))
    return value, slope * tangents[0]


@jax.custom_vjp
def _attend(query: Float[Array, "n asking size"], key: Array, value: Array) -> Array:
    """Causal attention for each of n heads. The queries are scaled, and of the last positions."""
    return _attend_forward(query, key, value)[0]


def _products(a: Array, b: Array) -> Float[Array, "time asking n"]:
    """With the heads last, a CPU vectorises a softmax over them rather than over 17 positions."""
    return materialise((a @ b.mT).T)


def _attend_forward(query: Array, key: Array, value: Array) -> tuple[Array, tuple[Array, ...]]:
    asking, time = query.shape[1], key.shape[1]
    visible = np.tri(asking, time, time - asking, dtype=bool).T[..., None]
    scores = jnp.where(visible, _products(query, key).astype(jnp.float32), -jnp.inf)
    weights = jax.nn.softmax(scores, axis=0).astype(value.dtype)
    return materialise(materialise(weights.T) @ value), (query, key, value, weights)


def _attend_backward(saved: tuple[Array, ...], upstream: Array) -> tuple[Array, ...]:
    query, key, value, weights = saved
    weighted = weights * _products(upstream, value)
    score_grad = weighted - weights * weighted.sum(axis=0)
    factors = [
        (score_grad.T, key),
        (score_grad.transpose(2, 0, 1), query),
        (weights.transpose(2, 0, 1), upstream),
    ]
    return tuple(materialise(materialise(a) @ b) for a, b in factors)


_attend.defvjp(_attend_forward, _attend_backward)
