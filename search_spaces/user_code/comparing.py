"""Where an object that we were handed differs from the one that its text gives. Nothing is called.

Two functions compute the same, and have the same derivatives, if they have the same code and all
that the code can reach is the same: defaults, closures, globals, attributes and base classes.
"""

import ast
import dataclasses
import dis
import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from search_spaces.errors import is_users_file
from search_spaces.user_code.cells import MAIN, is_from_main, node_of

ABSENT: Any = object()

# Python's notes on where and how something was written.
_NOTES = {"__module__", "__doc__", "__dict__", "__weakref__", "__annotations__", "__signature__"}
_NOTES |= {"__firstlineno__", "__static_attributes__", "__slotnames__", "__orig_bases__"}
_NOTES |= {"__parameters__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl"}
_NOTES |= {"__annotate__", "__annotate_func__", "__annotations_cache__", "__type_params__"}
_PLAIN = type(None), bool, int, float, complex, str, bytes


class Place(NamedTuple):
    module: str
    names: tuple[str, ...]  # a global of the module, and then attributes

    def within(self, name: str) -> "Place":
        return Place(self.module, (*self.names, name))


class Difference(NamedTuple):
    place: Place
    given: Any
    copy: Any


Differences = Iterator[Difference]


def differences(given: Any, copy: Any) -> Differences:
    return _Walk().compare(given, copy, Place(given.__module__, (given.__name__,)))


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[object, object] = {}  # it holds them, or their ids would be used again

    def compare(
        self, given: Any, copy: Any, place: Place, used: tuple[str, ...] = ()
    ) -> Differences:
        """`used` are the names in the code that reached it, by which a module is read."""
        if (key := (id(given), id(copy), used)) in self._seen:
            return
        if not _look_alike(given, copy):
            yield Difference(place, given, copy)
            return
        self._seen[key] = given, copy
        if isinstance(given, ModuleType):
            yield from self._modules(given, copy, used)
        elif given is copy:
            yield from _patched_methods(given)
        elif not isinstance(given, _PLAIN):
            if callable(given) and getattr(given, "__qualname__", "").isidentifier():
                place = Place(given.__module__, (given.__qualname__,))
            yield from self._contents(given, copy, place)

    def _contents(self, given: Any, copy: Any, place: Place) -> Differences:
        if isinstance(given, FunctionType):
            yield from self._functions(given, copy, place)
        elif isinstance(given, type):
            yield from self._members(vars(given), vars(copy), place)
            yield from self.compare(given.__bases__, copy.__bases__, place)
        elif isinstance(given, list | tuple):
            for ours, theirs in zip(given, copy, strict=True):
                yield from self.compare(ours, theirs, place)
        elif isinstance(given, dict | MappingProxyType):
            yield from self.compare(list(given.items()), list(copy.items()), place)
        else:
            yield from self.compare(type(given), type(copy), place)
            yield from self._members(_state(given), _state(copy), place)

    def _members(
        self, given: Mapping[str, Any], copy: Mapping[str, Any], place: Place
    ) -> Differences:
        for name in (name for name in {**given, **copy} if name not in _NOTES):
            yield from self.compare(
                given.get(name, ABSENT), copy.get(name, ABSENT), place.within(name)
            )

    def _modules(self, given: ModuleType, copy: ModuleType, used: tuple[str, ...]) -> Differences:
        for name in (name for name in used if name in vars(given)):
            place, member = Place(given.__name__, (name,)), vars(given)[name]
            if given is copy and is_from_main(member):
                yield Difference(place, member, ABSENT)
            else:
                yield from self.compare(member, vars(copy).get(name, ABSENT), place, used)

    def _functions(self, given: FunctionType, copy: FunctionType, place: Place) -> Differences:
        code = given.__code__
        used = tuple(name for each in _nested(code) for name in each.co_names)
        for name in ("__defaults__", "__kwdefaults__"):
            yield from self.compare(getattr(given, name), getattr(copy, name), place.within(name))
        yield from self._members(vars(given), vars(copy), place)
        is_library = given.__globals__ is copy.__globals__ and not is_users_file(code.co_filename)
        for ours, theirs in zip(closure_of(given).values(), closure_of(copy).values(), strict=True):
            if not (is_library and _is_unused_cache(theirs)):
                yield from self.compare(ours, theirs, place, used)
        if given.__globals__ is not copy.__globals__:
            for name in _globals_of(code):
                ours, theirs = (each.__globals__.get(name, ABSENT) for each in (given, copy))
                home = Place(given.__globals__.get("__name__", ""), (name,))
                if name not in ("__name__", "__file__"):
                    yield from self.compare(ours, theirs, home, used)


