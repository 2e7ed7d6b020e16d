"""Adam under the paper's schedule, with the hyperparameters as traced values."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike

from search_spaces.settings import RunSettings


class Hyper(NamedTuple):
    """What differs between runs that share one compiled program."""

    max_lr: ArrayLike
    warmup_steps: ArrayLike
    seed: ArrayLike

    @classmethod
    def of(cls, run: RunSettings) -> "Hyper":
        optimizer = run.optimizer
        return cls(
            np.float32(optimizer.max_lr), np.float32(optimizer.warmup_steps), np.int32(run.seed)
        )


def learning_rate(step: ArrayLike, hyper: Hyper) -> Array:
    """For steps from 1. It ignores the total, so a finished run can be continued exactly."""
    progress = jnp.divide(step, hyper.warmup_steps)
    return jnp.minimum(progress, progress**-0.5) * hyper.max_lr


def make_optimizer(hyper: Hyper) -> optax.GradientTransformation:
    return optax.adam(lambda updates_so_far: learning_rate(updates_so_far + 1, hyper))
