"""A user's Flax NNX module as a Linen one, which is what the trainer knows.

Flax's own bridge sets no mode, and loses arrays that are not in a variable.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from search_spaces.errors import InputError
from trainers.models import modes
from trainers.models.streams import DROPOUT, DROPS_IN_SCORING
from trainers.models.variables import BATCH_STATS, PARAMS

_RNGS = "rngs"
_SOWN, _OWN_STATE = "intermediates", "state"

Place = tuple[str, ...]  # a collection, and the path within it


def _count_as_arrays(kind: type) -> None:
    """NNX takes an attribute for a constant if it is a traced array, as all are here. That of
    `rngs` would be the same for every seed, and one that `__call__` changes would be lost."""
    nnx.register_data_type(kind)
    subclasses: list[type] = kind.__subclasses__()
    for subclass in subclasses:
        _count_as_arrays(subclass)


_count_as_arrays(jax.core.Tracer)


def parameters_of(kind: type) -> dict[str, inspect.Parameter]:
    """Of its constructor, and of any base's to which that passes on `**kwargs`."""
    found: dict[str, inspect.Parameter] = {}
    for base in kind.__mro__[: kind.__mro__.index(nnx.Module)]:
        if "__init__" in vars(base):
            _, *own = inspect.signature(vars(base)["__init__"]).parameters.values()
            named = (p for p in own if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
            found = {each.name: each for each in named} | found
            if all(each.kind != each.VAR_KEYWORD for each in own):
                break
    return found


def fields_of(kind: type) -> set[str]:
    return parameters_of(kind).keys() - _takers_of_keys(parameters_of(kind))


def _takers_of_keys(parameters: Mapping[str, inspect.Parameter]) -> set[str]:
    """`rngs`, or else any of its type. Left at its default, it would ignore the run's seed."""
    typed = (
        name
        for name, each in parameters.items()
        if isinstance(each.default, nnx.Rngs) or re.search(r"\bRngs\b", str(each.annotation))
    )
    return {_RNGS} if _RNGS in parameters else set(typed)


class _Skipped(nnx.BatchNorm):
    def __call__(self, x: Array, *_: Any, **__: Any) -> Array:
        return x


class _Scored(nnx.Dropout):
    def __call__(self, inputs: Array, **named: Any) -> Array:
        if super().__call__(inputs, **named) is not inputs:
            raise InputError(DROPS_IN_SCORING)
        return inputs


class FromNNX(nn.Module):
    """Each pass makes the module afresh, and then gives it the stored arrays. So nothing outlasts
    a step but what a checkpoint holds."""

    nnx_class: type
    make: Callable[[nnx.Rngs, bool], nnx.Module]  # from keys, and whether it is training

    @classmethod
    def of_class(cls, kind: type, options: Mapping[str, Any], name: str | None) -> "FromNNX":
        """Raises `TypeError` if an argument is missing, as a Linen class does."""
        names = parameters_of(kind)

        def arguments(rngs: nnx.Rngs | None, training: bool) -> dict[str, Any]:
            ours = dict.fromkeys(_takers_of_keys(names), rngs)
            return {**modes.flags(names, training), **options, **ours}

        inspect.signature(kind.__init__).bind(None, **arguments(None, False))  # type: ignore[misc]
        return cls(kind, lambda *given: kind(**arguments(*given)), name=name)

    @classmethod
    def of_instance(cls, module: nnx.Module) -> "FromNNX":
        return cls(type(module), lambda *_: nnx.clone(module))

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        key = self.make_rng(PARAMS) if self.is_initializing() else jax.random.key(0)
        module = self._made(key, train)
        if self.is_initializing():
            self._store(_arrays(module))
        stored = flatten_dict(self.variables)
        _change_arrays(module, lambda place, array: _like(array, stored.get(place, array)))
        rngs = nnx.Rngs(self.make_rng(DROPOUT) if train else jax.random.key(0))
        _reseed(module, rngs())
        _set_mode(module, train)

        numbers, places = dict(_plain_numbers(module)), _arrays(module).keys()
        names = inspect.signature(self.nnx_class.__call__).parameters
        given = modes.flags(names, train) | dict.fromkeys(_takers_of_keys(names), rngs)
        y = self.run(module, x, given)

        after = _arrays(module)
        lost = [place[1:] for place in after.keys() - places if place[0] != _SOWN]
        lost += [
            path for path, value in _plain_numbers(module) if numbers.get(path, value) != value
        ]
        if lost:
            raise InputError(
                f"__call__ sets {'.'.join(min(lost))}, which would be lost after each step. Make "
                "it an nnx.Variable in __init__, or show it with trainers.tap."
            )
        if not self.is_initializing():
            # Only the check lets weights change here, in order to refuse that.
            normed = _normed_in_place(module)
            self._store({place: each for place, each in after.items() if place not in normed})
        return y

    @nn.nowrap
    def _made(self, key: PRNGKeyArray, train: bool) -> nnx.Module:
        """NNX's users run a constructor outside `jit`, so it may read an array's values. Only then
        are its constants computed at once, since each operation is compiled by itself for that."""
        try:
            return self.make(nnx.Rngs(key), train)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            with jax.ensure_compile_time_eval():
                return self.make(nnx.Rngs(key), train)

    def run(self, module: Any, x: Array, named: Mapping[str, Any]) -> Array:
        """A method of its own, so that a check can intercept it."""
        y: Array = module(x, **named)
        return y

    @staticmethod
    def skip_batch_norms(module: nnx.Module) -> None:
        for _, node in nnx.iter_graph(module):
            if isinstance(node, nnx.Module) and type(node).__call__ is nnx.BatchNorm.__call__:
                object.__setattr__(node, "__class__", _Skipped)

    def _store(self, arrays: Mapping[Place, Array]) -> None:
        plain = {place: _without_key_type(array) for place, array in arrays.items()}
        for collection, members in unflatten_dict(plain).items():
            if self.is_mutable_collection(collection):
                for name, value in members.items():
                    self.put_variable(collection, name, value)


def _collection_of(holder: object) -> str | None:
    """None for what is not kept. A bare NumPy array is a constant, which may serve as an index."""
    if isinstance(holder, nnx.RngState | nnx.Perturbation | np.ndarray):
        return None
    kinds = {nnx.Param: PARAMS, nnx.BatchStat: BATCH_STATS, nnx.Intermediate: _SOWN}
    return next((name for kind, name in kinds.items() if isinstance(holder, kind)), _OWN_STATE)


def _holders(module: nnx.Module) -> Iterator[tuple[Any, Any, dict[Place, Any]]]:
    """Each variable or bare array, after its path, and with the arrays in it."""
    for path, holder in nnx.to_flat_state(nnx.state(module)):
        if collection := _collection_of(holder):
            place, leaves = (collection, *map(str, path)), jax.tree.leaves(holder)
            places = [(*place, str(index)) for index in range(len(leaves))]
            yield path, holder, dict(zip(places if places[1:] else [place], leaves, strict=False))


def _arrays(module: nnx.Module) -> dict[Place, Array]:
    return {place: jnp.asarray(x) for *_, held in _holders(module) for place, x in held.items()}


def _normed_in_place(module: nnx.Module) -> set[Place]:
    """Flax's own norms of weights overwrite them, and do so afresh in each pass."""
    nodes = (node for _, node in nnx.iter_graph(module))
    norms = (node for node in nodes if isinstance(node, nnx.WeightNorm | nnx.SpectralNorm))
    normed = {id(node) for norm in norms for _, node in nnx.iter_graph(norm)}
    return {
        (PARAMS, *map(str, path))
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Param) and id(node) in normed
    }


