"""Gated linear attention (Yang et al., 2023) and DeltaNet (Yang et al., 2024).

Each is the transformer's block with another attention: a head keeps a matrix, writes each token's
value into it under the token's key, and reads it with the query.
"""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.models.layers import residual_variance
from trainers.models.taps import Taps
from trainers.models.transformer import Heads, Tokens, Transformer

State = Float[Array, "batch heads key value"]
Write = Callable[[State, Array, Array, Array], State]  # with one token's key, value and gate

CONVOLUTION = 4
GATE_RANK = 16
GATE_TEMPERATURE = 16  # a gate is this root of a sigmoid, so the state fades slowly


class LinearAttention(Transformer):
    """What the two share."""

    def convolved(self, x: Tokens, size: int, name: str) -> Heads:
        """A projection, of which each channel is then mixed with its own recent past."""
        channels, init = self.settings.heads * size, nn.initializers.lecun_normal()
        kernel = self.param(f"{name}_convolution", init, (CONVOLUTION, channels))
        return self.split_heads(nn.silu(self.convolve(self.dense(x, channels, name), kernel)))

    def convolve(self, x: Tokens, kernel: Array) -> Tokens:
        return convolve(x, kernel)

    def normed(self, read: Heads) -> Tokens:
        norm = nn.RMSNorm(epsilon=1e-5, name="head_norm")
        return self.wanted_positions(self.join_heads(norm(read)))

    def out(self, x: Tokens) -> Tokens:
        return self.dense(x, x.shape[-1], "out", residual_variance(self.settings))

    def wanted_positions(self, x: Tokens) -> Tokens:
        return x[:, -1:] if self.last_only else x


class GatedLinearAttention(LinearAttention):
    def self_attention(self, x: Tokens, tap: Taps) -> Tokens:
        width, heads = x.shape[-1], self.settings.heads
        size = math.ceil(width / heads / 2)  # keys are half as long as values
        query, key = self.convolved(x, size, "query"), self.convolved(x, size, "key")
        value = self.convolved(x, width // heads, "value")
        logit = self.dense(self.dense(x, GATE_RANK, "forget_down"), heads * size, "forget_up")
        # In bfloat16, a gate above 0.998 would round to 1.
        gate = jnp.exp(nn.log_sigmoid(widened(self.split_heads(logit))) / GATE_TEMPERATURE)
        read = recur(fade_and_add, query * size**-0.5, key, value, gate, tap)
        passed = nn.silu(self.dense(self.wanted_positions(x), width, "output_gate"))
        return self.out(self.normed(read) * passed)


class DeltaNet(LinearAttention):
    def self_attention(self, x: Tokens, tap: Taps) -> Tokens:
        heads = self.settings.heads
        size = x.shape[-1] // heads
        query, key, value = (self.convolved(x, size, name) for name in ("query", "key", "value"))
        beta = nn.sigmoid(self.split_heads(self.dense(x, heads, "beta")))
        read = self.delta_rule(_unit(query) * size**-0.5, _unit(key), value, beta, tap)
        return self.out(self.normed(read))

    def delta_rule(self, query: Heads, key: Heads, value: Heads, beta: Heads, tap: Taps) -> Heads:
        return recur(correct, query, key, value, beta, tap)


def convolve(x: Tokens, kernel: Float[Array, "taps width"]) -> Tokens:
    time, past = x.shape[1], jnp.pad(x, ((0, 0), (len(kernel) - 1, 0), (0, 0)))
    return jnp.asarray(sum(past[:, i : i + time] * weight for i, weight in enumerate(kernel)))


def fade_and_add(state: State, key: Array, value: Array, gate: Array) -> State:
    return gate[..., None] * state + _outer(key, value)


def correct(state: State, key: Array, value: Array, beta: Array) -> State:
    """Moves what is stored under `key` a share `beta` of the way to `value`."""
    return state + _outer(key, beta * (value - _read(state, key)))


def recur(write: Write, query: Heads, key: Heads, value: Heads, gate: Heads, taps: Taps) -> Heads:
    """What each query reads, once its own token is written."""

    def step(tap: Taps, state: State, token: list[Array]) -> tuple[State, Array]:
        state = tap("state", write(state, *token[1:]))
        return state, _read(state, token[0])

    tokens = [widened(jnp.moveaxis(each, 2, 0)) for each in (query, key, value, gate)]
    empty = jnp.zeros((*key.shape[:2], key.shape[-1], value.shape[-1]), tokens[0].dtype)
    return jnp.moveaxis(taps.scan(step, empty, tokens, recompute=True), 0, 2).astype(value.dtype)


def _read(state: State, key: Array) -> Array:
    return (key[..., None] * state).sum(axis=-2)


def _outer(key: Array, value: Array) -> State:
    return key[..., None] * value[..., None, :]


def _unit(x: Heads) -> Heads:
    precise = widened(x)
    return (precise * jax.lax.rsqrt((precise**2).sum(-1, keepdims=True) + 1e-6)).astype(x.dtype)


def widened(x: Array) -> Array:
    """At least float32: a long sum in bfloat16 stops growing."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
