"""Whether two runs that differ in a setting of a user's module would compute the same.

The module's text may read a setting to no effect: in a branch that is not taken, or as the rate of
a dropout that is never on. Its traced programs show that, and none of them is compiled.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from search_spaces.settings.run import RunSettings
from search_spaces.settings.segments import segments_of
from trainers import numerics
from trainers.checks.quick_jit import traced_once
from trainers.models.streams import with_streams
from trainers.models.variables import KEPT
from trainers.step import Program, State, loss_and_gradients, training_batch
from trainers.task import Arrays, Task

_LONGER = 8  # times the training length, since a setting may bear only on a longer probe


@numerics.pinned()
def compute_alike(first: RunSettings, second: RunSettings, task: Task) -> bool:
    """False unless it is certain. Most pairs differ in the first stage, which is the quickest."""
    for stage in (_first_weights, _scored, _trained, _scored_on_more):
        given = [task.arrays()] if stage is _trained else []
        ours, theirs = (_hash_of(stage, run, task, *given) for run in (first, second))
        if ours is None or ours != theirs:
            return False
    return True


def _hash_of(stage: Callable[..., Any], run: RunSettings, task: Task, *given: Any) -> str | None:
    try:
        return traced_once(functools.partial(stage, run, Program.of(run, task)), *given)[0]
    except Exception as error:  # which is for another check to explain, unless it is the length
        return type(error).__name__ if stage is _scored_on_more else None


def _first_weights(_: RunSettings, program: Program) -> State:
    variables = program.fresh_variables(jax.random.key(0))
    return State(jnp.int32(1), jnp.bool(False), *variables, (), {})


def _scored(run: RunSettings, program: Program) -> Any:
    state = _first_weights(run, program)
    return program.apply_with_taps(state, *program.task.blank_inputs(), edits={})


def _trained(run: RunSettings, program: Program, arrays: Arrays) -> Any:
    state = _first_weights(run, program)
    batch = training_batch(program, arrays, 0, state.step)
    programs = dict.fromkeys(program.at(segment.start) for segment in segments_of(run))
    return [loss_and_gradients(each, state, arrays, batch, jax.random.key(0)) for each in programs]


def _scored_on_more(run: RunSettings, program: Program) -> Any:
    def backbone(network: Any, tokens: Any) -> Any:
        return network.backbone(tokens)

    network, length = program.network(), _LONGER * program.task.token_count
    tokens = jnp.zeros((1, length, run.model.width))
    variables = network.init(jax.random.key(0), backbone, tokens, mutable=KEPT)
    return with_streams(lambda keys: network.apply(variables, backbone, tokens, rngs=keys), None)
