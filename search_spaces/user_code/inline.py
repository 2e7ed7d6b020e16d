"""Turning a class or function that Python code hands us into a module that workers can import."""

import ast
import contextlib
import dataclasses
import functools
import importlib
import inspect
import math
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError, blame, is_library
from search_spaces.user_code import cells
from search_spaces.user_code.beside import with_files_beside
from search_spaces.user_code.cells import MAIN, is_from_main, main_globals
from search_spaces.user_code.comparing import ABSENT, Difference, closure_of, differences
from search_spaces.user_code.finding import with_module
from search_spaces.user_code.importing import UserCode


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
                self.code = with_files_beside(with_module(self.code, root, own.__module__))
            if lost := _lost_change(own, self.code, own.__module__):
                raise InputError(f"{name}: {_made_elsewhere(lost)}")
            return f"{own.__module__}:{name}"
        module = f"inline_{name.lower()}"  # one each, so that a new class changes no other
        try:
            text = _text_of(own, module)
        except InputError as error:
            raise InputError(
                f"{name}: {error} Put the definition in a file, such as mine.py (in a notebook, "
                f"begin its cell with `%%writefile mine.py`), and give mine:{name}."
            ) from None
        if self.code.local.get(f"{module}.py", text) != text:
            raise InputError(f"{name}: two different definitions have this name. Rename one.")
        self.code = _with_text(self.code, module, text)
        return f"{module}:{name}"


def _root_of(module: str) -> Path | None:
    """The folder that it was imported from, unless it is installed."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or is_library(file):
        return None
    path = Path(file).absolute()
    return path.parents[module.count(".") + (path.stem == "__init__")]


def _with_text(code: UserCode, module: str, text: str) -> UserCode:
    return with_files_beside(with_module(code, UserCode({f"{module}.py": text}), module))


def _text_of(own: Any, module: str) -> str:
    """Its definitions, and then what later statements did to them, until the text gives `own`."""
    text = _Text()
    text.define(own.__name__, own)
    while lost := _lost_change(own, _with_text(UserCode({}), module, str(text)), module):
        if lost.place.module != MAIN:
            raise InputError(_made_elsewhere(lost))
        if not text.repeat_change(*lost.place.names[:2]):
            owner, *attributes = lost.place.names
            part = f"a field of `{owner}`" if "__init__" in attributes else f"`{_shown(lost)}`"
            raise InputError(
                f"{part} is no longer what its definition gives, so the workers would compute "
                "something else. It, or something that it uses, has been changed or defined "
                "again since. Running its cell again may mend that."
            )
    return str(text)


def _lost_change(own: Any, code: UserCode, module: str) -> Difference | None:
    """The first thing that a worker's import would lack."""
    with code.importable():
        with blame(f"importing {module}, as a worker would,"):
            copy = getattr(importlib.import_module(module), own.__name__, None)
        found = list(differences(own, copy)) if copy else []  # else the sweep says what is there
    changed = cells.changed_names() if found else set()
    return next((each for each in found if _was_made_in_main(each, changed)), None)


def _was_made_in_main(difference: Difference, changed: set[str]) -> bool:
    """A file may also have been edited since it was imported, and then the edit is what counts."""
    module, names = difference.place
    if module == MAIN or is_from_main(difference.given) or not changed.isdisjoint(names):
        return True
    members = getattr(sys.modules.get(module), "__dict__", {})
    called = (members[name] for name in changed & members.keys())
    return any(inspect.isfunction(each) and names[0] in each.__code__.co_names for each in called)


def _made_elsewhere(lost: Difference) -> str:
    return (
        f"`{lost.place.module}.{_shown(lost)}` was changed after {lost.place.module} was imported. "
        "The workers import that afresh, and would compute something else. Make the change in "
        "its file, or in a subclass or function of your own."
    )


def _shown(lost: Difference) -> str:
    return ".".join(lost.place.names[:2])


