"""A causal pre-norm transformer."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from search_spaces.settings.run import ModelSettings
from trainers.kernels.cpu.dense import Weights, affine, dense, materialise
from trainers.models.taps import CLOSED, Taps

_ROTARY_BASE = 10_000.0


def layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)


def dropout(x: Array, rate: float) -> Array:
    return nn.Dropout(rate, deterministic=False)(x) if rate else x


def residual_variance(model: ModelSettings) -> float:
    return 1 / (2 * model.depth) if model.scale_residuals else 1.0


@jax.custom_jvp
def gelu(x: Array) -> Array:
    """The tanh form. Its slope is one saved array, where autodiff would keep five."""
    return jax.nn.gelu(x)


@gelu.defjvp
def _gelu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, slope = jax.jvp(jax.nn.gelu, primals, (jnp.ones_like(primals[0]),))
    return value, slope * tangents[0]


@jax.custom_vjp
def attend(query: Float[Array, "n asking size"], key: Array, value: Array) -> Array:
    """Causal attention for each of n heads. The queries are scaled, and of the last positions."""
    return _attend_forward(query, key, value)[0]


def _products(a: Array, b: Array) -> Float[Array, "time asking n"]:
    """With the heads last, a CPU vectorises a softmax over them rather than over 17 positions."""
    return materialise((a @ b.mT).T)


def _attend_forward(query: Array, key: Array, value: Array) -> tuple[Array, tuple[Array, ...]]:
    asking, time = query.shape[1], key.shape[1]
    visible = np.tri(asking, time, time - asking, dtype=bool).T[..., None]
    scores = jnp.where(visible, _products(query, key).astype(jnp.float32), -jnp.inf)
    weights = jax.nn.softmax(scores, axis=0).astype(value.dtype)
    return materialise(materialise(weights.T) @ value), (query, key, value, weights)


def _attend_backward(saved: tuple[Array, ...], upstream: Array) -> tuple[Array, ...]:
    query, key, value, weights = saved
    weighted = weights * _products(upstream, value)
    by_score = weighted - weights * weighted.sum(axis=0)
    factors = [
        (by_score.T, key),
        (by_score.transpose(2, 0, 1), query),
        (weights.transpose(2, 0, 1), upstream),
    ]
    return tuple(materialise(materialise(a) @ b) for a, b in factors)


attend.defvjp(_attend_forward, _attend_backward)


def outputs_by_head(
    tap: Taps, query: Float[Array, "batch heads time size"], key: Array, value: Array, out: Array
) -> Float[Array, "batch heads time width"]:
    """`attend` and the kernel after it, with every step in the open."""
    query, key, value = tap("queries", query), tap("keys", key), tap("values", value)
    _, heads, time, size = query.shape
    scores = (query * size**-0.5 @ key.mT).astype(jnp.float32)
    weights = jax.nn.softmax(jnp.where(np.tri(time, dtype=bool), scores, -jnp.inf))
    mixed = tap("pattern", weights.astype(value.dtype)) @ value
    return tap("heads", mixed @ out.reshape(heads, size, -1))


def rotate(x: Float[Array, "n positions size"], time: int) -> Array:
    """Rotary positions, for the last of `time` positions."""
    size = x.shape[-1]
    angles = np.arange(time)[-x.shape[1] :, None] / _ROTARY_BASE ** (np.arange(0, size, 2) / size)
    cos, sin = (jnp.asarray(wave(angles), x.dtype) for wave in (np.cos, np.sin))
    a, b = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


class Layer(nn.Module):
    """Takes all positions of all sequences as the rows of one matrix, which suits a CPU best."""

    settings: ModelSettings
    batch: int
    dropout: float
    query_only: bool = False

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows width"], _: None = None, tap: Taps = CLOSED
    ) -> tuple[Array, None]:
        batch, heads, width = self.batch, self.settings.heads, x.shape[-1]
        size = width // heads
        variance = residual_variance(self.settings)
        attended = asking = layer_norm("attention_norm")(x)
        if self.query_only:
            x, asking = (rows.reshape(batch, -1, width)[:, -1] for rows in (x, attended))

        def by_head(inputs: Array, name: str) -> Array:
            split = dense(inputs, width, name).reshape(batch, -1, heads, size)
            return materialise(split.swapaxes(1, 2).reshape(batch * heads, -1, size))

        query = by_head(asking, "query") * (size**-0.5 if tap is CLOSED else 1)
        key, value = by_head(attended, "key"), by_head(attended, "value")
        if self.settings.positions == "rotary":
            query, key = rotate(query, key.shape[1]), rotate(key, key.shape[1])
        out, bias = Weights(variance, name="out")(width, width)
        if tap is CLOSED:
            mixed = attend(query, key, value).reshape(batch, heads, -1, size)
            update = affine(mixed.swapaxes(1, 2).reshape(x.shape), out, bias)
        else:
            query, key, value = (a.reshape(batch, heads, -1, size) for a in (query, key, value))
            update = outputs_by_head(tap, query, key, value, out).sum(1).reshape(x.shape) + bias
        x += dropout(tap("attention", update, batch, -1), self.dropout)
        if self.settings.attention_only:
            return x, None
        x = tap("middle", x, batch, -1)
        hidden = gelu(dense(layer_norm("mlp_norm")(x), 4 * width, "mlp_up"))
        update = dense(tap("neurons", hidden, batch, -1), width, "mlp_down", variance)
        return x + dropout(tap("mlp", update, batch, -1), self.dropout), None


class Transformer(nn.Module):
    settings: ModelSettings
    last_only: bool = False  # compute no more than the last position's output needs
    dropout: float = 0

    @nn.compact
    def __call__(self, x: Float[Array, "batch time width"]) -> Float[Array, "batch _ width"]:
        shared = self.settings, len(x), self.dropout
        rows = x.reshape(-1, x.shape[-1])
        if self.settings.depth > 1:
            stack = nn.scan(
                Layer,
                variable_axes={"params": 0},
                split_rngs={"params": True, "dropout": True},
                length=self.settings.depth - 1,
            )
            rows, _ = stack(*shared, name="layers")(rows, None)
        rows, _ = Layer(*shared, self.last_only, name="last_layer")(rows)
        return rows.reshape(len(x), -1, x.shape[-1])

    def one_layer(self, index: int, x: Float[Array, "batch time width"], taps: Taps) -> Array:
        stored = self.variables["params"]
        weights = stored["last_layer"]
        if index < self.settings.depth - 1:
            weights = jax.tree.map(lambda stacked: stacked[index], stored["layers"])
        alone = Layer(self.settings, len(x), self.dropout, parent=None)
        rows, _ = alone.apply({"params": weights}, x.reshape(-1, x.shape[-1]), None, taps)
        return jnp.reshape(rows, x.shape)
