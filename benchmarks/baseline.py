"""What a competent user would write: stock Flax layers, NumPy sampling and one jitted step a call.

It borrows the data preparation, the probes and the plain ResNet, which is stock layers already.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from search_spaces.settings.run import ModelSettings, RunSettings
from trainers.models.network import sinusoids
from trainers.models.resnet import ResNet
from trainers.tasks.few_shot.dataset import Dataset, class_frequencies
from trainers.tasks.few_shot.sequences import Sequences
from trainers.tasks.few_shot.split import orient

Batch = tuple[np.ndarray, np.ndarray]


class StockModel(nn.Module):
    settings: ModelSettings
    outputs: int

    @nn.compact
    def __call__(self, items: jax.Array, labels: jax.Array, training: bool) -> jax.Array:
        model, width = self.settings, self.settings.width
        flat = items.reshape(-1, *items.shape[2:])
        encoded = nn.Dense(width)(flat) if flat.ndim == 2 else ResNet(width)(flat, training)
        embedding = nn.initializers.truncated_normal(model.embedding_std)
        embedded = nn.Embed(self.outputs, width, embedding_init=embedding)(labels)
        x = jnp.stack([encoded.reshape(embedded.shape), embedded], axis=2)
        x = x.reshape(len(labels), -1, width)[:, :-1]
        x += sinusoids(x.shape[1], width)
        variance = 1 / (2 * model.depth) if model.scale_residuals else 1
        small = nn.initializers.variance_scaling(variance, "fan_in", "truncated_normal")
        mask = nn.make_causal_mask(x[..., 0])
        for _ in range(model.depth):
            if model.arch == "transformer":
                attention = nn.MultiHeadDotProductAttention(model.heads, out_kernel_init=small)
                x += attention(nn.LayerNorm()(x), mask=mask)
                hidden = nn.gelu(nn.Dense(4 * width)(nn.LayerNorm()(x)))
                x += nn.Dense(width, kernel_init=small)(hidden)
            elif model.arch == "lstm":
                x = nn.RNN(nn.OptimizedLSTMCell(width))(x)
            else:
                x = nn.RNN(nn.SimpleCell(width, activation_fn=nn.relu))(x)
        return nn.Dense(self.outputs)(nn.LayerNorm()(x))


class Baseline:
    def __init__(self, run: RunSettings, dataset: Dataset) -> None:
        self._run, self._dataset = run, dataset
        self._random = np.random.default_rng(run.seed)
        self._cumulative = np.cumsum(class_frequencies(run.data))
        self._model = StockModel(run.model, run.data.outputs)
        rate, warmup = run.optimizer.max_lr, run.optimizer.warmup_steps
        self._optimizer = optax.adam(
            lambda done: rate * jnp.minimum((done + 1) / warmup, jnp.sqrt(warmup / (done + 1)))
        )
        init = jax.jit(functools.partial(self._model.init, training=False))
        variables = init(jax.random.key(run.seed), *self.sample())
        params = variables["params"]
        self.state = params, variables.get("batch_stats", {}), jax.jit(self._optimizer.init)(params)
        self.update: Callable[..., Any] = jax.jit(self._update, donate_argnums=0)
        self._logits = jax.jit(functools.partial(self._model.apply, training=False))

    def step(self) -> jax.Array:
        self.state, loss = self.update(self.state, *self.sample())
        return jnp.asarray(loss)

    def sample(self) -> Batch:
        random, size, data = self._random, self._run.batch_size, self._run.data
        classes = np.searchsorted(self._cumulative[:-1], random.random((size, 9)))
        bursty = random.permuted(classes[:, [8, 8, 8, 0, 0, 0, 1, 2]], axis=1)
        classes[:, :8] = np.where(random.random((size, 1)) < data.p_bursty, bursty, classes[:, :8])
        exemplars = random.integers(np.asarray(self._dataset.item_count)[classes])
        return self.render(Sequences(classes, exemplars, classes % data.training_labels))

    def render(self, sequences: Sequences) -> Batch:
        dataset, classes = self._dataset, np.asarray(sequences.classes)
        items = np.asarray(dataset.items)[
            np.asarray(dataset.first_item)[classes] + sequences.exemplars
        ]
        if dataset.variant is not None:
            for index in np.ndindex(classes.shape):
                items[index] = orient(items[index], np.asarray(dataset.variant)[classes[index]])
        if items.dtype == np.uint8:
            items = items / np.float32(255)
        if dataset.noise is not None:
            items += np.dot(self._random.standard_normal(items.shape, np.float32), dataset.noise)
        return items, np.asarray(sequences.labels, np.int32)

    def score(self, items: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        variables = {"params": self.state[0], "batch_stats": self.state[1]}
        parts = zip(*(np.array_split(x, -(-len(x) // 128)) for x in (items, labels)), strict=True)
        logits = np.concatenate([np.asarray(self._logits(variables, *p))[:, -1] for p in parts])
        return {
            "choice_accuracy": float(np.mean(logits[:, :2].argmax(axis=1) == labels[:, -1])),
            "full_accuracy": float(np.mean(logits.argmax(axis=1) == labels[:, -1])),
        }

    def _update(self, state: Any, items: jax.Array, labels: jax.Array) -> tuple[Any, jax.Array]:
        params, statistics, optimizer = state

        def mean_loss(params: Any) -> tuple[jax.Array, Any]:
            variables = {"params": params, "batch_stats": statistics}
            logits, new = self._model.apply(variables, items, labels, True, mutable="batch_stats")
            losses = optax.softmax_cross_entropy_with_integer_labels(logits[:, -1], labels[:, -1])
            return losses.mean(), new["batch_stats"]

        (loss, statistics), gradients = jax.value_and_grad(mean_loss, has_aux=True)(params)
        updates, optimizer = self._optimizer.update(gradients, optimizer)
        return (optax.apply_updates(params, updates), statistics, optimizer), loss
