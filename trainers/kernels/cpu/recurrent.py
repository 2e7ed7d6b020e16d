"""The recurrent and state-space layers on a CPU. The LSTM has a gradient of its own."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trainers.kernels.cpu.dense import CpuLayer, materialise
from trainers.models.recurrent import Carry, GRULayer, LSTMLayer, RNNLayer, Steps
from trainers.models.state_space import StateSpaceLayer
from trainers.models.taps import CLOSED, Taps


class CpuRNNLayer(CpuLayer, RNNLayer):
    pass


class CpuGRULayer(CpuLayer, GRULayer):
    pass


class CpuStateSpaceLayer(CpuLayer, StateSpaceLayer):
    pass


class CpuLSTMLayer(CpuLayer, LSTMLayer):
    def unroll(self, inputs: Float[Array, "time batch gates"], kernel: Array, taps: Taps) -> Steps:
        if taps is CLOSED:
            return _unroll_lstm(inputs, kernel)
        return super().unroll(inputs, kernel, taps)


@jax.custom_vjp
def _unroll_lstm(projected: Float[Array, "time batch gates"], kernel: Array) -> Steps:
    """Hidden states, given each step's input to the gates: input, candidate, forget, output.

    The gradient is written out, since autodiff stores a dozen arrays a step and takes the
    kernel's gradient one small product at a time.
    """
    return _lstm_forward(projected, kernel)[0]


def _lstm_forward(projected: Array, kernel: Array) -> tuple[Steps, tuple[Array, ...]]:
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
    hidden, cells, gates = jax.lax.scan(step, (zeros, zeros), projected)[1]
    return hidden, (kernel, hidden, cells, gates)


def _lstm_backward(saved: tuple[Array, ...], upstream: Steps) -> tuple[Array, Array]:
    kernel, hidden, cells, gates = saved
    transposed = materialise(kernel.T)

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
    projected_grad = jax.lax.scan(step, (zeros, zeros), inputs, reverse=True)[1]
    previous = materialise(_delay(hidden).reshape(-1, len(kernel)).T)
    return projected_grad, previous @ projected_grad.reshape(-1, kernel.shape[1])


_unroll_lstm.defvjp(_lstm_forward, _lstm_backward)


def _delay(steps: Steps) -> Steps:
    return jnp.concatenate([jnp.zeros_like(steps[:1]), steps[:-1]])
