"""The values of one update while a `set` is on its ramp."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from search_spaces.settings.segments import Ramp
from trainers.optimizer import Hyperparameters
from trainers.task import Arrays, Task

OPTIMIZER = "optimizer."
OF_THE_OPTIMIZER = tuple(
    OPTIMIZER + name for name in ("max_lr", "weight_decay", "clip_norm", "b1", "b2")
)


def hyperparameters_on(ramps: Sequence[Ramp]) -> set[str]:
    return {ramp.key.removeprefix(OPTIMIZER) for ramp in ramps if ramp.key in OF_THE_OPTIMIZER}


def ramped(
    ramps: Sequence[Ramp], step: ArrayLike, task: Task, arrays: Arrays, hyper: Hyperparameters
) -> tuple[Task, Arrays, Hyperparameters]:
    """For the update from `step`. A ramp's first update has moved, and its last has arrived."""

    def moved(key: str, value: ArrayLike) -> Array:
        for ramp in (ramp for ramp in ramps if ramp.key == key):
            share = jnp.subtract(step, ramp.start - 1) / ramp.updates
            value = (1 - share) * value + share * ramp.to
        return jnp.asarray(value, jnp.float32)

    for key in dict.fromkeys(ramp.key for ramp in ramps):
        if key in OF_THE_OPTIMIZER:
            name = key.removeprefix(OPTIMIZER)
            hyper = hyper._replace(**{name: moved(key, getattr(hyper, name))})  # type: ignore[arg-type]
        else:
            task, arrays = task.ramped(arrays, key, functools.partial(moved, key))
    return task, arrays, hyper
