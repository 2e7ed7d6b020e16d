"""DeltaNet's recurrence as matrix products, a chunk of tokens at a time.

Token t adds key_t ⊗ u_t to the state, where u_t is beta_t times its value less what its key reads.
That reading is of the state before the chunk and of the chunk's earlier u, so all of a chunk's u
solve one triangular system.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.models.linear_attention import DeltaNet, State, widened
from trainers.models.taps import CLOSED, Taps
from trainers.models.transformer import Heads

Square = Float[Array, "*chunks size size"]

LONGEST_CHUNK = 20


class ChunkedDeltaNet(DeltaNet):
    def delta_rule(self, query: Heads, key: Heads, value: Heads, beta: Heads, tap: Taps) -> Heads:
        if tap is CLOSED:
            return by_chunks(query, key, value, beta)
        return super().delta_rule(query, key, value, beta, tap)


def by_chunks(query: Heads, key: Heads, value: Heads, beta: Heads) -> Heads:
    batch, heads, time, _ = key.shape
    count = math.ceil(time / LONGEST_CHUNK)
    size = math.ceil(time / count)

    def cut(x: Heads) -> Array:
        x = jnp.pad(x, ((0, 0), (0, 0), (0, count * size - time), (0, 0)))
        return jnp.moveaxis(x.reshape(batch, heads, count, size, -1), 2, 0)

    def step(state: State, chunk: tuple[Array, ...]) -> tuple[State, Array]:
        query, key, value, solve, scores = chunk
        before = state.astype(value.dtype)
        written = solve @ (value - key @ before)
        return state + key.mT @ written, query @ before + scores @ written

    query, key, value, beta = map(cut, (query, key, value, beta))
    solve = _inverse(jnp.tril(beta * key @ key.mT, -1)) * beta.mT
    scores = jnp.tril(query @ key.mT)
    if count == 1:
        read = scores @ (solve @ value)
    else:
        empty = widened(jnp.zeros((batch, heads, key.shape[-1], value.shape[-1]), value.dtype))
        read = jax.lax.scan(step, empty, (query, key, value, solve, scores))[1]
    return jnp.moveaxis(read, 0, 2).reshape(batch, heads, count * size, -1)[:, :, :time]


@jax.custom_jvp
def _inverse(below: Square) -> Square:
    """Of the identity plus `below`, row by row. A series of its powers would lose all its digits
    where keys repeat."""
    size = below.shape[-1]
    rows = jnp.moveaxis(widened(below).reshape(-1, size, size), 0, -1)  # the longest axis last
    identity = jnp.eye(size, dtype=rows.dtype)[..., None]

    def fill(inverse: Array, of_row: tuple[Array, Array]) -> tuple[Array, None]:
        row, unit = of_row
        return inverse + unit[:, None] * (unit - (row[:, None] * inverse).sum(axis=0)), None

    inverse = jax.lax.scan(fill, jnp.zeros_like(rows), (rows, identity))[0]
    return jnp.moveaxis(inverse, -1, 0).reshape(below.shape).astype(below.dtype)


@_inverse.defjvp
def _inverse_jvp(primals: tuple[Square], tangents: tuple[Square]) -> tuple[Square, Square]:
    inverse = _inverse(*primals)
    return inverse, -inverse @ tangents[0] @ inverse
