"""A hash of a traced program that covers all that its outputs depend on, besides its arguments."""

import enum
import functools
import hashlib
import sys
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Primitive
from jax.extend.random import threefry_prng_impl

# These give other values at each call, or run code that the program only names.
_IMPURE = {"rng_uniform", "empty", "empty2", "ffi_call"}
# Parameters that hold Python functions, and bear on derivatives or tracing but on no value.
_UNUSED = {
    "custom_jvp_call": {"jvp_jaxpr_fun"},
    "custom_vjp_call": {"fwd_jaxpr_thunk", "bwd", "out_trees"},
    "remat2": {"policy"},
    "reduce": {"computation"},
}
_PLAIN = type(None), int, float, complex, str, np.dtype, enum.Enum
_JAX_PLAIN = {"AbstractMesh", "KeyTy", "Mesh", "NamedSharding", "ShapedArray", "UnspecifiedValue"}


class _Opaque(Exception):
    """Something whose content cannot be read."""


def hash_of(*values: Any) -> str | None:
    """Of programs, arrays and plain values. None unless all is understood: a callback, a user's
    own primitive or a parameter of an unknown type may give anything."""
    try:
        return _digest(values).hex()
    except _Opaque:
        return None


def _digest(value: Any) -> bytes:
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(len(part).to_bytes(8) + part)
    return digest.digest()


def _parts(value: Any) -> Iterator[bytes]:
    kind = type(value)
    yield kind.__name__.encode()
    if isinstance(value, _PLAIN) or (kind.__name__ in _JAX_PLAIN and _is_of_jax(kind)):
        yield repr(value).encode()
    elif value is threefry_prng_impl:
        yield b"threefry"
    elif isinstance(value, tuple | list):
        yield str(len(value)).encode()
        for each in value:
            yield from _parts(each)
    elif isinstance(value, ClosedJaxpr):
        yield from _parts((value.jaxpr, value.consts))
    elif isinstance(value, Jaxpr):
        yield _digest_of_jaxpr(value)
    elif isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _parts((value.dtype, jax.random.key_data(value)))
    elif hasattr(value, "__array__") and not (array := np.asarray(value)).dtype.hasobject:
        yield f"{array.dtype} {array.shape}".encode()
        yield array.tobytes()
    else:
        raise _Opaque


@functools.lru_cache(256)  # JAX's own functions recur in every program
def _digest_of_jaxpr(jaxpr: Jaxpr) -> bytes:
    if jaxpr.effects:
        raise _Opaque
    numbers: dict[Any, int] = {}

    def define(variables: Any) -> list[str]:
        for each in variables:
            numbers[each] = len(numbers)
        return [str(each.aval) for each in variables]

    def use(atoms: Any) -> list[Any]:
        return [(str(a.aval), a.val) if isinstance(a, Literal) else numbers[a] for a in atoms]

    lines: list[Any] = [define(jaxpr.constvars), define(jaxpr.invars)]
    for step in jaxpr.eqns:
        name = step.primitive.name
        if name in _IMPURE or step.primitive not in _primitives_of_jax():
            raise _Opaque
        used = sorted(step.params.keys() - _UNUSED.get(name, set()))
        parameters = [(key, step.params[key]) for key in used]
        lines.append((name, repr(step.ctx), parameters, use(step.invars), define(step.outvars)))
    return _digest([lines, use(jaxpr.outvars)])


@functools.cache
def _primitives_of_jax() -> set[Primitive]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax.")]
    members = (each for module in modules for each in vars(module).values())
    return {each for each in members if isinstance(each, Primitive)}


def _is_of_jax(kind: type) -> bool:
    return kind.__module__.startswith(("jax.", "jaxlib."))
