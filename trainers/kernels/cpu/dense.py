"""Matrix products whose gradients stay on XLA's fast CPU kernels.

On a CPU, XLA folds a transposed left operand into the product and then runs it about three times
slower than a copy followed by a plain product. Every weight gradient has such an operand.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int


def materialise(x: Array) -> Array:
    """Have a CPU really lay `x` out as written. Other devices choose their own layout."""
    kept: Array = jax.lax.platform_dependent(
        x, cpu=jax.lax.optimization_barrier, default=lambda x: x
    )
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


class Weights(nn.Module):
    """A dense layer's kernel and bias, for layers that join or split them."""

    variance: float = 1.0  # times 1 / fan-in

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> tuple[Array, Array]:
        init = nn.initializers.variance_scaling(self.variance, "fan_in", "truncated_normal")
        kernel = self.param("kernel", init, (inputs, outputs))
        return kernel, self.param("bias", nn.initializers.zeros, (outputs,))


def affine(x: Float[Array, "*rows inputs"], kernel: Array, bias: Array) -> Array:
    return (matmul(x.reshape(-1, x.shape[-1]), kernel) + bias).reshape(*x.shape[:-1], -1)


def dense(x: Float[Array, "*rows inputs"], outputs: int, name: str, variance: float = 1.0) -> Array:
    return affine(x, *Weights(variance, name=name)(x.shape[-1], outputs))
