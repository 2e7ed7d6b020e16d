"""A run's status: what each one means, and which one a run's files give it.

A worker reports a status, and runs.parquet records it. The run's own files overrule that record,
since it can be behind them after a kill, or ahead of them in a copy that was made mid-sweep.
"""

from collections.abc import Sequence
from enum import StrEnum

from analysis.store.layout import RunRow, first_step
from analysis.store.run_tables import Steps
from analysis.store.stored_run import StoredRun, has_no_gap
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import Sweep


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    INTERRUPTED = "interrupted"  # never stored: only `as_found` gives it
    FINISHED = "finished"
    DIVERGED = "diverged"
    PRUNED = "pruned"
    FAILED = "failed"


def has_ended(run: RunRow) -> bool:
    """Whether it has its result, and so counts as done. A failed run has none."""
    return run["status"] in (Status.FINISHED, Status.DIVERGED, Status.PRUNED)


def is_cut_short(run: RunRow) -> bool:
    """Whether it has ended for good, however many steps it is given."""
    return run["status"] in (Status.DIVERGED, Status.PRUNED)


def awaits_training(run: RunRow) -> bool:
    """A failed run does not: the command has given up on it, and only the next tries it again."""
    return run["status"] in (Status.PENDING, Status.RUNNING, Status.INTERRUPTED)


def needs_more_steps(run: RunRow, steps: int) -> bool:
    """Whether it has finished, but before this step."""
    return bool(run["status"] == Status.FINISHED and run["steps"] < steps)


def has_trained(run: RunRow) -> bool:
    return bool((run["last_step"] or 0) > first_step(run))


def final_step(run: RunRow) -> int | None:
    """Of the checkpoint that it ended with. A diverged run saves none as it ends."""
    return run["last_step"] if run["status"] in (Status.FINISHED, Status.PRUNED) else None


def lacks_scores(run: RunRow, scored: Steps, schedule: Schedule) -> bool:
    """Whether it is recorded as ended, but its files lack rows. Then it has not ended."""
    last = run["last_step"]
    return has_ended(run) and not (
        last in scored and has_no_gap(scored, schedule, first_step(run), last)
    )


def as_found(run: RunRow, scored: Steps, schedule: Schedule, is_live: bool) -> RunRow:
    """What every reader is shown. A run is running only while a driver is alive."""
    if lacks_scores(run, scored, schedule):
        reached = int(scored.max(initial=first_step(run)))
        run = {**run, "status": Status.RUNNING, "last_step": reached}
    if run["status"] == Status.RUNNING and not is_live:
        return {**run, "status": Status.INTERRUPTED}
    return run


def as_resumed(
    run: RunRow, stored: StoredRun, checkpoints: Sequence[int], schedule: Schedule
) -> RunRow:
    """An unended run, as far on as its files are. `checkpoints` has the latest first."""
    first = first_step(run)
    if (step := stored.diverged_at) is not None and stored.leads_up_to(step, schedule, first):
        return {**run, "status": Status.DIVERGED, "last_step": step}
    reached = next((at for at in checkpoints if stored.leads_up_to(at, schedule, first)), first)
    steps = max(run["steps"], reached)  # asking for fewer steps than it has had deletes nothing
    status = Status.FINISHED if reached == steps == stored.scored.max(initial=0) else Status.PENDING
    return {**run, "status": status, "last_step": reached, "steps": steps}


def as_rebuilt(run: RunRow, stored: StoredRun, checkpoints: Sequence[int], sweep: Sweep) -> RunRow:
    """A run whose record is lost. If it stops at a checkpoint, it was given those steps, unless a
    pruner may have stopped it. That one is left to be pruned again."""
    run, first = {**run, "steps": sweep.schedule.steps}, first_step(run)
    if stored.diverged_at is not None:
        return {**run, "status": Status.DIVERGED, "last_step": stored.diverged_at}
    last = int(stored.scored.max(initial=first))
    may_be_pruned = sweep.search and sweep.search.pruner != "none" and not run["confirms"]
    stops_at_checkpoint = first < last == max(checkpoints, default=last)
    if stops_at_checkpoint and not (may_be_pruned and last < run["steps"]):
        return {**run, "status": Status.FINISHED, "last_step": last, "steps": last}
    return {**run, "status": Status.PENDING, "last_step": first}
