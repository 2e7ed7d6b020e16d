"""An LSTM layer's loop over time, with a gradient of its own.

Autodiff stores a dozen arrays a step, and takes the kernel's gradient one small product at a time.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trainers.models.recurrent import Carry, Steps


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def hidden_states(
    projected: Float[Array, "time batch gates"], kernel: Array, unroll: bool
) -> Steps:
    """Given each step's input to the gates: input, candidate, forget, output."""
    return _forward(projected, kernel, unroll)[0]


def _forward(projected: Array, kernel: Array, unroll: bool) -> tuple[Steps, tuple[Array, ...]]:
    width = len(kernel)
    # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four gates.
    half = np.repeat(np.array([0.5, 1, 0.5, 0.5], kernel.dtype), width)
    offset = np.repeat(np.array([0.5, 0, 0.5, 0.5], kernel.dtype), width)
    forget_bias = np.repeat(np.array([0, 0, 1, 0], kernel.dtype), width)

    def step(carry: Carry, projected: Array) -> tuple[Carry, tuple[Array, ...]]:
        hidden, cell = carry
        gates = jnp.tanh((projected + hidden @ kernel + forget_bias) * half) * half + offset
        input_gate, candidate, forget, output = jnp.split(gates, 4, axis=-1)
        cell = forget * cell + input_gate * candidate
        hidden = output * jnp.tanh(cell)
        return (hidden, cell), (hidden, cell, gates)

    zeros = jnp.zeros_like(projected[0, :, :width])
    hidden, cells, gates = jax.lax.scan(step, (zeros, zeros), projected, unroll=unroll)[1]
    return hidden, (kernel, hidden, cells, gates)


def _backward(unroll: bool, saved: tuple[Array, ...], upstream: Steps) -> tuple[Array, Array]:
    kernel, hidden, cells, gates = saved
    # The barriers have transposes laid out: see `cpu.dense`.
    transposed = jax.lax.optimization_barrier(kernel.T)

    def step(carry: Carry, inputs: tuple[Array, ...]) -> tuple[Carry, Array]:
        upstream, gates, squashed, previous_cell = inputs
        input_gate, candidate, forget, output = jnp.split(gates, 4, axis=-1)
        hidden_grad = carry[0] + upstream
        cell_grad = carry[1] + hidden_grad * output * (1 - squashed**2)
        gate_grads = [
            cell_grad * candidate * input_gate * (1 - input_gate),
            cell_grad * input_gate * (1 - candidate**2),
            cell_grad * previous_cell * forget * (1 - forget),
            hidden_grad * squashed * output * (1 - output),
        ]
        projected_grad = jnp.concatenate(gate_grads, axis=-1)
        return (projected_grad @ transposed, cell_grad * forget), projected_grad

    zeros = jnp.zeros_like(upstream[0])
    inputs = (upstream, gates, jnp.tanh(cells), _delay(cells))
    projected_grad = jax.lax.scan(step, (zeros, zeros), inputs, reverse=True, unroll=unroll)[1]
    previous = jax.lax.optimization_barrier(_delay(hidden).reshape(-1, len(kernel)).T)
    return projected_grad, previous @ projected_grad.reshape(-1, kernel.shape[1])


hidden_states.defvjp(_forward, _backward)


def _delay(steps: Steps) -> Steps:
    return jnp.concatenate([jnp.zeros_like(steps[:1]), steps[:-1]])
