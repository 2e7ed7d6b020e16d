"""Turning a class or function that Python code hands us into a module that workers can import."""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError, is_library
from search_spaces.user_code.finding import with_module
from search_spaces.user_code.importing import UserCode

MAIN = "__main__"  # the module of a notebook or a script


class InlineCode:
    """Names objects as MODULE:NAME. A sweep finds those modules while `code` is importable."""

    def __init__(self) -> None:
        self.code = UserCode({})

    def name(self, own: Any) -> str:
        name = own.__name__
        if own.__qualname__ != name or not name.isidentifier():
            raise InputError(
                f"{own.__qualname__}: workers cannot import it from there. Define it with a name, "
                "at the top level of the notebook or of a file."
            )
        if own.__module__ != MAIN:
            if root := _root_of(own.__module__):
                self.code = with_module(self.code, root, own.__module__)
            return f"{own.__module__}:{name}"
        # A module each, so that a new class changes no other.
        module, definitions = f"inline_{name.lower()}", dict[str, str]()
        try:
            _define(name, own, definitions, set())
        except InputError as error:
            raise InputError(
                f"{name}: {error} Put the definition in a file, such as mine.py (in a notebook, "
                f"begin its cell with `%%writefile mine.py`), and give mine:{name}."
            ) from None
        text = "\n\n".join(definitions.values()) + "\n"
        if self.code.local.get(f"{module}.py", text) != text:
            raise InputError(f"{name}: two different definitions have this name. Rename one.")
        self.code = with_module(self.code, UserCode({f"{module}.py": text}), module)
        return f"{module}:{name}"


def _root_of(module: str) -> Path | None:
    """The folder that it was imported from, unless it is installed."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or is_library(file):
        return None
    path = Path(file).absolute()
    return path.parents[module.count(".") + (path.stem == "__init__")]


def _define(name: str, value: Any, definitions: dict[str, str], seen: set[str]) -> None:
    """Add the statement that gives `name` its value, after those that it needs."""
    if name in seen:
        return
    seen.add(name)
    own = getattr(value, "__module__", None) == MAIN and getattr(value, "__name__", None) == name
    definitions_of_main = vars(sys.modules[MAIN])
    if not own:
        definitions[name] = _binding(name, value)
        return
    source = _source(value)
    for used in sorted(_globals_read(symtable.symtable(source, name, "exec"))):
        if used in definitions_of_main:
            _define(used, definitions_of_main[used], definitions, seen)
    definitions[name] = source


def _binding(name: str, value: Any) -> str:
    if inspect.ismodule(value):
        return f"import {value.__name__} as {name}"
    module, original = getattr(value, "__module__", MAIN), getattr(value, "__name__", "")
    if module != MAIN and getattr(sys.modules.get(module), original, None) is value:
        return f"from {module} import {original} as {name}"
    try:
        if type(copy := ast.literal_eval(repr(value))) is type(value) and copy == value:
            return f"{name} = {value!r}"
    except (SyntaxError, ValueError):
        pass
    raise InputError(
        f"it uses `{name}`, of the type {type(value).__name__}, and only imports, classes, "
        "functions and plain constants can travel with it to the workers."
    )


def _source(value: Any) -> str:
    """`inspect` cannot find a notebook's class, but its methods know which cell they are from."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    for member in members:
        code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
        lines = linecache.getlines(code.co_filename) if code else []
        for node in ast.parse("".join(lines)).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                first = min(each.lineno for each in (node, *node.decorator_list))
                if code and first <= code.co_firstlineno <= (node.end_lineno or first):
                    return ast.unparse(node)  # without comments, which then change no run
    raise InputError(f"Python has not kept the text of {value.__name__}.")


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals_read(inner)
