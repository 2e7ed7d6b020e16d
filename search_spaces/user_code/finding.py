"""Finding the text of a user's own architectures, tasks, probes and clamps. Nothing is run."""

import ast
import contextlib
import importlib.util
import itertools
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from search_spaces.errors import OWN_PACKAGES, InputError, is_library
from search_spaces.settings.interventions import INTERVENTIONS, Set, clamps_of, read_interventions
from search_spaces.settings.run import TASK, is_custom, is_option
from search_spaces.settings.sweep import Sweep
from search_spaces.user_code.beside import named_among, with_files_beside
from search_spaces.user_code.importing import (
    UserCode,
    checked_name,
    importable_now,
    installed_text,
    is_module,
    module_of,
    read_file,
    read_source,
)

CODE_PATH = "ICL_SWEEP_CODE_PATH"  # a variable in which a user lists folders to look in first

_PRINT_SPEC = "import importlib.util, sys; print(ascii(importlib.util.find_spec(sys.argv[1])))"


def find_code(sweep: Sweep, architectures: Iterable[str]) -> UserCode:
    """Of the sweep's task, its probes, its clamps and these architectures."""
    names = {TASK: [sweep.task_name], "probes": sweep.schedule.probes, "model.arch": architectures}
    clamps = (entry for each in sweep.values_of(INTERVENTIONS) for entry in clamps_of(each))
    names[INTERVENTIONS] = [entry.function for entry in clamps if entry.function]
    options = (
        value for key in filter(is_option, sweep.setting_keys()) for value in sweep.written(key)
    )
    words = words_among(options, sweep.values_of(INTERVENTIONS))
    return with_files_beside(find_modules(names, sweep.folder, sweep.file), words)


def words_among(options: Iterable[object], interventions: Iterable[object]) -> list[str]:
    """The values of options that might name a file, with those that a `set` gives."""
    entries = (entry for each in interventions for entry in read_interventions(each))
    later = (value for entry in entries if isinstance(entry, Set) for _, value in entry.set)
    return [value for value in (*options, *later) if isinstance(value, str)]


def find_modules(names: Mapping[str, Iterable[str]], beside: str | None, origin: str) -> UserCode:
    """Look among the code that is importable now, such as a store's or a notebook's. Then beside
    the sweep file, in the current folder, and among installed packages."""
    code, folders = UserCode({}), _folders(beside)
    places: list[UserCode | Path] = [*importable_now(), *folders]
    own = [(key, name) for key in names for name in filter(is_custom, names[key])]
    for key, name in own:
        module = name.partition(":")[0]
        file = f"{module.replace('.', '/')}.py"
        if module.partition(".")[0] in OWN_PACKAGES:
            raise InputError(
                f"{origin}: {key}: {module} is the name of one of icl-sweep's own packages. "
                "Rename your module."
            )
        if module == "__main__":
            raise InputError(
                f"{origin}: {key}: {name} is in a notebook or script that a sweep file cannot "
                "name. Give the class itself in run_sweep's overrides, or put it in a file."
            )
        if place := next((each for each in places if _file_of(each, module)), None):
            code = with_module(code, place, module)
        elif (text := installed_text(module)) is not None:
            code = UserCode(code.local, {**code.installed, file: text}, code.paths)
        else:
            raise InputError(
                f"{origin}: {key}: found no {file} in {' or '.join(map(str, folders))}. "
                "Put it there, or install it."
            )
    return with_files_beside(code)


