"""How large a run is, and refusing one that cannot fit in memory."""

import functools
from typing import TYPE_CHECKING

from orchestrator.driver import own_code
from orchestrator.driver.planning import Plan
from search_spaces.errors import InputError
from search_spaces.settings.run import RunSettings
from search_spaces.settings.sweep import as_typed
from search_spaces.settings.task_description import OF_HEADS
from trainers.task_data import TaskData
from trainers.tasks import task_of

if TYPE_CHECKING:
    from trainers.checks.probe_memory import MemoryLimit
    from trainers.task import Task

# A cluster's machines are not known before they start. Each device holds a run's whole state.
LARGEST_DEVICE_BYTES = 200 * 10**9
_BYTES_PER_WEIGHT = 12  # itself, its gradient, and at least one moment


def parameter_count(run: RunSettings, data: TaskData) -> int:
    from trainers.models.custom import own_class  # a resumed sweep is spared JAX

    return _count(task_of(run, data), RunSettings(model=run.model), own_class(run.model))


@functools.cache
def _count(task: "Task", model_alone: RunSettings, own_class: object) -> int:
    from trainers.step import count_parameters

    return count_parameters(model_alone, task)


def check_size(run: RunSettings, data: TaskData, on_cluster: bool, devices: int, file: str) -> None:
    """Counts only what a run must hold, so one that passes may still run out of memory."""
    from trainers.checks.probe_memory import format_bytes

    model, weights = run.model, parameter_count(run, data)
    values = run.batch_size * task_of(run, data).token_count * model.width * model.depth
    needs = {
        f"its {weights:,} weights and their optimizer": _BYTES_PER_WEIGHT * weights,
        "the activations of a batch": 2 * values // devices,  # in the narrowest precision
        "its data": data.bytes_on_device(run),
    }
    limit, where = _memory_limit(on_cluster)
    if sum(needs.values()) <= limit:
        return
    largest = max(needs, key=needs.__getitem__)
    keys = [["model.width", "model.depth"], ["batch_size", "model.depth"], data.size_settings]
    settings = run.dotted()
    named = (f"{key}={as_typed(settings[key])}" for key in keys[list(needs).index(largest)])
    raise InputError(
        f"{file}: {' with '.join(named)}: a run needs at least {format_bytes(sum(needs.values()))} "
        f"of memory, {format_bytes(needs[largest])} of it for {largest}, and {where} "
        f"{format_bytes(limit)}. Make it smaller."
    )


def check_probe_sizes(plan: Plan, runs: list[RunSettings], on_cluster: bool, devices: int) -> None:
    from trainers.checks.probe_memory import check_probes
    from trainers.problem import scored_probes

    if not plan.data.fingerprint:  # a dry run may not have the data
        return
    schedule, limit = plan.sweep.schedule, _memory_limit(on_cluster)
    names = [*scored_probes(plan.sweep.task, schedule), *OF_HEADS.intersection(schedule.probes)]
    shared = limit._replace(size=limit.size * devices) if on_cluster else limit
    with own_code.running(plan.code, plan.sweep.file):
        check_probes(runs, plan.data, schedule, names, shared)


def _memory_limit(on_cluster: bool) -> "MemoryLimit":
    from trainers.checks.probe_memory import MemoryLimit

    here = MemoryLimit.of_host()
    if on_cluster:
        return MemoryLimit(
            max(here.size, LARGEST_DEVICE_BYTES), "the limit for a cluster's device is"
        )
    return here
