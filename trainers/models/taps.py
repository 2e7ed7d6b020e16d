"""Named points of a forward pass, at which a value can be read or replaced."""

import copy
import functools
import itertools
import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, ArrayLike

BATCH, HEADS, TIME = "batch", "heads", "positions"
FINAL = "final"
OF_LAYER = re.compile(r"layer(\d+)\.([\w.]+)")

_AXES = {part: [BATCH, HEADS, TIME, "size"] for part in ("queries", "keys", "values", "heads")}
_AXES["pattern"] = [BATCH, HEADS, TIME, TIME]


class Edit(NamedTuple):
    """Each part is a scalar, or has the activation's axes, of which any may have size 1."""

    where: ArrayLike
    value: ArrayLike


class Replacement(NamedTuple):
    # From an activation, and those before it, to what stands in its place. Inside a scan over
    # time, it gets one position and nothing before.
    of: Callable[[Array, Mapping[str, Array] | None], Array]
    reads_activations: bool


Edits = Mapping[str, Sequence[Edit]]  # by activation, in the order in which they apply
Clamps = Mapping[str, Sequence[Replacement]]  # by activation. They apply before any edit
Step = Callable[["Taps", Any, Any], tuple[Any, Array]]


class Taps:
    """Closed, as in training: they add nothing to what is compiled."""

    only_clamps = False  # whether they are open for clamps alone, and no caller reads them

    def __call__(self, name: str, x: Array) -> Array:
        return x

    def scan(self, step: Step, carry: Any, inputs: Any, *, recompute: bool = False) -> Array:
        """The outputs of a scan over time. What `step` taps is replaced before it is carried on."""
        closed = functools.partial(step, self)
        return jax.lax.scan(jax.checkpoint(closed) if recompute else closed, carry, inputs)[1]

    def with_clamps(self, clamps: Clamps) -> "OpenTaps":
        clamped = OpenTaps({}, clamps=clamps)
        clamped.only_clamps = True
        return clamped

    def needs(self, name: str) -> bool:
        """Whether the layer has to go on from this activation, where it has a quicker way."""
        return False

    def needs_all_positions(self) -> bool:
        """From this layer on, if it is the last."""
        return False


CLOSED = Taps()


class OpenTaps(Taps):
    def __init__(self, edits: Edits, prefix: str = "", clamps: Clamps | None = None) -> None:
        self._edits, self._prefix, self._clamps = edits, prefix, clamps or {}
        self._in_scan = False
        self.seen: dict[str, Array] = {}  # after any edits

    def __call__(self, name: str, x: Array) -> Array:
        for clamp in self._clamps.get(self._prefix + name, ()):
            x = clamp.of(x, None if self._in_scan else self.seen)
        for where, value in self._edits.get(self._prefix + name, ()):
            x = jnp.where(where, jnp.asarray(value, x.dtype), x)
        self.seen[self._prefix + name] = x
        return x

    def of_layer(self, index: int) -> "OpenTaps":
        inner = copy.copy(self)  # which shares `seen`
        inner._prefix = layer_name(index, "")
        return inner

    def with_clamps(self, clamps: Clamps) -> "OpenTaps":
        clamped = copy.copy(self)
        clamped._clamps = clamps
        return clamped

    def needs(self, name: str) -> bool:
        return not self.only_clamps or self._prefix + name in self._clamps

    def needs_all_positions(self) -> bool:
        later = (name for name in self._clamps if name.startswith((self._prefix, FINAL)))
        return not self.only_clamps or any(
            each.reads_activations for name in later for each in self._clamps[name]
        )

    def scan(self, step: Step, carry: Any, inputs: Any, *, recompute: bool = False) -> Array:
        def opened(carry: Any, timed: tuple[Array, Any]) -> tuple[Any, Any]:
            now = jax.tree.map(functools.partial(_at_position, timed[0]), dict(self._edits))
            taps = OpenTaps(now, self._prefix, self._clamps)
            taps._in_scan = True
            carry, outputs = step(taps, carry, timed[1])
            return carry, (outputs, taps.seen)

        times = jnp.arange(len(jax.tree.leaves(inputs)[0]))
        outputs, seen = jax.lax.scan(opened, carry, (times, inputs))[1]
        self.seen.update({name: steps.swapaxes(0, 1) for name, steps in seen.items()})
        return jnp.asarray(outputs)


def layer_name(index: int, part: str) -> str:
    return f"layer{index}.{part}"


def layers_with(part: str, names: Container[str]) -> tuple[str, ...]:
    """Its name in each layer that has it."""
    every = (layer_name(index, part) for index in itertools.count())
    return tuple(itertools.takewhile(names.__contains__, every))


def axes_of(name: str, shape: tuple[int, ...]) -> list[str]:
    of_layer = OF_LAYER.fullmatch(name)
    usual = [BATCH, TIME, *["features"] * (len(shape) - 2)]
    return _AXES.get(of_layer[2] if of_layer else "", usual)


def sown_by_name(sown: Mapping[str, Any]) -> dict[str, Array]:
    """Named by their modules' path. What is sown more than once is numbered."""
    once = {
        key: v[0] if type(v) is tuple and len(v) == 1 else v
        for key, v in flatten_dict(sown, sep=".").items()
    }
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): jnp.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(once)
    }


def _at_position(position: Array, part: ArrayLike) -> ArrayLike:
    return jnp.take(jnp.asarray(part), position, axis=1, mode="clip") if jnp.ndim(part) else part
