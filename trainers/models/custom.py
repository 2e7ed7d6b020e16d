"""Importing and building a user's own architecture."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
from jaxtyping import Array

from search_spaces.settings.run import ModelSettings, is_custom
from search_spaces.user_code.declarations import declaration
from search_spaces.user_code.importing import import_class
from trainers.models.own_taps import tapping
from trainers.models.taps import CLOSED, Taps
from trainers.models.transformer import Transformer

SHARED_FIELDS = ("depth", "width", "heads")  # filled from model.*, if the class has them


def resolve(arch: str) -> type[nn.Module]:
    module: type[nn.Module] = import_class(
        "model.arch", arch, lambda candidate: issubclass(candidate, nn.Module), "Flax module"
    )
    return module


def own_class(model: ModelSettings) -> object:
    """For the key of any cache, since after an edit the same name stands for another class."""
    return resolve(model.arch) if is_custom(model.arch) else None


def fields_of(module: type[nn.Module]) -> set[str]:
    """Those that it declares itself."""
    base = Transformer if issubclass(module, Transformer) else nn.Module
    inherited = {"parent", "name", *getattr(base, "__dataclass_fields__", ())}
    return {field.name for field in dataclasses.fields(module)} - inherited


def build(model: ModelSettings, name: str | None = None, training: bool = False) -> nn.Module:
    """Of a subclass of `Transformer`, that is one layer."""
    module = resolve(model.arch)
    settings = {"settings": model} if issubclass(module, Transformer) else {}
    return module(**settings, **_options(module, model, training), name=name)


def transformer_layer(model: ModelSettings, training: bool) -> Callable[..., Transformer] | None:
    """What makes each layer, if the architecture is our transformer or a subclass of it."""
    if not is_custom(model.arch):
        return Transformer if model.arch == "transformer" else None
    module = resolve(model.arch)
    if not issubclass(module, Transformer):
        return None
    return functools.partial(module, **_options(module, model, training))


def _options(module: type[nn.Module], model: ModelSettings, training: bool) -> dict[str, Any]:
    """Several architectures may share a sweep, so each takes only the options that it declares."""
    given = {key: getattr(model, key) for key in SHARED_FIELDS} | _mode_fields(module, training)
    for name, value in model.options:
        declared = declaration(module, name)
        # A Linen field such as `repeats: float = 2` may well be used as a count.
        given[name] = value if type(value) is type(declared.default) else declared.converted(value)
    return {key: given[key] for key in fields_of(module) & given.keys()}


def in_mode(module: nn.Module, training: bool) -> nn.Module:
    """`module` with any field that tells training from scoring set."""
    return module.clone(**_mode_fields(type(module), training))


def call(module: nn.Module, x: Array, training: bool, taps: Taps = CLOSED) -> Array:
    """Tell the module whether it is training, if it has an argument for that."""
    with tapping(taps, x):
        y: Array = module(x, **_mode(_arguments(type(module)), training))
    return y


def _arguments(module: type[nn.Module]) -> set[str]:
    return set(inspect.signature(module.__call__).parameters)


def _mode_fields(module: type[nn.Module], training: bool) -> dict[str, Any]:
    """Flax's `merge_param` refuses a flag that comes both as a field and as an argument."""
    return _mode(fields_of(module) - _arguments(module), training)


def _mode(names: set[str], training: bool) -> dict[str, bool]:
    """The flag under each of its usual names that is among `names`."""
    flags = dict.fromkeys(["train", "training", "is_training"], training)
    flags["deterministic"] = not training
    return {name: flags[name] for name in names & flags.keys()}
