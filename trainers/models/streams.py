"""A key for each random stream that a module asks for, whatever its name."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import flax.linen as nn
import jax
from flax.errors import InvalidRngError
from jaxtyping import PRNGKeyArray

from search_spaces.errors import InputError

DROPOUT = "dropout"
DROPS_IN_SCORING = (
    "dropout is on while the model is scored. Take an argument `train`, and give "
    "deterministic=not train."
)

Keys = dict[str, PRNGKeyArray]
Result = TypeVar("Result")


def with_streams(apply: Callable[[Keys], Result], key: PRNGKeyArray | None) -> Result:
    """`key` is a training step's, and None in scoring. There a stream always has the same key, and
    only if the module cannot do without it.

    Flax wants the names first. So a pass that lacks one is traced again, and never compiled.
    """
    names = set() if key is None else {DROPOUT}
    while True:
        with _noting_streams(or_tested=key is not None) as asked:
            try:
                result = apply({name: _key_of(name, key) for name in sorted(names)})
            except InvalidRngError:
                if asked <= names:
                    raise
            else:
                if asked <= names:
                    return result
        if key is None and DROPOUT in asked:
            raise InputError(DROPS_IN_SCORING)
        names |= asked


def _key_of(name: str, key: PRNGKeyArray | None) -> PRNGKeyArray:
    if key is None:
        key = jax.random.key(0)
    return key if name == DROPOUT else jax.random.fold_in(key, zlib.crc32(name.encode()))


@contextlib.contextmanager
def _noting_streams(or_tested: bool) -> Iterator[set[str]]:
    """Those of `make_rng`, and with `or_tested` those of `has_rng`. A dropout layer counts as
    asking for `dropout`, whichever stream it draws from."""
    asked: set[str] = set()

    def make_rng(scope: Any, is_dropout: bool, name: str = "params") -> Any:
        asked.update([name, DROPOUT] if is_dropout else [name])
        return type(scope).make_rng(scope, name)

    def has_rng(scope: Any, name: str) -> Any:
        if or_tested and name != "params":  # which Flax tests for in the place of any other
            asked.add(name)
        return type(scope).has_rng(scope, name)

    def note(method: Callable[..., Any], arguments: Any, named: Any, context: Any) -> Any:
        if (scope := context.module.scope) is not None:
            is_dropout = isinstance(context.module, nn.Dropout)
            scope.make_rng = functools.partial(make_rng, scope, is_dropout)
            scope.has_rng = functools.partial(has_rng, scope)
        return method(*arguments, **named)

    with nn.intercept_methods(note):
        yield asked
