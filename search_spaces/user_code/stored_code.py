"""Importing the copy of a user's modules that a store carries."""

import contextlib
import importlib.util
import sys
import tempfile
from collections.abc import Iterator, Mapping
from types import ModuleType

from search_spaces.errors import InputError
from search_spaces.user_code.own_code import installed_text, module_of, write_files


class StoredCode:
    """The text that trained the runs, whatever has become of the files since.

    It is importable only inside `importable`, so it neither replaces nor yields to a module of
    the same name that a notebook, or another store, has imported.
    """

    def __init__(self, sources: Mapping[str, str], origin: str) -> None:
        carried = {name: text for name, text in sources.items() if is_whole(name, sources)}
        for name in sources.keys() - carried.keys():
            if installed_text(module_of(name)) != sources[name]:
                raise InputError(
                    f"{origin}: the installed {name} has changed since it trained these runs. "
                    "Install the version that they had."
                )
        self._folder = tempfile.TemporaryDirectory(prefix="icl-sweep-code-")
        write_files(carried, self._folder.name)
        self._names = set(map(module_of, carried))
        self._modules: dict[str, ModuleType] = {}

    @contextlib.contextmanager
    def importable(self) -> Iterator[None]:
        if self._folder.name in sys.path:
            yield
            return
        theirs = self._swap(self._modules)
        sys.path.insert(0, self._folder.name)
        try:
            yield
        finally:
            sys.path.remove(self._folder.name)
            self._modules = self._swap(theirs)

    def _swap(self, modules: Mapping[str, ModuleType]) -> dict[str, ModuleType]:
        taken = {name: sys.modules.pop(name) for name in self._names & sys.modules.keys()}
        sys.modules.update(modules)
        return taken


def is_whole(file: str, sources: Mapping[str, str]) -> bool:
    """Of an installed package, a store has one file, which cannot run without the rest."""
    top = module_of(file).partition(".")[0]
    if f"{top}/__init__.py" in sources or not top.isidentifier():
        return True
    spec = importlib.util.find_spec(top)
    return not (spec and spec.origin and spec.submodule_search_locations)
