"""What a task's `regulariser` is given, and what it has to return."""

from collections.abc import Iterable, Mapping
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from search_spaces.errors import InputError, suggest
from search_spaces.settings.run import ModelSettings
from trainers.models.taps import CLOSED, OpenTaps, Taps
from trainers.models.variables import Variables, widened
from trainers.models.weights import WeightNames
from trainers.task import ACTIVATIONS, REGULARISER, Task, call_with, regulariser_of, takes


@jax.tree_util.register_pytree_node_class
class _ByName(dict[str, Array]):
    """A dict to JAX too, so that `jax.tree.leaves` gives its arrays."""

    def __missing__(self, name: str) -> Array:
        raise InputError(f"{REGULARISER}: this model has no {name}. {suggest(name, self)}")

    def tree_flatten(self) -> tuple[tuple[Array, ...], tuple[str, ...]]:
        return tuple(self.values()), tuple(self)

    @classmethod
    def tree_unflatten(cls, names: Iterable[str], arrays: Iterable[Array]) -> Self:
        return cls(zip(names, arrays, strict=True))


def _by_name(arrays: Mapping[str, Array]) -> _ByName:
    return _ByName({name: widened(each) for name, each in arrays.items()})


def taps_for(task: Task) -> Taps:
    """For one pass in training. Open ones cost speed, so only if it reads activations."""
    return OpenTaps({}) if takes(regulariser_of(task), ACTIVATIONS) else CLOSED


def regulariser_value(
    task: Task, model: ModelSettings, params: object, taps: Taps, step: Array
) -> Array | None:
    """None if the task has none. `taps` are from `taps_for`, after the pass."""
    if (regulariser := regulariser_of(task)) is None:
        return None
    variables = Variables(params, {})
    value = call_with(
        regulariser,
        weights=lambda: _by_name(WeightNames(model, variables).by_name(variables)),
        activations=lambda: _by_name(taps.seen if isinstance(taps, OpenTaps) else {}),
        step=lambda: step,
    )
    if value is None or jnp.shape(value):
        given = "None" if value is None else f"the shape {jnp.shape(value)}"
        raise InputError(f"{REGULARISER}: returned {given}. Return one number, such as a mean.")
    if jnp.iscomplexobj(value):
        raise InputError(
            f"{REGULARISER}: returned a complex number. Take abs() of complex weights."
        )
    return jnp.asarray(value, jnp.float32)
