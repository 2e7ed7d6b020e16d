"""Scoring answers that are given token by token."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from search_spaces.settings.task_description import LOSS
from search_spaces.tasks.few_shot.description import CHOICE_ACCURACY, CONTEXT_RATE, FULL_ACCURACY
from search_spaces.tasks.few_shot.spelling import Spelling
from trainers.task import Scores
from trainers.tasks.few_shot.metrics import CONTEXT_LABELS, count_distinct

Labels = Int[Array, "batch items"]
Logits = Float[Array, "batch tokens vocabulary"]  # each given the target's earlier tokens


def score_target(spelling: Spelling, logits: Logits, labels: Labels) -> Scores:
    """Whether the model would answer with the target shows without letting it answer: it would if
    it prefers each of the target's tokens after the ones before."""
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


def score_answer(
    spelling: Spelling,
    model: Callable[[Labels], Logits],
    labels: Labels,
    right: Int[Array, "batch answers"],
) -> Scores:
    """Lets the model answer, each time with its best token."""
    logits = model(labels)
    answer = logits[:, 0].argmax(axis=1)
    for place in range(1, spelling.tokens):
        following = model(jnp.asarray(labels).at[:, -1].set(answer))[:, place].argmax(axis=1)
        answer = spelling.extend(answer, place, following)
    return score_target(spelling, logits, labels) | {
        FULL_ACCURACY: (answer[:, None] == right).any(axis=1),
        CONTEXT_RATE: (answer[:, None] == labels[:, :-1]).any(axis=1),
    }
