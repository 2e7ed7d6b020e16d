"""From a task's name to its description and its rules."""

import math
from collections.abc import Mapping
from typing import Any

from search_spaces.errors import errors_from
from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.run import TASK, is_custom
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import TRAIN, Score, TaskDescription, Units
from search_spaces.tasks import few_shot, markov, recall, regression
from search_spaces.user_code.finding import find_modules
from search_spaces.user_code.importing import import_class

# Each has a `DESCRIPTION`, and `conflicts` among a run's settings.
_BUILT_IN = {"few_shot": few_shot, "regression": regression, "markov": markov, "recall": recall}


def describe_built_in(name: str) -> TaskDescription:
    description: TaskDescription = _BUILT_IN[name].DESCRIPTION
    return description


def option_meanings(task: str) -> Mapping[str, str]:
    """Not in the task's description, of which every manifest has a copy. A user's has none."""
    return getattr(_BUILT_IN.get(task), "OPTION_MEANINGS", {})


def describe_own(name: str, folder: str | None, origin: str) -> TaskDescription:
    """Imports the user's module."""
    code = find_modules({TASK: [name]}, folder, origin)
    with errors_from(origin), code.importable():
        description: TaskDescription = import_class(TASK, name, _is_task, "task").description
    return description


def task_conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    """`run` holds the schedule's keys too."""
    if not is_custom(sweep.task_family):
        yield from _BUILT_IN[sweep.task_family].conflicts(sweep, run)


def best_constant(sweep: Sweep, run: Mapping[str, Any], score: Score) -> float | None:
    """What the best answer that ignores its sequence scores. None leaves it at stored chance,
    and NaN is not known."""
    own_sampler = sweep.task.levels_from and sweep.task.own_sampler
    if score.probe == TRAIN and (own_sampler or sweep.task.shortcuts):  # no predictor scores it
        return math.nan
    return few_shot.best_constant(sweep.schedule, run, score) if sweep.task.levels_from else None


def sampled_units(sweep: Sweep, run: Mapping[str, Any], probe: str) -> Units | None:
    """For rows without `units`. None if the probe's sequences are independent."""
    return few_shot.sampled_units(run, probe) if sweep.task.levels_from else None


def _is_task(candidate: type) -> bool:
    return isinstance(getattr(candidate, "description", None), TaskDescription)
