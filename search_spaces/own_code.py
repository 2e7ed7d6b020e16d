"""Finding the source of a user's own architectures, without running it."""

import ast
import importlib.util
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from search_spaces.errors import InputError
from search_spaces.settings import is_custom
from search_spaces.sweep import Sweep

OWN_PACKAGES = ("analysis", "orchestrator", "search_spaces", "trainers")


class OwnCode(NamedTuple):
    """Source text by relative path."""

    local: dict[str, str]  # travels to the workers
    installed: dict[str, str]  # every node has to have it
    folders: list[str]  # where the local files are

    @property
    def files(self) -> dict[str, str]:
        return self.local | self.installed


def find_code(sweep: Sweep, architectures: Iterable[str]) -> OwnCode:
    """Look beside the sweep file, in the current folder, then among installed packages."""
    code = OwnCode({}, {}, [])
    folders = list(dict.fromkeys(map(Path, filter(None, [sweep.folder, os.getcwd()]))))
    for arch in filter(is_custom, architectures):
        module = arch.partition(":")[0]
        if module.partition(".")[0] in OWN_PACKAGES:
            raise InputError(f"{sweep.file}: model.arch: {module} is a name of ours. Rename yours.")
        if folder := next((each for each in folders if _file_of(each, module)), None):
            _collect(folder, module, code.local)
            code.folders.append(str(folder))
        elif origin := _installed_file(module):
            code.installed[f"{module.replace('.', '/')}.py"] = _read(origin)
        else:
            raise InputError(
                f"{sweep.file}: model.arch: found no {module.replace('.', '/')}.py in "
                f"{' or '.join(map(str, folders))}. Put it there, or install it."
            )
    return code


def code_changes(stored: dict[str, str], code: OwnCode) -> list[str]:
    return [
        f"model.arch: {name} has changed; manifest.json holds the text that trained the runs"
        for name, text in code.files.items()
        if stored.get(name, text) != text
    ]


def _file_of(folder: Path, module: str) -> Path | None:
    base = folder.joinpath(*module.split("."))
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


def _installed_file(module: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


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
