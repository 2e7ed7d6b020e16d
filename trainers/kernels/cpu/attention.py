"""Causal attention over long sequences, in pieces that stay in the processor's cache.

The patterns of a whole batch can fill gigabytes, and moving them takes longer than computing them.
Here one head of one sequence is taken at a time, and a block of its queries meets only the keys up
to the block's end. The gradient computes each pattern again, as in Dao et al. (2022).

Patterns have a row for each key, so that no product has a transposed left operand of their size.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.kernels.cpu.dense import materialise
from trainers.models.transformer import Heads

Head = Float[Array, "time size"]
Stacked = Float[Array, "batch*heads time size"]
LogSums = Float[Array, "*stacked time"]  # of the exponentials of each query's scores

_BLOCK = 128  # queries
_MOST_BLOCKS = 8  # since each is compiled by itself


def attend_in_blocks(query: Heads, key: Heads, value: Heads) -> Heads:
    query, key, wide = (
        x.reshape(-1, *x.shape[2:]).astype(jnp.float32) for x in (query, key, value)
    )
    mixed: Stacked = _attend(query * query.shape[-1] ** -0.5, key, wide)
    return mixed.reshape(value.shape).astype(value.dtype)


@jax.custom_vjp
def _attend(query: Stacked, key: Stacked, value: Stacked) -> Stacked:
    return _forward(query, key, value)[0]


def _forward(query: Stacked, key: Stacked, value: Stacked) -> tuple[Stacked, tuple[Array, ...]]:
    mixed, log_sums = jax.lax.map(lambda head: _mix(*head), (query, key, value))
    return mixed, (query, key, value, mixed, log_sums)


def _backward(kept: tuple[Array, ...], upstream: Stacked) -> tuple[Stacked, ...]:
    gradients: tuple[Stacked, ...] = jax.lax.map(lambda head: _gradients(*head), (*kept, upstream))
    return gradients


_attend.defvjp(_forward, _backward)


def _mix(query: Head, key: Head, value: Head) -> tuple[Head, LogSums]:
    mixed, log_sums = [], []
    for block in _blocks(len(query)):
        scores = _scores(query, key, block)
        highest = scores.max(axis=0)
        weights = materialise(jnp.exp(scores - highest))
        sums = weights.sum(axis=0)
        mixed.append(materialise(value[: block.stop].T) @ weights / sums)
        log_sums.append(highest + jnp.log(sums))
    return jnp.concatenate(mixed, axis=1).T, jnp.concatenate(log_sums)


def _gradients(
    query: Head, key: Head, value: Head, mixed: Head, log_sums: LogSums, upstream: Head
) -> tuple[Head, Head, Head]:
    means = (mixed * upstream).sum(axis=1)  # of each query's slopes, weighted by its pattern
    of_query, of_key, of_value = [], jnp.zeros_like(key), jnp.zeros_like(value)
    for block in _blocks(len(query)):
        seen, later = slice(block.stop), ((0, len(key) - block.stop), (0, 0))
        pattern = materialise(jnp.exp(_scores(query, key, block) - log_sums[block]))
        of_scores = pattern * (value[seen] @ materialise(upstream[block].T) - means[block])
        of_query.append(materialise(key[seen].T) @ of_scores)
        of_key += jnp.pad(of_scores @ query[block], later)
        of_value += jnp.pad(pattern @ upstream[block], later)
    return jnp.concatenate(of_query, axis=1).T, of_key, of_value


def _scores(query: Head, key: Head, block: slice) -> Float[Array, "keys queries"]:
    causal = jnp.arange(block.stop)[:, None] <= jnp.arange(block.start, block.stop)
    return jnp.where(causal, key[: block.stop] @ materialise(query[block].T), -jnp.inf)


def _blocks(time: int) -> list[slice]:
    size = max(_BLOCK, math.ceil(time / _MOST_BLOCKS))
    return [slice(start, min(start + size, time)) for start in range(0, time, size)]
