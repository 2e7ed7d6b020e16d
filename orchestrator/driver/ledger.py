"""The driver's view of runs.parquet.

Workers' files are the truth. This follows them, and rebuilds the table from them if it is lost.
"""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from analysis.store.files import Store, concurrently
from analysis.store.layout import (
    CHECKPOINTS,
    METRICS,
    RUNS,
    RunRow,
    first_step,
    runs_table,
    with_condition,
)
from analysis.store.lock import Writer
from analysis.store.manifest import Manifest
from analysis.store.missing import checkpoints_of, lost_checkpoints
from analysis.store.run_tables import runs_with_files
from analysis.store.status import (
    Status,
    StoredRun,
    as_rebuilt,
    as_resumed,
    awaits_training,
    has_ended,
    has_trained,
    is_cut_short,
    lacks_scores,
    needs_more_steps,
)
from orchestrator.worker.job import Assignment, RunReport
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run, plan_runs
from search_spaces.settings.run import RunSettings, is_custom
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import OF_HEADS
from trainers.task_data import TaskData
from trainers.tasks import task_of

if TYPE_CHECKING:
    from trainers.task import Task


def new_row(run: Run) -> dict[str, Any]:
    return {
        "run_id": run.run_id,
        "draw": run.draw,
        "confirms": run.confirms,
        "n_params": None,
        "status": None,
        "start_run": run.parent and run.parent.run_id,
        "start_step": run.parent and run.parent.step,
    }


def held_runs(store: Store, manifest: Manifest | None) -> list[RunRow]:
    """`manifest` is the stored one."""
    if manifest is None:
        return []
    if not store.has_lost_runs():
        return list(store.read_runs().to_pylist())
    sweep, begun = manifest.sweep, runs_with_files(store, METRICS)
    planned = plan_runs(sweep, manifest.draws, manifest.data_fingerprint, manifest.proposals)
    confirming = [
        manifest.run_of(run.settings.as_row() | {"draw": run.draw, "seed": seed})
        for run in planned
        for seed in sweep.confirming_seeds
    ]
    found: dict[str, Run] = {}
    for run in (run for run in planned + confirming if run.run_id in begun):
        found.setdefault(run.run_id, run)

    def rebuilt(run: Run) -> RunRow:
        stored, checkpoints = StoredRun.read(store, run.run_id), store.checkpoint_steps(run.run_id)
        return as_rebuilt(new_row(run) | run.settings.as_row(), stored, checkpoints, sweep)

    return list(runs_table(concurrently(rebuilt, found.values())).to_pylist())


def prune_as_before(rows: Mapping[str, RunRow]) -> dict[str, PruningThresholds]:
    """Thresholds that stop each run at the step where its row was pruned, if it was."""
    pruned = (run_id for run_id, row in rows.items() if row["status"] == Status.PRUNED)
    return {run_id: {rows[run_id]["last_step"]: math.inf} for run_id in pruned}


