"""The paper's LSTM and vanilla RNN, which differ from Flax's stock cells, and a GRU.

Each layer projects its inputs for all steps at once, and then scans over time.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.models.layers import Layer, Weights, dropout, layer_of, repeat
from trainers.models.taps import CLOSED, Taps

Steps = Float[Array, "time batch width"]
Carry = tuple[Array, Array]


class LSTMLayer(Layer):
    dropout: float = 0

    @nn.compact
    def __call__(self, x: Steps, taps: Taps = CLOSED) -> Steps:
        width = x.shape[-1]
        kernel, bias = Weights(name="gates")(2 * width, 4 * width)  # of the input, then the state
        hidden = self.unroll(self.affine(x, kernel[:width], bias), kernel[width:], taps)
        return dropout(hidden, self.dropout)

    def unroll(self, inputs: Float[Array, "time batch gates"], kernel: Array, taps: Taps) -> Steps:
        def step(tap: Taps, carry: Carry, projected: Array) -> tuple[Carry, Array]:
            hidden, cell = carry
            input_gate, candidate, forget, output = jnp.split(projected + hidden @ kernel, 4, -1)
            written = nn.sigmoid(input_gate) * jnp.tanh(candidate)
            cell = tap("cell", nn.sigmoid(forget + 1) * cell + written)
            hidden = tap("state", nn.sigmoid(output) * jnp.tanh(cell))
            return (hidden, cell), hidden

        zeros = jnp.zeros_like(inputs[0, :, : len(kernel)])
        return taps.scan(step, (zeros, zeros), inputs)


class RNNLayer(Layer):
    dropout: float = 0

    @nn.compact
    def __call__(self, x: Steps, taps: Taps = CLOSED) -> Steps:
        width = x.shape[-1]
        kernel, bias = Weights(name="recurrent")(width, width)

        def step(tap: Taps, hidden: Array, projected: Array) -> tuple[Array, Array]:
            hidden = tap("state", nn.relu(projected + hidden @ kernel))
            return hidden, hidden

        hidden = taps.scan(step, jnp.zeros_like(x[0]), self.dense(x, width, "input") + bias)
        return dropout(hidden, self.dropout)


class GRULayer(Layer):
    dropout: float = 0

    @nn.compact
    def __call__(self, x: Steps, taps: Taps = CLOSED) -> Steps:
        width = x.shape[-1]
        kernel, bias = Weights(name="recurrent")(width, 3 * width)

        def step(tap: Taps, hidden: Array, projected: Array) -> tuple[Array, Array]:
            gates, candidate = jnp.split(projected, [2 * width], axis=-1)
            own_gates, own_candidate = jnp.split(hidden @ kernel + bias, [2 * width], axis=-1)
            reset, keep = jnp.split(nn.sigmoid(gates + own_gates), 2, axis=-1)
            hidden = keep * hidden + (1 - keep) * jnp.tanh(candidate + reset * own_candidate)
            hidden = tap("state", hidden)
            return hidden, hidden

        hidden = taps.scan(step, jnp.zeros_like(x[0]), self.dense(x, 3 * width, "input"))
        return dropout(hidden, self.dropout)


class RecurrentStack(nn.Module):
    """Its layers take time as their first axis."""

    layer: type[Layer]
    depth: int
    arguments: tuple[float, ...] = ()  # for each layer

    @nn.compact
    def __call__(self, x: Float[Array, "batch time width"]) -> Float[Array, "batch time width"]:
        layer = self.layer(*self.arguments, name="layers")
        return repeat(layer, self.depth, x.swapaxes(0, 1)).swapaxes(0, 1)

    def one_layer(self, index: int, x: Float[Array, "batch time width"], taps: Taps) -> Array:
        layer = self.layer(*self.arguments, parent=None)
        return layer_of(self, layer, "layers", index)(x.swapaxes(0, 1), taps).swapaxes(0, 1)
