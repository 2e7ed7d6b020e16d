"""`trainers.tap`, by which a user's module names its activations."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

import jax.numpy as jnp
from flax.core.tracers import current_trace
from jaxtyping import Array

from search_spaces.errors import InputError
from trainers.models.taps import BATCH, HEADS, TIME, Taps, axes_of, layer_name


@dataclasses.dataclass
class _Pass:
    taps: Taps
    sizes: dict[str, int]  # by axis
    of_one_layer: bool  # then `taps` number it
    trace: object = dataclasses.field(default_factory=current_trace)
    calls: Counter[str] = dataclasses.field(default_factory=Counter)


_running: ContextVar[_Pass | None] = ContextVar("running", default=None)


def tap(name: str, x: Array) -> Array:
    """`x`, or what an ablation, a patch or a clamp puts in its place.

    The first call with a name gives `layer0.NAME`, the next `layer1.NAME`. `x` begins with the axes
    (batch, positions). `pattern` is attention, as (batch, heads, from, to), and `heads`, `queries`,
    `keys` and `values` are (batch, heads, positions, size).
    """
    if (now := _running.get()) is None:
        return x
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(
            f"tap: {name!r} should be one word, such as pattern. The layer's number is added for "
            "you."
        )
    # Also where nothing is replaced: JAX would remember that pass, and then skip a clamp.
    if current_trace() != now.trace:
        raise InputError(
            f"tap: {name} is inside a scan, remat, vmap or jit, from which it can be neither read "
            "nor replaced. Tap it outside, and stack layers with a for loop."
        )
    full, shape = layer_name(now.calls[name], name), jnp.shape(x)
    axes = axes_of(full, shape)
    if len(axes) != len(shape) or any(
        now.sizes.setdefault(axis, size) != size
        for axis, size in zip(axes, shape, strict=True)
        if axis in (BATCH, HEADS, TIME)
    ):
        wanted = ", ".join(f"{a}={now.sizes[a]}" if a in now.sizes else a for a in axes)
        raise InputError(f"tap: {full} has the shape {shape}. It should be ({wanted}).")
    now.calls[name] += 1
    return now.taps(name if now.of_one_layer else full, x)


@contextlib.contextmanager
def tapping(taps: Taps, tokens: Array, *, of_one_layer: bool = False) -> Iterator[None]:
    """While a user's module runs on `tokens`."""
    token = _running.set(_Pass(taps, {BATCH: len(tokens), TIME: tokens.shape[1]}, of_one_layer))
    try:
        yield
    finally:
        _running.reset(token)