def _change_arrays(module: nnx.Module, change: Callable[[Place, Any], Array]) -> None:
    """In place, since a function among its attributes may refer to it."""
    changed = {
        path: jax.tree.unflatten(jax.tree.structure(holder), map(change, held, held.values()))
        for path, holder, held in _holders(module)
    }
    nnx.update(module, nnx.from_flat_state(changed))


def _is_key(array: Any) -> bool:
    return isinstance(array, jax.Array) and jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _without_key_type(array: Array) -> Array:
    return jax.random.key_data(array) if _is_key(array) else array


def _like(fresh: Any, stored: Array) -> Array:
    is_unwrapped = _is_key(fresh) and not _is_key(stored)
    return jax.random.wrap_key_data(stored) if is_unwrapped else jnp.asarray(stored)


def _reseed(module: nnx.Module, key: PRNGKeyArray) -> None:
    """Every stream that it holds, also one that it seeded itself, or that stacked layers share."""
    streams = (node for _, node in nnx.iter_graph(module) if isinstance(node, nnx.RngStream))
    for index, stream in enumerate(streams):
        keys = jax.random.split(jax.random.fold_in(key, index), stream.key.shape)
        nnx.update(stream, {"key": keys})


def _set_mode(module: nnx.Module, training: bool) -> None:
    module.set_attributes(training=training, is_training=training, raise_if_not_found=False)
    name = "train" if training else "eval"
    own = getattr(type(module), name)  # which a field of that name may hide
    (own if callable(own) else getattr(nnx.Module, name))(module)
    for _, node in () if training else nnx.iter_graph(module):
        if type(node) is nnx.Dropout:
            object.__setattr__(node, "__class__", _Scored)


def _plain_numbers(module: nnx.Module) -> Iterator[tuple[Place, float]]:
    """With its flags, but for those of its mode, which each pass may set again."""
    for path, node in nnx.iter_graph(module):
        if isinstance(node, nnx.Module):
            for name, value in vars(node).items():
                is_flag = type(value) is bool and name != "decode" and not modes.flags([name], True)
                if is_flag or (type(value) in (int, float) and not math.isnan(value)):
                    yield (*map(str, path), name), value
