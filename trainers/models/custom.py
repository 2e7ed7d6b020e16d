"""Importing and building a user's own architecture."""

import dataclasses
import importlib
import sys
import tempfile
import traceback
from collections.abc import Mapping
from pathlib import Path

import flax.linen as nn

from search_spaces.errors import InputError, suggest
from search_spaces.settings import ModelSettings

SHARED_FIELDS = ("depth", "width", "heads")  # filled from model.*, if the class has them

_folders: list[tempfile.TemporaryDirectory[str]] = []  # kept until the process ends


def install(sources: Mapping[str, str]) -> None:
    """Make these files importable, so that every process runs the text that the sweep recorded."""
    if not sources:
        return
    folder = tempfile.TemporaryDirectory(prefix="icl-sweep-code-")
    _folders.append(folder)
    for name, text in sources.items():
        file = Path(folder.name, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    sys.path.insert(0, folder.name)


def resolve(arch: str) -> type[nn.Module]:
    name, _, attribute = arch.partition(":")
    try:
        module = importlib.import_module(name)
    except Exception as error:
        raise InputError(f"model.arch: importing {name} raised {describe(error)}") from error
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, nn.Module)
    }
    if attribute not in classes:
        hint = suggest(attribute, classes) if classes else "Define it as a flax.linen.Module."
        raise InputError(f"model.arch: {name} has no Flax module called {attribute}. {hint}")
    return classes[attribute]


def fields_of(module: type[nn.Module]) -> set[str]:
    return {field.name for field in dataclasses.fields(module)} - {"parent", "name"}


def build(model: ModelSettings, name: str | None = None) -> nn.Module:
    """Several architectures may share a sweep, so each takes only the options that it declares."""
    module = resolve(model.arch)
    given = {key: getattr(model, key) for key in SHARED_FIELDS} | dict(model.options)
    return module(**{key: given[key] for key in fields_of(module) & given.keys()}, name=name)


def describe(error: BaseException) -> str:
    """The error on one line, with the last line of the user's code that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).parents[1])
    theirs = [
        frame
        for frame in frames
        if not frame.filename.startswith((ours, "<", sys.prefix, sys.base_prefix))
    ]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{where}"
