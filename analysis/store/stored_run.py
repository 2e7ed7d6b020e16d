"""What a run's stored files say about how far it has come."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analysis.store.files import Store
from analysis.store.layout import HEADS, HEADS_SCHEMA, METRICS, METRICS_SCHEMA, RunRow
from analysis.store.run_tables import Steps, read_run, scores_heads, steps_of
from search_spaces.search.adaptive import Performance
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import LOSS, TRAIN, TRAIN_LOSS, Score, TaskDescription


@dataclasses.dataclass(frozen=True)
class StoredRun:
    metrics: pa.Table
    heads: pa.Table | None  # None unless they are scored in training

    @classmethod
    def read(cls, store: Store, run_id: str, with_heads: bool = False) -> Self:
        heads = read_run(store, HEADS, run_id, HEADS_SCHEMA) if with_heads else None
        return cls(read_run(store, METRICS, run_id, METRICS_SCHEMA), heads)

    @classmethod
    def of_row(cls, store: Store, run: RunRow, schedule: Schedule) -> Self:
        """With its heads, if training scores them."""
        return cls.read(store, run["run_id"], scores_heads(schedule, run["model.arch"]))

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
        if scores_heads(schedule, run["model.arch"]):
            steps = _with_heads(steps, of_heads[run_id], min(diverged[run_id], default=None))
        yield steps


def _with_heads(scored: Steps, of_heads: Steps, diverged_at: int | None) -> Steps:
    """Those of the steps that have the heads' rows too. A divergence needs none."""
    return np.compress(np.isin(scored, of_heads) | (scored == diverged_at), scored)


def has_no_gap(scored: Steps, schedule: Schedule, first: int, until: int) -> bool:
    """Whether each step that is due after `first`, and up to `until`, was scored."""
    found, due = set(scored.tolist()), itertools.chain(*schedule.due_between(first, until))
    return all(step in found for step in due)


def _steps_by_run(table: pa.Table) -> dict[str, Steps]:
    grouped = table.group_by("run_id", use_threads=False).aggregate([("step", "distinct")])
    by_run: dict[str, Steps] = defaultdict(lambda: np.empty(0, np.int64))
    for run_id, steps in zip(grouped["run_id"], grouped["step_distinct"], strict=True):
        by_run[run_id.as_py()] = np.sort(steps.values.to_numpy())
    return by_run
