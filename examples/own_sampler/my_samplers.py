"""Our few-shot task, with another sampler."""

import jax
import jax.numpy as jnp

from trainers import FewShot


class WrongLabels(FewShot):
    """From some step on, the context cannot be trusted. The probes stay as they are."""

    share: float = 0.5  # from task.options.share
    since: int = 1500

    def sample(self, key, arrays, size, step=0):
        for_sequences, for_places, for_labels = jax.random.split(key, 3)
        sequences = super().sample(for_sequences, arrays, size)
        labels = sequences.labels  # (batch, items); the last is the query's, and stays right
        wrong = jax.random.bernoulli(for_places, self.share * (step >= self.since), labels.shape)
        others = jax.random.randint(for_labels, labels.shape, 0, self.settings.training_labels)
        return sequences._replace(labels=jnp.where(wrong.at[:, -1].set(False), others, labels))
