"""The files that a user's modules read from their own folders, which travel and count as code.

They are found by name, in the modules' text, because a store has to be compared before any of the
code runs, and since running it shows only what one configuration reads.
"""

import ast
import contextlib
import fnmatch
import functools
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from types import FrameType
from typing import Any, NamedTuple

from search_spaces.errors import InputError, is_library, is_users_file
from search_spaces.user_code.importing import (
    COPIES,
    HOW_TO_READ,
    UserCode,
    importable_now,
    is_module,
    read_file,
)

MAX_BYTES = 16 * 2**20  # of them all: the manifest holds them, and every trial is sent them

_FINDS_ITS_FOLDER = re.compile(r"\b(__file__|__path__|get_data|get(source)?file)\b|\bresources\b")
_LEAVES_ITS_FOLDER = re.compile(r"parent\.parent|parents\[|[\"']\.\.[\"'/]|dirname\(.*dirname\(")
_JOINS = {"join", "joinpath", "with_name", "Path", "files"}
_NEVER = {"__pycache__", "sweep.yaml"}

Entries = Callable[[str], Mapping[str, bool]]  # a folder's names, and whether each is a folder


class _Names(NamedTuple):
    """Patterns for one part of a path."""

    files: set[str]
    folders: set[str]  # to look into
    whole: set[str]  # folders that travel whole, unless something in them is named


def with_files_beside(code: UserCode, words: Iterable[str] = ()) -> UserCode:
    """`words` are the values of options, which may name files too. As with modules, what is
    importable now is taken before what is on the disk."""
    modules = {name: text for name, text in code.local.items() if is_module(name)}
    if not any(map(_FINDS_ITS_FOLDER.search, modules.values())):
        return code
    held = {name: text for each in importable_now()[::-1] for name, text in each.local.items()}
    found = {name: held[name] for name in named_among(modules, held, words)}
    paths = dict[str, Path]()
    roots = {code.paths[name].parents[name.count("/")] for name in modules.keys() & code.paths}
    for root in sorted(roots):
        names = _named(modules, functools.partial(_on_disk, root), words)
        _refuse_outside(modules, root, names)
        paths |= {name: root / name for name in names if name not in found | dict(code.local)}
    _check_size(paths.values())
    found |= {name: read_file(path) for name, path in paths.items()}
    return UserCode({**found, **code.local}, code.installed, {**paths, **code.paths})


def named_among(
    modules: Mapping[str, str], files: Collection[str], words: Iterable[str] = ()
) -> list[str]:
    """Those of `files` that these modules name."""

    def entries(folder: str) -> dict[str, bool]:
        inside = (name.removeprefix(folder) for name in files if name.startswith(folder))
        return {name.partition("/")[0]: "/" in name for name in inside}

    return _named(modules, entries, words)


def _named(modules: Mapping[str, str], entries: Entries, words: Iterable[str]) -> list[str]:
    readers = [name for name, text in modules.items() if _FINDS_ITS_FOLDER.search(text)]
    if not readers:
        return []
    names = _names_in(modules, words)
    folders = {folder for name in readers for folder in PurePosixPath(name).parents}
    starts = (f"{folder}/".removeprefix("./") for folder in folders)
    return sorted({file for start in starts for file in _matches(start, entries, names)})


def _matches(folder: str, entries: Entries, names: _Names) -> Iterator[str]:
    def fits(name: str, patterns: set[str]) -> bool:
        return name in patterns or any(fnmatch.fnmatchcase(name, p) for p in patterns if "*" in p)

    for name, is_folder in entries(folder).items():
        if name.startswith(".") or name in _NEVER or name.endswith((".py", ".pyc")):
            continue
        if not is_folder:
            yield from [folder + name] * fits(name, names.files)
        elif fits(name, names.folders):
            inner = f"{folder}{name}/"
            found = list(_matches(inner, entries, names))
            if not found and name in names.whole:
                found = list(_matches(inner, entries, _Names({"*"}, {"*"}, set())))
            yield from found


def _on_disk(root: Path, folder: str) -> dict[str, bool]:
    """A store is no part of the code that wrote it, and a link may lead in a circle."""
    place = root / folder
    if folder and (os.path.exists(place / "runs.parquet") or _is_a_circle(place)):
        return {}
    try:
        found = sorted(place.iterdir())
    except OSError:
        return {}
    return {e.name: os.path.isdir(e) for e in found if os.path.isdir(e) or os.path.isfile(e)}


def _is_a_circle(place: Path) -> bool:
    return place.resolve() in [each.resolve() for each in place.parents]


