"""How many runs fit on a device together."""

import math

import jax
import jax.numpy as jnp

from search_spaces.settings import RunSettings
from trainers.step import Program, State, state_shapes

_USABLE_SHARE = 0.8


def bytes_per_run(run: RunSettings, item_shape: tuple[int, ...]) -> int:
    """From shapes alone: the state twice over, and all that the backward pass keeps.

    XLA fuses much of the latter away, which leaves room for its own temporaries.
    """
    program = Program.of(run, item_shape)
    labels = jax.ShapeDtypeStruct((run.batch_size, run.data.context + 1), jnp.int32)
    items = jax.ShapeDtypeStruct((*labels.shape, *item_shape), jnp.float32)

    def kept(state: State, items: jax.Array, labels: jax.Array) -> object:
        def logits(params: object) -> object:
            trained = state._replace(params=params)
            return program.apply(trained, items, labels, training=True, mutable=["batch_stats"])[0]

        return jax.vjp(logits, state.params)[1]

    state = state_shapes(program, run)
    arrays = jax.tree.leaves([state, state, items, jax.eval_shape(kept, state, items, labels)])
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)


def runs_that_fit(run: RunSettings, item_shape: tuple[int, ...], free_bytes: int) -> int:
    return max(1, int(_USABLE_SHARE * free_bytes / bytes_per_run(run, item_shape)))


def free_device_bytes() -> int | None:
    """Of all this process's devices. A CPU does not say."""
    stats = [device.memory_stats() for device in jax.local_devices()]
    if not all(each and "bytes_limit" in each for each in stats):
        return None
    return sum(each["bytes_limit"] - each.get("bytes_in_use", 0) for each in stats)
