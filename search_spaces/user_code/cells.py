"""The text of a notebook's cells, or of the script that is running."""

import ast
import contextlib
import inspect
import linecache
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

MAIN = "__main__"  # the module of a notebook or a script

_CHANGES = {"add", "append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"}
_CHANGES |= {"setdefault", "update", "defjvp", "defjvps", "defvjp", "register"}

Definition = ast.ClassDef | ast.FunctionDef


def main_globals() -> dict[str, Any]:
    return vars(sys.modules[MAIN])


def is_from_main(value: object) -> bool:
    """Whether it is a class or function that was written there, under any wrappers."""
    if inspect.isfunction(value) and value.__globals__ is main_globals():
        return True
    return callable(value) and getattr(value, "__module__", None) == MAIN


def definition_of(name: str, value: Any) -> Definition | None:
    """The statement that made it. `inspect` cannot find a notebook's class, but its methods know
    which cell they are from. Without any, it is taken to be the latest of that name."""
    for member in vars(value).values() if inspect.isclass(value) else [value]:
        code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
        for node in _definitions(_tree_of(code), name) if code else ():
            if code and _first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0):
                return node
    found = [node for cell in _history() for node in _definitions(cell, name)]
    return found[-1] if found else None


def node_of(code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    """What it was compiled from. Several lambdas may share a line."""
    spots = {(line, column) for line, _, column, end in code.co_positions() if end}
    for node in reversed(list(ast.walk(_tree_of(code)))):  # the innermost first
        if isinstance(node, ast.FunctionDef):
            if (node.name, _first_line(node)) == (code.co_name, code.co_firstlineno):
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            body = node.body.lineno, node.body.col_offset
            if node.lineno == code.co_firstlineno and body in spots:
                return node
    return None


def changed_names() -> set[str]:
    """What any statement there sets or changes inside something else, as `SIZE` in `mine.SIZE = 3`,
    and the functions that it calls only for their effect."""
    found: list[ast.expr] = []
    for node in (node for cell in _history() for node in ast.walk(cell)):
        match node:
            case ast.Attribute(value=ast.Name("self")):
                pass
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                found.append(node)
            case ast.Subscript(value=inner, ctx=ast.Store() | ast.Del()):
                found.append(inner)
            case ast.Call(ast.Name("setattr"), [_, ast.Constant(str(name)), _]):
                found.append(ast.Name(name))
            case ast.Call(ast.Attribute(inner, method)) if method in _CHANGES:
                found.append(inner)
            case ast.Expr(ast.Call(function)):
                found.append(function)
    return set(filter(None, map(_last_name, found)))


def submodules_imported() -> set[str]:
    """By `import package.module`, which leaves only the package's name among the globals."""
    imports = (n for cell in _history() for n in ast.walk(cell) if isinstance(n, ast.Import))
    names = (each.name for node in imports for each in node.names if not each.asname)
    return {name for name in names if "." in name and name in sys.modules}


def _last_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Subscript):
        return _last_name(node.value)
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _history() -> Iterator[ast.Module]:
    """The earliest cell first. IPython keeps them in `In`."""
    defined = main_globals()
    texts = ["".join(linecache.getlines(defined.get("__file__") or ""))]
    cells = defined.get("In")
    return map(_parsed, texts + (cells if isinstance(cells, list) else []))


def _tree_of(code: CodeType) -> ast.Module:
    return _parsed("".join(linecache.getlines(code.co_filename)))


def _parsed(text: str) -> ast.Module:
    with contextlib.suppress(SyntaxError, TypeError, ValueError):  # a cell that never ran
        return ast.parse(text)
    return ast.Module([], [])


def _definitions(scope: ast.AST, name: str) -> Iterator[Definition]:
    """Those of the top level, also under an `if` or in a loop."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, Definition):
            yield from _definitions(node, name) if not isinstance(node, ast.expr) else ()
        elif node.name == name:
            yield node


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *node.decorator_list))
