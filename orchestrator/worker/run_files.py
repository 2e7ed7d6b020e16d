"""What a worker stores: a run's metrics, checkpoints and stretches, and its problem's files."""

import functools
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import jax
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analysis.store.files import Store, concurrently
from analysis.store.layout import (
    BASELINES_SCHEMA,
    HEADS,
    HEADS_SCHEMA,
    METRICS,
    METRICS_SCHEMA,
    SAMPLES,
    SAMPLES_SCHEMA,
    STRETCHES_SCHEMA,
    baselines_file,
    checkpoint_file,
    part_file,
    start_file,
    stretches_file,
)
from analysis.store.lock import Writer
from analysis.store.rewrites import Rewrites
from analysis.store.run_tables import is_full, read_file, read_parts
from analysis.store.status import StoredRun
from orchestrator.errors import storage_errors
from orchestrator.hosts.machine import versions
from orchestrator.worker.job import Assignment, Job
from orchestrator.worker.seating import Place, Seating
from search_spaces.errors import SweepError
from search_spaces.search.plan import Run
from search_spaces.settings.task_description import TRAIN, Score
from trainers import checkpoint
from trainers.pack import first_training_batch
from trainers.problem import Problem
from trainers.scoring.rows import HeadRow, MetricRow
from trainers.step import State


