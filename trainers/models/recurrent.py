"""The paper's LSTM and vanilla RNN, which differ from Flax's stock cells, and a GRU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trainers.kernels.cpu.dense import Weights, affine, dense, materialise
from trainers.models.taps import CLOSED, Taps
from trainers.models.transformer import dropout

Steps = Float[Array, "time batch width"]
Carry = tuple[Array, Array]


@jax.custom_vjp
def unroll_lstm(driven: Float[Array, "time batch gates"], kernel: Array) -> Steps:
    """Hidden states, given each step's input to the gates: input, candidate, forget, output.

    The gradient is written out, since autodiff stores a dozen arrays a step and takes the
    kernel's gradient one small product at a time.
    """
    return _lstm_forward(driven, kernel)[0]


def _lstm_forward(
    driven: Array, kernel: Array, taps: Taps = CLOSED
) -> tuple[Steps, tuple[Array, ...]]:
    width = len(kernel)
    # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four gates.
    half = np.repeat(np.array([0.5, 1, 0.5, 0.5], kernel.dtype), width)
    offset = np.repeat(np.array([0.5, 0, 0.5, 0.5], kernel.dtype), width)
    forget_bias = np.repeat(np.array([0, 0, 1, 0], kernel.dtype), width)

    def step(tap: Taps, carry: Carry, driven: Array) -> tuple[Carry, tuple[Array, ...]]:
        hidden, cell = carry
        gates = jnp.tanh((driven + hidden @ kernel + forget_bias) * half) * half + offset
        admit, candidate, forget, emit = jnp.split(gates, 4, axis=-1)
        cell = tap("cell", forget * cell + admit * candidate)
        hidden = tap("state", emit * jnp.tanh(cell))
        return (hidden, cell), (hidden, cell, gates)

    zeros = jnp.zeros_like(driven[0, :, :width])
    hidden, cells, gates = taps.scan(step, (zeros, zeros), driven)
    return hidden, (kernel, hidden, cells, gates)


def _lstm_backward(saved: tuple[Array, ...], upstream: Steps) -> tuple[Array, Array]:
    kernel, hidden, cells, gates = saved
    transposed = materialise(kernel.T)

    def step(carry: Carry, inputs: tuple[Array, ...]) -> tuple[Carry, Array]:
        upstream, gates, squashed, previous_cell = inputs
        admit, candidate, forget, emit = jnp.split(gates, 4, axis=-1)
        by_hidden = carry[0] + upstream
        by_cell = carry[1] + by_hidden * emit * (1 - squashed**2)
        by_gate = [
            by_cell * candidate * admit * (1 - admit),
            by_cell * admit * (1 - candidate**2),
            by_cell * previous_cell * forget * (1 - forget),
            by_hidden * squashed * emit * (1 - emit),
        ]
        by_driven = jnp.concatenate(by_gate, axis=-1)
        return (by_driven @ transposed, by_cell * forget), by_driven

    zeros = jnp.zeros_like(upstream[0])
    inputs = (upstream, gates, jnp.tanh(cells), _delay(cells))
    by_driven = jax.lax.scan(step, (zeros, zeros), inputs, reverse=True)[1]
    previous = materialise(_delay(hidden).reshape(-1, len(kernel)).T)
    return by_driven, previous @ by_driven.reshape(-1, kernel.shape[1])


unroll_lstm.defvjp(_lstm_forward, _lstm_backward)


def _delay(steps: Steps) -> Steps:
    return jnp.concatenate([jnp.zeros_like(steps[:1]), steps[:-1]])


class LSTMLayer(nn.Module):
    dropout: float = 0

    @nn.compact
    def __call__(self, x: Steps, _: None, taps: Taps = CLOSED) -> tuple[Steps, None]:
        width = x.shape[-1]
        kernel, bias = Weights(name="gates")(2 * width, 4 * width)
        inputs = affine(x, kernel[:width], bias), kernel[width:]
        hidden = unroll_lstm(*inputs) if taps is CLOSED else _lstm_forward(*inputs, taps)[0]
        return dropout(hidden, self.dropout), None


class RNNLayer(nn.Module):
    dropout: float = 0

    @nn.compact
    def __call__(self, x: Steps, _: None, taps: Taps = CLOSED) -> tuple[Steps, None]:
        width = x.shape[-1]
        kernel, bias = Weights(name="recurrent")(width, width)

        def step(tap: Taps, hidden: Array, driven: Array) -> tuple[Array, Array]:
            hidden = tap("state", nn.relu(driven + hidden @ kernel))
            return hidden, hidden

        hidden = taps.scan(step, jnp.zeros_like(x[0]), dense(x, width, "input") + bias)
        return dropout(hidden, self.dropout), None


class GRULayer(nn.Module):
    dropout: float = 0

    @nn.compact
    def __call__(self, x: Steps, _: None, taps: Taps = CLOSED) -> tuple[Steps, None]:
        width = x.shape[-1]
        kernel, bias = Weights(name="recurrent")(width, 3 * width)

        def step(tap: Taps, hidden: Array, driven: Array) -> tuple[Array, Array]:
            gates, candidate = jnp.split(driven, [2 * width], axis=-1)
            own_gates, own_candidate = jnp.split(hidden @ kernel + bias, [2 * width], axis=-1)
            reset, keep = jnp.split(nn.sigmoid(gates + own_gates), 2, axis=-1)
            hidden = keep * hidden + (1 - keep) * jnp.tanh(candidate + reset * own_candidate)
            hidden = tap("state", hidden)
            return hidden, hidden

        hidden = taps.scan(step, jnp.zeros_like(x[0]), dense(x, 3 * width, "input"))
        return dropout(hidden, self.dropout), None


class RecurrentStack(nn.Module):
    layer: type[nn.Module]
    depth: int
    arguments: tuple[float, ...] = ()  # for each layer

    @nn.compact
    def __call__(self, x: Float[Array, "batch time width"]) -> Float[Array, "batch time width"]:
        stack = nn.scan(
            self.layer,
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            length=self.depth,
        )
        steps, _ = stack(*self.arguments, name="layers")(x.swapaxes(0, 1), None)
        return jnp.swapaxes(steps, 0, 1)

    def one_layer(self, index: int, x: Float[Array, "batch time width"], taps: Taps) -> Array:
        weights = jax.tree.map(lambda stacked: stacked[index], self.variables["params"]["layers"])
        alone = self.layer(*self.arguments, parent=None)
        steps, _ = alone.apply({"params": weights}, x.swapaxes(0, 1), None, taps)
        return jnp.swapaxes(steps, 0, 1)
