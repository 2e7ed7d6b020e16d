"""What a run's stored files say about how far it has come."""

import dataclasses
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from analysis.store import run_tables
from analysis.store.files import Store
from analysis.store.layout import HEADS, HEADS_SCHEMA, METRICS, METRICS_SCHEMA, RunRow
from analysis.store.run_tables import Steps, has_no_gap, read_run, steps_of
from search_spaces.search.adaptive import Performance
from search_spaces.settings.sweep import Schedule
from search_spaces.settings.task_description import TRAIN_LOSS, Score, TaskDescription


@dataclasses.dataclass(frozen=True)
class StoredRun:
    metrics: pa.Table
    heads: pa.Table | None  # None unless they are scored in training

    @classmethod
    def read(cls, store: Store, run_id: str, with_heads: bool = False) -> Self:
        heads = read_run(store, HEADS, run_id, HEADS_SCHEMA) if with_heads else None
        return cls(read_run(store, METRICS, run_id, METRICS_SCHEMA), heads)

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
        return run_tables.with_heads(steps, steps_of(self.heads), self.diverged_at)

    def leads_up_to(self, checkpoint: int, schedule: Schedule, first_step: int) -> bool:
        """Whether resuming from this checkpoint would leave no gap in the metrics."""
        scored = self.scored
        has_first = first_step in scored or not schedule.is_due(first_step, first_step)
        return has_first and has_no_gap(scored, schedule, first_step, checkpoint)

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


def latest_scores(store: Store, runs: Iterable[RunRow], score: Score) -> dict[str, float | None]:
    """Of each run that has begun."""

    def read(run_id: str) -> tuple[str, float | None]:
        return run_id, StoredRun.read(store, run_id).latest(score)

    with ThreadPoolExecutor() as pool:  # a request to object storage is mostly waiting
        return dict(pool.map(read, (run["run_id"] for run in runs if run["last_step"])))
