"""How one run learns: tasks, models, the training step and checkpoint bytes."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from search_spaces.settings.task_description import Metric, ProbeDescription, TaskDescription
    from trainers.checks.architecture import check_architecture
    from trainers.checks.task import check_task
    from trainers.task import Probe, Task

__all__ = [
    "Metric",
    "Probe",
    "ProbeDescription",
    "Task",
    "TaskDescription",
    "check_architecture",
    "check_task",
]

# Imported on first use, since reading data needs no JAX.
_MODULES = {
    "Metric": "search_spaces.settings.task_description",
    "Probe": "trainers.task",
    "ProbeDescription": "search_spaces.settings.task_description",
    "Task": "trainers.task",
    "TaskDescription": "search_spaces.settings.task_description",
    "check_architecture": "trainers.checks.architecture",
    "check_task": "trainers.checks.task",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
