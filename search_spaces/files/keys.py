"""The keys of a sweep file: one layer of settings (a scale, a file, a block or a flag) as values
by dotted key, checked against each key's type and against the task."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from search_spaces.errors import InputError, errors_from, suggest
from search_spaces.files.other_tools import our_form
from search_spaces.settings.fields import Count, WrittenOption, whole
from search_spaces.settings.interventions import INTERVENTIONS, Interventions, as_text, values_set
from search_spaces.settings.run import (
    MODEL_OPTIONS,
    RUN_DEFAULTS,
    TASK,
    TASK_OPTIONS,
    RunSettings,
    field_types,
    is_custom,
    is_option,
    is_run_setting,
    is_task_option,
    types_of,
)
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.search import Range, Search
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import (
    CONDITION,
    CONDITIONS,
    GRID,
    SPACE,
    Conditions,
    Sweep,
    as_typed,
)
from search_spaces.settings.task_description import COMMONEST, RAREST, TaskDescription

SEARCH_TYPES = {
    key: kind
    for key, kind in field_types(Search, "search.").items()
    if key not in ("search.space", "search.pinned")
}
START_TYPES = {
    key: kind for key, kind in field_types(Start, "start.").items() if key != "start.parents"
}

EVAL_LABELS, _ZIPF = "eval_labels", "data.zipf"
DATA_KEYS = ("data.", "eval_ways", "eval_shots", EVAL_LABELS)
_TYPE_WORDS = {float: "a number", str: "a word", bool: "true or false"}
_LONGEST_NAME = 60  # of a condition, which has to fit a legend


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
    INTERVENTIONS: Annotated[Interventions, AfterValidator(as_text)],
}
_SECTIONS = {key.rpartition(".")[0] for key in _TYPES if "." in key}
_SECTIONS |= {prefix.rstrip(".") for prefix in (GRID, SPACE, MODEL_OPTIONS, TASK_OPTIONS)}


class Entry(NamedTuple):
    value: Any
    origin: str


Layer = dict[str, Entry]


def read_layer(mapping: Mapping[Any, Any], origin: str) -> Layer:
    """Flatten and check `mapping`, whose keys may be nested, dotted or both."""
    with errors_from(origin):
        values = _flattened(mapping)
        named = {
            key: values.pop(key) for key in list(values) if key.partition(".")[0] == CONDITIONS
        }
        layer = {key: Entry(_check_entry(key, value), origin) for key, value in values.items()}
        if conditions := _read_conditions(named):
            layer[CONDITIONS] = Entry(conditions, origin)
    return layer


def read_names(written: object) -> list[str]:
    """The value of `condition`: one name, or a list of them."""
    names = written if isinstance(written, list) else [written]
    if not names:
        raise InputError(f"{CONDITION}: the list is empty. Give at least one name.")
    with errors_from(CONDITION):
        return list(dict.fromkeys(map(_read_name, names)))


def _read_name(written: object) -> str:
    if isinstance(written, dict | list):
        raise InputError(f"{as_typed(written)[:60]} is not a name. Put a name in quotes.")
    name = as_typed(written).strip()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InputError(
            f"{name[:60]!r} should be a name of 1 to {_LONGEST_NAME} letters, on one line."
        )
    return name


def _read_conditions(written: Mapping[str, Any]) -> Conditions:
    found = Conditions()
    for key, value in written.items():
        blocks = _by_name(key.removeprefix(CONDITIONS), value)
        with errors_from(CONDITIONS):
            names = list(map(_read_name, blocks))
        for name, block in zip(names, blocks.values(), strict=True):
            if names.count(name) > 1:
                raise InputError(f"{CONDITIONS}.{name} is given twice. Keep one.")
            with errors_from(f"{CONDITIONS}.{name}"):
                found[name] = _read_condition(block, found.get(name, {}))
    return found


def _by_name(dotted: str, value: object) -> Mapping[Any, Any]:
    """`dotted` follows `conditions` in the key. A name may hold dots, so a setting ends it."""
    if not dotted:
        if not isinstance(value, dict | None):
            raise InputError(
                f"{CONDITIONS}: should hold names with their settings, as in "
                f"{{deep: {{model.depth: 4}}}}. Choose among them with {CONDITION}=NAME."
            )
        return value or {}
    words = dotted[1:].split(".")
    splits = [(".".join(words[:cut]), ".".join(words[cut:])) for cut in range(1, len(words))]
    known = [(name, key) for name, key in splits if key in {*_TYPES, *_SECTIONS} or is_option(key)]
    for name, key in known or ([] if isinstance(value, dict | None) else splits):
        return {name: {key: value}}
    return {dotted[1:]: value}


def _read_condition(block: object, so_far: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(block, dict | None):
        raise InputError(f"should hold `key: value` pairs, not {as_typed(block)[:60]}.")
    settings = dict(so_far)
    for key, value in _flattened(block or {}).items():
        if key in settings:
            raise InputError(f"{key} is given twice. Keep one.")
        if key.startswith((GRID, "search.")):
            raise InputError(f"{key}: all conditions share the grid and the search. Move it out.")
        if _sweepable(key, "") == "seed":
            raise InputError("seed: all conditions have the same seeds. Set `seeds` instead.")
        if isinstance(value, list) and key != INTERVENTIONS:
            raise InputError(f"{key}: a condition gives it one value. Put a list in the grid.")
        settings[key] = check_value(key, value)
    return settings


def _flattened(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    values = {}
    for key, value in _leaves(mapping):
        if key in values:
            raise InputError(f"{key} is given twice. Keep one.")
        values[key] = value
    return values


def check_value(key: str, value: object) -> Any:
    """`value` converted to the type of the setting `key`."""
    try:
        return _adapter(key).validate_python(value)
    except ValidationError as error:
        raise _refusal(key, value, error) from None


@functools.cache
def _adapter(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(WrittenOption if is_option(key) else _TYPES[key])


def reason_of(error: ValidationError) -> str:
    """pydantic's first complaint, as words that can follow the value."""
    return error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")


