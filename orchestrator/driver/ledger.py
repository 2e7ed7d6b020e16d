"""The driver's view of runs.parquet. Workers' files are the truth; this follows them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from analysis.store.files import Store, concurrently
from analysis.store.layout import CHECKPOINTS, METRICS, RUNS, RunRow, first_step, runs_table
from analysis.store.lock import Writer
from analysis.store.missing import checkpoints_of, lost_checkpoints
from analysis.store.run_tables import runs_with_files
from analysis.store.status import (
    Status,
    StoredRun,
    as_resumed,
    awaits_training,
    has_ended,
    has_trained,
    is_cut_short,
    lacks_scores,
    needs_more_steps,
)
from orchestrator.driver.held_runs import new_row, prune_as_before
from orchestrator.driver.sizes import parameter_count
from orchestrator.worker.job import Assignment, RunReport
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run
from search_spaces.settings.sweep import Sweep
from trainers.task_data import TaskData


class Ledger:
    """Rows are replaced and never changed, so one that was handed out stays as it was."""

    def __init__(self, store: Store, sweep: Sweep, held: Iterable[RunRow]) -> None:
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
            self._set(run.run_id, **run.settings.dotted())  # the task may have gained an option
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
        for run in runs:
            if self._rows[run.run_id]["n_params"] is None:
                self._set(run.run_id, n_params=parameter_count(run.settings, data))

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
