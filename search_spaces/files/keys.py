"""Every key's type, and one layer of settings (a scale, a file, a block or a flag) as checked
values by dotted key."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from search_spaces.errors import InputError, suggest
from search_spaces.files.other_tools import our_form
from search_spaces.settings.fields import Count, Option
from search_spaces.settings.run import (
    MODEL_OPTIONS,
    RUN_DEFAULTS,
    TASK,
    TASK_OPTIONS,
    RunSettings,
    field_types,
    is_option,
    is_run_setting,
    types_of,
)
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import GRID, SPACE, Range, Search, as_typed

SEARCH_TYPES = {
    key: kind
    for key, kind in field_types(Search, "search.").items()
    if key not in ("search.space", "search.pinned")
}
START_TYPES = {
    key: kind for key, kind in field_types(Start, "start.").items() if key != "start.parents"
}


def _number_as_text(value: object) -> object:
    return as_typed(value) if type(value) in (int, float) else value


_Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), BeforeValidator(_number_as_text)]
_TYPES: dict[str, Any] = {
    "name": Annotated[_Text, Field(max_length=100)],
    "description": _Text,
    "seeds": Count,
    "data.source": _Text,
    **SEARCH_TYPES,
    **START_TYPES,
    **field_types(Schedule),
    **field_types(RunSettings),
}
_SECTIONS = {key.rpartition(".")[0] for key in _TYPES if "." in key}
_SECTIONS |= {prefix.rstrip(".") for prefix in (GRID, SPACE, MODEL_OPTIONS, TASK_OPTIONS)}


class Entry(NamedTuple):
    value: Any
    origin: str


Layer = dict[str, Entry]


def read_layer(mapping: Mapping[Any, Any], origin: str) -> Layer:
    """Flatten and check `mapping`, whose keys may be nested, dotted or both."""
    layer: Layer = {}
    with errors_from(origin):
        for key, value in _leaves(mapping):
            if key in layer:
                raise InputError(f"{key} is given twice. Keep one.")
            layer[key] = Entry(_check_entry(key, value), origin)
    return layer


@contextlib.contextmanager
def errors_from(origin: str) -> Iterator[None]:
    """Says in an error where the mistake was written."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def check_value(key: str, value: object) -> Any:
    """`value` converted to the type of the setting `key`."""
    try:
        return _adapter(key).validate_python(value)
    except ValidationError as error:
        raise _refusal(key, value, error) from None


@functools.cache
def _adapter(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(Option if is_option(key) else _TYPES[key])


def _refusal(key: str, value: object, error: ValidationError) -> InputError:
    reason = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if ours := our_form(key, value):
        reason = f"is in another tool's syntax. Write {ours}."
    return InputError(f"{key}: {as_typed(value)[:60]} {reason}")


def _leaves(mapping: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        key = f"{prefix}{name}".strip()
        if key.removeprefix(GRID).removeprefix(SPACE) not in _SECTIONS:
            yield key, value
        elif isinstance(value, dict):
            yield from _leaves(value, f"{key}.")
        elif value is not None:
            raise InputError(f"{key}: should hold `key: value` pairs, not {as_typed(value)[:60]}.")


def _check_entry(key: str, value: object) -> Any:
    if key.startswith(GRID):
        return _check_grid_values(_sweepable(key, GRID), value)
    if key.startswith(SPACE):
        return _check_range(_sweepable(key, SPACE), value)
    if key == "claims":
        return value  # read once the task is known
    if key == "description" and not value:
        return ""
    if key not in _TYPES and not is_option(key):
        known = [*_TYPES, *_SECTIONS, "claims", "scales", "sources"]
        raise InputError(f"{key}: unknown key. {suggest(key, known)}")
    return check_value(key, value)


def _sweepable(key: str, prefix: str) -> str:
    setting = key.removeprefix(prefix)
    if setting == TASK or (setting in _TYPES and setting not in RUN_DEFAULTS):
        raise InputError(f"{key}: all runs of a sweep share {setting}. Give it one plain value.")
    if not is_run_setting(setting):
        raise InputError(f"{key}: unknown key. {suggest(setting, RUN_DEFAULTS)}")
    return setting


def _check_grid_values(setting: str, values: object) -> list[Any]:
    if values == [] or values is None:
        raise InputError(f"{GRID}{setting}: the list is empty. Give at least one value.")
    listed = values if isinstance(values, list) else [values]
    checked = [check_value(setting, value) for value in listed]
    if is_option(setting) and len(types_of(checked)) > 1:
        raise InputError(f"{GRID}{setting}: give only numbers, only words, or true and false.")
    return list(dict.fromkeys(checked))


def _check_range(setting: str, spec: Any) -> Range:
    match spec:
        case {"log_uniform": [low, high], **rest} | {"uniform": [low, high], **rest} if not rest:
            kind = "log_uniform" if "log_uniform" in spec else "uniform"
            bounds = {"low": check_value(setting, low), "high": check_value(setting, high)}
            try:
                return Range.model_validate({"kind": kind, **bounds})
            except ValidationError as error:
                raise _refusal(SPACE + setting, [low, high], error) from None
    ours = our_form(setting, spec) or "{log_uniform: [low, high]} or {uniform: [low, high]}"
    raise InputError(f"{SPACE}{setting}: {as_typed(spec)[:60]} is not a range. Write {ours}.")
