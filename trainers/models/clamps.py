"""What a clamp puts in the place of an activation.

Nothing here sees more than the model is shown, and no position gets what comes after it. So a clamp
can help a model to an answer, but cannot hand it one.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from search_spaces.errors import InputError, blame
from search_spaces.settings.interventions import INDUCTION, PREVIOUS_TOKEN, Clamp, is_pattern
from search_spaces.user_code.importing import import_function
from trainers.models.taps import Replacement

Seen = Mapping[str, Array]
Repeats = Callable[[], Bool[Array, "batch time time"] | None]  # `Task.repeats` of the inputs


class ReadyClamp(NamedTuple):
    """It holds a user's function itself, since after an edit its name stands for another."""

    name: str
    heads: tuple[int, ...] | None
    to: float | str | Callable[[Array, Seen], ArrayLike]

    @classmethod
    def of(cls, entry: Clamp) -> "ReadyClamp":
        own = entry.function and import_function("to", entry.function, "reference/interventions")
        return cls(entry.clamp, entry.heads, own or entry.to)

    def __str__(self) -> str:
        heads = f" (heads {list(self.heads)})" if self.heads else ""
        return f"{self.name}{heads} clamped to {getattr(self.to, '__name__', self.to)}"


def replacements(clamps: Iterable[ReadyClamp], repeats: Repeats) -> dict[str, list[Replacement]]:
    """By activation, for one forward pass."""
    found: dict[str, list[Replacement]] = {}
    for clamp in clamps:
        replace = functools.partial(_clamped, clamp, repeats)
        found.setdefault(clamp.name, []).append(Replacement(replace, callable(clamp.to)))
    return found


def _clamped(clamp: ReadyClamp, repeats: Repeats, x: Array, seen: Seen | None) -> Array:
    value = jnp.asarray(_value(clamp, repeats, x, seen), x.dtype)
    if value.ndim and (
        value.ndim != x.ndim
        or any(given not in (1, size) for given, size in zip(value.shape, x.shape, strict=True))
    ):
        raise InputError(
            f"{clamp}: gives the shape {value.shape}, and the activation has {x.shape}. "
            "Give that shape, with 1 for an axis to repeat."
        )
    value = jax.lax.stop_gradient(jnp.broadcast_to(value, x.shape))
    if is_pattern(clamp.name):
        value = jnp.tril(value, x.shape[-1] - x.shape[-2])  # its rows may be only the last
    if clamp.heads is None:
        return value
    return jnp.where(np.isin(np.arange(x.shape[1]), clamp.heads)[:, None, None], value, x)


def _value(clamp: ReadyClamp, repeats: Repeats, x: Array, seen: Seen | None) -> ArrayLike:
    if callable(clamp.to):
        if seen is None:
            raise InputError(
                f"{clamp}: that activation is a state which is carried from one position to the "
                "next, and can only be clamped to a number. To use a function, clamp the layer's "
                "output instead."
            )
        with blame(f"{clamp}: calling it"):
            value = clamp.to(*jax.lax.stop_gradient((x, dict(seen))))
        if not isinstance(value, jax.Array | np.ndarray | np.number | int | float):
            raise InputError(f"{clamp}: returned a {type(value).__name__}. Return an array.")
        return value
    if clamp.to == PREVIOUS_TOKEN:
        return _or_first(np.eye(x.shape[-1], k=-1, dtype=bool)[None, -x.shape[-2] :])
    if clamp.to == INDUCTION:
        if (earlier := repeats()) is None:
            raise InputError(
                f"{clamp}: this task does not say which tokens repeat an earlier one, so there is "
                "no such pattern. Give a function, or give the task a method `repeats`."
            )
        return _or_first(jnp.roll(jnp.tril(earlier, -1), 1, axis=-1)[:, -x.shape[-2] :])
    return float(clamp.to)


def _or_first(attended: Bool[ArrayLike, "batch from to"]) -> Float[Array, "batch 1 from to"]:
    """Equal weights. A position with nothing to attend to rests on the first."""
    attended = jnp.asarray(attended)
    attended |= ~attended.any(axis=-1, keepdims=True) & (np.arange(attended.shape[-1]) == 0)
    return jnp.divide(attended, attended.sum(axis=-1, keepdims=True))[:, None]
