"""What is measured on a batch of sequences, of answers and of heads, and what guessing scores."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from search_spaces.settings.task_description import LOSS
from search_spaces.tasks.few_shot.description import CHOICE_ACCURACY, CONTEXT_RATE, FULL_ACCURACY
from search_spaces.tasks.few_shot.spelling import Spelling
from trainers.task import Scores

CONTEXT_LABELS = "context_labels"  # how many a context shows, which chance depends on

Labels = Int[Array, "batch items"]
TokenLogits = Float[Array, "batch tokens vocabulary"]  # each given the target's earlier tokens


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


def score_spelled_target(spelling: Spelling, logits: TokenLogits, labels: Labels) -> Scores:
    """For labels of several tokens. The model would answer with the target if it prefers each of
    the target's tokens after the ones before, so it need not be left to answer."""
    words = spelling.spell(labels)
    context, target = words[:, :-1], words[:, -1]
    differs = context != target[:, None]
    begins_alike = differs.cumsum(axis=2) - differs == 0
    offered = (context[..., None] == jnp.arange(spelling.vocabulary)) & begins_alike[..., None]
    chosen = jnp.where(offered.any(axis=1), logits, -jnp.inf).argmax(axis=2)
    return {
        CHOICE_ACCURACY: (chosen == target).all(axis=1) & ~differs.any(axis=2).all(axis=1),
        FULL_ACCURACY: (logits.argmax(axis=2) == target).all(axis=1),
        LOSS: optax.softmax_cross_entropy_with_integer_labels(logits, target).sum(axis=1),
        CONTEXT_LABELS: count_distinct(labels[:, :-1]),
    }


def score_spelled_answer(
    spelling: Spelling,
    model: Callable[[Labels], TokenLogits],
    labels: Labels,
    right: Int[Array, "batch answers"],
) -> Scores:
    """Lets the model answer, each time with its best token."""
    logits = model(labels)
    answer = logits[:, 0].argmax(axis=1)
    for place in range(1, spelling.tokens):
        following = model(jnp.asarray(labels).at[:, -1].set(answer))[:, place].argmax(axis=1)
        answer = spelling.extend(answer, place, following)
    return score_spelled_target(spelling, logits, labels) | {
        FULL_ACCURACY: (answer[:, None] == right).any(axis=1),
        CONTEXT_RATE: (answer[:, None] == labels[:, :-1]).any(axis=1),
    }


def score_heads(
    weights: Float[Array, "layers batch heads time time"],
    labels: Int[Array, "batch items"],
    label_tokens: int = 1,
) -> Float[Array, "batch layers heads 2"]:
    """The attention that a label pays to its own item, and that the query pays to its class's
    labels beyond what it pays to another class's. A label's first token stands for it."""
    at_items = np.arange(labels.shape[1]) * (1 + label_tokens)
    at_labels = at_items[:-1] + 1
    previous_token = weights[..., at_labels, at_labels - 1].mean(axis=-1)
    context = labels[:, :-1]
    signs = jnp.where(context == labels[:, -1:], 1, -1 / (count_distinct(context)[:, None] - 1))
    induction = (weights[..., at_items[-1], at_labels] * signs[:, None]).sum(axis=-1)
    return jnp.stack([previous_token, induction], axis=-1).swapaxes(0, 1)
