"""`freeze` and `reset`: what they do before an update, and the update itself.

Every `step` here is the one that the update starts from.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Int

from search_spaces.settings.interventions import Freeze, Intervention, Reset
from search_spaces.settings.run import ModelSettings
from trainers.models.variables import Variables
from trainers.models.weights import WeightNames
from trainers.optimizer import Hyperparameters, OfEachWeight, make_optimizer


class _Resets(NamedTuple):
    lag: Int[Array, " names"]  # Adam's count when each weight's moments last began


class WeightChanges:
    """Without a freeze or a reset, it adds nothing to a compiled step or to a checkpoint.

    `as_updated` puts a tree into the form in which the training loop holds the weights.
    """

    def __init__(
        self,
        model: ModelSettings,
        entries: Sequence[Intervention],
        like: Variables,
        as_updated: Callable[[Any], Any],
    ) -> None:
        self._freezes = [entry for entry in entries if isinstance(entry, Freeze)]
        self.resets = [entry for entry in entries if isinstance(entry, Reset)]
        self._names, self._like, self._as_updated = WeightNames(model, like), like, as_updated

    def initial_optimizer(self, hyper: Hyperparameters, params: Any) -> optax.OptState:
        usual = make_optimizer(hyper).init(params)
        if not self._has_lags(hyper):
            return usual
        return usual, _Resets(jnp.zeros(len(self._names.names), jnp.int32))

    def is_reset_due(self, step: Array) -> Bool[Array, ""]:
        return jnp.stack([entry.is_due(step) for entry in self.resets]).any()

    def reset(
        self, step: Array, variables: Variables, optimizer: optax.OptState, fresh: Variables
    ) -> tuple[Variables, optax.OptState]:
        """Takes and gives the weights apart."""
        matches = [self._names.matching(entry.reset) for entry in self.resets]
        due = _any_of(matches, [entry.is_due(step) for entry in self.resets])
        ever, now = self._names.spread(np.any(matches, axis=0)), self._names.spread(due)

        def choose(ever: np.ndarray, now: Array, new: Array, old: Array) -> Array:
            return jnp.where(now, new, old) if ever.any() else old  # spares the others' draws

        def emptied(moments: Any) -> Any:
            zeros = optax.tree.zeros_like(moments)
            return jax.tree.map(choose, ever.params, now.params, zeros, moments)

        kinds = optax.ScaleByAdamState, optax.TraceState, _Resets
        parts, chain = jax.tree.flatten(optimizer, lambda part: isinstance(part, kinds))
        for index, part in enumerate(parts):
            if isinstance(part, optax.TraceState):
                parts[index] = part._replace(trace=emptied(part.trace))
            elif isinstance(part, optax.ScaleByAdamState):
                parts[index] = part._replace(mu=emptied(part.mu), nu=emptied(part.nu))
                parts[-1] = _Resets(jnp.where(due, part.count, parts[-1].lag))
        return jax.tree.map(choose, ever, now, fresh, variables), jax.tree.unflatten(chain, parts)

    def update(
        self,
        step: Array,
        hyper: Hyperparameters,
        old: Variables,
        optimizer: Any,
        gradients: Any,
        batch_stats: Any,
    ) -> tuple[Variables, optax.OptState]:
        """Takes and gives the weights as the loop holds them. `batch_stats` are the new ones."""
        frozen, lags = None, None
        if self._freezes:
            matches = [self._names.matching(entry.freeze) for entry in self._freezes]
            frozen = self._spread(_any_of(matches, [e.in_force(step) for e in self._freezes]))
        if self._has_lags(hyper):
            optimizer, resets = optimizer
            lags = OfEachWeight(resets.lag, lambda values: self._spread(values).params)
        method = make_optimizer(hyper, frozen.params if frozen else None, lags)
        updates, optimizer = method.update(gradients, optimizer, old.params)
        new = Variables(optax.apply_updates(old.params, updates), batch_stats)
        if frozen:  # adding a zero would turn -0.0 into 0.0
            new = jax.tree.map(lambda held, *both: jnp.where(held, *both), frozen, old, new)
        return new, (optimizer, resets) if lags else optimizer

    def _has_lags(self, hyper: Hyperparameters) -> bool:
        return bool(self.resets) and hyper.method.name == "adam"

    def _spread(self, values: Array) -> Variables:
        """In each weight's type, since the loop may hold the weights joined by type."""
        typed = optax.tree.cast_like(self._names.spread(values), self._like)
        spread: Variables = self._as_updated(typed)
        return spread


def _any_of(matches: Sequence[np.ndarray], applies: Sequence[Array]) -> Bool[Array, " names"]:
    """The weights that are matched by some entry that applies."""
    return (jnp.stack(applies)[:, None] & np.stack(matches)).any(axis=0)
