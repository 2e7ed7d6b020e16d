"""The compiled loops over training steps: of one run, and of a pack."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from trainers.optimizer import Hyperparameters
from trainers.step import Program, State, for_the_loop, from_the_loop, train_step
from trainers.task import Arrays


def train_until(
    program: Program, state: State, hyper: Hyperparameters, arrays: Arrays, until: ArrayLike
) -> State:
    """The bound is traced, so every step runs the same code however a run is cut into pieces."""
    state = jax.lax.while_loop(
        lambda state: _is_behind(state, until),
        lambda state: train_step(program, state, hyper, arrays, hyper.seed, state.step + 1),
        for_the_loop(program, state),
    )
    return from_the_loop(state)


def train_pack_until(
    program: Program,
    sharing: int,
    states: State,
    hypers: Hyperparameters,
    arrays: Arrays,
    until: ArrayLike,
) -> State:
    """`train_until` for runs along a leading axis, of which each `sharing` in a row have one seed.

    The loop is outside the `vmap`, so such runs take each step together, on one batch. Those that
    are furthest behind go first, and the others keep their state meanwhile.
    """

    def if_next(state: State, hyper: Hyperparameters, seed: Array, step: Array) -> State:
        is_next = (state.step + 1 == step) & ~state.diverged
        after = train_step(program, state, hyper, arrays, seed, step)
        kept: State = jax.tree.map(lambda new, old: jnp.where(is_next, new, old), after, state)
        return kept

    def advance(states: State) -> State:
        step = jnp.where(states.diverged, until, states.step).min() + 1
        of_seed = jax.vmap(if_next, (0, 0, None, None))
        seeds = jnp.asarray(hypers.seed)[:, 0]
        return jax.vmap(of_seed, (0, 0, 0, None))(states, hypers, seeds, step)

    states = jax.vmap(lambda state: for_the_loop(program, state))(states)
    states, hypers = jax.tree.map(lambda x: x.reshape(-1, sharing, *x.shape[1:]), (states, hypers))
    states = jax.lax.while_loop(lambda states: _is_behind(states, until).any(), advance, states)
    in_a_row: State = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), states)
    return jax.vmap(from_the_loop)(in_a_row)


def _is_behind(state: State, until: ArrayLike) -> Array:
    return (state.step < until) & ~state.diverged
