"""From a task's name to its description and its rules."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from search_spaces.errors import InputError
from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.run import TASK, is_custom
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Score, TaskDescription, Units
from search_spaces.tasks import markov, regression
from search_spaces.tasks.few_shot import levels
from search_spaces.tasks.few_shot.constraints import conflicts as few_shot_conflicts
from search_spaces.tasks.few_shot.description import DESCRIPTION as FEW_SHOT
from search_spaces.user_code.finding import find_modules
from search_spaces.user_code.importing import import_class


class _BuiltIn(NamedTuple):
    description: TaskDescription
    conflicts: Callable[[Sweep, Mapping[str, Any]], Conflicts]


_BUILT_IN = {
    "few_shot": _BuiltIn(FEW_SHOT, few_shot_conflicts),
    "regression": _BuiltIn(regression.DESCRIPTION, regression.conflicts),
    "markov": _BuiltIn(markov.DESCRIPTION, markov.conflicts),
}


def describe_built_in(name: str) -> TaskDescription:
    return _BUILT_IN[name].description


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
        yield from _BUILT_IN[run[TASK]].conflicts(sweep, run)


def best_constant(sweep: Sweep, run: Mapping[str, Any], score: Score) -> float | None:
    """What the best answer that ignores its sequence scores. None leaves it at stored chance."""
    return levels.best_constant(sweep.schedule, run, score) if sweep.task.levels_from else None


def sampled_units(sweep: Sweep, run: Mapping[str, Any], probe: str) -> Units | None:
    """For rows without `units`. None if the probe's sequences are independent."""
    return levels.sampled_units(run, probe) if sweep.task.levels_from else None


def _is_task(candidate: type) -> bool:
    return isinstance(getattr(candidate, "description", None), TaskDescription)
