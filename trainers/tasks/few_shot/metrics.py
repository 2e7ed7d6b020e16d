"""What is measured on a batch of sequences, and what guessing would score."""

import math

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from search_spaces.settings.task_description import LOSS
from search_spaces.tasks.few_shot.description import CHOICE_ACCURACY, CONTEXT_RATE, FULL_ACCURACY
from trainers.task import Scores

CONTEXT_LABELS = "context_labels"  # how many a context shows, which chance depends on


def score(
    logits: Float[Array, "batch outputs"],
    labels: Int[Array, "batch items"],
    right: Int[Array, "batch answers"],
) -> Scores:
    """Per sequence. `right` lists the labels that `full_accuracy` accepts."""
    context, target = labels[:, :-1], labels[:, -1]
    best = jnp.argmax(logits, axis=1)[:, None]
    # Ties go to the lowest label, never to a position, which could carry information.
    offered = jnp.sort(context, axis=1)
    preferred = jnp.argmax(jnp.take_along_axis(logits, offered, axis=1), axis=1)
    chosen = jnp.take_along_axis(offered, preferred[:, None], axis=1)[:, 0]
    return {
        CHOICE_ACCURACY: chosen == target,
        FULL_ACCURACY: (best == right).any(axis=1),
        CONTEXT_RATE: (best == context).any(axis=1),
        LOSS: optax.softmax_cross_entropy_with_integer_labels(logits, target),
        CONTEXT_LABELS: count_distinct(context),
    }


def count_distinct(labels: Int[Array, "batch n"]) -> Int[Array, " batch"]:
    earlier = np.tri(labels.shape[1], k=-1, dtype=bool)
    repeats = ((labels[:, :, None] == labels[:, None, :]) & earlier).any(axis=2)
    return (~repeats).sum(axis=1)


def chance_levels(outputs: int, right_labels: int, context_labels: float) -> dict[str, float]:
    """The expected score of a uniform guess, given the mean number of labels in a context."""
    return {
        CHOICE_ACCURACY: 1 / context_labels,
        FULL_ACCURACY: right_labels / outputs,
        CONTEXT_RATE: context_labels / outputs,
        LOSS: math.log(outputs),
    }
