"""What is measured of answers and of heads, and what rules that learn nothing score: guessing,
the nearest neighbour, and answers that ignore the items."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from search_spaces.settings.task_description import LOSS
from search_spaces.tasks.few_shot import CHOICE_ACCURACY, CONTEXT_RATE, FULL_ACCURACY, Spelling
from trainers.task import Scores, cross_entropy

CONTEXT_LABELS = "context_labels"  # how many a context shows, which chance depends on

Labels = Int[Array, "batch items"]
TokenLogits = Float[Array, "batch tokens vocabulary"]  # each given the target's earlier tokens

HostLabels = Int[np.ndarray, "batch n"]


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
        LOSS: cross_entropy(logits, target),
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
        LOSS: cross_entropy(logits, target).sum(axis=1),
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


def nearest_is_right(
    items: Float[Array, "batch items ..."], labels: Int[Array, "batch items"]
) -> Bool[Array, " batch"]:
    """Answer with the label of the context item that is closest to the query, as inputs."""
    items = items.reshape(*labels.shape, -1)
    nearest = jnp.argmin(((items[:, :-1] - items[:, -1:]) ** 2).sum(axis=2), axis=1)
    return jnp.take_along_axis(labels, nearest[:, None], axis=1)[:, 0] == labels[:, -1]


def nearest_earlier(items: Float[Array, "batch items ..."]) -> Bool[Array, "batch items items"]:
    """For each item, the earlier ones that are closest to it, as inputs."""
    flat, earlier = items.reshape(*items.shape[:2], -1), np.tri(items.shape[1], k=-1, dtype=bool)
    distances = jnp.where(earlier, ((flat[:, :, None] - flat[:, None]) ** 2).sum(axis=3), jnp.inf)
    return (distances == distances.min(axis=2, keepdims=True)) & earlier


def constant_scores(labels: HostLabels, right: HostLabels, first_novel: int) -> dict[str, float]:
    """`right` lists the labels that `full_accuracy` accepts."""
    context, target = np.sort(labels[:, :-1], axis=1), labels[:, -1]
    offered = _firsts(context)
    is_target = offered & (context == target[:, None])
    shares = np.unique(target, return_counts=True)[1] / len(target)
    scores = {
        CHOICE_ACCURACY: _best_choice(context, offered, is_target),
        FULL_ACCURACY: _commonest(right),
        CONTEXT_RATE: _commonest(context),
        LOSS: float(-shares @ np.log(shares)),
    }
    if (target >= first_novel).any():
        # A novel label competes only where it is shown, so a constant output picks among those.
        novel = offered & (context >= first_novel)
        counts = np.maximum(novel.sum(axis=1), 1)
        hits = (novel & is_target).any(axis=1)
        scores[FULL_ACCURACY] = max(scores[FULL_ACCURACY], float(np.mean(hits / counts)))
        if hits.all():
            scores[LOSS] = min(scores[LOSS], float(np.log(counts).mean()))
    return scores


def _firsts(ordered: HostLabels) -> Bool[np.ndarray, "batch n"]:
    return np.asarray(np.diff(ordered, axis=1, prepend=-1) != 0)


def _commonest(labels: HostLabels) -> float:
    """The largest share of rows that one label is in."""
    ordered = np.sort(labels, axis=1)
    return float(np.bincount(ordered[_firsts(ordered)]).max() / len(labels))


def _best_choice(context: HostLabels, offered: np.ndarray, is_target: np.ndarray) -> float:
    """Of a fixed order of preference: one favourite, or labels by how often they are right.

    Each sequence is left out of its own order. With many labels, an order that was fitted to it
    would be right nearly always.
    """
    guess = is_target.any(axis=1) / offered.sum(axis=1)
    gains: Float[np.ndarray, " labels"] = np.bincount(
        context[offered], (is_target - guess[:, None])[offered]
    )
    favourite = guess.mean() + max(gains.max(), 0) / len(context)

    shown = np.bincount(context[offered])
    won = np.bincount(context[is_target], minlength=len(shown))
    rates = np.where(offered, (won[context] - is_target + 1) / (shown[context] + 1), -1)
    preferred = rates == rates.max(axis=1, keepdims=True)
    ranked = np.mean((preferred & is_target).any(axis=1) / preferred.sum(axis=1))
    return float(max(favourite, ranked))
