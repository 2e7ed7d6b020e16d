"""Refusing a `set` of what cannot change in mid-run, or cannot change gradually."""

import dataclasses
import functools
import itertools
from typing import TYPE_CHECKING, Any

from search_spaces.errors import InputError, describe_error, errors_from, suggest
from search_spaces.files.keys import check_against_task, read_layer
from search_spaces.search.plan import check_run
from search_spaces.settings.interventions import Set
from search_spaces.settings.run import (
    READ_WITH,
    RunSettings,
    is_custom,
    is_problem_setting,
    is_read,
    is_task_option,
)
from search_spaces.settings.segments import Ramp, Segment, segments_of, sets_of
from search_spaces.settings.sweep import Sweep, as_typed
from trainers.task_data import TaskData
from trainers.tasks import task_of

if TYPE_CHECKING:
    from trainers.task import Task

_IN_A_STAGE = (
    "To change it, run a second sweep that starts from this one's weights, with start.store."
)
# A run's probes, and what later stages know of its past, rest on these.
_OF_THE_CLASSES = ("classes", "holdout_classes", "augment", "seed", "features", "image_size")
_FIXED = {
    f"data.{name}": "decides which classes there are and how they look" for name in _OF_THE_CLASSES
}
_FIXED["optimizer.name"] = "decides the shape of the optimizer's state"


def check_set_values(run: RunSettings, sweep: Sweep) -> None:
    """All that takes no JAX."""
    entries = sets_of(run)
    for entry in entries:
        with errors_from(entry):
            _check_keys(entry, sweep)
        check_against_task(sweep.task_name, sweep.task, [read_layer(dict(entry.set), str(entry))])
    for one, other in itertools.combinations(entries, 2):
        for key in dict(one.set).keys() & dict(other.set) if one.start == other.start else ():
            raise InputError(f"{key} is set twice at step {one.start:,}. Keep one.")
    for segment in segments_of(run) if entries else ():
        with errors_from(_place(segment)):
            for each in (segment, segment.arrived()):
                dotted = each.settings(run).dotted()
                check_run(sweep.model_copy(update={"file": "set"}), dotted, {})
            begun = (
                key for entry in entries if entry.start == segment.start for key, _ in entry.set
            )
            for key in (key for key in begun if not is_read(key, dotted)):
                reader, value = READ_WITH[key]
                raise InputError(f"{key} has no effect unless {reader} is {value}.")


def _check_keys(entry: Set, sweep: Sweep) -> None:
    keys = sweep.setting_keys()
    allowed = [k for k in keys if k.startswith(("data.", "optimizer.")) or is_task_option(k)]
    for key, _ in entry.set:
        if key in _FIXED and key in allowed:
            raise InputError(
                f"{key} {_FIXED[key]}, so it cannot change during a run. {_IN_A_STAGE}"
            )
        if key not in allowed:
            hint = suggest(key, set(allowed) - _FIXED.keys())
            raise InputError(
                f"{key} is not a setting of this task's data or of the optimizer. {hint}"
            )


def check_segments(run: RunSettings, data: TaskData) -> None:
    """Traces each, and computes nothing but a task's arrays."""
    segments = segments_of(run) if sets_of(run) else []
    for segment in segments:
        with errors_from(_place(segment)):
            for each in (segment, segment.arrived())[: 1 + bool(segment.ramps)]:
                _check_shapes(run, each, data)
            if segment.ramps:
                _check_ramps(run, segment, data)


def _place(segment: Segment) -> str:
    return f"from step {segment.start:,}"


def _check_shapes(run: RunSettings, segment: Segment, data: TaskData) -> None:
    import jax

    from trainers import numerics
    from trainers.step import Program, state_shapes

    @numerics.pinned()
    def shapes(of: RunSettings) -> dict[str, Any]:
        task = task_of(of, data)
        state = state_shapes(Program.of(of, task), of)
        inputs = jax.eval_shape(task.blank_inputs)
        return {"weights": state.variables, "sequences": inputs, "scores": state.train_sums}

    if (settings := segment.settings(run)).problem == run.problem:
        return
    before, after = shapes(run), shapes(settings)
    for part in (part for part in before if before[part] != after[part]):
        changed = [f"{k}={as_typed(v)}" for k, v in segment.values.items() if is_problem_setting(k)]
        fix = "Give it a run of its own." if part == "weights" else _IN_A_STAGE
        raise InputError(f"{' with '.join(changed)} would change the shape of the {part}. {fix}")
    if is_custom(run.task.name) and data.fingerprint:  # a dry run may not have the data
        from trainers.checks.task import check_task

        check_task(task_of(settings, data.for_training([settings])))


def _check_ramps(run: RunSettings, segment: Segment, data: TaskData) -> None:
    from trainers.interventions.ramps import OF_THE_OPTIMIZER

    settings = segment.settings(run)
    task, now = task_of(settings, data), settings.dotted()
    can = *OF_THE_OPTIMIZER, *task.ramp_keys()
    for ramp in segment.ramps:
        problem = None
        if ramp.key not in can:
            problem = f"Only these can: {', '.join(can)}."
        elif not all(type(end) in (int, float) for end in (now[ramp.key], ramp.to)):
            problem = "It needs a number at both ends."
        elif is_problem_setting(ramp.key) and is_custom(run.task.name) and data.fingerprint:
            end = segment._replace(values=segment.values | {ramp.key: ramp.to}).settings(run)
            ends = (task_of(each, data.for_training([each])) for each in (settings, end))
            problem = _needs_a_plain_number(settings, ramp, *ends)
        if problem:
            raise InputError(f"{ramp.key} cannot be ramped. {problem} Set it at once instead.")


def _needs_a_plain_number(run: RunSettings, ramp: Ramp, task: "Task", at_end: "Task") -> str | None:
    """On a ramp a setting is a traced value, and `arrays` is not called again."""
    import jax
    import numpy as np

    from trainers import numerics
    from trainers.checks.digest import digest
    from trainers.optimizer import Hyperparameters
    from trainers.step import Program, state_shapes, train_step

    program = dataclasses.replace(Program.of(run, task), ramps=(ramp,))
    with numerics.pinned():
        arrays = task.arrays()
        if is_task_option(ramp.key) and digest(arrays) != digest(at_end.arrays()):
            return "The task's arrays() depend on it."
        given = state_shapes(program, run), Hyperparameters.of(run), arrays, 0, np.int32(1)
        try:
            jax.eval_shape(functools.partial(train_step, program), *given)
        except Exception as error:
            return (
                f"A ramp passes it as a traced JAX value, and that raised {describe_error(error)}."
            )
    return None
