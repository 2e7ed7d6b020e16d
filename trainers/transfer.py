"""Moving trees of arrays between the host and a run's devices, and the room that they take."""

import math
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from trainers import numerics

BATCH_AXIS = "batch"

Tree = TypeVar("Tree")


@numerics.pinned()
def place(tree: Any, mesh: Mesh | None) -> Any:
    """Put host arrays, which every process of the mesh holds alike, on the run's devices."""
    if (everywhere := replicated(mesh)) is None:
        return jax.device_put(tree)
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(everywhere, x), tree)


def fetch(tree: Any) -> Any:
    """Reading an array that ran out of memory hangs on a CPU; waiting for it raises the cause."""
    return jax.device_get(jax.block_until_ready(tree))


def concatenate_batches(batches: list[Any], axis: int = 0) -> Any:
    """The results for a probe's batches as one tree, on the host."""
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis), *fetch(batches))


def replicated(mesh: Mesh | None) -> NamedSharding | None:
    """A whole copy on each of the run's devices."""
    return None if mesh is None else NamedSharding(mesh, PartitionSpec())


def sharded(tree: Tree, mesh: Mesh | None, spec: PartitionSpec | None = None) -> Tree:
    """Split the leading axis over the run's devices. XLA derives the rest, batch norm included."""
    if mesh is None:
        return tree
    spec = PartitionSpec(BATCH_AXIS) if spec is None else spec
    shared: Tree = jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, spec))
    return shared


def bytes_of(tree: Any) -> int:
    """From the arrays' shapes and types alone."""
    return sum(math.prod(each.shape) * each.dtype.itemsize for each in jax.tree.leaves(tree))
