"""Tasks that train on a fixed pool of functions or chains, and are scored on fresh ones too."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from search_spaces.settings.run import Past
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import LOSS
from search_spaces.tasks.pooled import IWL, distance_to
from trainers import numerics
from trainers.task import Inputs, Probe, Scores, Task
from trainers.transfer import concatenate_batches

_POOL_STREAM = 3  # beside those of a run, whose seed may be the pool's
_MEMBERS_AT_ONCE, _SEQUENCES_AT_ONCE = 256, 16  # bound the memory of a posterior

Member = Float[Array, "..."]  # one function or chain
# Given members and one sequence, for each member and position: the log-likelihood of what came
# before, and the member's prediction.
Evidence = Callable[..., tuple[Float[Array, "members time"], Float[Array, "members time outputs"]]]


class Pool(NamedTuple):
    """Member i is made from (seed, i) when it is needed. So a pool takes no memory, and a larger
    one holds every smaller one."""

    seed: np.int32
    size: np.int32

    def keys(self, indices: Array) -> PRNGKeyArray:
        key = jax.random.fold_in(jax.random.key(self.seed), _POOL_STREAM)
        return jax.vmap(jax.random.fold_in, (None, 0))(key, indices)


class Sequences(NamedTuple):
    shown: Inputs
    predictions: dict[str, Array]  # in a probe, each reference predictor's outputs
    truth: Array | None = None  # the member's own answer, in a probe that is scored against it


class PoolTask(Task):
    # These reach the device as arrays, so runs that differ in nothing else compile once.
    pool: int = field(compare=False)
    seed: int = field(compare=False)

    @abstractmethod
    def member(self, key: PRNGKeyArray) -> Member: ...

    @abstractmethod
    def sequences(self, key: PRNGKeyArray, members: Member) -> Inputs:
        """One from each member."""

    @abstractmethod
    def loss(self, outputs: Array, *shown: Any) -> Float[Array, "batch time"]: ...

    @abstractmethod
    def distance(self, outputs: Array, reference: Array) -> Float[Array, "batch time"]: ...

    @abstractmethod
    def predictions(self, pool: Pool, *shown: Any) -> dict[str, Any]:
        """What each reference predictor answers, in the form of the model's outputs."""

    def arrays(self) -> Pool:
        return Pool(np.int32(self.seed), np.int32(self.pool))

    def sample(self, key: PRNGKeyArray, arrays: Pool, size: int) -> Sequences:
        for_members, for_sequences = jax.random.split(key)
        keys = arrays.keys(jax.random.randint(for_members, (size,), 0, arrays.size))
        return Sequences(self.sequences(for_sequences, jax.vmap(self.member)(keys)), {})

    def sample_probe(self, name: str, key: PRNGKeyArray, arrays: Pool, size: int) -> Sequences:
        key = jax.random.fold_in(key, arrays.seed)
        if name == IWL:
            return self.sample(key, arrays, size)
        for_members, for_sequences = jax.random.split(key)
        members = jax.vmap(self.member)(jax.random.split(for_members, size))
        return self.fresh_probe(name, members, self.sequences(for_sequences, members))

    def fresh_probe(self, name: str, members: Member, shown: Inputs) -> Sequences:
        """A probe's sequences, given one from each of some members that are in no pool."""
        return Sequences(shown, {})

    def probe(self, name: str, arrays: Pool, schedule: Schedule) -> Probe:
        drawn = super().probe(name, arrays, schedule)
        assert drawn is not None
        probe = self.probe_of(arrays, *jax.device_get(drawn.sequences.shown))
        return probe._replace(sequences=probe.sequences._replace(truth=drawn.sequences.truth))

    def misses_training(self, probe: str, past: Past) -> bool:
        return probe == IWL and not any(self._is_in_pool_of(stage.task.options) for stage in past)

    def _is_in_pool_of(self, options: Iterable[tuple[str, Any]]) -> bool:
        """Any option may change what a key makes, so the first members are compared."""
        known = self.description.options
        other = replace(self, **(known | {name: value for name, value in options if name in known}))
        ours, theirs = (task.member(task.arrays().keys(jnp.arange(1))[0]) for task in (self, other))
        return other.pool >= self.pool and np.array_equal(ours, theirs)

    def probe_of(self, arrays: Pool, *inputs: Any) -> Probe:
        """The predictors answer once, and every evaluation measures its distance to that."""
        plain = Probe(inputs)
        parts = plain._replace(batch_size=min(plain.batch_size, plain.size)).batches()
        answers = concatenate_batches([self.predictions(arrays, *shown) for shown, _ in parts])
        return Probe(Sequences(inputs, {name: a[: plain.size] for name, a in answers.items()}))

    def render(self, key: PRNGKeyArray, arrays: Pool, sequences: Sequences) -> Inputs:
        return sequences.shown

    def score(self, arrays: Pool, sequences: Sequences, outputs: Array) -> Scores:
        return {LOSS: self.loss(outputs, *sequences.shown)} | {
            distance_to(name): self.distance(outputs, reference).mean(axis=1)
            for name, reference in sequences.predictions.items()
        }

    def baselines(self, arrays: Pool, sequences: Sequences, *inputs: Any) -> dict[str, Scores]:
        return {
            name: {LOSS: self.loss(outputs, *inputs)}
            for name, outputs in sequences.predictions.items()
        }

    def posterior_mean(self, evidence: Evidence, pool: Pool, *shown: Any) -> Array:
        """The members' predictions, weighed by their likelihoods: (batch, time, outputs)."""
        mean: Array = _compiled_posterior(self, evidence)(pool, shown)
        return mean


@functools.cache
def _compiled_posterior(task: PoolTask, evidence: Evidence) -> Callable[..., Any]:
    return numerics.jit(functools.partial(_posterior_mean, task, evidence))


def _posterior_mean(task: PoolTask, evidence: Evidence, pool: Pool, shown: Inputs) -> Array:
    """Goes through the pool in parts, keeping the log of the weight so far and the mean."""

    def of_part(part: ArrayLike) -> tuple[Array, Array]:
        indices = part * _MEMBERS_AT_ONCE + jnp.arange(_MEMBERS_AT_ONCE)
        members = jax.vmap(task.member)(pool.keys(indices))

        def of_sequence(sequence: Inputs) -> tuple[Array, Array]:
            log_likelihoods, predictions = evidence(task, members, *sequence)
            logits = jnp.where((indices < pool.size)[:, None], log_likelihoods, -jnp.inf)[..., None]
            best = logits.max(axis=0)
            weights = jnp.exp(logits - best)
            total = weights.sum(axis=0)
            return best + jnp.log(total), (weights * predictions).sum(axis=0) / total

        found: tuple[Array, Array] = jax.lax.map(of_sequence, shown, batch_size=_SEQUENCES_AT_ONCE)
        return found

    def add(part: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        (weight, mean), (its_weight, its_mean) = so_far, of_part(part)
        share = jax.nn.sigmoid(its_weight - weight)
        return jnp.logaddexp(weight, its_weight), (1 - share) * mean + share * its_mean

    weight, mean = jax.eval_shape(of_part, 0)
    nothing = jnp.full(weight.shape, -jnp.inf), jnp.zeros(mean.shape)
    result: Array = jax.lax.fori_loop(0, -(-pool.size // _MEMBERS_AT_ONCE), add, nothing)[1]
    return result
