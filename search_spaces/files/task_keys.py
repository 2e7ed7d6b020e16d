"""The keys of a sweep file whose meaning depends on its task."""

import itertools
from collections.abc import Sequence
from typing import Any

from search_spaces.errors import InputError, suggest
from search_spaces.files.keys import Entry, Layer, check_value, errors_from
from search_spaces.settings.run import TASK_OPTIONS, is_custom, is_task_option, types_of
from search_spaces.settings.sweep import GRID, SPACE, Range, Sweep, as_typed
from search_spaces.settings.task_description import COMMONEST, RAREST, TaskDescription

EVAL_LABELS, _ZIPF = "eval_labels", "data.zipf"
DATA_KEYS = ("data.", "eval_ways", "eval_shots", EVAL_LABELS)
_TYPE_WORDS = {float: "a number", str: "a word", bool: "true or false"}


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
        for layer in layers
    )
    return (default or (RAREST if skewed else COMMONEST)) if task.with_rare_labels else COMMONEST


def never_chose_labels(sweep: Sweep) -> bool:
    """Whether it has the commonest labels only because its classes are uniform."""
    searched = sweep.search and _ZIPF in sweep.search.space
    skewed = searched or sweep.fixed.get(_ZIPF) or any(sweep.values_of(_ZIPF))
    return sweep.schedule.eval_labels == COMMONEST and not skewed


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
                _check(name, task, key, value)


def _check(name: str, task: TaskDescription, key: str, value: Any) -> None:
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
        whole = option in task.counts
        if types_of([value]) != {kind} or (whole and type(value) is not int):
            wanted = "a whole number" if whole else _TYPE_WORDS[kind]
            raise InputError(f"{key}: {as_typed(value)} should be {wanted}.")
