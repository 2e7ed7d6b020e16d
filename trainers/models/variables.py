"""What a model keeps from step to step: the weights that it learns, and any other state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax.core import DenyList

from search_spaces.errors import InputError

PARAMS, BATCH_STATS = "params", "batch_stats"
OTHER = "@"  # before the name of any other of Flax's collections

_OF_ONE_PASS = "intermediates", "perturbations"
KEPT, STATE = DenyList(_OF_ONE_PASS), DenyList((PARAMS, *_OF_ONE_PASS))

Tree = TypeVar("Tree")


class Variables(NamedTuple):
    params: Any
    batch_stats: Any  # also holds the other collections, so that a checkpoint has one layout

    @classmethod
    def of(cls, collections: Mapping[str, Any]) -> Self:
        others = {
            OTHER + name: jax.tree.map(_strongly_typed, collections[name])
            for name in collections.keys() - {PARAMS, BATCH_STATS}
        }
        statistics = jax.tree.map(_strongly_typed, collections.get(BATCH_STATS, {}))
        params = jax.tree.map(_as_array, collections.get(PARAMS, {}))
        return cls(params, {**statistics, **others})

    def collections(self) -> dict[str, Any]:
        """As Flax takes them."""
        state = dict(self.batch_stats)
        others = {name[1:]: state.pop(name) for name in list(state) if name.startswith(OTHER)}
        return {PARAMS: self.params, BATCH_STATS: state, **others}


def _as_array(weight: Any) -> Any:
    """An initialiser may return a plain number."""
    return _strongly_typed(weight) if isinstance(weight, int | float | complex) else weight


def _strongly_typed(value: Any) -> Any:
    """As it comes back from a checkpoint. A Python number would take on another array's type."""
    value = jnp.asarray(value)
    return value.astype(value.dtype) if value.weak_type else value


def in_precision(tree: Any, precision: Any) -> Any:
    """Complex numbers have no narrower type, and stay as they are."""
    return jax.tree.map(
        lambda x: x.astype(precision) if jnp.issubdtype(x.dtype, jnp.floating) else x, tree
    )


def widened(tree: Tree) -> Tree:
    """As float32, unless that would lose an imaginary part."""
    wide: Tree = jax.tree.map(lambda x: x if jnp.iscomplexobj(x) else x.astype(jnp.float32), tree)
    return wide


def count_numbers(params: Any) -> int:
    """A complex weight is two real ones."""
    leaves = jax.tree.leaves(params)
    return sum(int(np.prod(x.shape)) * (2 if jnp.iscomplexobj(x) else 1) for x in leaves)


def next_state(old: Any, collections: Mapping[str, Any]) -> Any:
    """`Variables.batch_stats` after a pass in training, which has returned these collections."""
    new = Variables.of(collections).batch_stats
    before, after = by_place(old), by_place(new)
    for place in sorted(before.keys() ^ after.keys()):
        raise InputError(
            f"{place} is added in training, and state has to exist from the start. Make it whether "
            "or not `train` is set. If it is sown, sow into intermediates. A further loss goes "
            "in a task's regulariser (docs/reference/own-code.md)."
        )
    for place, value in after.items():
        if (now := _described(value)) != (first := _described(before[place])):
            raise InputError(
                f"{place} starts as {first}, and becomes {now} in training. State has to keep its "
                "type and its shape, whatever the size of the batch."
            )
    return jax.tree.map(lambda value, like: value.astype(like.dtype), new, old)


def by_place(tree: Any) -> dict[str, Any]:
    """For messages."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removeprefix(OTHER): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _described(value: Any) -> str:
    kind = "real numbers" if jnp.issubdtype(value.dtype, jnp.floating) else value.dtype
    return f"{kind} of the shape {value.shape}"


def stays_finite(like: Variables, old: Any, new: Any) -> Any:
    """For each number of the state. A module's own may be infinite from the start, as a mask is."""
    if not any(name.startswith(OTHER) for name in like.batch_stats):
        return jax.tree.map(jnp.isfinite, new)
    return jax.tree.map(lambda old, new: jnp.isfinite(new) | (new == old), old, new)
