"""Matrix products whose gradients stay on XLA's fast CPU kernels.

On a CPU, XLA folds a transposed left operand into the product and then runs it about three times
slower than a copy followed by a plain product. Every weight gradient has such an operand.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from trainers.models.layers import Layer


def materialise(x: Array) -> Array:
    """Have XLA really lay `x` out as written."""
    kept: Array = jax.lax.optimization_barrier(x)
    return kept


def take_rows(x: Float[Array, "rows n"], index: Int[ArrayLike, "..."]) -> Float[Array, "_ n"]:
    """Whole rows are copied only if nothing is fused with this, and otherwise single numbers."""
    rows, index = jax.lax.optimization_barrier((x, jnp.ravel(index)))
    return materialise(rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False))


@jax.custom_vjp
def matmul(a: Float[Array, "*batch n k"], b: Float[Array, "*batch k m"]) -> Array:
    return a @ b


def _matmul_backward(operands: tuple[Array, Array], upstream: Array) -> tuple[Array, Array]:
    a, b = operands
    return upstream @ b.mT, materialise(a.mT) @ upstream


matmul.defvjp(lambda a, b: (a @ b, (a, b)), _matmul_backward)


class CpuLayer(Layer):
    def affine(self, x: Float[Array, "*rows inputs"], kernel: Array, bias: Array) -> Array:
        return (matmul(x.reshape(-1, x.shape[-1]), kernel) + bias).reshape(*x.shape[:-1], -1)
