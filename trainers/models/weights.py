"""A name for each of a model's weights, such as `layer0.query.kernel`, however it is stored."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Shaped

from search_spaces.settings.run import ModelSettings, is_custom
from trainers.models.network import BACKBONE
from trainers.models.variables import BATCH_STATS, OTHER, Variables

_STACK, _LAST = "layers", "last_layer"


class WeightNames:
    """Of the parameters, and then any other state. It reads only their shapes."""

    def __init__(self, model: ModelSettings, variables: Variables) -> None:
        leaves, self._tree = jax.tree.flatten_with_path(variables)
        self._shapes = [np.shape(leaf) for _, leaf in leaves]
        self.names: list[str] = []
        self._places: list[int | slice] = []  # of each array's name, or of its layers' names
        by_layer = _is_stored_by_layer(model, variables.params.get(BACKBONE, {}))
        for path, leaf in leaves:
            parts = [jax.tree_util.keystr((key,), simple=True) for key in path[1:]]
            collection = parts.pop(0)[1:] if parts[0].startswith(OTHER) else BATCH_STATS
            first, within = len(self.names), ".".join(parts[2:])
            if by_layer and parts[:2] == [BACKBONE, _STACK]:
                names = [f"layer{index}.{within}" for index in range(leaf.shape[0])]
                self._places.append(slice(first, first + len(names)))
            else:
                is_last = by_layer and parts[:2] == [BACKBONE, _LAST]
                names = [f"layer{model.depth - 1}.{within}" if is_last else ".".join(parts)]
                self._places.append(first)
            # Flax lets two collections use one name.
            self.names += [f"{name}.{collection}" if name in self.names else name for name in names]

    def matching(self, pattern: str) -> Bool[np.ndarray, " names"]:
        return np.array([fnmatchcase(name, pattern) for name in self.names])

    def by_name(self, variables: Variables) -> dict[str, Any]:
        def arrays() -> Iterator[Any]:
            for leaf, place in zip(jax.tree.leaves(variables), self._places, strict=True):
                yield from leaf if isinstance(place, slice) else [leaf]

        return dict(sorted(zip(self.names, arrays(), strict=True), key=lambda pair: pair[0]))

    def spread(self, values: Shaped[Array | np.ndarray, " names"]) -> Variables:
        """Each name's value at every number of its weight."""
        numpy: Any = np if isinstance(values, np.ndarray) else jnp
        leaves = []
        for place, shape in zip(self._places, self._shapes, strict=True):
            own = values[place]
            leaves.append(
                numpy.broadcast_to(own.reshape(own.shape + (1,) * (len(shape) - own.ndim)), shape)
            )
        spread: Variables = jax.tree.unflatten(self._tree, leaves)
        return spread


def _is_stored_by_layer(model: ModelSettings, backbone: Any) -> bool:
    """A user's module may have a `layers` of its own. One that extends our transformer has ours."""
    if not is_custom(model.arch):
        return True
    if set(backbone) != ({_STACK, _LAST} if model.depth > 1 else {_LAST}):
        return False
    stacked = jax.tree.map(lambda leaf: (model.depth - 1, *leaf.shape), backbone[_LAST])
    return model.depth == 1 or bool(jax.tree.map(np.shape, backbone[_STACK]) == stacked)
