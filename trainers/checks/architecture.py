"""What an architecture must do to stand beside the built-in ones."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from search_spaces.errors import InputError, describe_error
from trainers.models import custom

_BATCH = 3
_LEAK_TOLERANCE = 1e-4  # of the output's size; a convolution by FFT leaks rounding errors


def check_architecture(
    module: nn.Module, *, width: int = 64, time: int = 17, precision: str = "float32"
) -> None:
    """Raise `InputError` unless `module` maps (batch, time, width) to the same shape, causally,
    both when it is scored and when it trains."""
    for training in (False, True):
        _check(module, training, width, time, precision)


def _check(module: nn.Module, training: bool, width: int, time: int, precision: str) -> None:
    name = type(module).__name__ + (", in training" if training else "")
    key = jax.random.key(0)

    def initial(x: jax.Array) -> Any:
        return custom.in_mode(module, False).init(key, x, False, method=custom.call)

    @jax.jit
    def apply(variables: Any, x: ArrayLike) -> Any:
        keys = {"dropout": key} if training else None
        ready = custom.in_mode(module, training)
        return ready.apply(variables, x, training, method=custom.call, rngs=keys)

    random = np.random.RandomState(0)
    x = jnp.asarray(random.standard_normal((_BATCH, time, width)), precision)
    try:
        variables = jax.jit(initial)(x.astype(jnp.float32))
        # Weights that start at zero would hide a leak until they have learned.
        noisy = jax.tree.map(
            lambda leaf: np.asarray(np.asarray(leaf) + random.normal(0, 0.05, leaf.shape), x.dtype),
            {"params": variables.get("params", {})},
        )
        state = sorted(set(variables) - {"params"})
        y = None if state else apply(noisy, x)
    except Exception as error:
        raise InputError(
            f"{name}: calling it on {x.shape} raised {describe_error(error)}"
        ) from error
    if state:
        raise InputError(f"{name}: keeps {state[0]}, and only params are stored. Do without it.")
    if getattr(y, "shape", None) != x.shape:
        returned = getattr(y, "shape", f"a {type(y).__name__}")
        raise InputError(
            f"{name}: returned {returned} for (batch, time, width) = {x.shape}. "
            "Return one array of the input's shape."
        )
    expected = np.asarray(y, np.float32)
    if not np.isfinite(expected).all():
        raise InputError(f"{name}: returned NaN or infinity for standard normal inputs.")

    for position in range(time):
        other = np.array(x)
        other[0, position] = random.standard_normal(width)
        change = np.abs(np.asarray(apply(noisy, other), np.float32) - expected)
        moved = change.max(axis=2) > _LEAK_TOLERANCE * np.abs(expected).max()
        if moved[1:].any():
            raise InputError(
                f"{name}: mixes the sequences of a batch. Check that time is axis 1, and that "
                "nothing reduces over axis 0."
            )
        if moved[0, :position].any():
            raise InputError(
                f"{name}: leaks from the future: the output at position {moved[0].argmax()} "
                f"depends on the input at position {position}. Mask, or pad on the left only."
            )
