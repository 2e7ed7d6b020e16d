"""The optimizers and their schedules, with the hyperparameters as traced values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike

from search_spaces.settings.optimizer import OptimizerSettings
from search_spaces.settings.run import RunSettings

_PAPER = OptimizerSettings()
_EPSILON = 1e-8  # of Adam


@jax.tree_util.register_static
@dataclass(frozen=True)
class Method:
    name: str = _PAPER.name
    schedule: str = _PAPER.schedule


class Hyperparameters(NamedTuple):
    """What a compiled program is told of its run."""

    max_lr: ArrayLike
    warmup_steps: ArrayLike
    seed: ArrayLike
    method: Method = Method()
    # None is the default, and leaves the work out of the compiled step.
    weight_decay: ArrayLike | None = None
    clip_norm: ArrayLike | None = None
    b1: ArrayLike | None = None
    b2: ArrayLike | None = None
    decay_steps: ArrayLike | None = None

    @classmethod
    def of(cls, run: RunSettings, ramped: Iterable[str] = ()) -> "Hyperparameters":
        """What is `ramped` is traced even where it starts from its default."""
        optimizer = run.optimizer
        extras = optimizer.extras.union(ramped).intersection(cls._fields) - {"max_lr"}
        return cls(
            np.float32(optimizer.max_lr),
            np.float32(max(1, optimizer.warmup_steps)),  # either way, step 1 has the full rate
            np.int32(run.seed),
            Method(optimizer.name, optimizer.schedule),
            **{name: np.float32(getattr(optimizer, name)) for name in extras},
        )


def learning_rate(step: ArrayLike, hyper: Hyperparameters) -> Array:
    """For steps from 1. It ignores the total, so a finished run can be continued exactly."""
    progress = jnp.divide(step, hyper.warmup_steps)
    decayed: ArrayLike = 1
    if hyper.method.schedule == "inverse_root":
        decayed = progress**-0.5
    elif hyper.method.schedule == "cosine":
        assert hyper.decay_steps is not None
        since, length = (jnp.subtract(end, hyper.warmup_steps) for end in (step, hyper.decay_steps))
        decayed = (1 + jnp.cos(jnp.pi * jnp.where(since < length, since.clip(0) / length, 1))) / 2
    return jnp.minimum(progress, decayed) * hyper.max_lr


class OfEachWeight(NamedTuple):
    values: Array  # one for each named weight
    spread: Callable[[Array], optax.Params]  # gives such values the weights' shapes


def make_optimizer(
    hyper: Hyperparameters, frozen: optax.Params | None = None, lags: OfEachWeight | None = None
) -> optax.GradientTransformation:
    """The nesting of its state is part of a checkpoint's layout.

    On an accelerator it gets the weights end to end, so no link may tell one array from another.
    `frozen` is non-zero where a gradient is no part of the clipping norm. `lags` says how many of
    Adam's updates came before each weight's moments began.
    """

    def schedule(updates_so_far: ArrayLike) -> Array:
        return learning_rate(jnp.add(updates_so_far, 1), hyper)

    frozen = jax.tree.map(_real, frozen)
    b1 = _PAPER.b1 if hyper.b1 is None else hyper.b1
    b2 = _PAPER.b2 if hyper.b2 is None else hyper.b2
    if hyper.method.name != "adam":
        direction = optax.trace(b1)
    elif lags is None:
        direction = optax.scale_by_adam(b1, b2, _EPSILON)
    else:
        direction = _adam_with_lags(b1, b2, lags)
    decay = [] if hyper.weight_decay is None else [optax.add_decayed_weights(hyper.weight_decay)]
    optimizer = optax.chain(direction, *decay, optax.scale_by_learning_rate(schedule))
    if hyper.clip_norm is not None:
        optimizer = optax.chain(_clipping(hyper.clip_norm, frozen), optimizer)
    return _by_parts(optimizer)


def _by_parts(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """A complex weight moves as two real ones would. Its moments hold theirs in their two parts."""

    def parts(x: Array) -> Array:
        return jnp.stack([x.real, x.imag]) if jnp.iscomplexobj(x) else x

    def whole(like: Array, x: Array) -> Array:
        return jax.lax.complex(*x) if jnp.iscomplexobj(like) else x

    def update(gradients: Any, state: Any, params: Any = None) -> Any:
        found = optimizer.update(*jax.tree.map(parts, (gradients, state, params)))
        return jax.tree.map(whole, (gradients, state), found)

    return optax.GradientTransformation(optimizer.init, update)


def _real(x: Array) -> Array:
    """Of a value that was given a weight's type, and holds for both its parts."""
    return x.real if jnp.iscomplexobj(x) else x


def _clipping(limit: ArrayLike, frozen: optax.Params | None) -> optax.GradientTransformation:
    if frozen is None:
        return optax.clip_by_global_norm(limit)

    def clip(gradients: Any, _: Any) -> Any:
        norm = optax.tree.norm(jax.tree.map(lambda f, g: jnp.where(f, 0, g), frozen, gradients))
        return jax.tree.map(lambda g: jnp.where(norm < limit, g, g / norm * limit), gradients)

    return optax.stateless(clip)


def _adam_with_lags(
    b1: ArrayLike, b2: ArrayLike, lags: OfEachWeight
) -> optax.GradientTransformation:
    """Each weight moves as under an Adam that began its lag later.

    Its moments are stored scaled, so that the shared count corrects their bias. So a later stage
    that knows of no lags still takes steps of the right size.
    """

    def moved(moments: Any, values: Any, decay: ArrayLike, count: Array) -> Any:
        def scale(count: Array) -> Array:
            is_scaled = (lags.values > 0) & (count > lags.values)
            return jnp.where(
                is_scaled, (1 - decay**count) / (1 - decay ** (count - lags.values)), 1
            )

        kept, added = decay * scale(count + 1) / scale(count), (1 - decay) * scale(count + 1)
        return jax.tree.map(
            lambda moment, value, kept, added: _real(added) * value + _real(kept) * moment,
            *(moments, values, lags.spread(kept), lags.spread(added)),
        )

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        mu = moved(state.mu, gradients, b1, state.count)
        nu = moved(
            state.nu, jax.tree.map(lambda g: (g.conj() * g).real, gradients), b2, state.count
        )
        count = state.count + 1
        means = optax.tree.bias_correction(mu, b1, count)
        squares = optax.tree.bias_correction(nu, b2, count)
        direction = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + _EPSILON), means, squares)
        return direction, optax.ScaleByAdamState(count, mu, nu)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def highest_moments(state: optax.OptState) -> optax.Params:
    """For each weight, the moment that overflows first."""
    kinds = optax.ScaleByAdamState, optax.TraceState  # not by name, which a weight may have too
    parts = jax.tree.leaves(state, lambda part: isinstance(part, kinds))
    [part] = (part for part in parts if isinstance(part, kinds))
    return part.nu if isinstance(part, optax.ScaleByAdamState) else part.trace