class _Text:
    """The statements of one module, each after those that it needs."""

    def __init__(self) -> None:
        self._statements: list[str] = []
        self._values: dict[str, Any] = {}

    def __str__(self) -> str:
        return "\n\n".join(self._statements) + "\n"

    def define(self, name: str, value: Any) -> None:
        if name in self._values:
            return
        self._values[name] = value
        if statement := _import(name, value):
            self._statements.append(statement)
        elif node := _definition(name, value):
            self._statements.append(self._with_globals(node))
        else:
            self._statements.append(f"{name} = {self._expression(value, name)}")

    def repeat_change(self, name: str, attribute: str = "") -> bool:
        """Adds a statement that gives the attribute its present value, if there is a new one."""
        owner = self._values.get(name)
        if not (attribute and callable(owner)):
            return False
        try:
            statement = self._derivative_rule(name, owner, attribute)
            if statement is None:
                is_default = attribute in ("__defaults__", "__kwdefaults__")
                members = {attribute: getattr(owner, attribute)} if is_default else vars(owner)
                value = members.get(attribute, ABSENT)
                statement = f"del {name}.{attribute}"
                if value is not ABSENT:
                    statement = f"{name}.{attribute} = {self._expression(value, name)}"
        except InputError:
            return False
        is_new = statement not in self._statements
        self._statements.append(statement)
        return is_new

    def _derivative_rule(self, name: str, owner: Any, attribute: str) -> str | None:
        """Of JAX's `custom_vjp` or `custom_jvp`, through their public methods."""
        method = {"custom_vjp": "defvjp", "custom_jvp": "defjvp"}.get(type(owner).__name__)
        flags = [flag for flag in ("symbolic_zeros", "optimize_remat") if vars(owner).get(flag)]
        if method is None or attribute not in ("fwd", "bwd", "jvp", *flags):
            return None
        rules = [owner.fwd, owner.bwd] if method == "defvjp" else [owner.jvp]
        is_made_by_jax = inspect.isfunction(rules[0]) and not is_from_main(rules[0])
        if is_made_by_jax and (for_each_argument := closure_of(rules[0]).get("jvps")):
            method, rules = "defjvps", list(for_each_argument)
        arguments = [self._expression(rule, name) for rule in rules]
        return f"{name}.{method}({', '.join(arguments + [f'{flag}=True' for flag in flags])})"

    def _with_globals(self, node: ast.AST) -> str:
        source = ast.unparse(node)  # without comments, which then change no run
        for used in sorted(_globals_read(symtable.symtable(source, "", "exec"))):
            if used in main_globals():
                self.define(used, main_globals()[used])
            elif used in ("globals", "eval", "exec"):
                raise InputError(
                    f"it calls `{used}`, so we cannot tell which code the training processes need "
                    "along with it."
                )
        reached = {ast.unparse(each) for each in ast.walk(node) if isinstance(each, ast.Attribute)}
        for name in sorted(reached & cells.submodules_imported()):
            top = name.partition(".")[0]
            is_package = self._values.get(top) is sys.modules[top]
            if is_package and f"import {name}" not in self._statements:
                self._statements.append(f"import {name}")
        return source

    def _expression(self, value: Any, name: str) -> str:
        """`name` is the global that holds it."""

        def inner(each: Any) -> str:
            return self._expression(each, name)

        def call(function: Any, *given: Any, **named: Any) -> str:
            arguments = [*map(inner, given), *(f"{k}={inner(v)}" for k, v in named.items())]
            return f"{inner(function)}({', '.join(arguments)})"

        if _is_literal(value):
            return repr(value)
        if type(value) is float and not math.isfinite(value):
            return f"float('{value}')"
        if type(value) in (list, tuple):
            items = "".join(f"{inner(each)}, " for each in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if type(value) is dict:
            return f"{{{', '.join(f'{inner(k)}: {inner(v)}' for k, v in value.items())}}}"
        if isinstance(value, functools.partial):
            return call(functools.partial, value.func, *value.args, **value.keywords)
        if isinstance(value, staticmethod | classmethod):
            return call(type(value), value.__func__)
        if isinstance(value, property):
            return call(property, value.fget, value.fset)
        is_unbound = inspect.isfunction(value) and is_from_main(value) and not value.__closure__
        if is_unbound and isinstance(node := cells.node_of(value.__code__), ast.Lambda):
            return self._with_globals(node)
        if dataclasses.is_dataclass(value) and not callable(value):
            given = (each.name for each in dataclasses.fields(value) if each.init)
            return call(type(value), **{each: getattr(value, each) for each in given})
        own = getattr(value, "__name__", "")
        if own.isidentifier() and (_import(own, value) or _definition(own, value)):
            # Under another name where the notebook uses that one for something else.
            taken = self._values.get(own, main_globals().get(own, value)) is not value
            own = f"_{value.__module__}_{own}".replace(".", "_") if taken else own
            if _import(own, value) or not taken:
                self.define(own, value)
                return own
        if is_from_main(value) and own == name:
            raise InputError(f"Python has not kept the source code of {name}.")
        raise InputError(
            f"it uses `{name}`, of the type {type(value).__name__}, and only imports, classes, "
            "functions and plain constants can be sent with it to the processes that train."
        )


def _import(name: str, value: Any) -> str | None:
    if inspect.ismodule(value):
        return f"import {value.__name__} as {name}"
    module, original = getattr(value, "__module__", MAIN), getattr(value, "__name__", "")
    if module != MAIN and getattr(sys.modules.get(module), original, ABSENT) is value:
        return f"from {module} import {original} as {name}"
    return None


def _definition(name: str, value: Any) -> cells.Definition | None:
    """What a decorator returns may have any name, while another name for a definition has that
    definition's."""
    is_alias = getattr(value, "__qualname__", name).isidentifier() and (
        getattr(value, "__name__", name) != name
    )
    if not callable(value) or is_alias or getattr(value, "__name__", "") == "<lambda>":
        return None
    node = cells.definition_of(name, value)
    is_plain = is_from_main(value) and getattr(value, "__qualname__", "") == name
    return node if node and (is_plain or node.decorator_list) else None


def _is_literal(value: object) -> bool:
    with contextlib.suppress(SyntaxError, ValueError):
        return type(copy := ast.literal_eval(repr(value))) is type(value) and bool(copy == value)
    return False


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals_read(inner)