class _GrowingTable:
    """One run's rows of a table, handed to `rewrites` as they come.

    Only the last part is ever rewritten, so an evaluation costs the same however late it is.
    """

    def __init__(
        self, store: Store, rewrites: Rewrites, folder: str, run_id: str, schema: pa.Schema
    ) -> None:
        self._rewrites, self._folder, self._run_id, self._schema = rewrites, folder, run_id, schema
        self._parts = read_parts(store, folder, run_id)

    @property
    def whole(self) -> pa.Table:
        return pa.concat_tables(self._parts)

    def add(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """The rows of one evaluation, less the run's id."""
        new = pa.Table.from_pylist([{"run_id": self._run_id, **row} for row in rows], self._schema)
        if is_full(self._parts[-1]):
            self._parts.append(self._schema.empty_table())
        self._replace(len(self._parts) - 1, pa.concat_tables([self._parts[-1], new]))

    def keep(self, steps: Sequence[int]) -> None:
        """From the last part back, so that a kill leaves no gap. A part that loses all its rows
        stays as an empty file, since a reader may have listed it."""
        for index, part in reversed(list(enumerate(self._parts))):
            kept = part.filter(pc.is_in(part["step"], pa.array(steps, pa.int64())))
            if len(kept) < len(part):
                self._replace(index, kept)
        while len(self._parts) > 1 and not len(self._parts[-1]):
            self._parts.pop()

    def _replace(self, index: int, part: pa.Table) -> None:
        self._parts[index] = part = part.combine_chunks()
        self._rewrites.put(part_file(self._folder, self._run_id, index), part)


class RunFiles:
    def __init__(self, job: Job, run: Run, with_heads: bool) -> None:
        self._schedule, self._writer, self._store = job.schedule, job.writer, job.store
        self._run, self._run_id = run, run.run_id
        self._heads: _GrowingTable | None = None
        self._rewrites = Rewrites(job.writer)
        table = functools.partial(_GrowingTable, self._store, self._rewrites)
        with storage_errors(self._store):
            self._metrics = table(METRICS, run.run_id, METRICS_SCHEMA)
            if with_heads:
                self._heads = table(HEADS, run.run_id, HEADS_SCHEMA)
        self._latest: dict[Score, float | None] = {}
        self.saved_step = 0

    @property
    def stored(self) -> StoredRun:
        return StoredRun(self._metrics.whole, self._heads.whole if self._heads else None)

    def latest(self, score: Score) -> float | None:
        if score not in self._latest:
            self._latest[score] = self.stored.latest(score)
        return self._latest[score]

    def restore(self, initial: State, warn: Callable[[str], None]) -> State:
        """The newest sound checkpoint, or the first state. Rows that do not lead up to it go."""
        with storage_errors(self._store):
            state = self._newest_sound(self._first_state(initial), warn)
            self.saved_step = int(state.step)
            scored = self.stored.scored
            kept = [
                step
                for step in scored[scored <= self.saved_step].tolist()
                if self._schedule.is_due(step, self._run.first_step)
            ]
            for table in filter(None, [self._heads, self._metrics]):
                table.keep(kept)
            self._rewrites.store()
        return state

    def add(self, rows: Sequence[MetricRow], heads: Sequence[HeadRow] = ()) -> None:
        """In a bucket they may be held back, until a later `store_scores` or checkpoint."""
        if self._heads and heads:
            self._heads.add(row._asdict() for row in heads)
        self._metrics.add(row._asdict() for row in rows)
        self.store_scores(if_due=True)
        self._latest |= {Score(row.probe, row.metric): row.value for row in rows}

    def store_scores(self, *, if_due: bool = False) -> None:
        with storage_errors(self._store):
            (self._rewrites.store_if_due if if_due else self._rewrites.store)()

    def save(self, state: State) -> None:
        self.store_scores()  # so that no checkpoint is ever ahead of them
        step, run_id = int(state.step), self._run_id
        data = checkpoint.to_bytes(run_id, state, self._listed_start_of_sums(step))
        with storage_errors(self._store):
            self._writer.write(checkpoint_file(run_id, step), data)
            stored = self._store.checkpoint_steps(run_id)
            kept = self._schedule.kept_among(other for other in stored if other <= step)
            for other in set(stored).difference(kept, self._schedule.kept_steps):
                self._writer.delete(checkpoint_file(run_id, other))
        self.saved_step = step

    def _listed_start_of_sums(self, step: int) -> int | None:
        """The step after which the sums begin, if it is one of `eval_steps` alone."""
        since = self._schedule.last_due(step, self._run.first_step)
        return since if since > self._schedule.last_multiple(step, self._run.first_step) else None

    def _with_own_sums(self, state: State, data: bytes) -> State:
        step = int(state.step)
        if (since := self._listed_start_of_sums(step)) is None or checkpoint.summed_since(data):
            return state
        begun = self._schedule.last_multiple(step, self._run.first_step)
        return _without_earlier_rows(state, self._metrics.whole, begun, since)

    def _first_state(self, initial: State) -> State:
        if (parent := self._run.parent) is None:
            return initial
        name = start_file(parent.digest)
        data, recount = self._store.read(name) or b"", parent.past is None
        try:
            return checkpoint.warm_start(data, parent.run_id, parent.step, initial, recount)
        except checkpoint.CheckpointError as error:
            raise SweepError(
                f"{self._store.describe(name)} {error}. Delete it and run the sweep again."
            ) from None

    def _newest_sound(self, initial: State, warn: Callable[[str], None]) -> State:
        state, stored, problems = initial, self.stored, []
        for step in self._store.checkpoint_steps(self._run_id):
            name = checkpoint_file(self._run_id, step)
            data = self._store.read(name) or b""
            try:
                found = checkpoint.from_bytes(data, self._run_id, step, initial)
            except checkpoint.CheckpointError as error:
                problems.append(f"{self._store.describe(name)} {error}")
                continue
            if stored.leads_up_to(step, self._schedule, self._run.first_step):
                state = self._with_own_sums(found, data)
                break
            problems.append(f"{self._store.describe(name)} is ahead of the run's stored metrics")
        for problem in problems:
            warn(f"{problem}; resuming from step {state.step}.")
        return state


def _without_earlier_rows(state: State, metrics: pa.Table, begun: int, since: int) -> State:
    """From sums that began after step `begun`, take what the rows up to `since` have reported.

    Checkpoints of formats 1 and 2 have such sums. A score that has no rows, as it only feeds a
    chance level, keeps its mean.
    """
    step, rows = int(state.step), metrics.filter(pc.equal(metrics["probe"], TRAIN))
    reported = rows.filter(pc.equal(rows["step"], since)).to_pylist()
    means = {row["metric"]: row["value"] for row in reported}  # these too began after `begun`
    sums = {
        name: float(total) - (since - begun) * means.get(name, float(total) / (step - begun))
        for name, total in state.train_sums.items()
    }
    left = {name: np.asarray(total * (step > since), np.float32) for name, total in sums.items()}
    return state._replace(train_sums=left)  # type: ignore[arg-type]


def record_stretch(
    job: Job, run_id: str, from_step: int, places: Sequence[Place], kernels: str
) -> None:
    """What trains a run, each time that a worker takes it up."""
    row = {
        "run_id": run_id,
        "from_step": from_step,
        "started": datetime.now(UTC),
        **_circumstances(job, run_id),
        "pack_size": len(places),
        "pack_runs": [place.run_id for place in places],
        "pack_seeds": [place.seed for place in places],
        "versions": versions(),
        "kernels": kernels,
    }
    name = stretches_file(run_id)
    with storage_errors(job.store):
        earlier = read_file(job.store, name).to_pylist()
        job.writer.write_rows(name, [*earlier, row], STRETCHES_SCHEMA)


def recorded_seating(job: Job, runs: Sequence[Assignment]) -> Seating | None:
    """Of a pack in which some of these runs last trained, if in this trial and on such a device.

    A pack may be halved before all its runs have recorded that, so the smallest comes first.
    """
    ids = [run.run_id for run, _ in runs if run.run_id in job.trials]
    with storage_errors(job.store):
        tables = concurrently(lambda run_id: read_file(job.store, stretches_file(run_id)), ids)
    last = (row for table in tables for row in table.to_pylist()[-1:])
    alike = [row for row in last if _circumstances(job, row["run_id"]).items() <= row.items()]
    if not alike:
        return None
    row = min(alike, key=lambda each: each["pack_size"])
    return Seating.among(runs, list(map(Place, row["pack_runs"], row["pack_seeds"])))


def _circumstances(job: Job, run_id: str) -> dict[str, object]:
    return {
        "trial": job.trials.get(run_id),
        "device": _device_kind(job.device) + ("" if job.compiled else " without jit"),
        "devices": job.devices,
    }


def _device_kind(placed_on: str) -> str:
    if placed_on == "cpu":
        return f"cpu {platform.machine()}"
    # The worker that leads a slice opens no chip, and cannot tell their kind.
    return str(jax.local_devices()[0].device_kind) if jax.default_backend() != "cpu" else placed_on


def describe_problem(job: Job, run: Run, problem: Problem) -> None:
    """Store what the report says of the data itself: a few real sequences, and the baselines.

    Whichever worker comes first does, so that no run has scores before they are there.
    """

    def is_due(owner: Run, name: str) -> bool:
        with storage_errors(job.store):
            return owner.settings.problem == run.settings.problem and job.store.read(name) is None

    if job.samples_from and is_due(job.samples_from, SAMPLES):
        store_samples(job.writer, job.samples_from, problem)
    for owner in job.baselines_from:
        if is_due(owner, baselines_file(owner.run_id)):
            store_baselines(job.writer, owner, problem)


def store_samples(writer: Writer, run: Run, problem: Problem) -> None:
    shown = {TRAIN: first_training_batch(run.settings, problem)}
    shown |= {name: probe.sequences for name, probe in problem.probes.items()}
    rows = [
        {"run_id": run.run_id, "probe": probe, **row}
        for probe, sequences in shown.items()
        for row in problem.task.examples(probe, sequences)
    ]
    with storage_errors(writer.store):
        writer.write_rows(SAMPLES, rows, SAMPLES_SCHEMA)


def store_baselines(writer: Writer, run: Run, problem: Problem) -> None:
    rows = [{"run_id": run.run_id, **row._asdict()} for row in problem.baselines()]
    with storage_errors(writer.store):
        writer.write_rows(baselines_file(run.run_id), rows, BASELINES_SCHEMA)
