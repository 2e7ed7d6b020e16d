"""Checking a user's task and probes before anything is paid for."""

import contextlib
from collections.abc import Iterator

from orchestrator.driver.planning import Plan
from search_spaces.errors import InputError
from search_spaces.settings.run import RunSettings, is_custom
from search_spaces.user_code import own_probes
from trainers.tasks import task_of


def check_own_tasks(plan: Plan) -> None:
    if is_custom(plan.sweep.task_name):
        with own_code_of(plan):
            from trainers.checks.task import check_task

            for run in plan.runs:
                task_of(run.settings, plan.data)  # which may refuse its options
            for settings in _first_and_last(plan):
                check_task(task_of(settings, plan.data))


def check_own_probes(plan: Plan) -> None:
    schedule = plan.sweep.schedule
    if (names := own_probes.by_name(schedule.probes)) and plan.data.fingerprint:  # it is here
        with own_code_of(plan):
            from trainers.checks.task import check_own_probe

            for run in _first_and_last(plan):
                task = task_of(run, plan.data.for_training([run]))
                for name in names:
                    check_own_probe(task, name, run, schedule)


@contextlib.contextmanager
def own_code_of(plan: Plan) -> Iterator[None]:
    """The text that the workers will get."""
    import jax

    jax.config.update("jax_platforms", "cpu")  # the accelerators are the workers'
    try:
        with plan.code.importable():
            yield
    except InputError as error:
        raise InputError(f"{plan.sweep.file}: {error}") from None


def _first_and_last(plan: Plan) -> list[RunSettings]:
    """A check compiles, which is too slow for each of many problems."""
    problems = list({run.settings.problem: run.settings for run in plan.runs}.values())
    return problems[:: max(1, len(problems) - 1)]
