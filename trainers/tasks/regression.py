"""Linear regression in context, after Raventós et al. (2023).

A sequence holds noisy values of one function, each to be predicted from the pairs before it.
"""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from search_spaces.errors import InputError
from search_spaces.settings.task_description import LOSS
from search_spaces.tasks.regression import DESCRIPTION, DMMSE, RIDGE
from trainers.models.network import Network
from trainers.task import Inputs, Scores
from trainers.tasks.pooled import Pool, PoolTask, Sequences

_LOSS_OF_ZERO = "loss_of_zero"
_LEAST_VARIANCE = 1e-8  # that the predictors assume, so that they exist without noise


class Regression(PoolTask):
    dimensions: int
    context: int
    noise: float

    description = DESCRIPTION
    chance_reads = (_LOSS_OF_ZERO,)

    @property
    def token_count(self) -> int:
        return 2 * self.context - 1

    def member(self, key: PRNGKeyArray) -> Float[Array, " dimensions"]:
        return jax.random.normal(key, (self.dimensions,))

    def sequences(self, key: PRNGKeyArray, members: Float[Array, "batch dimensions"]) -> Inputs:
        normals = jax.random.normal(key, (len(members), self.context, self.dimensions + 1))
        x, noise = normals[..., :-1], normals[..., -1]
        return x, (x * members[:, None]).sum(axis=2) + self.noise * noise

    def predict(
        self,
        net: Network,
        x: Float[Array, "batch pairs dimensions"],
        y: Float[Array, "batch pairs"],
    ) -> Float[Array, "batch pairs"]:
        """Tokens alternate x and y, and each y is predicted at its x."""
        points = nn.Dense(net.width, name="x_encoder")(x)
        values = nn.Dense(net.width, name="y_encoder")(y[..., None])
        tokens = jnp.stack([points, values], axis=2).reshape(len(x), -1, net.width)[:, :-1]
        return nn.Dense(1, name="head")(net.backbone(tokens)[:, ::2])[..., 0]

    def loss(self, outputs: Array, *shown: Any) -> Array:
        return self.distance(outputs, shown[1])

    def distance(self, outputs: Array, reference: Array) -> Array:
        return (outputs - reference) ** 2 / self.dimensions

    def score(self, arrays: Pool, sequences: Sequences, outputs: Array) -> Scores:
        zero = self.loss(jnp.zeros_like(outputs), *sequences.shown).mean(axis=1)
        return super().score(arrays, sequences, outputs) | {_LOSS_OF_ZERO: zero}

    def chance(self, probe: str, means: Mapping[str, float]) -> dict[str, float]:
        """Measured, since a small pool's functions may all be steep or all be flat."""
        return {LOSS: means[_LOSS_OF_ZERO]}

    def predictions(self, pool: Pool, *shown: Any) -> dict[str, Any]:
        x, y = shown
        dmmse = self.posterior_mean(Regression._evidence, pool, x, y)[..., 0]
        return {RIDGE: ridge(x, y, self._variance), DMMSE: dmmse}

    def check_inputs(self, x: np.ndarray, y: np.ndarray) -> None:
        if y.ndim != 2 or x.shape != (*y.shape, self.dimensions):
            raise InputError(
                f"x and y: have the shapes {x.shape} and {y.shape}. "
                f"Give (batch, pairs, {self.dimensions}) and (batch, pairs)."
            )

    def tokens(self, *inputs: Any) -> list[tuple[str, np.ndarray | None]]:
        names = [name for y in inputs[1] for name in ("x", f"y {y:.2g}")]
        return [(name, None) for name in names[:-1]]

    @property
    def _variance(self) -> float:
        return max(self.noise**2, _LEAST_VARIANCE)

    def _evidence(self, members: Array, x: Array, y: Array) -> tuple[Array, Array]:
        predictions = members @ x.T
        before = jnp.pad((predictions - y)[:, :-1] ** 2, ((0, 0), (1, 0))).cumsum(axis=1)
        return -before / (2 * self._variance), predictions[..., None]


def ridge(
    x: Float[np.ndarray, "batch pairs dimensions"],
    y: Float[np.ndarray, "batch pairs"],
    penalty: float,
) -> Float[np.ndarray, "batch pairs"]:
    """Fitted to the pairs before each position, by recursive least squares. That needs float64."""
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    batch, pairs, dimensions = x.shape
    weights, predictions = np.zeros((batch, dimensions)), np.zeros(y.shape, np.float32)
    covariance = np.tile(np.eye(dimensions), (batch, 1, 1))
    for pair in range(pairs):
        point = x[:, pair]
        predictions[:, pair] = predicted = (weights * point).sum(axis=1)
        shared = np.einsum("bij,bj->bi", covariance, point)
        gain = shared / ((shared * point).sum(axis=1, keepdims=True) + penalty)
        weights += gain * (y[:, pair] - predicted)[:, None]
        covariance -= gain[:, :, None] * shared[:, None, :]
    return predictions
