"""A user's code as another process would run it, without the seconds that starting one takes.

It is imported afresh, from a text in which the clock reads later, words have other hashes, and sets
of them have another order. Nothing is changed for any other code.
"""

import ast
import contextlib
import dataclasses
import datetime
import os
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from search_spaces.errors import OWN_PACKAGES
from search_spaces.user_code.importing import UserCode, module_of

# But for `numpy.random`, these give the same in every process.
_STEADY = {"__future__", "abc", "collections", "dataclasses", "enum", "functools", "itertools"}
_STEADY |= {"json", "math", "operator", "pathlib", "typing", *OWN_PACKAGES}
_STEADY |= {"chex", "einops", "flax", "jax", "jaxtyping", "numpy", "optax"}
_CLOCKS = [
    getattr(time, name + unit)
    for name in ("time", "monotonic", "perf_counter", "process_time")
    for unit in ("", "_ns")
]
_LATER = 40_000_003  # seconds, so that every field of a date changes
_GENERATORS = np.random.default_rng, np.random.RandomState, random.Random
_SEEDING = np.random.seed, np.random.set_state, random.seed, random.setstate
_READING = np.random.get_state, random.getstate


@dataclasses.dataclass
class Findings:
    """Each is a clause that begins with a file and a line."""

    suspects: list[str] = dataclasses.field(default_factory=list)  # which may be harmless
    draws: list[str] = dataclasses.field(default_factory=list)  # from a generator that all share
    seeded: set[str] = dataclasses.field(default_factory=set)  # such generators, by library

    def forget_draws(self) -> None:
        self.draws.clear()
        self.seeded.clear()


_findings = [Findings()]


def may_differ(code: UserCode) -> bool:
    """From its text alone. Most code cannot, and is spared the check."""
    texts = _python(code.files)
    steady = _STEADY | {module_of(name).partition(".")[0] for name in code.local}

    def is_suspect(node: ast.AST) -> bool:
        match node:
            case ast.Import(names=names):
                return any(map(is_unsteady, (each.name for each in names)))
            case ast.ImportFrom(module=module, names=names, level=0):
                return any(is_unsteady(f"{module}.{each.name}") for each in names)
            case ast.Attribute(attr="random", value=value):
                return ast.unparse(value) != "jax"
            case ast.BinOp(left=left, right=right):
                return any(ast.unparse(x).endswith((".keys()", ".items()")) for x in (left, right))
            case ast.Set() | ast.SetComp() | ast.Name(id="set" | "frozenset" | "hash" | "id"):
                return True
        return False

    def is_unsteady(module: str) -> bool:
        return module.partition(".")[0] not in steady or module.startswith("numpy.random")

    return any(is_suspect(node) for text in texts.values() for node in ast.walk(ast.parse(text)))


@contextlib.contextmanager
def importable_elsewhere(code: UserCode) -> Iterator[Findings]:
    """Of an installed module, only the import is new."""
    changed = {
        name: ast.unparse(_Watching(name).visit(ast.parse(text))) + "\n# elsewhere\n"
        for name, text in _python(code.local).items()
    }
    _findings.append(found := Findings())
    try:
        with dataclasses.replace(code, local={**code.local, **changed}).importable():
            yield found
    finally:
        _findings.pop()


def _python(files: Any) -> dict[str, str]:
    return {name: text for name, text in files.items() if name.endswith(".py")}


class _Watching(ast.NodeTransformer):
    """Passes what is called through `callee`, and what may be a set through `reordered`."""

    def __init__(self, file: str) -> None:
        self._file = file

    def visit(self, node: ast.AST) -> Any:
        if isinstance(
            node, ast.pattern | ast.arg
        ):  # a pattern allows no call, and a type needs none
            return node
        if isinstance(node, ast.AnnAssign):
            node.value = node.value and self.visit(node.value)
            return node
        self.generic_visit(node)
        if isinstance(node, ast.Call):
            node.func = self._through(callee, node.func, node.lineno)
        if isinstance(node, ast.Call | ast.Set | ast.SetComp | ast.BinOp):
            return self._through(reordered, node, node.lineno)
        return node

    def _through(self, function: Callable[..., Any], value: ast.expr, line: int) -> ast.expr:
        ours = f"__import__('sys').modules['{__name__}'].{function.__name__}"
        place = ast.Constant(f"{self._file}, line {line}")
        return ast.Call(ast.parse(ours, mode="eval").body, [value, place], [])


def callee(function: Any, place: str) -> Any:
    """What stands for a function that the user's code calls."""
    found, owner = _findings[-1], getattr(function, "__self__", None)

    def is_among(functions: Any) -> bool:
        return any(function is each for each in functions)

    def noting(what: str, change: Callable[..., Any], applies: Callable[..., bool]) -> Any:
        def call(*arguments: Any, **named: Any) -> Any:
            value = function(*arguments, **named)
            if not applies(*arguments, *named.values()):
                return value
            found.suspects.append(f"{place} {what}")
            return change(value)

        return call

    library = "NumPy" if owner is np.random.rand.__self__ else "Python"  # type: ignore[attr-defined]
    if is_among(_SEEDING):
        found.seeded.add("NumPy" if is_among(_SEEDING[:2]) else "Python")
    elif (library == "NumPy" or owner is random.random.__self__) and not is_among(_READING):  # type: ignore[attr-defined]
        if library not in found.seeded:
            found.draws.append(f"{place} draws from {library}'s global generator")
            found.suspects.append(found.draws[-1])
    elif is_among(_GENERATORS):
        return noting("makes a generator without a seed", _same, lambda seed=None, *_: seed is None)
    elif is_among(_CLOCKS):
        return noting("reads the clock", _later, _always)
    elif isinstance(owner, type) and issubclass(owner, datetime.date):
        if function.__name__ in ("now", "utcnow", "today"):
            return noting("reads the clock", _later, _always)
    elif function is os.getpid:
        return noting("reads the process's id", lambda number: number + 1, _always)
    elif function is hash:
        return noting(
            "takes a hash, which differs in each Python process", lambda x: ~x // 3, _has_words
        )
    return function


def _same(value: Any) -> Any:
    return value


def _always(*_: Any) -> bool:
    return True


def _later(now: Any) -> Any:
    if isinstance(now, datetime.date):
        return now + datetime.timedelta(seconds=_LATER)
    return now + _LATER * (10**9 if isinstance(now, int) else 1)


def _has_words(value: Any) -> bool:
    """Or anything else whose hash is not the same in every process, as a number's is."""
    if isinstance(value, tuple | frozenset):
        return any(map(_has_words, value))
    return not isinstance(value, int | float | complex | np.number)


def reordered(value: Any, place: str) -> Any:
    """`value`, or if it is a set, one that gives its members in another order."""
    kind = type(value)
    if kind not in (set, frozenset):
        return value

    def rotated(self: Any) -> Iterator[Any]:
        members = list(kind.__iter__(self))
        if members[1:] and any(map(_has_words, members)):
            _findings[-1].suspects.append(
                f"{place} makes a set, whose order differs in each Python process"
            )
            members.append(members.pop(0))
        return iter(members)

    return type(kind.__name__, (kind,), {"__iter__": rotated})(value)
