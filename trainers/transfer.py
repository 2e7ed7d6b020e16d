"""Moving trees of arrays between the host and a run's devices."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from trainers import numerics


@numerics.pinned()
def place(tree: Any, mesh: Mesh | None) -> Any:
    """Put host arrays, which every process of the mesh holds alike, on the run's devices."""
    if mesh is None:
        return jax.device_put(tree)
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(everywhere, x), tree)


def fetch(tree: Any) -> Any:
    """Reading an array that ran out of memory hangs on a CPU; waiting for it raises the cause."""
    return jax.device_get(jax.block_until_ready(tree))


def joined(batches: list[Any], axis: int = 0) -> Any:
    """The results for a probe's batches as one tree, on the host."""
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis), *fetch(batches))
