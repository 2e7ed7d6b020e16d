"""How far a run has come: what its files hold, what each status means, and which one it has.

A worker reports a status, and runs.parquet records it. The run's own files overrule that record,
since it can be behind them after a kill, or ahead of them in a copy that was made mid-sweep.
"""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analysis.store.files import Store
from analysis.store.layout import HEADS, METRICS, RunRow, first_step
from analysis.store.run_tables import Steps, read_run, scores_heads, steps_of
from search_spaces.search.adaptive import Performance
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import LOSS, TRAIN, TRAIN_LOSS, Score, TaskDescription


@dataclasses.dataclass(frozen=True)
class StoredRun:
    metrics: pa.Table
    heads: pa.Table | None  # None unless they are scored in training

    @classmethod
    def read(cls, store: Store, run_id: str, with_heads: bool = False) -> Self:
        heads = read_run(store, HEADS, run_id) if with_heads else None
        return cls(read_run(store, METRICS, run_id), heads)

    @classmethod
    def of_row(cls, store: Store, run: RunRow, schedule: Schedule) -> Self:
        """With its heads, if training scores them."""
        return cls.read(store, run["run_id"], scores_heads(schedule, run))

    @property
    def diverged_at(self) -> int | None:
        losses = self.curve(TRAIN_LOSS)
        return next((step for step, loss in losses.items() if math.isnan(loss)), None)

    @property
    def scored(self) -> Steps:
        """The steps that have all their rows. A divergence has but one."""
        steps = steps_of(self.metrics)
        if self.heads is None:
            return steps
        return _with_heads(steps, steps_of(self.heads), self.diverged_at)

    def leads_up_to(self, checkpoint: int, schedule: Schedule, first_step: int) -> bool:
        """Whether resuming from this checkpoint would leave no gap in the metrics."""
        scored = self.scored
        has_first = first_step in scored or not schedule.is_due(first_step, first_step)
        return has_first and _has_no_gap(scored, schedule, first_step, checkpoint)

    def curve(self, score: Score) -> dict[int, float]:
        probes, metrics = self.metrics["probe"], self.metrics["metric"]
        own = pc.and_(pc.equal(probes, score.probe), pc.equal(metrics, score.metric))
        steps, values = (self.metrics[name].filter(own).to_pylist() for name in ("step", "value"))
        return dict(zip(steps, values, strict=True))

    def latest(self, score: Score) -> float | None:
        return next(reversed(self.curve(score).values()), None)

    def performance(self, task: TaskDescription, objective: Score, first_step: int) -> Performance:
        """Without the score that it began with, which all the children of a parent share."""
        own = {step: value for step, value in self.curve(objective).items() if step > first_step}
        return Performance(task.metrics[objective.metric], own, self.diverged_at is not None)


def scored_steps(
    runs: Iterable[RunRow], metrics: pa.Table, heads: pa.Table, schedule: Schedule
) -> Iterator[Steps]:
    """`StoredRun.scored` of each of these runs, from the tables of the whole store.

    Those hold what `evaluate` has added too, so only a `train` row shows that training got there.
    """
    trained = metrics.select(["run_id", "step", "metric", "value"])
    trained = trained.filter(pc.equal(metrics["probe"], TRAIN))
    lost = trained.filter(pc.and_(pc.equal(trained["metric"], LOSS), pc.is_nan(trained["value"])))
    of_metrics, of_heads, diverged = map(_steps_by_run, (trained, heads, lost))
    for run in runs:
        steps = of_metrics[run_id := run["run_id"]]
        if scores_heads(schedule, run):
            steps = _with_heads(steps, of_heads[run_id], min(diverged[run_id], default=None))
        yield steps


def _with_heads(scored: Steps, of_heads: Steps, diverged_at: int | None) -> Steps:
    """Those of the steps that have the heads' rows too. A divergence needs none."""
    return np.compress(np.isin(scored, of_heads) | (scored == diverged_at), scored)


def _has_no_gap(scored: Steps, schedule: Schedule, first: int, until: int) -> bool:
    """Whether each step that is due after `first`, and up to `until`, was scored."""
    found, due = set(scored.tolist()), itertools.chain(*schedule.due_between(first, until))
    return all(step in found for step in due)


def _steps_by_run(table: pa.Table) -> dict[str, Steps]:
    grouped = table.group_by("run_id", use_threads=False).aggregate([("step", "distinct")])
    by_run: dict[str, Steps] = defaultdict(lambda: np.empty(0, np.int64))
    for run_id, steps in zip(grouped["run_id"], grouped["step_distinct"], strict=True):
        by_run[run_id.as_py()] = np.sort(steps.values.to_numpy())
    return by_run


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
        last in scored and _has_no_gap(scored, schedule, first_step(run), last)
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
