"""The paper's LSTM and vanilla RNN. Flax's stock cells have other biases and activations."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Steps = Float[Array, "time batch width"]


class Affine(nn.Module):
    """A dense layer's weights, handed out so that a scan over time can close over them."""

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> tuple[Array, Array]:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (inputs, outputs))
        return kernel, self.param("bias", nn.initializers.zeros, (outputs,))


class LSTMLayer(nn.Module):
    @nn.compact
    def __call__(self, x: Steps, _: None) -> tuple[Steps, None]:
        width = x.shape[-1]
        kernel, bias = Affine(name="gates")(2 * width, 4 * width)
        from_input, from_hidden = kernel[:width], kernel[width:]

        def step(state: tuple[Array, Array], driven: Array) -> tuple[tuple[Array, Array], Array]:
            hidden, cell = state
            admit, candidate, forget, emit = jnp.split(driven + hidden @ from_hidden, 4, axis=-1)
            cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(admit) * jnp.tanh(candidate)
            hidden = nn.sigmoid(emit) * jnp.tanh(cell)
            return (hidden, cell), hidden

        zeros = jnp.zeros_like(x[0])
        return jax.lax.scan(step, (zeros, zeros), x @ from_input + bias)[1], None


class RNNLayer(nn.Module):
    @nn.compact
    def __call__(self, x: Steps, _: None) -> tuple[Steps, None]:
        width = x.shape[-1]
        kernel, bias = Affine(name="recurrent")(width, width)

        def step(hidden: Array, driven: Array) -> tuple[Array, Array]:
            hidden = nn.relu(driven + hidden @ kernel)
            return hidden, hidden

        driven = nn.Dense(width, name="input")(x) + bias
        return jax.lax.scan(step, jnp.zeros_like(x[0]), driven)[1], None


class RecurrentStack(nn.Module):
    layer: type[nn.Module]
    depth: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch time width"]) -> Float[Array, "batch time width"]:
        stack = nn.scan(
            self.layer, variable_axes={"params": 0}, split_rngs={"params": True}, length=self.depth
        )
        steps, _ = stack(name="layers")(x.swapaxes(0, 1), None)
        return jnp.swapaxes(steps, 0, 1)
