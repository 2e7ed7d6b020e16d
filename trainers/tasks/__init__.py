"""The code of each built-in task, and the way from a task's name to its code."""

import pkgutil
from typing import TYPE_CHECKING

from search_spaces.errors import blame
from search_spaces.settings.run import TASK, RunSettings, is_custom
from search_spaces.user_code.importing import import_class
from trainers.task_data import TaskData

if TYPE_CHECKING:
    from trainers.task import Task

# Imported on first use: the driver imports this module, and is spared JAX.
_TASKS = {
    "few_shot": "trainers.tasks.few_shot.task:FewShot",
    "regression": "trainers.tasks.regression:Regression",
    "markov": "trainers.tasks.markov:Markov",
    "recall": "trainers.tasks.recall:Recall",
}
_DATA = {"few_shot": "trainers.tasks.few_shot.data:FewShotData"}  # of those that read files


def data_class(name: str) -> type[TaskData]:
    """Of a sweep's `task_family`."""
    return pkgutil.resolve_name(_DATA[name]) if name in _DATA else TaskData


def task_of(run: RunSettings, data: TaskData) -> "Task":
    from trainers.task import Task

    name = run.task.name
    if not is_custom(name):
        built_in: type[Task] = pkgutil.resolve_name(_TASKS[name])
        return built_in.of(run, data)
    own: type[Task] = import_class(TASK, name, lambda kind: issubclass(kind, Task), "trainers.Task")
    with blame(f"{name}: making it"):
        return own.of(run, data)
