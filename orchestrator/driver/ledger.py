"""The driver's view of runs.parquet. Workers' files are the truth; this follows them."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType
from typing import Any

from analysis.store.files import Store
from analysis.store.layout import (
    CHECKPOINTS,
    METRICS,
    RUNS,
    RunRow,
    Status,
    awaits_training,
    first_step,
    has_ended,
    runs_table,
)
from analysis.store.run_tables import is_whole, runs_with_files
from analysis.store.writer import Writer
from orchestrator.driver.sizes import parameter_count
from orchestrator.worker.job import Assignment, RunReport
from orchestrator.worker.stored_run import StoredRun, scores_heads
from search_spaces.plan import Run
from search_spaces.sweep import Sweep
from trainers.task_data import TaskData

_CUT_SHORT = (Status.DIVERGED, Status.PRUNED)


class Ledger:
    """Rows are replaced and never changed, so one that was handed out stays as it was."""

    def __init__(self, store: Store, sweep: Sweep) -> None:
        self._store, self._schedule, self._icl_score = store, sweep.schedule, sweep.task.icl
        self._rows: dict[str, RunRow] = {
            row["run_id"]: MappingProxyType(row) for row in store.read_runs().to_pylist()
        }
        self._icl: dict[str, float | None] = {}
        self.incomplete: list[str] = []  # runs that had ended, but whose files do not show it
        _each(self._verify, (run_id for run_id, row in self._rows.items() if has_ended(row)))

    @property
    def rows(self) -> Mapping[str, RunRow]:
        return MappingProxyType(self._rows)

    @property
    def icl(self) -> Mapping[str, float | None]:
        """Each run's latest score."""
        return MappingProxyType(self._icl)

    def admit(self, asked: Sequence[Assignment]) -> list[Run]:
        """Add the runs that are asked for, and return those with work left."""
        for run, steps in asked:
            new: dict[str, Any] = {
                "run_id": run.run_id,
                "draw": run.draw,
                "confirms": run.confirms,
                "n_params": None,
                "status": None,
            }
            new |= {"start_run": run.parent and run.parent.run_id}
            new |= {"start_step": run.parent and run.parent.step}
            row = self._rows.setdefault(run.run_id, new)
            self._set(run.run_id, **run.settings.dotted())  # the task may have gained an option
            if not has_ended(row) or (row["status"] == Status.FINISHED and row["steps"] < steps):
                self._set(run.run_id, status=Status.PENDING, steps=steps, error=None)
                self._set(run.run_id, last_step=run.first_step)
        self.reconcile()
        # A run that was cut short counts for as long as the others train.
        others = (row["steps"] for row in self._rows.values() if row["status"] not in _CUT_SHORT)
        longest = max(others, default=0)
        for run, steps in asked:
            if (row := self._rows[run.run_id])["status"] in _CUT_SHORT:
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
        _each(self._reconcile, unended)

    def record(self, report: RunReport) -> None:
        self._set(report.run_id, status=report.status, error=report.error)
        if report.step is not None:
            self._set(report.run_id, last_step=report.step)
        if report.icl is not None:
            self._icl[report.run_id] = report.icl

    def save(self, writer: Writer) -> None:
        writer.write_table(RUNS, runs_table(self._rows.values()))

    def _set(self, run_id: str, **changes: Any) -> None:
        self._rows[run_id] = MappingProxyType({**self._rows[run_id], **changes})

    def _read(self, run_id: str) -> StoredRun:
        with_heads = scores_heads(self._schedule, self._rows[run_id]["model.arch"])
        stored = StoredRun.read(self._store, run_id, with_heads)
        self._icl[run_id] = stored.latest(self._icl_score)
        return stored

    def _verify(self, run_id: str) -> None:
        if not is_whole(self._rows[run_id], self._read(run_id).scored, self._schedule):
            self._set(run_id, status=Status.PENDING, last_step=first_step(self._rows[run_id]))
            self.incomplete.append(run_id)

    def _reconcile(self, run_id: str) -> None:
        stored, first = self._read(run_id), first_step(self._rows[run_id])
        leads_up_to = functools.partial(
            stored.leads_up_to, schedule=self._schedule, first_step=first
        )
        if (step := stored.diverged_at) is not None and leads_up_to(step):
            self._set(run_id, status=Status.DIVERGED, last_step=step)
            return
        checkpoints = self._store.checkpoint_steps(run_id)
        reached = next(filter(leads_up_to, checkpoints), first)
        # Asking for fewer steps than a run has had deletes nothing.
        steps = max(self._rows[run_id]["steps"], reached)
        done = reached == steps == stored.scored.max(initial=0)
        status = Status.FINISHED if done else Status.PENDING
        self._set(run_id, status=status, last_step=reached, steps=steps)


def _each(action: Callable[[str], None], run_ids: Iterable[str]) -> None:
    with ThreadPoolExecutor() as pool:  # a request to object storage is mostly waiting
        list(pool.map(action, list(run_ids)))
