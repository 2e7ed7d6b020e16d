"""The one way to import a user's modules: inside `UserCode.importable`."""

import base64
import contextlib
import dataclasses
import functools
import importlib.util
import inspect
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

from search_spaces.errors import InputError, blame, is_library, suggest
from search_spaces.settings.run import TASK

COPIES = "icl-sweep-code-"  # begins the name of each folder that modules are imported from
HOW_TO_READ = (
    "A file is copied along with a module if it is in the module's folder or below it, and the "
    'module\'s code names it, as in `Path(__file__).parent / "sizes.json"`.'
)
ENCODED = "base64,"  # begins the text that stands for a file which is not text

_active: list["UserCode"] = []  # those that are importable now, the innermost last


@dataclasses.dataclass
class UserCode:
    """The text of a user's modules and of the files that they read beside them, by relative path.

    Each instance imports that text afresh, whatever has become of the files, and keeps the modules
    to itself. So it neither replaces nor yields to a module of the same name that a notebook,
    another store or an earlier sweep has imported.
    """

    local: Mapping[str, str]  # travels to the workers
    installed: Mapping[str, str] = dataclasses.field(default_factory=dict)  # every node needs it
    paths: Mapping[str, Path] = dataclasses.field(default_factory=dict)  # where `local` was read

    def __post_init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        for name in self.local:
            checked_name(name)

    @classmethod
    def stored(cls, sources: Mapping[str, str], origin: str) -> Self:
        """What a store has recorded, which does not say which files were installed."""
        local = {name: text for name, text in sources.items() if is_whole(name, sources)}
        installed = {name: text for name, text in sources.items() if name not in local}
        for name, text in installed.items():
            if installed_text(module_of(name)) != text:
                raise InputError(
                    f"{origin}: the installed {name} has changed since it trained these runs. "
                    "Install the version that they had."
                )
        return cls(local, installed)

    @property
    def files(self) -> dict[str, str]:
        return {**self.local, **self.installed}

    @contextlib.contextmanager
    def importable(self) -> Iterator[None]:
        """Afterwards `sys.modules` and `sys.path` are the caller's again. Inside a block that has
        the same text, that block's modules are shared, and with them their compiled code."""
        files = self.files
        outer = next((each for each in _active[::-1] if each.files.keys() & files.keys()), None)
        if not files or (outer and files.items() <= outer.files.items()):
            yield
            return
        folder, finders = self._folder, self._finders()
        theirs = self._swap(self._modules)
        sys.path.insert(0, folder)
        sys.path_importer_cache.update(finders)
        _active.append(self)
        try:
            yield
        except InputError as error:
            missed = isinstance(error.__cause__, FileNotFoundError)
            if missed and "__file__" in "".join(files.values()) and HOW_TO_READ not in str(error):
                shown = str(error).replace(folder + os.sep, "")
                raise InputError(f"{shown}. {HOW_TO_READ}") from error.__cause__
            raise
        finally:
            _active.pop()
            for each in finders:
                sys.path_importer_cache.pop(each, None)
            sys.path.remove(folder)
            self._modules = self._swap(theirs)

    @functools.cached_property
    def _folder(self) -> str:
        folder = tempfile.mkdtemp(prefix=COPIES)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        write_files(self.local, folder)
        return folder

    def _finders(self) -> dict[str, FileFinder]:
        originals = {str(Path(self._folder, name)): path for name, path in self.paths.items()}
        loader: Any = functools.partial(_CopyLoader, originals)
        folders = {str(Path(self._folder, name).parent) for name in self.local}
        return {folder: FileFinder(folder, (loader, [".py"])) for folder in folders}

    @functools.cached_property
    def _names(self) -> set[str]:
        """With the packages of the local modules, each of which holds its modules."""
        local = list(filter(is_module, self.local))
        packages = (each.as_posix() for name in local for each in Path(name).parents[:-1])
        return set(map(module_of, [*local, *self.installed, *packages]))

    @functools.cached_property
    def _editable_packages(self) -> tuple[str, ...]:
        """Installed from where the user works on them, so that any of their files may be new."""
        files = {name: _installed_file(name) for name in map(module_of, self.installed)}
        edited = (name for name, file in files.items() if file and not is_library(file))
        return tuple(f"{name.partition('.')[0]}." for name in edited)

    def _swap(self, modules: Mapping[str, ModuleType]) -> dict[str, ModuleType]:
        """Put `modules` in the place of those with our names, and return those."""
        names, packages = self._names & sys.modules.keys(), self._editable_packages
        if packages:
            names |= {name for name in list(sys.modules) if f"{name}.".startswith(packages)}
        taken = {name: sys.modules.pop(name) for name in names}
        # A library's package stays, and `from package import module` looks there first.
        for name in taken.keys() | modules.keys():
            package, _, attribute = name.rpartition(".")
            members = vars(sys.modules[package]) if package in sys.modules else {}
            if name in taken and members.get(attribute) is taken[name]:
                del members[attribute]
            if name in modules:
                members.setdefault(attribute, modules[name])
        sys.modules.update(modules)
        return taken