def closure_of(function: FunctionType) -> dict[str, Any]:
    def content(cell: Any) -> Any:
        try:
            return cell.cell_contents
        except ValueError:
            return ABSENT

    cells = map(content, function.__closure__ or ())
    return dict(zip(function.__code__.co_freevars, cells, strict=True))


def _look_alike(given: Any, copy: Any) -> bool:
    """Apart from what they hold."""
    if given is copy:
        return True
    if ABSENT is given or ABSENT is copy or type(given).__name__ != type(copy).__name__:
        return False
    if isinstance(given, _PLAIN):
        return repr(given) == repr(copy) or (isinstance(given, str) and given == MAIN)
    if isinstance(given, FunctionType):
        return given.__name__ == copy.__name__ and _same_code(given.__code__, copy.__code__)
    if isinstance(given, list | tuple | dict | MappingProxyType):
        return len(given) == len(copy)
    if isinstance(given, set | frozenset):
        return sorted(map(_label, given)) == sorted(map(_label, copy))
    if _is_array(given):
        return (given.shape, given.dtype) == (copy.shape, copy.dtype) and bool(
            ((given == copy) | ((given != given) & (copy != copy))).all()
        )
    return getattr(given, "__name__", None) == getattr(copy, "__name__", None)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or hasattr(type(value), "block_until_ready")


def _label(value: object) -> str:
    return repr(value) if isinstance(value, _PLAIN) else getattr(value, "__name__", "")


def _same_code(given: CodeType, copy: CodeType) -> bool:
    """Bytecode depends on how the lines were laid out, so the syntax is compared. A script's text
    may have been edited since it began, so its names and constants are compared too."""
    if given == copy:
        return True
    trees = [node and ast.dump(node) for node in (node_of(given), node_of(copy))]
    return trees[0] == trees[1] and _words(given) == _words(copy)


def _words(code: CodeType) -> set[str]:
    found = {name for each in _nested(code) for name in (*each.co_names, *each.co_varnames)}
    constants = (value for each in _nested(code) for value in each.co_consts)
    return found | {repr(value) for value in constants if isinstance(value, int | float | str)}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from _nested(inner)


def _globals_of(code: CodeType) -> Iterable[str]:
    steps = (step for each in _nested(code) for step in dis.get_instructions(each))
    return dict.fromkeys(s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


def _is_unused_cache(value: object) -> bool:
    """A library's wrapper fills its own when it is called."""
    return value is None or (isinstance(value, dict | list | set) and not value)


def _state(value: Any) -> Mapping[str, Any]:
    if _is_array(value):
        return {}
    if isinstance(value, property | functools.cached_property):
        return {name: getattr(value, name, None) for name in ("fget", "fset", "func")}
    if isinstance(value, staticmethod | classmethod) or inspect.ismethod(value):
        return {name: getattr(value, name, None) for name in ("__func__", "__self__")}
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name, ABSENT) for each in dataclasses.fields(value)}
    members = getattr(value, "__dict__", {})
    if "__wrapped__" in members:  # the rest is what a library has noted or remembered of it
        settings = bool, int, float, type(None)
        return {k: v for k, v in members.items() if callable(v) or isinstance(v, settings)}
    try:
        return {"contents": [_listed(part) for part in value.__reduce_ex__(4)[1:]]}
    except Exception:  # such as a lock, which computes nothing
        return members


def _listed(part: object) -> object:
    return list(part) if isinstance(part, Iterator) else part


def _patched_methods(shared: object) -> Differences:
    """A library's class is the same object on both sides here, and new in a worker."""
    for owner in shared.__mro__ if isinstance(shared, type) else ():
        for name, member in vars(owner).items():
            if is_from_main(member):
                yield Difference(Place(owner.__module__, (owner.__name__, name)), member, ABSENT)
