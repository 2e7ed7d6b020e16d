"""A transformer's heads, one by one: what each attends to, and the scores without it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from trainers.models.taps import Edit, Edits, layer_name
from trainers.step import Program, State, activations_on_batch, score_batch
from trainers.task import Arrays, Sequences

ByHead = dict[str, Float[Array, "batch layers heads"]]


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
