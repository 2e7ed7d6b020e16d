"""A finite mixture of Markov chains, after Park et al. (2024).

A sequence is a walk on one chain, each state to be predicted from those before it.
"""

import math
from collections.abc import Mapping
from dataclasses import field
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from search_spaces.errors import InputError
from search_spaces.settings.run import TASK_OPTIONS, RunSettings
from search_spaces.settings.task_description import LOSS
from search_spaces.tasks import markov as names
from search_spaces.tasks.pooled import pool_conflicts
from trainers.models.network import Network
from trainers.task import Inputs, Scores, cross_entropy
from trainers.task_data import TaskData
from trainers.tasks.pooled import Pool, PoolTask, Sequences

Chains = Float[Array, "chains states states"]

_KL_OF_UNIFORM = "kl_of_uniform"  # a score that is not stored, but gives chance


class Markov(PoolTask):
    """A subclass keeps these `task.options`, and its fields with defaults are further ones."""

    states: int
    length: int
    # A subclass's pool and seed, since its code may read them.
    compiled_in: tuple[int, int] | None = field(init=False, repr=False)

    description = names.DESCRIPTION

    def __post_init__(self) -> None:
        read = None if type(self) is Markov else (self.pool, self.seed)
        object.__setattr__(self, "compiled_in", read)

    @classmethod
    def of(cls, run: RunSettings, data: TaskData) -> Self:
        if cls is not Markov:  # a sweep knows the rules of only the built-in tasks
            options = {TASK_OPTIONS + name: value for name, value in cls.options_of(run).items()}
            settings = run.dotted() | options
            for (key, *_), problem in pool_conflicts(settings, **names.RANGES):
                raise InputError(f"{key}: {problem}")
        return super().of(run, data)

    @property
    def token_count(self) -> int:
        return self.length - 1

    def member(self, key: PRNGKeyArray) -> Float[Array, "states states"]:
        """Exponentials over their sum are Dirichlet(1). None is 0, so no walk is impossible."""
        weights = jnp.maximum(jax.random.exponential(key, (self.states, self.states)), 1e-7)
        return weights / weights.sum(axis=1, keepdims=True)

    def sequences(self, key: PRNGKeyArray, members: Chains) -> Inputs:
        ends, walks = members.cumsum(axis=2)[..., :-1], jnp.arange(len(members))
        points = jax.random.uniform(key, (self.length, len(members)))

        def move(state: Array, point: Array) -> tuple[Array, Array]:
            following = (ends[walks, state] <= point[:, None]).sum(axis=1, dtype=jnp.int32)
            return following, following

        first = (points[0] * self.states).astype(jnp.int32)
        return (jnp.column_stack([first, jax.lax.scan(move, first, points[1:])[1].T]),)

    def fresh_probe(self, name: str, members: Chains, shown: Inputs) -> Sequences:
        if name != names.TRUE_CHAIN:
            return super().fresh_probe(name, members, shown)
        walks = shown[0][:, : names.TRUE_CHAIN_CONTEXT + 1]
        # The walk has mixed by then, so its state weighs the rows by the stationary distribution.
        return Sequences((walks,), {}, jnp.log(members[jnp.arange(len(walks)), walks[:, -2]]))

    def predict(
        self, net: Network, states: Int[Array, "batch length"]
    ) -> Float[Array, "batch length-1 states"]:
        """The logits of every state after the first."""
        table = net.embedding("state_embedding", self.states)
        return nn.Dense(self.states, name="head")(net.backbone(net.look_up(table, states[:, :-1])))

    def loss(self, outputs: Array, *shown: Any) -> Array:
        return cross_entropy(outputs, shown[0][:, 1:])

    def distance(self, outputs: Array, reference: Array) -> Array:
        """KL(predictor ‖ model)."""
        return (jnp.exp(reference) * (reference - jax.nn.log_softmax(outputs))).sum(axis=2)

    def score(self, arrays: Pool, sequences: Sequences, outputs: Array) -> Scores:
        scores = super().score(arrays, sequences, outputs)
        if (truth := sequences.truth) is not None:
            scores[names.KL_TO_CHAIN] = _kl_to_chain(outputs, truth)
            scores[_KL_OF_UNIFORM] = _kl_to_chain(jnp.zeros_like(outputs), truth)
        return scores

    def baselines(self, arrays: Pool, sequences: Sequences, *inputs: Any) -> dict[str, Scores]:
        if sequences.truth is None:
            return super().baselines(arrays, sequences, *inputs)
        return {
            name: {names.KL_TO_CHAIN: _kl_to_chain(outputs, sequences.truth)}
            for name, outputs in sequences.predictions.items()
        }

    def chance(self, probe: str, means: Mapping[str, float]) -> dict[str, float]:
        return {
            LOSS: self._loss_of_uniform(),
            names.KL_TO_CHAIN: means.get(_KL_OF_UNIFORM, math.nan),
        }

    def predictions(self, pool: Pool, *shown: Any) -> dict[str, Any]:
        """As log-probabilities."""
        [walks] = shown
        unigrams, bigrams = _counts(np.asarray(walks), self.states)
        weights = {
            names.UNIGRAM_RETRIEVAL: self.posterior_mean(Markov._by_states, pool, walks),
            names.BIGRAM_RETRIEVAL: self.posterior_mean(Markov._by_transitions, pool, walks),
            names.UNIGRAM_INFERENCE: unigrams + 1,
            names.BIGRAM_INFERENCE: bigrams + 1,
        }
        return {
            name: np.log(each / each.sum(axis=2, keepdims=True))
            for name, each in jax.device_get(weights).items()
        }

    def check_inputs(self, states: np.ndarray) -> None:
        if states.ndim != 2 or states.shape[1] < 2 or states.dtype.kind not in "iu":
            raise InputError(
                f"states: holds {states.dtype} of {states.shape}. Give whole numbers, as "
                "(batch, length), with a length of 2 or more."
            )
        for state in states[(states < 0) | (states >= self.states)][:1]:
            raise InputError(f"states: {state} is unknown. This model has 0 to {self.states - 1}.")

    def repeats(self, *inputs: Any) -> Array:
        shown = jnp.asarray(inputs[0][:, :-1])
        return shown[:, :, None] == shown[:, None]

    def tokens(self, *inputs: Any) -> list[tuple[str, np.ndarray | None]]:
        return [(f"state {state}", None) for state in inputs[0][:-1]]

    def _loss_of_uniform(self) -> float:
        if type(self).loss is Markov.loss:
            return math.log(self.states)
        states = np.arange(self.states)
        walks = (states[:, None] + np.arange(self.length)) % self.states  # each state everywhere
        uniform = jnp.full((self.states, self.token_count, self.states), -math.log(self.states))
        return float(self.loss(uniform, jnp.asarray(walks)).mean())

    def _by_states(self, chains: Chains, walk: Array) -> tuple[Array, Array]:
        """As if the states were drawn singly from each chain's stationary distribution."""
        balance = jnp.eye(self.states) - chains.mT + 1
        stationary = jnp.linalg.solve(balance, jnp.ones((len(chains), self.states, 1)))[..., 0]
        log_shares = jnp.log(jnp.maximum(stationary, 1e-9))
        return log_shares[:, walk[:-1]].cumsum(axis=1), chains[:, walk[:-1]]

    def _by_transitions(self, chains: Chains, walk: Array) -> tuple[Array, Array]:
        seen = jnp.log(chains)[:, walk[:-2], walk[1:-1]]
        return jnp.pad(seen, ((0, 0), (1, 0))).cumsum(axis=1), chains[:, walk[:-1]]


def _kl_to_chain(
    logits: Float[Array, "batch time states"], truth: Float[Array, "batch states"]
) -> Float[Array, " batch"]:
    """KL(model ‖ chain) at the last position. `truth` holds log-probabilities."""
    logs = jax.nn.log_softmax(logits[:, -1])
    return (jnp.exp(logs) * (logs - truth)).sum(axis=1)


def _counts(walks: Int[np.ndarray, "batch length"], states: int) -> tuple[np.ndarray, np.ndarray]:
    """At each position but the last: how often each state has come so far, and how often it has
    followed the present one."""
    unigrams = np.eye(states, dtype=np.float32)[walks[:, :-1]].cumsum(axis=1)
    bigrams, rows = np.zeros_like(unigrams), np.arange(len(walks))
    transitions = np.zeros((len(walks), states, states), np.float32)
    for position in range(walks.shape[1] - 1):
        bigrams[:, position] = transitions[rows, walks[:, position]]
        transitions[rows, walks[:, position], walks[:, position + 1]] += 1
    return unigrams, bigrams
