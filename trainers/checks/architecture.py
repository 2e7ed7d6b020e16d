"""What an architecture must do to stand beside the built-in ones."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from search_spaces.errors import InputError, blame
from trainers.checks.quick_jit import quick_jit
from trainers.models import custom

_BATCH = 3
_BRIEF = 2**21  # input values in all, beyond which running takes longer than compiling well
_LEAK_TOLERANCE = 1e-4  # of the output's size; a convolution by FFT leaks rounding errors


def check_architecture(
    module: nn.Module, *, width: int = 64, time: int = 17, precision: str = "float32"
) -> None:
    """Raise `InputError` unless `module` maps (batch, time, width) to the same shape, causally,
    both when it is scored and when it trains."""
    name, random = type(module).__name__, np.random.RandomState(0)
    x = random.standard_normal((_BATCH, time, width)).astype(jnp.dtype(precision))
    with blame(f"{name}: calling it on {x.shape}"):
        variables = _initial_variables(module, x.astype(np.float32))
    if state := sorted(set(variables) - {"params"}):
        raise InputError(f"{name}: keeps {state[0]}, and only params are stored. Do without it.")
    # Weights that start at zero would hide a leak until they have learned.
    noisy = jax.tree.map(
        lambda leaf: np.asarray(leaf + random.normal(0, 0.05, leaf.shape), x.dtype), variables
    )
    others = random.standard_normal((time, width))
    _check(name, _model(module, noisy, False, x), x, others)
    _check(f"{name}, in training", _model(module, noisy, True, x), x, others)


def _initial_variables(module: nn.Module, x: np.ndarray) -> Any:
    """The program keeps only what the weights depend on. So it is the same after most edits, and
    its outputs are remembered."""

    def initial(x: jax.Array) -> Any:
        return custom.in_mode(module, False).init(jax.random.key(0), x, False, method=custom.call)

    return quick_jit(initial)(x)


def _model(module: nn.Module, variables: Any, training: bool, x: np.ndarray) -> Callable[..., Any]:
    def apply(variables: Any, x: ArrayLike) -> Any:
        keys = {"dropout": jax.random.key(0)} if training else None
        ready = custom.in_mode(module, training)
        return ready.apply(variables, x, training, method=custom.call, rngs=keys)

    is_brief = x.size * x.shape[1] <= _BRIEF  # it is called once for each position
    compiled = quick_jit(apply, remember=False) if is_brief else jax.jit(apply)
    return functools.partial(compiled, variables)


def _check(name: str, model: Callable[..., Any], x: np.ndarray, others: np.ndarray) -> None:
    """`others` has another token for each position."""
    with blame(f"{name}: calling it on {x.shape}"):
        y = model(x)
    if getattr(y, "shape", None) != x.shape:
        returned = getattr(y, "shape", f"a {type(y).__name__}")
        raise InputError(
            f"{name}: returned {returned} for (batch, time, width) = {x.shape}. "
            "Return one array of the input's shape."
        )
    expected = np.asarray(y, np.float32)
    if not np.isfinite(expected).all():
        raise InputError(f"{name}: returned NaN or infinity for standard normal inputs.")

    for position, token in enumerate(others):
        other = np.array(x)
        other[0, position] = token
        change = np.abs(np.asarray(model(other), np.float32) - expected)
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