class _CopyLoader(SourceFileLoader):
    """Runs the copy, while tracebacks and debuggers name the file that the user edits."""

    def __init__(self, originals: Mapping[str, Path], name: str, path: str) -> None:
        super().__init__(name, path)
        self._shown = originals.get(path, path)

    def get_code(self, fullname: str) -> CodeType:
        text = Path(self.path).read_text(encoding="utf-8")
        return compile(text, self._shown, "exec", dont_inherit=True)


def importable_now() -> list[UserCode]:
    """The innermost first."""
    return _active[::-1]


def import_members(key: str, module: str) -> dict[str, Any]:
    with blame(f"{key}: importing {module}"):
        return vars(importlib.import_module(module))


def import_class(key: str, name: str, fits: Callable[[type], bool], kind: str) -> Any:
    """The class that the setting `key` names as MODULE:CLASS."""
    module, _, attribute = name.partition(":")
    members = import_members(key, module)
    classes = {
        name: each for name, each in members.items() if isinstance(each, type) and fits(each)
    }
    if attribute not in classes:
        page = "how-to/add-a-task-or-probe" if key == TASK else "how-to/train-your-own-model"
        hint = suggest(attribute, classes) if classes else f"docs/{page}.md shows how to write one."
        raise InputError(f"{key}: {module} has no {kind} called {attribute}. {hint}")
    return classes[attribute]


def import_function(key: str, name: str, page: str) -> Callable[..., Any]:
    """The function that `key` names as MODULE:FUNCTION. That page of the docs has an example."""
    module, _, attribute = name.partition(":")
    members = import_members(key, module)
    if not callable(function := members.get(attribute)) or isinstance(function, type):
        known = [name for name, each in members.items() if inspect.isfunction(each)]
        hint = suggest(attribute, known) if known else f"docs/{page}.md shows how to write one."
        raise InputError(f"{key}: {module} has no function called {attribute}. {hint}")
    return function  # type: ignore[no-any-return]


def module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def is_module(file: str) -> bool:
    return file.endswith(".py")


def checked_name(name: str) -> str:
    """A store may be anyone's, and its names must not lead out of a folder."""
    parts = name.removesuffix(".py").split("/")
    is_plain = all(part[:1] not in "." and {*part}.isdisjoint("\\:\0") for part in parts)
    if not (all(map(str.isidentifier, parts)) if is_module(name) else is_plain):
        raise InputError(f"{name}: is not the name of a module's file, or of one beside it.")
    return name


def write_files(sources: Mapping[str, str], folder: str) -> None:
    for name, text in sources.items():
        file = Path(folder, checked_name(name))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content_of(name, text))


def read_file(file: Path) -> str:
    """A module's text, or the text from which `content_of` gives back any other file exactly."""
    if is_module(file.name):
        return read_source(file)
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror}).") from None
    with contextlib.suppress(UnicodeError):
        if "\0" not in (text := content.decode()) and not text.startswith(ENCODED):
            return text
    return ENCODED + base64.b64encode(content).decode()


def content_of(name: str, text: str) -> bytes:
    if is_module(name) or not text.startswith(ENCODED):
        return text.encode()
    try:
        return base64.b64decode(text.removeprefix(ENCODED), validate=True)
    except ValueError:
        raise InputError(
            f"{name}: the copy in the results folder is damaged. Restore the folder's "
            "manifest.json from a backup."
        ) from None


def read_source(file: Path) -> str:
    try:
        return importlib.util.decode_source(file.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"{file}: cannot be read as Python ({error}).") from None


def installed_text(module: str) -> str | None:
    file = _installed_file(module)
    return read_source(Path(file)) if file else None


def is_whole(file: str, sources: Mapping[str, str]) -> bool:
    """Of an installed package, a store has one file, which cannot run without the rest."""
    top = module_of(file).partition(".")[0]
    if f"{top}/__init__.py" in sources or not (top.isidentifier() and is_module(file)):
        return True
    return not (_installed_file(top) or "").endswith("__init__.py")


def _installed_file(module: str) -> str | None:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):  # the latter for a module that was made in memory
        return None
    return spec.origin if spec and spec.origin and spec.origin.endswith(".py") else None