def _refusal(key: str, value: object, error: ValidationError) -> InputError:
    reason = reason_of(error)
    if key != INTERVENTIONS and (ours := our_form(key, value)):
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
    if key == CONDITION:
        return read_names(value)
    if key == "claims":
        return value  # read once the task is known
    if key == "description" and not value:
        return ""
    if key not in _TYPES and not is_option(key):
        known = [*_TYPES, *_SECTIONS, CONDITION, CONDITIONS, "claims", "scales", "sources"]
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
    if is_option(setting) and len(set(map(repr, checked))) > len(set(checked)):
        raise InputError(
            f"{GRID}{setting}: values such as 1 and 1.0 count as equal, so they would be the same "
            "run. Keep one of them."
        )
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


def labels_for_icl(task: TaskDescription, layers: Sequence[Layer], default: str | None) -> str:
    """The value of `eval_labels`. Skew that a later layer takes away still counts, so that a part
    of a sweep is measured as the whole is."""
    for layer in reversed(layers):
        if EVAL_LABELS in layer:
            return str(layer[EVAL_LABELS].value)
    skewed = any(
        SPACE + _ZIPF in layer
        or (_ZIPF in layer and layer[_ZIPF].value)
        or (GRID + _ZIPF in layer and any(layer[GRID + _ZIPF].value))
        or (INTERVENTIONS in layer and _sets_skew([layer[INTERVENTIONS].value]))
        or (GRID + INTERVENTIONS in layer and _sets_skew(layer[GRID + INTERVENTIONS].value))
        for layer in layers
    )
    return (default or (RAREST if skewed else COMMONEST)) if task.with_rare_labels else COMMONEST


def never_chose_labels(sweep: Sweep) -> bool:
    """Whether it has the commonest labels only because its classes are uniform."""
    searched = sweep.search and _ZIPF in sweep.search.space
    skewed = searched or sweep.fixed.get(_ZIPF) or any(sweep.values_of(_ZIPF))
    is_default = sweep.schedule.eval_labels == COMMONEST and EVAL_LABELS not in sweep.overrides
    return is_default and not (skewed or _sets_skew(sweep.values_of(INTERVENTIONS)))


def _sets_skew(lists: Sequence[object]) -> bool:
    values = (value for each in lists for value in values_set(each, _ZIPF))
    with errors_from(INTERVENTIONS):
        return any(check_value(_ZIPF, value) for value in values)


def fit_presets(name: str, task: TaskDescription, presets: Sequence[Layer]) -> None:
    """Change a scale's layers in place, so that they give way to the task."""
    for layer in presets:
        if not task.reads_data:
            for key in [key for key in layer if key.startswith(DATA_KEYS)]:
                del layer[key]
        for option, default in task.options.items():
            layer[TASK_OPTIONS + option] = Entry(default, f"the task {name}")


def check_against_task(name: str, task: TaskDescription, written: Sequence[Layer]) -> None:
    for layer in written:
        for key, (value, origin) in layer.items():
            with errors_from(origin):
                _check_task_key(name, task, key, value)


def _check_task_key(name: str, task: TaskDescription, key: str, value: Any) -> None:
    setting = key.removeprefix(GRID).removeprefix(SPACE)
    if setting.startswith(DATA_KEYS) and not task.reads_data:
        raise InputError(
            f"{key}: the task {name} makes its own sequences, and would ignore this. "
            "Its settings are under task.options."
        )
    if key == EVAL_LABELS and value == RAREST and not task.with_rare_labels:
        raise InputError(f"{key}: the task {name} has no probe under the rarest labels.")
    if is_task_option(setting):
        _check_option(name, task, key, value)
    if key == "probes":
        for probe in sorted(
            set(itertools.filterfalse(is_custom, value)) - set(task.optional_probes)
        ):
            hint = suggest(probe, task.optional_probes)
            hint += "" if probe in task.probes else " Name one of your own as MODULE:NAME."
            problem = "is always scored" if probe in task.probes else "is unknown"
            raise InputError(f"probes: {probe} {problem}. {hint}")


def _check_option(name: str, task: TaskDescription, key: str, written: Any) -> None:
    """A value should be of its default's type, unless that is null."""
    option = key.rpartition(".")[2]
    if option not in task.options:
        hint = suggest(option, task.options) if task.options else "It takes none."
        raise InputError(f"{key}: the task {name} has no such option. {hint}")
    values = written if isinstance(written, list) else [written]
    if isinstance(written, Range):
        values = [check_value(TASK_OPTIONS + option, end) for end in (written.low, written.high)]
    for value, kind in itertools.product(values, types_of([task.options[option]])):
        if value is None and option in task.nullable:
            continue
        is_count = option in task.counts
        if types_of([value]) != {kind} or (is_count and type(whole(value)) is not int):
            wanted = "a whole number" if is_count else _TYPE_WORDS[kind]
            raise InputError(f"{key}: {as_typed(value)} should be {wanted}.")