def with_module(code: UserCode, place: UserCode | Path, module: str) -> UserCode:
    """`code` with the module, its packages, and whatever they import that is not installed.

    Each is taken from the code that is importable now, if that has it, and not from `place`.
    """
    parts = module.split(".")
    places: list[UserCode | Path] = [*importable_now(), place]
    if parts[0] in ("", *OWN_PACKAGES):
        return code
    for depth in range(1, len(parts) + 1):
        dotted = ".".join(parts[:depth])
        home = next((each for each in places if _file_of(each, dotted)), place)
        if not (name := _file_of(home, dotted)) or name in code.local:
            continue
        if isinstance(home, Path):
            text, path = read_source(home / name), {name: home / name}
        else:
            text, path = home.local[name], {name: home.paths[name]} if name in home.paths else {}
        code = UserCode({**code.local, name: text}, code.installed, {**code.paths, **path})
        for imported in _imports(text, path.get(name, name), name.split("/")[:-1]):
            is_held = any(_holds(each, imported) for each in places)
            found = place if is_held else _uninstalled_root(imported)
            code = with_module(code, found, imported) if found else code
    return code


def files_used(
    names: Iterable[str], sources: Mapping[str, str], words: Iterable[str] = ()
) -> dict[str, str]:
    """Those of `sources` that importing each MODULE:NAME would run, and that these would read."""
    used: dict[str, str] = {}
    modules, held = [name.partition(":")[0] for name in names], UserCode(sources)
    while modules:
        for module in itertools.accumulate(modules.pop().split("."), "{}.{}".format):
            if (file := _file_of(held, module)) and file not in used:
                used[file] = sources[file]
                modules += _imports(sources[file], file, file.split("/")[:-1])
    return used | {name: sources[name] for name in named_among(used, sources, words)}


def rests_on_its_package(file: str, text: str) -> bool:
    """Whether an installed module imports others of its package, whose text no store keeps."""
    imported = (name.partition(".")[0] for name in _imports(text, file, file.split("/")[:-1]))
    return module_of(file).partition(".")[0] in imported


def find_edits(stored: Mapping[str, str], beside: str | None) -> dict[str, Path]:
    """Where a user has another text of these files, in the folders that modules are looked for."""
    edits: dict[str, Path] = {}
    for folder, (name, text) in itertools.product(_folders(beside), stored.items()):
        file = folder / checked_name(name)
        with contextlib.suppress(InputError):  # what cannot be read is no edit
            if os.path.isfile(file) and read_file(file) != text:
                edits.setdefault(name, file)
    return edits


def with_edits(stored: Mapping[str, str], edits: Mapping[str, Path]) -> UserCode:
    """The edited files, and the local files that they import, in the place of the stored ones."""
    found = UserCode({})
    for name, file in edits.items():
        if is_module(name):
            found = with_module(found, file.parents[name.count("/")], module_of(name))
    edited = {name: read_file(file) for name, file in edits.items()}
    code = UserCode({**stored, **found.local, **edited}, paths={**found.paths, **edits})
    return with_files_beside(code) if edits else code


def _folders(beside: str | None) -> list[Path]:
    named = [*os.environ.get(CODE_PATH, "").split(os.pathsep), beside, os.getcwd()]
    return list(dict.fromkeys(Path(each).absolute() for each in named if each))


def _uninstalled_root(module: str) -> Path | None:
    """The folder from which only this process would import it, such as a notebook's own."""
    top = module.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top) if top not in ("", *OWN_PACKAGES) else None
    except (ImportError, ValueError):  # the latter for a module that was made in memory
        return None
    paths = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    for path in filter(None, paths):
        root = Path(path).absolute().parent
        if not is_library(path) and _holds(root, module):
            command = [sys.executable, "-P", "-c", _PRINT_SPEC, top]
            fresh = subprocess.run(command, capture_output=True, text=True).stdout
            return None if ascii(path) in fresh else root
    return None


def _holds(place: UserCode | Path, module: str) -> bool:
    """The module, or one of its packages."""
    names = itertools.accumulate(module.split("."), "{}.{}".format)
    return any(_file_of(place, name) for name in names)


def _file_of(place: UserCode | Path, module: str) -> str | None:
    base = module.replace(".", "/")
    for name in (f"{base}/__init__.py", f"{base}.py"):
        if (place / name).is_file() if isinstance(place, Path) else name in place.local:
            return name
    return None


def _imports(text: str, file: Path | str, package: list[str]) -> Iterator[str]:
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
