"""A model's weights end to end, so that the optimizer launches a few kernels and not hundreds."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

Tree = TypeVar("Tree")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Joined:
    vectors: dict[str, Array]  # one for each type
    tree: Any = dataclasses.field(metadata={"static": True})
    arrays: tuple[tuple[str, tuple[int, ...]], ...] = dataclasses.field(metadata={"static": True})


def joined(tree: Tree) -> Tree:
    """Each dictionary in `tree` as a few vectors. What acts on single numbers acts alike on it."""

    def join(weights: Mapping[str, Any]) -> _Joined:
        leaves, structure = jax.tree.flatten(weights)
        arrays = tuple((leaf.dtype.name, leaf.shape) for leaf in leaves)
        vectors = {
            kind: jnp.concatenate([leaf.ravel() for leaf in leaves if leaf.dtype.name == kind])
            for kind in dict(arrays)
        }
        return _Joined(vectors, structure, arrays)

    return _on_each(Mapping, join, tree)


def apart(tree: Tree) -> Tree:
    """Undoes `joined`, and leaves a tree that was not joined as it is."""

    def split(whole: _Joined) -> Any:
        parts = {}
        for kind, vector in whole.vectors.items():
            sizes = [math.prod(shape) for own, shape in whole.arrays if own == kind]
            parts[kind] = iter(jnp.split(vector, np.cumsum(sizes[:-1], dtype=int)))
        return whole.tree.unflatten(
            next(parts[kind]).reshape(shape) for kind, shape in whole.arrays
        )

    return _on_each(_Joined, split, tree)


def _on_each(kind: type, change: Any, tree: Tree) -> Tree:
    changed: Tree = jax.tree.map(
        lambda part: change(part) if isinstance(part, kind) else part,
        tree,
        is_leaf=lambda part: isinstance(part, kind),
    )
    return changed
