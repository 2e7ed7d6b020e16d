"""Refusing, before anything trains, an intervention that would do nothing or cannot be done."""

from collections.abc import Container, Iterable

from orchestrator.driver import own_code
from orchestrator.driver.packing import shape_of
from orchestrator.driver.planning import Plan
from orchestrator.driver.set_values import check_segments, check_set_values
from search_spaces.errors import InputError, errors_from
from search_spaces.search.plan import Run
from search_spaces.settings.interventions import (
    INTERVENTIONS,
    Freeze,
    Reset,
    clamps_of,
    read_interventions,
)
from search_spaces.settings.run import RunSettings
from search_spaces.settings.sweep import Sweep
from trainers.task_data import TaskData
from trainers.tasks import task_of


def check_interventions(runs: Iterable[Run], sweep: Sweep, steps: int, data: TaskData) -> None:
    """`steps` is how far the store's runs train. The user's code has to be importable."""
    runs = [run for run in runs if run.settings.interventions]
    with errors_from(f"{sweep.file}: {INTERVENTIONS}"):
        for run in runs:
            _check_ranges(run, steps)
            check_set_values(run.settings, sweep)
        settings = (run.settings for run in runs)
        for each in {shape_of(each): each for each in settings}.values():
            _check_patterns(each, data)
            check_segments(each, data)


def check_clamps_of(plan: Plan, held: Container[str]) -> None:
    """Of the runs that are not yet `held`, and of any with a function, which may be edited."""
    runs = {}
    for run in plan.runs:
        clamps, each = tuple(clamps_of(run.settings.interventions)), run.settings
        if clamps and (run.run_id not in held or any(entry.function for entry in clamps)):
            runs[each.problem, each.model, each.precision, clamps] = each
    if not runs:
        return
    with own_code.running(plan.code, f"{plan.sweep.file}: {INTERVENTIONS}"):
        from trainers.checks.clamps import check_clamps
        from trainers.models.clamps import ReadyClamp

        for (*_, clamps), each in runs.items():
            check_clamps(each, task_of(each, plan.data), list(map(ReadyClamp.of, clamps)))


def _check_ranges(run: Run, steps: int) -> None:
    """A stage may repeat an entry that is over, since that is how it finds its counterpart."""
    repeated = read_interventions(run.parent.interventions) if run.parent else ()
    for entry in run.settings.interventions:
        if entry in repeated or entry.acts_between(run.first_step, steps):
            continue
        fix = "Change its range, or raise steps."
        if isinstance(entry, Reset) and not (entry.every or entry.start):
            fix = "Give it `every`, or the step of a single reset in `from`."
        raise InputError(
            f"{entry} is never reached. The run's updates start from the steps "
            f"{run.first_step:,} to {steps - 1:,}. {fix}"
        )


def _check_patterns(run: RunSettings, data: TaskData) -> None:
    entries = [entry for entry in run.interventions if isinstance(entry, Freeze | Reset)]
    if not entries:
        return
    from trainers.inspection import listed
    from trainers.models.weights import WeightNames
    from trainers.step import Program, state_shapes

    shapes = state_shapes(Program.of(run, task_of(run, data)), run)
    weights = WeightNames(run.model, shapes.variables)
    for entry in entries:
        if not weights.matching(entry.freeze if isinstance(entry, Freeze) else entry.reset).any():
            raise InputError(
                f"{entry} matches no weight of model.arch={run.model.arch} with "
                f"model.depth={run.model.depth}. * stands for any text. "
                f"It has: {listed(weights.names)}."
            )
