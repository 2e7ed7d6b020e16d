"""A transformer's heads, one by one: what each attends to, and the scores without it."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from search_spaces.settings.task_description import TaskDescription
from trainers.models.taps import Edit, Edits, layer_name
from trainers.problem import joined
from trainers.step import Program, State, activations_on_batch, score_batch
from trainers.task import Arrays, Probe, Sequences

_ATTENTION_SEQUENCES = 128

ByHead = dict[str, Float[Array, "batch layers heads"]]
OnBatches = Callable[[Probe], Iterator[ByHead]]


def attention_scores(
    program: Program,
    state: State,
    arrays: Arrays,
    sequences: Sequences,
    key: PRNGKeyArray,
    edits: Edits | None = None,
) -> ByHead:
    seen = activations_on_batch(program, state, arrays, sequences, key, edits)
    weights = jnp.stack([seen[name] for name in pattern_names(program)])
    scores = program.task.score_heads(weights, sequences)
    return {"previous_token": scores[..., 0], "induction": scores[..., 1]}


def scores_without(
    program: Program,
    state: State,
    arrays: Arrays,
    sequences: Sequences,
    key: PRNGKeyArray,
    edits: Edits | None = None,
) -> ByHead:
    """Each metric with each head's output set to zero. A layer's heads share what comes before."""
    layers, heads = np.arange(program.model.depth), np.arange(program.model.heads)

    def without(layer: Array, head: ArrayLike) -> dict[str, Array]:
        changed = dict(edits or {})
        for index in range(len(layers)):
            name, where = layer_name(index, "heads"), (heads == head) & (index == layer)
            changed[name] = [*changed.get(name, ()), Edit(where[None, :, None, None], 0)]
        scores = score_batch(program, state, arrays, sequences, key, changed)
        return {name: each.reshape(len(each), -1).mean(axis=1) for name, each in scores.items()}

    found = jax.lax.map(lambda layer: jax.vmap(without, (None, 0))(layer, heads), layers)
    return {name: jnp.moveaxis(scores, -1, 0) for name, scores in found.items()}


def pattern_names(program: Program) -> tuple[str, ...]:
    return tuple(layer_name(index, "pattern") for index in range(program.model.depth))


def head_columns(
    task: TaskDescription,
    probes: Mapping[str, Probe],
    attention: OnBatches,
    without: OnBatches | None,
) -> dict[str, Float[np.ndarray, "*runs layers heads"]]:
    """Those of the heads table. `attention` and `without` run the two functions above."""
    columns = {}
    if task.scores_heads:
        probe = probes[task.icl.probe]
        columns = _means(attention(probe), probe, min(probe.size, _ATTENTION_SEQUENCES))
    for column, score in {"icl_without": task.icl, "iwl_without": task.iwl}.items():
        if without and (probe := probes[score.probe]):
            columns[column] = _means(without(probe), probe, probe.size)[score.metric]
    return columns


def _means(batches: Iterator[ByHead], probe: Probe, size: int) -> dict[str, np.ndarray]:
    found = joined(list(itertools.islice(batches, math.ceil(size / probe.batch_size))), axis=-3)
    return {
        name: scores[..., :size, :, :].mean(axis=-3, dtype=np.float64)
        for name, scores in found.items()
    }
