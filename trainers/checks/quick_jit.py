"""`jax.jit` for checks, whose programs run too briefly to repay compiling them well.

No verdict is remembered. The user's Python runs at every check, and what is kept is the outputs of
a traced program for its arguments, which an edit or a changed file cannot outdate.
"""

import collections
import contextlib
import enum
import functools
import hashlib
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Primitive, jaxpr_as_fun
from jax.extend.random import threefry_prng_impl
from jax.interpreters.partial_eval import dce_jaxpr

from trainers import numerics
from trainers.cache import cache_folder
from trainers.transfer import bytes_of, fetch

# These compile a sampler in a sixth of the time.
_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_enable_fast_math": False,  # it would optimise a NaN away
}
if jaxlib.version.__version_info__ < (0, 11):  # which has only the emitters, and refuses this
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False
_PROGRAMS = 32
_FOLDER_BYTES, _LARGEST_FILE, _BYTES_PER_FILE = 2**27, 2**24, 2**16  # so 2,048 files at most

_compiled: collections.OrderedDict[str, Callable[..., Any]] = collections.OrderedDict()
_room: dict[Path, int] = {}  # the bytes left in a folder, as far as this process knows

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
_JAX_PLAIN |= {"FTPyTree", "FTTuple"}  # in JAX 0.11, which of a scan's operands are carried


def quick_jit(function: Callable[..., Any], *, remember: bool = True) -> Callable[..., Any]:
    """It returns NumPy arrays, and with `remember` keeps them in the cache folder."""
    trace = jax.make_jaxpr(function, return_shape=True)
    known: dict[Any, tuple[ClosedJaxpr, Any, str | None, Callable[..., Any]]] = {}

    def call(*arguments: Any) -> Any:
        if numerics.debugging_flags():
            return fetch(jax.jit(function)(*arguments))  # for a traceback with the user's line
        leaves, tree = jax.tree.flatten(arguments)
        if (types := (tree, *map(jax.typeof, leaves))) not in known:
            program, shapes = trace(*arguments)
            program = _without_dead_code(program)
            name = _hash_of(program, _environment())
            known[types] = program, shapes, name, _compile(program, name)
        program, shapes, name, compiled = known[types]
        key = _hash_of(name, leaves) if name and remember and _can_keep(program) else None
        if key is None or (outputs := _recall(key, program)) is None:
            outputs = fetch(compiled(*leaves))
            if key:
                _keep(key, outputs)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return call


def traced_once(
    function: Callable[..., Any], *arguments: Any
) -> tuple[str | None, Callable[[], Any]]:
    """A hash of its program, if that can be read, and a call that gives its outputs."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    name = _hash_of(program := _without_dead_code(program), _environment())
    tree, leaves = jax.tree.structure(shapes), jax.tree.leaves(arguments)
    return name, lambda: jax.tree.unflatten(tree, _compile(program, name)(*leaves))


def _without_dead_code(program: ClosedJaxpr) -> ClosedJaxpr:
    outputs = [True] * len(program.out_avals)
    return ClosedJaxpr(dce_jaxpr(program.jaxpr, outputs, instantiate=True)[0], program.consts)


def _environment() -> str:
    versions = jax.__version__, jaxlib.version.__version__, np.__version__
    machine = platform.node(), platform.machine(), numerics.platform()
    return repr((versions, machine, os.environ.get("XLA_FLAGS"), _OPTIONS, jax.config.values))


def _compile(program: ClosedJaxpr, name: str | None) -> Callable[..., Any]:
    """At its first call. Equal programs share it, as most probes of a task do."""
    compiled: Callable[..., Any] = jax.jit(jaxpr_as_fun(program), compiler_options=_OPTIONS)
    if name:
        compiled = _compiled.setdefault(name, compiled)
        if len(_compiled) > _PROGRAMS:
            _compiled.popitem(last=False)
    return compiled


def _can_keep(program: ClosedJaxpr) -> bool:
    outputs: list[Any] = program.out_avals
    is_plain = all(isinstance(each.dtype, np.dtype) for each in outputs)  # a random key is not
    return is_plain and bytes_of(outputs) <= _LARGEST_FILE


def _folder() -> Path:
    return cache_folder() / "checks"


def _recall(key: str, program: ClosedJaxpr) -> list[np.ndarray] | None:
    try:
        content = (_folder() / key).read_bytes()
    except OSError:
        return None
    data, outputs, start = content[32:], [], 0
    if content[:32] != hashlib.sha256(key.encode() + data).digest():
        return None
    shapes: list[Any] = program.out_avals
    for each in shapes:
        part = data[start : (start := start + bytes_of(each))]
        outputs.append(np.frombuffer(part, each.dtype).reshape(each.shape))
    return outputs


def _keep(key: str, outputs: list[np.ndarray]) -> None:
    """A file has a checksum, since it may be read half written, and then the arrays' bytes."""
    data, folder = b"".join(each.tobytes() for each in outputs), _folder()
    with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
        folder.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(hashlib.sha256(key.encode() + data).digest() + data)
        _room[folder] = _room.get(folder, 0) - max(len(data), _BYTES_PER_FILE)
        if _room[folder] < 0:
            _room[folder] = _make_room(folder)


def _make_room(folder: Path) -> int:
    """The oldest files leave an eighth of it free, so that it need not be listed again soon."""
    files, room = {file: file.stat() for file in folder.iterdir()}, _FOLDER_BYTES
    for file in sorted(files, key=lambda file: -files[file].st_mtime):
        if (left := room - max(files[file].st_size, _BYTES_PER_FILE)) < _FOLDER_BYTES // 8:
            file.unlink()
        else:
            room = left
    return room


class _Opaque(Exception):
    """Something whose content cannot be read."""


def _hash_of(*values: Any) -> str | None:
    """Of programs, arrays and plain values. A program's covers all that its outputs depend on,
    besides its arguments. None unless all is understood: a callback, a user's own primitive or a
    parameter of an unknown type may give anything."""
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
    elif isinstance(value, ClosedJaxpr):  # which in JAX 0.11 every `Jaxpr` is
        yield _digest_of_jaxpr(value.jaxpr)
        yield from _parts(value.consts)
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