class Ledger:
    """Rows are replaced and never changed, so one that was handed out stays as it was."""

    def __init__(self, store: Store, sweep: Sweep, whole: Sweep, held: Iterable[RunRow]) -> None:
        """`sweep` is as asked for, and `whole` covers the store."""
        self._whole, held = whole, [with_condition(whole, row) for row in held]
        self._store, self._schedule, self._icl_score = store, sweep.schedule, sweep.task.icl
        self._rows: dict[str, RunRow] = {row["run_id"]: MappingProxyType(row) for row in held}
        self._icl: dict[str, float | None] = {}
        # The rows with which runs had ended that now train again, for lack of scores or weights.
        self.lacking_scores: dict[str, RunRow] = {}
        self.lacking_checkpoint: dict[str, RunRow] = {}
        self._extended: set[str] = set()
        concurrently(self._verify, [run_id for run_id, row in self._rows.items() if has_ended(row)])

    @property
    def rows(self) -> Mapping[str, RunRow]:
        return MappingProxyType(self._rows)

    @property
    def icl(self) -> Mapping[str, float | None]:
        """Each run's latest score."""
        return MappingProxyType(self._icl)

    @property
    def restarted(self) -> list[str]:
        """The finished runs that are given more steps, and have no checkpoint to go on from."""
        rows = (row for run_id, row in self._rows.items() if run_id in self._extended)
        return [row["run_id"] for row in rows if not has_trained(row)]

    @property
    def pruned_again(self) -> dict[str, PruningThresholds]:
        """For the runs that train again."""
        return prune_as_before(self.lacking_scores | self.lacking_checkpoint)

    def admit(self, asked: Sequence[Assignment]) -> list[Run]:
        """Add the runs that are asked for, and return those with work left."""
        for run_id in self._lost_checkpoints.keys() & {run.run_id for run, _ in asked}:
            self._reopen(run_id, self.lacking_checkpoint)
        reopened = self.lacking_scores | self.lacking_checkpoint
        for run, steps in asked:
            row = self._rows.setdefault(run.run_id, new_row(run))
            if run.run_id in reopened:  # asking for fewer steps than it has had deletes nothing
                steps = max(steps, row["steps"])
            self._set(run.run_id, **run.settings.as_row())  # the task may have gained an option
            self._set(run.run_id, **with_condition(self._whole, self._rows[run.run_id]))
            if is_extended := needs_more_steps(row, steps):
                self._extended.add(run.run_id)
            if is_extended or not has_ended(row):
                self._set(run.run_id, status=Status.PENDING, steps=steps, error=None)
                self._set(run.run_id, last_step=run.first_step)
        self.reconcile()
        # A run that was cut short counts for as long as the others train.
        others = (row["steps"] for row in self._rows.values() if not is_cut_short(row))
        longest = max(others, default=0)
        for run, steps in asked:
            if is_cut_short(row := self._rows[run.run_id]):
                self._set(
                    run.run_id, steps=max(steps, row["last_step"], min(row["steps"], longest))
                )
        return [run for run, _ in asked if awaits_training(self._rows[run.run_id])]

    def count_parameters(self, runs: Sequence[Run], data: TaskData) -> None:
        """Also notes whether an own module has heads to score. An edit may change that, and the
        count of a run that has not trained."""
        scores_heads = not OF_HEADS.isdisjoint(self._schedule.probes)
        for run in runs:
            is_new = (row := self._rows[run.run_id])["n_params"] is None
            is_own = is_custom(row["model.arch"]) or is_custom(run.settings.task.name)
            if is_new or (is_own and not has_trained(row)):
                self._set(run.run_id, n_params=parameter_count(run.settings, data))
            if scores_heads and is_custom(row["model.arch"]) and (is_new or awaits_training(row)):
                self._set(run.run_id, own_heads=_names_heads(run.settings, data))

    def take_parameters(self, run_id: str, count: int | None) -> None:
        """From a store that has the same run."""
        if self._rows[run_id]["n_params"] is None:
            self._set(run_id, n_params=count)

    def reconcile(self) -> None:
        """With no worker at work, set unended runs from their files, which may be further on."""
        started = runs_with_files(self._store, METRICS) | set(self._store.names(CHECKPOINTS))
        unended = [
            run_id
            for run_id, row in self._rows.items()
            if row["status"] == Status.RUNNING
            or (row["status"] == Status.PENDING and run_id in started)
        ]
        concurrently(self._reconcile, unended)

    def record(self, report: RunReport) -> None:
        self._set(report.run_id, status=report.status, error=report.error)
        if report.step is not None:
            self._set(report.run_id, last_step=report.step)
        if report.icl is not None:
            self._icl[report.run_id] = report.icl

    def record_copy(self, run_id: str, status: Status, step: int, scores: StoredRun) -> None:
        self.record(RunReport(run_id, status, step, icl=scores.latest(self._icl_score)))
        for reopened in (self.lacking_scores, self.lacking_checkpoint):
            if status != Status.PENDING:
                reopened.pop(run_id, None)

    def save(self, writer: Writer) -> None:
        writer.write_table(RUNS, runs_table(self._rows.values()))

    @functools.cached_property
    def _lost_checkpoints(self) -> dict[str, int]:
        ended = list(filter(has_ended, self._rows.values()))
        return lost_checkpoints(self._store, ended, checkpoints_of(self._store, ended))

    def _reopen(self, run_id: str, among: dict[str, RunRow]) -> None:
        among[run_id] = row = self._rows[run_id]
        self._set(run_id, status=Status.PENDING, last_step=first_step(row))

    def _set(self, run_id: str, /, **changes: Any) -> None:
        self._rows[run_id] = MappingProxyType({**self._rows[run_id], **changes})

    def _read(self, run_id: str) -> StoredRun:
        stored = StoredRun.of_row(self._store, self._rows[run_id], self._schedule)
        self._icl[run_id] = stored.latest(self._icl_score)
        return stored

    def _verify(self, run_id: str) -> None:
        if lacks_scores(self._rows[run_id], self._read(run_id).scored, self._schedule):
            self._reopen(run_id, self.lacking_scores)

    def _reconcile(self, run_id: str) -> None:
        stored, checkpoints = self._read(run_id), self._store.checkpoint_steps(run_id)
        self._set(run_id, **as_resumed(self._rows[run_id], stored, checkpoints, self._schedule))


def _names_heads(run: RunSettings, data: TaskData) -> bool:
    from trainers.scoring.heads import heads_of
    from trainers.step import Program

    return heads_of(Program.of(run, task_of(run, data))) is not None


def parameter_count(run: RunSettings, data: TaskData) -> int:
    from trainers.models.custom import own_class  # a resumed sweep is spared JAX

    return _cached_count(task_of(run, data), RunSettings(model=run.model), own_class(run.model))


@functools.cache
def _cached_count(task: "Task", model_alone: RunSettings, own_class: object) -> int:
    from trainers.step import count_parameters

    return count_parameters(model_alone, task)
