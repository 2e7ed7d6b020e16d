"""A worker's reading and writing of one run's metrics and checkpoints."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from analysis.store import METRICS_SCHEMA, checkpoint_file, metrics_file
from orchestrator.errors import storage_errors
from orchestrator.history import History, MetricRow
from orchestrator.job import Job
from orchestrator.lock import check_token
from trainers import checkpoint
from trainers.pack import Row
from trainers.step import State

# The older one is there for when the newer turns out damaged.
KEPT_CHECKPOINTS = 2


class RunFiles:
    def __init__(self, job: Job, run_id: str) -> None:
        self._job = job
        self._store = job.store
        self._run_id = run_id
        self.rows: list[MetricRow] = []
        self.saved_step = 0

    def restore(self, initial: State, warn: Callable[[str], None]) -> State:
        """The newest sound checkpoint, or else `initial`. Rows that do not lead up to it go."""
        with storage_errors(self._store):
            history = History.read(self._store, self._run_id)
            state = self._newest_sound(history, initial, warn)
        self.saved_step = int(state.step)
        self.rows = [
            row
            for row in history.rows
            if row["step"] <= self.saved_step and row["step"] % self._job.schedule.eval_every == 0
        ]
        if len(self.rows) < len(history.rows):
            self.add_rows([])
        return state

    def add_rows(self, rows: Iterable[Row]) -> None:
        self.rows += [{"run_id": self._run_id, **row._asdict()} for row in rows]
        table = pa.Table.from_pylist(self.rows, METRICS_SCHEMA)
        with storage_errors(self._store):
            check_token(self._store, self._job.lock_token)
            self._store.write_table(metrics_file(self._run_id), table)

    def save(self, state: State) -> None:
        step, store = int(state.step), self._store
        with storage_errors(store):
            check_token(store, self._job.lock_token)
            store.write(
                checkpoint_file(self._run_id, step), checkpoint.to_bytes(self._run_id, state)
            )
            stored = store.checkpoint_steps(self._run_id)
            kept = [other for other in stored if other <= step][:KEPT_CHECKPOINTS]
            for other in set(stored) - set(kept):
                store.filesystem.delete_file(store.path(checkpoint_file(self._run_id, other)))
        self.saved_step = step

    def _newest_sound(self, history: History, initial: State, warn: Callable[[str], None]) -> State:
        state, problems = initial, []
        for step in history.checkpoints:
            name = checkpoint_file(self._run_id, step)
            try:
                found = checkpoint.from_bytes(
                    self._store.read(name) or b"", self._run_id, step, initial
                )
            except checkpoint.CheckpointError as error:
                problems.append(f"{self._store.describe(name)} {error}")
                continue
            if history.leads_up_to(step, self._job.schedule.eval_every):
                state = found
                break
            problems.append(f"{self._store.describe(name)} is ahead of the run's stored metrics")
        for problem in problems:
            warn(f"{problem}; resuming from step {state.step}.")
        return state
