"""The code of each built-in task, and the way from a task's name to its code.

A task's folder has `task.py` with its `TASK` and, if it reads files, `data.py` with its `DATA`.
"""

import importlib
from typing import TYPE_CHECKING

from search_spaces.errors import InputError, describe_error
from search_spaces.settings.run import TASK, RunSettings, is_custom
from search_spaces.tasks.lookup import describe_built_in
from search_spaces.user_code.importing import import_class
from trainers.task_data import TaskData

if TYPE_CHECKING:
    from trainers.task import Task


def data_class(name: str) -> type[TaskData]:
    if is_custom(name) or not describe_built_in(name).reads_data:
        return TaskData
    found: type[TaskData] = importlib.import_module(f"{__name__}.{name}.data").DATA
    return found


def task_of(run: RunSettings, data: TaskData) -> "Task":
    from trainers.task import Task  # the driver imports this module, and is spared JAX

    name = run.task.name
    kind: type[Task] = (
        import_class(TASK, name, lambda candidate: issubclass(candidate, Task), "trainers.Task")
        if is_custom(name)
        else importlib.import_module(f"{__name__}.{name}.task").TASK
    )
    if not is_custom(name):
        return kind.of(run, data)
    try:
        return kind.of(run, data)
    except Exception as error:
        raise InputError(f"{name}: making it raised {describe_error(error)}") from error
