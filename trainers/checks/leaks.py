"""Finding an output of a task that can see its own target."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from search_spaces.settings.task_description import LOSS
from trainers.checks.quick_jit import quick_jit
from trainers.task import Arrays, Sequences, Task

_LEAST_SURPRISE = 25  # nats against a copy by chance, of the millions of pairs that are compared
_TRIED_COPIES, _TRIED_ROWS = 64, 8


def find_leak(
    task: Task, arrays: Arrays, sequences: Sequences, model: Callable[..., Array]
) -> str | None:
    """Says which output can see a copy of its own target, if any can, without being told
    what the targets are.

    A copy alone is no leak: in next-token prediction, each target is the next input.
    """
    inputs = rendered(task, arrays, sequences)
    targets, scored = _targets(task, arrays, sequences, jax.eval_shape(model, *inputs))
    few = [each[:_TRIED_ROWS] for each in inputs]

    @quick_jit
    def differs(*pair: list[Array]) -> Array:
        """In one loop, so that both round alike."""
        stacked = jax.tree.map(lambda *both: jnp.stack(both), *pair)
        before, after = jax.lax.map(lambda given: model(*given), stacked)
        return jnp.not_equal(before, after)

    for index, shown in enumerate(inputs):
        for place, column in itertools.islice(_copies(shown, targets, scored), _TRIED_COPIES):
            changed = np.array(few[index])
            where: Any = slice(None), *column
            low, high = shown[where].min(), shown[where].max()
            changed[where] = np.where(changed[where] == low, high, low)
            if differs(few, [*few[:index], changed, *few[index + 1 :]])[:, *place].any():
                return (
                    f"the output{_subscript(place)} sees argument {index + 1}{_subscript(column)} "
                    "of predict, which is its target in every sequence"
                )
    return None


def rendered(task: Task, arrays: Arrays, sequences: Sequences) -> tuple[np.ndarray, ...]:
    render = quick_jit(lambda *given: task.render(jax.random.key(0), *given))
    inputs: tuple[np.ndarray, ...] = render(arrays, sequences)
    return inputs


def _targets(
    task: Task, arrays: Arrays, sequences: Sequences, outputs: Any
) -> tuple[Float[np.ndarray, "batch ..."], Bool[np.ndarray, "batch ..."]]:
    """What each output is pulled towards, read off the loss's slope at zero, and whether it is
    pulled at all. Logits' slopes add up to zero, and the lowest is the right class's."""

    @quick_jit
    def read(arrays: Arrays, sequences: Sequences) -> tuple[Array, ...]:
        def loss(guess: Array) -> Array:
            return task.score(arrays, sequences, guess)[LOSS].astype(jnp.float32).sum()

        slopes = jax.grad(loss)(jnp.zeros(outputs.shape))
        sizes = jnp.abs(slopes).sum(axis=-1)
        return slopes, (jnp.abs(slopes.sum(axis=-1)) <= 1e-3 * sizes).all(), sizes > 0

    slopes, are_logits, pulled = read(arrays, sequences)
    if slopes.ndim > 1 and (are_logits or _pick_one_class(np.asarray(slopes))):
        return slopes.argmin(axis=-1), pulled
    return slopes, (slopes != 0) & np.isfinite(slopes)


def _pick_one_class(slopes: np.ndarray) -> bool:
    """As those of log-probabilities do: one in a row is pulled up, always alike, and not always
    the same one."""
    *_, classes = pulled = np.nonzero(slopes)
    return bool(
        np.count_nonzero(slopes, axis=-1).max() == 1
        and slopes[pulled].min() == slopes[pulled].max() < 0
        and classes.min() < classes.max()
    )


def _copies(
    shown: np.ndarray, targets: np.ndarray, scored: np.ndarray
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The places of a target and of an input that are equal but for a shift and a scale."""
    columns = shown.reshape(len(shown), -1).astype(np.float64)
    for place in np.ndindex(targets.shape[1:]):
        rows = scored[:, *place]
        target = targets[rows, *place].astype(np.float64)
        counts = np.unique(target, return_counts=True)[1]
        if math.lgamma(len(target) + 1) - sum(map(math.lgamma, counts + 1)) < _LEAST_SURPRISE:
            continue
        target, centred = target - target.mean(), columns[rows] - columns[rows].mean(axis=0)
        norms = np.linalg.norm(centred, axis=0) * np.linalg.norm(target)
        for column in np.flatnonzero(np.abs(target @ centred) > (1 - 1e-9) * norms):
            yield place, tuple(map(int, np.unravel_index(column, shown.shape[1:])))


def _subscript(place: tuple[int, ...]) -> str:
    return f"[{', '.join([':', *map(str, place)])}]" if place else ""
