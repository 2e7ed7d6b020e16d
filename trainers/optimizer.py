"""The optimizers and their schedules, with the hyperparameters as traced values."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike

from search_spaces.settings.run import OptimizerSettings, RunSettings

_PAPER = OptimizerSettings()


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
    def of(cls, run: RunSettings) -> "Hyperparameters":
        optimizer = run.optimizer
        extras = optimizer.extras.intersection(cls._fields)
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


def make_optimizer(hyper: Hyperparameters) -> optax.GradientTransformation:
    """The nesting of its state is part of a checkpoint's layout.

    On an accelerator it gets the weights end to end, so no link may tell one array from another.
    """

    def schedule(updates_so_far: ArrayLike) -> Array:
        return learning_rate(jnp.add(updates_so_far, 1), hyper)

    b1 = _PAPER.b1 if hyper.b1 is None else hyper.b1
    b2 = _PAPER.b2 if hyper.b2 is None else hyper.b2
    direction = optax.scale_by_adam(b1, b2) if hyper.method.name == "adam" else optax.trace(b1)
    decay = [] if hyper.weight_decay is None else [optax.add_decayed_weights(hyper.weight_decay)]
    optimizer = optax.chain(direction, *decay, optax.scale_by_learning_rate(schedule))
    if hyper.clip_norm is not None:
        optimizer = optax.chain(optax.clip_by_global_norm(hyper.clip_norm), optimizer)
    return optimizer


def highest_moments(state: optax.OptState) -> optax.Params:
    """For each weight, the moment that overflows first."""
    return optax.tree.get(state, "nu") or optax.tree.get(state, "trace")
