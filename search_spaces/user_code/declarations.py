"""What a user's class declares of its fields, whether its text ever reads them, and what that text
asks of JAX."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from search_spaces.settings.fields import whole

_READS_BY_ANY_NAME = {"vars", "locals", "asdict", "astuple", "fields", "__dict__", "attrgetter"}


class Declaration(NamedTuple):
    types: frozenset[str]  # the words of its annotation
    default: Any

    @property
    def number(self) -> type | None:
        """The type that it takes a whole number as. None if either might be meant."""
        kinds = self.types & {"int", "float"}
        return {"int": int, "float": float}[min(kinds)] if len(kinds) == 1 else None

    @property
    def takes_none(self) -> bool:
        return not self.types.isdisjoint({"None", "Optional", "Any", "object"})

    def converted(self, value: Any) -> Any:
        """So that 1e3 can be a count, and 1 a real number. Anything else stays as written."""
        if self.number is float and type(value) is int:
            return float(value)
        return whole(value) if self.number is int else value


def declaration(own: type, name: str) -> Declaration:
    """Of a dataclass's field, or else of an argument of the constructor."""
    if field := getattr(own, "__dataclass_fields__", {}).get(name):
        return Declaration(_words(field.type), field.default)
    for constructor in filter(inspect.isfunction, (vars(k).get("__init__") for k in own.__mro__)):
        if argument := inspect.signature(constructor).parameters.get(name):
            return Declaration(_words(argument.annotation), argument.default)
    return Declaration(frozenset(), dataclasses.MISSING)


def _words(annotation: object) -> frozenset[str]:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return frozenset(re.findall(r"[\w.]+", text.replace("typing.", "")))


def may_read(classes: Iterable[type], name: str, texts: Iterable[str]) -> bool:
    """False only if no line of `texts` can read that field of a class with these bases."""
    trees = list(map(ast.parse, texts))
    # A class may borrow another's method, as in `Other.mix(self, x)`.
    lenders = (n.value for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Attribute))
    names = {each.__name__ for each in classes}
    names |= {getattr(each, "id", None) or getattr(each, "attr", "") for each in lenders}
    for node, is_inside in (each for tree in trees for each in _nodes(tree, names)):
        match node:
            case ast.Attribute(value=ast.Name("self")) if is_inside is False:
                pass  # another class's own
            case ast.Attribute(attr=word) | ast.Constant(str(word)) if word == name:
                return True
            case ast.Name(word, ast.Load()) if word == name and is_inside is not False:
                return True
            case ast.Attribute(attr=word) | ast.Name(word) if word in _READS_BY_ANY_NAME:
                return True
            case ast.Call(ast.Name("getattr"), [_, which, *_]) if type(which) is not ast.Constant:
                return True
            case ast.MatchClass():
                return True
    return False


def flags_set(node: ast.AST) -> Iterator[tuple[int, str, Any]]:
    """The line, name and value of each `config.update(NAME, VALUE)` that importing it runs."""
    match node:
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))) | ast.FunctionDef():
            return
        case ast.Call(ast.Attribute(attr="update"), [ast.Constant(str(name)), ast.Constant(value)]):
            yield node.lineno, name, value
    for child in ast.iter_child_nodes(node):
        yield from flags_set(child)


def _nodes(
    node: ast.AST, classes: set[str], is_inside: bool | None = None
) -> Iterator[tuple[ast.AST, bool | None]]:
    """With whether each is inside one of these classes. None if it is inside no class at all."""
    if isinstance(node, ast.ClassDef):
        is_inside = is_inside or node.name in classes
    yield node, is_inside
    for child in ast.iter_child_nodes(node):
        yield from _nodes(child, classes, is_inside)
