"""Embeddings whose gradient is a matrix product.

Autodiff's is a scatter, which a GPU makes repeatable only by sorting it or by taking its rows one
at a time.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trainers.models.layers import LookUp


class ProductLookUp(LookUp):
    def __call__(self, table: Float[Array, "rows width"], index: Int[Array, "..."]) -> Array:
        return _rows(table, index.astype(jnp.int32))  # `one_hot` counts in the type of the index


@jax.custom_jvp
def _rows(table: Array, index: Array) -> Array:
    return table[index]


@_rows.defjvp
def _rows_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    table, index = primals
    chosen = jax.nn.one_hot(
        jnp.where(index < 0, index + len(table), index), len(table), dtype=table.dtype
    )
    return table[index], jnp.tensordot(chosen, tangents[0], 1)
