"""Importing and building a user's own architecture."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import flax.linen as nn
from jaxtyping import Array

from search_spaces.errors import InputError
from search_spaces.settings.run import ModelSettings, is_custom
from search_spaces.user_code.declarations import declaration
from search_spaces.user_code.importing import import_class
from trainers.models import modes
from trainers.models.own_taps import tapping
from trainers.models.taps import CLOSED, Taps
from trainers.models.transformer import Transformer

SHARED_FIELDS = ("depth", "width", "heads")  # filled from model.*, if the class has them


def resolve(arch: str) -> type:
    """A Linen or an NNX class."""
    module: type = import_class(
        "model.arch", arch, lambda kind: issubclass(kind, nn.Module) or is_nnx(kind), "Flax module"
    )
    return module


def is_nnx(kind: type) -> bool:
    """NNX is slow to import, so that is left to the user's code."""
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and issubclass(kind, nnx.Module)


def own_class(model: ModelSettings) -> object:
    """For the key of any cache, since after an edit the same name stands for another class."""
    return resolve(model.arch) if is_custom(model.arch) else None


def fields_of(module: type) -> set[str]:
    """Those that it declares itself. An NNX class has the arguments of its constructor."""
    if is_nnx(module):
        from trainers.models import nnx_module

        return nnx_module.fields_of(module)
    base = Transformer if issubclass(module, Transformer) else nn.Module
    inherited = {"parent", "name", *getattr(base, "__dataclass_fields__", ())}
    return {field.name for field in dataclasses.fields(module)} - inherited


def build(model: ModelSettings, name: str | None = None, training: bool = False) -> nn.Module:
    """Of a subclass of `Transformer`, that is one layer."""
    module = resolve(model.arch)
    options = _options(module, model, training)
    if is_nnx(module):
        from trainers.models.nnx_module import FromNNX

        return FromNNX.of_class(module, options, name)
    settings = {"settings": model} if issubclass(module, Transformer) else {}
    built: nn.Module = module(**settings, **options, name=name)
    return built


def as_linen(module: Any) -> nn.Module:
    """Of an instance."""
    if is_nnx(type(module)):
        from trainers.models.nnx_module import FromNNX

        return FromNNX.of_instance(module)
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{module!r} is not a Flax module. Give an instance, such as Mine(depth=2)."
        )
    return module


def class_of(module: nn.Module) -> type:
    """As its user wrote it."""
    return module.nnx_class if hasattr(type(module), "of_instance") else type(module)


def transformer_layer(model: ModelSettings, training: bool) -> Callable[..., Transformer] | None:
    """What makes each layer, if the architecture is our transformer or a subclass of it."""
    if not is_custom(model.arch):
        return Transformer if model.arch == "transformer" else None
    module = resolve(model.arch)
    if not issubclass(module, Transformer):
        return None
    return functools.partial(module, **_options(module, model, training))


def _options(module: type, model: ModelSettings, training: bool) -> dict[str, Any]:
    """Several architectures may share a sweep, so each takes only the options that it declares."""
    given = {key: getattr(model, key) for key in SHARED_FIELDS}
    if not is_nnx(module):  # which is made for each pass, and told its mode then
        given |= _mode_fields(module, training)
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
        y: Array = module(x, **modes.flags(_arguments(type(module)), training))
    return y


def unfilled_modes(module: nn.Module) -> list[str]:
    """The arguments that seem to ask whether it is training, under a name that we do not know."""
    return sorted(filter(modes.is_unknown_flag, _arguments(class_of(module))))


def _arguments(module: type) -> set[str]:
    return set(inspect.signature(module.__call__).parameters)


def _mode_fields(module: type, training: bool) -> dict[str, Any]:
    """Flax's `merge_param` refuses a flag that comes both as a field and as an argument."""
    return modes.flags(fields_of(module) - _arguments(module), training)
