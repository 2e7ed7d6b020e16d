"""Refusing steps that could move no weight, since a cosine schedule has reached zero."""

from collections.abc import Mapping

from analysis.store.layout import RunRow
from analysis.store.status import is_cut_short
from orchestrator.driver.planning import Plan
from search_spaces.errors import InputError
from search_spaces.search.plan import Run
from search_spaces.settings.constraints import DECAY


def check_rates(plan: Plan, held: Mapping[str, RunRow]) -> None:
    sweep, search = plan.sweep, plan.sweep.search
    # An adaptive search may yet draw any value of its range.
    span = search.space.get(DECAY) if search and search.adaptive else None
    lowest = round(span.low) if search and span and DECAY not in search.pinned else None
    for run in (run for run in plan.runs if run.run_id not in held):
        end = run.settings.optimizer.decay_steps
        if end is not None and _is_spent(end := min(end, lowest or end), run.first_step):
            key = f"search.space.{DECAY}" if search and DECAY in search.space else DECAY
            raise InputError(
                f"{sweep.file}: {key}: the rate is zero from step {end:,}, and this run's first "
                f"update is step {run.first_step + 1:,}, so no weight would move. Raise it: like "
                "steps, it counts from the start of the first stage."
            )
    if not plan.stored or sweep.schedule.steps <= plan.stored.sweep.schedule.steps:
        return
    extended = [
        (run, row["last_step"])
        for run in plan.runs
        if (row := held.get(run.run_id)) and not is_cut_short(row)
    ]
    # While some can go on, the others keep pace, as they do in a sweep that is run at once.
    if extended and all(_has_stopped(run, step) for run, step in extended):
        end = max(run.settings.optimizer.decay_steps or 0 for run, _ in extended)
        raise InputError(
            f"{sweep.file}: steps: the rate is zero from step {end:,} ({DECAY}), so further steps "
            "would move no weight. To go on with another schedule, name this folder in "
            "start.store and give a new one with --out."
        )


def _has_stopped(run: Run, step: int) -> bool:
    end = run.settings.optimizer.decay_steps
    return end is not None and _is_spent(end, step)


def _is_spent(decay_steps: int, step: int) -> bool:
    return step + 1 >= decay_steps