def _names_in(modules: Mapping[str, str], words: Iterable[str]) -> _Names:
    names = _Names(set(), set(), set())
    found = [(word, True) for word in words]
    for module, text in modules.items():
        found += _strings(ast.parse(text), PurePosixPath(module).stem)
    for text, is_joined in found:
        *folders, last = text.split("/")
        if "\n" in text or os.path.isabs(text):
            continue
        names.folders.update(folders)
        if "*" not in last:
            names.files.add(last)
            names.folders.add(last)
        elif re.search(r"\.\w+$", last) or (is_joined and last.strip("*.")):
            names.files.add(last)
        names.whole.update([*folders, last] if is_joined else [])
    return names


def _strings(node: ast.AST, stem: str, is_joined: bool = False) -> Iterator[tuple[str, bool]]:
    """Each with `*` for what is filled in, and with whether it is joined to a path."""
    match node:
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))):
            return
        case ast.Call(ast.Attribute(attr="with_suffix"), [ast.Constant(str(suffix))]):
            yield stem + suffix, False
            yield from _strings(node.func, stem)
            return
        case ast.Call(ast.Attribute(attr="rglob"), [ast.Constant(str(pattern))]):
            yield f"*/{pattern}", False
        case ast.Constant(str()) | ast.JoinedStr() | ast.BinOp(op=ast.Add()):
            text = re.sub(r"\*+", "*", _pattern(node))
            yield text.removeprefix("*/") if not isinstance(node, ast.Constant) else text, is_joined
            if isinstance(node, ast.JoinedStr):
                return
    function = getattr(node, "func", None)
    joins = getattr(function, "attr", getattr(function, "id", "")) in _JOINS
    joins |= isinstance(getattr(node, "op", None), ast.Div)
    for child in ast.iter_child_nodes(node):
        yield from _strings(child, stem, joins)


def _pattern(node: ast.AST) -> str:
    match node:
        case ast.Constant(str(text)):
            return re.sub(r"\{\w*(:[^}]*)?\}|%[\d.]*[sdfg]", "*", text)
        case ast.JoinedStr(parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _pattern(left) + _pattern(right)
    return "*"


def _refuse_outside(modules: Mapping[str, str], root: Path, inside: Collection[str]) -> None:
    if not any(map(_LEAVES_ITS_FOLDER.search, modules.values())):
        return
    taken = {PurePosixPath(name).name for name in inside}
    names = _names_in(modules, ())._replace(whole=set())
    for name in _matches("", functools.partial(_on_disk, root.parent), names):
        if PurePosixPath(name).name not in taken and not name.startswith(f"{root.name}/"):
            raise InputError(
                f"{root.parent / name}: your code names this file, and only those in {root} or "
                "below it are copied to the processes that train. Move it there."
            )


def _check_size(paths: Iterable[Path]) -> None:
    sizes = {path: path.stat().st_size for path in paths}
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(
            f"{max(sizes, key=sizes.__getitem__)}: the files that your code reads beside itself "
            f"have {sum(sizes.values()) / 2**20:,.0f} MiB, and at most {MAX_BYTES // 2**20} "
            "MiB are copied to the processes that train. Move this file to another folder, which "
            "every node has, and read it by its full path."
        )


_opened: list[list[str]] = []  # for each block that is watching


@contextlib.contextmanager
def refusing_other_reads(arch: str, code: UserCode) -> Iterator[None]:
    """Refuses a module that reads a file of its folder by a path that passes by the copy. A worker
    would miss that file, or else nothing would notice when it changes."""
    _start_watching()
    _opened.append(opened := list[str]())
    try:
        yield
    finally:
        _opened.pop()
    folders = {Path.cwd(), *(path.parent for path in code.paths.values())}
    for path in map(Path, opened):
        if not path.is_absolute() or path.parent in folders:
            raise InputError(
                f"{arch}: reads {path}, which would be neither copied to the processes that train "
                f"nor saved with the results. {HOW_TO_READ} A notebook's class has to move to a "
                "file for that."
            )


@functools.cache  # a hook cannot be removed
def _start_watching() -> None:
    sys.addaudithook(_note_opening)


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if not _opened or event != "open" or not isinstance(arguments[0], str | os.PathLike):
        return
    path, _, flags = os.fsdecode(arguments[0]), *arguments[1:]
    is_read = not flags & (os.O_WRONLY | os.O_CREAT) and os.path.isfile(path)
    is_data = not (path.endswith((".py", ".pyc")) or is_library(path) or COPIES in path)
    if is_read and is_data and _is_for_user(sys._getframe(1)):
        _opened[-1].append(path)


def _is_for_user(frame: FrameType | None) -> bool:
    """Whether a user's line asked for it, and not by importing a library."""
    while frame and (is_library(frame.f_code.co_filename) or "<frozen" in frame.f_code.co_filename):
        if "importlib" in frame.f_code.co_filename:
            return False
        frame = frame.f_back
    return frame is not None and is_users_file(frame.f_code.co_filename)
