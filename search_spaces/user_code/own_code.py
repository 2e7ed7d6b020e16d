"""Finding the source of a user's own architectures, tasks and probes, and importing it."""

import ast
import contextlib
import importlib.util
import itertools
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from search_spaces.errors import InputError, suggest
from search_spaces.settings.run import TASK, is_custom
from search_spaces.settings.sweep import Sweep

OWN_PACKAGES = ("analysis", "orchestrator", "search_spaces", "trainers")
CODE_PATH = "ICL_SWEEP_CODE_PATH"  # a variable that lists folders to look in first

_installed: list[tempfile.TemporaryDirectory[str]] = []  # kept until the process ends


class OwnCode(NamedTuple):
    """Source text by relative path."""

    local: dict[str, str]  # travels to the workers
    installed: dict[str, str]  # every node has to have it
    folders: list[str]  # where the local files are

    @property
    def files(self) -> dict[str, str]:
        return self.local | self.installed


def find_code(sweep: Sweep, architectures: Iterable[str]) -> OwnCode:
    """Of the sweep's task, its probes and these architectures. Nothing is run."""
    names = {TASK: [sweep.task_name], "probes": sweep.schedule.probes, "model.arch": architectures}
    return find_modules(names, sweep.folder, sweep.file)


def find_modules(names: Mapping[str, Iterable[str]], beside: str | None, origin: str) -> OwnCode:
    """Look beside the sweep file, in the current folder, then among installed packages."""
    code = OwnCode({}, {}, [])
    first, folders = _folders(beside)
    own = [(key, name) for key in names for name in filter(is_custom, names[key])]
    for key, name in own:
        module = name.partition(":")[0]
        if module.partition(".")[0] in OWN_PACKAGES:
            raise InputError(f"{origin}: {key}: {module} is a name of ours. Rename yours.")
        if module == "__main__":
            raise InputError(
                f"{origin}: {key}: {name} is in a notebook or script that a sweep file cannot "
                "name. Give the class itself in run_sweep's overrides, or put it in a file."
            )
        if folder := next((each for each in first + folders if _file_of(each, module)), None):
            _collect(folder, module, code.local)
            code.folders.append(str(folder))
        elif (text := installed_text(module)) is not None:
            code.installed[f"{module.replace('.', '/')}.py"] = text
        else:
            raise InputError(
                f"{origin}: {key}: found no {module.replace('.', '/')}.py in "
                f"{' or '.join(map(str, folders))}. Put it there, or install it."
            )
    return code


def find_edits(stored: Mapping[str, str], beside: str | None) -> dict[str, Path]:
    """Where a user has another text of these files, in the folders that modules are looked for."""
    first, others = _folders(beside)
    edits: dict[str, Path] = {}
    for folder, (name, text) in itertools.product(first + others, stored.items()):
        if str(folder) in (each.name for each in _installed):
            continue
        file = folder / checked_name(name)
        with contextlib.suppress(InputError):  # what cannot be read is no edit
            if os.path.isfile(file) and _read(file) != text:
                edits.setdefault(name, file)
    return edits


def read_edits(edits: Mapping[str, Path]) -> dict[str, str]:
    """Their text, and that of the local files that they import."""
    found: dict[str, str] = {}
    for name, file in edits.items():
        _collect(file.parents[name.count("/")], module_of(name), found)
    return found | {name: _read(file) for name, file in edits.items()}


def module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def install(sources: Mapping[str, str]) -> None:
    """Make these files importable, so that every process runs the text that the sweep recorded."""
    if sources:
        sys.path.insert(0, unpack(sources))


def unpack(sources: Mapping[str, str]) -> str:
    """A folder with these files, which lasts as long as the process."""
    folder = tempfile.TemporaryDirectory(prefix="icl-sweep-code-")
    _installed.append(folder)
    write_files(sources, folder.name)
    return folder.name


def checked_name(name: str) -> str:
    """A store may be anyone's, and its names must not lead out of a folder."""
    if not all(part.isidentifier() for part in name.removesuffix(".py").split("/")):
        raise InputError(f"{name}: is not the name of a module's file.")
    return name


def write_files(sources: Mapping[str, str], folder: str) -> None:
    for name, text in sources.items():
        file = Path(folder, checked_name(name))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")


def import_members(key: str, module: str) -> dict[str, Any]:
    try:
        return vars(importlib.import_module(module))
    except Exception as error:
        raise InputError(f"{key}: importing {module} raised {describe_error(error)}") from error


def import_class(key: str, name: str, fits: Callable[[type], bool], kind: str) -> Any:
    """The class that the setting `key` names as MODULE:CLASS."""
    module, _, attribute = name.partition(":")
    members = import_members(key, module)
    classes = {
        name: each for name, each in members.items() if isinstance(each, type) and fits(each)
    }
    if attribute not in classes:
        page = "tasks" if key == TASK else "extending"
        hint = suggest(attribute, classes) if classes else f"docs/{page}.md shows how to write one."
        raise InputError(f"{key}: {module} has no {kind} called {attribute}. {hint}")
    return classes[attribute]


def describe_error(error: BaseException) -> str:
    """The error on one line, with the last line of the user's code that it came through."""
    ours = (str(Path(__file__).parents[2] / package) + os.sep for package in OWN_PACKAGES)
    not_theirs = (*ours, "<", sys.prefix, sys.base_prefix)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(not_theirs)]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    first, *others = str(error).strip().split("\n")
    if first.endswith("Traceback (most recent call last):") and others:  # JAX quotes a callback's
        first = others[-1]
    return f"{type(error).__name__}: {first}{where}"


def _folders(beside: str | None) -> tuple[list[Path], list[Path]]:
    """Those of `CODE_PATH`, and the user's."""
    first = [Path(each) for each in os.environ.get(CODE_PATH, "").split(os.pathsep) if each]
    return first, list(dict.fromkeys(map(Path, filter(None, [beside, os.getcwd()]))))


def _file_of(folder: Path, module: str) -> Path | None:
    base = folder.joinpath(*module.split("."))
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


def installed_text(module: str) -> str | None:
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        return None
    file = spec.origin if spec else None
    return _read(Path(file)) if file and file.endswith(".py") else None


def _collect(folder: Path, module: str, found: dict[str, str]) -> None:
    """Add the module, its packages, and whatever they import from `folder`."""
    parts = module.split(".")
    if parts[0] in ("", *OWN_PACKAGES):
        return
    for depth in range(1, len(parts) + 1):
        file = _file_of(folder, ".".join(parts[:depth]))
        if file and (name := file.relative_to(folder).as_posix()) not in found:
            found[name] = _read(file)
            for imported in _imports(found[name], file, name.split("/")[:-1]):
                _collect(folder, imported, found)


def _read(file: Path) -> str:
    try:
        return importlib.util.decode_source(file.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"{file}: cannot be read as Python ({error}).") from None


def _imports(text: str, file: Path, package: list[str]) -> Iterator[str]:
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names)
