"""From a task's name to its description and its rules."""

import importlib
from collections.abc import Iterator, Mapping
from typing import Any

from search_spaces.errors import InputError
from search_spaces.settings.run import TASK, is_custom
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Score, TaskDescription, Units
from search_spaces.user_code.finding import find_modules
from search_spaces.user_code.importing import import_class

Conflicts = Iterator[tuple[list[str], str]]  # the keys, and what is wrong with them


def describe_built_in(name: str) -> TaskDescription:
    description: TaskDescription = _part_of(name, "description").DESCRIPTION
    return description


def describe_own(name: str, folder: str | None, origin: str) -> TaskDescription:
    """Imports the user's module."""
    code = find_modules({TASK: [name]}, folder, origin)
    try:
        with code.importable():
            description: TaskDescription = import_class(TASK, name, _is_task, "task").description
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error
    return description


def task_conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    """`run` holds the schedule's keys too."""
    if not is_custom(run[TASK]):
        yield from _part_of(run[TASK], "constraints").conflicts(sweep, run)


def best_constant(sweep: Sweep, run: Mapping[str, Any], score: Score) -> float | None:
    """What the best answer that ignores its sequence scores. None leaves it at stored chance."""
    if not (task := sweep.task.levels_from):
        return None
    level: float | None = _part_of(task, "levels").best_constant(sweep.schedule, run, score)
    return level


def sampled_units(sweep: Sweep, run: Mapping[str, Any], probe: str) -> Units | None:
    """For rows without `units`. None if the probe's sequences are independent."""
    if not (task := sweep.task.levels_from):
        return None
    units: Units | None = _part_of(task, "levels").sampled_units(run, probe)
    return units


def _is_task(candidate: type) -> bool:
    return isinstance(getattr(candidate, "description", None), TaskDescription)


def _part_of(task: str, part: str) -> Any:
    return importlib.import_module(f"{__package__}.{task}.{part}")
