"""What rules that learn nothing score: the nearest neighbour, and answers that ignore the items."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from search_spaces.settings.task_description import LOSS
from search_spaces.tasks.few_shot.description import CHOICE_ACCURACY, CONTEXT_RATE, FULL_ACCURACY

Labels = Int[np.ndarray, "batch n"]


def nearest_is_right(
    items: Float[Array, "batch items ..."], labels: Int[Array, "batch items"]
) -> Bool[Array, " batch"]:
    """Answer with the label of the context item that is closest to the query, as inputs."""
    items = items.reshape(*labels.shape, -1)
    nearest = jnp.argmin(((items[:, :-1] - items[:, -1:]) ** 2).sum(axis=2), axis=1)
    return jnp.take_along_axis(labels, nearest[:, None], axis=1)[:, 0] == labels[:, -1]


def constant_scores(labels: Labels, right: Labels, first_novel: int) -> dict[str, float]:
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


def _firsts(ordered: Labels) -> Bool[np.ndarray, "batch n"]:
    return np.asarray(np.diff(ordered, axis=1, prepend=-1) != 0)


def _commonest(labels: Labels) -> float:
    """The largest share of rows that one label is in."""
    ordered = np.sort(labels, axis=1)
    return float(np.bincount(ordered[_firsts(ordered)]).max() / len(labels))


def _best_choice(context: Labels, offered: np.ndarray, is_target: np.ndarray) -> float:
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
