"""How far a running sweep is, for the terminal and for those who watch its store."""

import collections
import time
from typing import Any

from analysis.store.layout import cell_values
from analysis.store.live import LiveRun
from analysis.store.status import Status, awaits_training
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.packing import step_cost
from orchestrator.worker.job import TrialReport

_RATE_WINDOW_SECONDS = 1800


class Progress:
    def __init__(self, agenda: Agenda) -> None:
        self.agenda = agenda
        self.starting = True  # until a run is heard of
        self.running: dict[str, LiveRun] = {}
        self.share_done = 0.0
        self.worker_seconds = self.busy_seconds = 0.0
        self._seconds_per_work: float | None = None
        self._first_seen: dict[str, int] = {}  # each run's step, to which it may have been copied
        self._marks: collections.deque[tuple[float, float]] = collections.deque()

    @property
    def seconds_left(self) -> float | None:
        if self.agenda.undrawn or self._seconds_per_work is None:
            return None
        return self._work()[0] * self._seconds_per_work

    @property
    def complete_cells(self) -> int:
        """How many grid cells have no run left to train."""
        waiting: dict[tuple[Any, ...], bool] = collections.defaultdict(bool)
        for row in self.agenda.rows:
            waiting[cell_values(self.agenda.sweep, row)] |= awaits_training(row)
        return len(waiting) - sum(waiting.values())

    def record(self, report: TrialReport) -> None:
        self.worker_seconds += report.worker_seconds
        self.busy_seconds += report.busy_seconds
        for run in report.runs:
            self.starting = False
            self.running.pop(run.run_id, None)
            if run.status == Status.RUNNING:
                self.running[run.run_id] = LiveRun(
                    phase="compiling" if report.compiling else "training",
                    step=run.step or 0,
                    loss=run.loss,
                    icl=run.icl,
                    iwl=run.iwl,
                )

    def measure(self) -> None:
        """Bring the share done and the time left up to date, from the recent rate of work."""
        agenda, now, done = self.agenda, time.monotonic(), 0.0
        for row in agenda.rows:
            before = self._first_seen.setdefault(row["run_id"], row["last_step"])
            done += (row["last_step"] - before) * agenda.costs[row["run_id"]]
        if len(self._marks) == 1 and done <= self._marks[0][1]:
            self._marks.clear()  # starting up and compiling say nothing about the rate
        self._marks.append((now, done))
        while now - self._marks[0][0] > _RATE_WINDOW_SECONDS:
            self._marks.popleft()
        then, earlier = self._marks[0]
        has_rate = done > earlier and now - then >= 10
        left, total = self._work()
        self.share_done = 1 - left / total
        self._seconds_per_work = (now - then) / (done - earlier) if has_rate else None

    def _work(self) -> tuple[float, float]:
        """What is left at this moment, and what there is in all."""
        agenda = self.agenda
        total = left = sum(
            step_cost(agenda.sweep, run.settings) * (steps - run.first_step)
            for run, steps in agenda.to_confirm
        )
        for row in agenda.rows:
            cost = agenda.costs[row["run_id"]]
            total += row["steps"] * cost
            left += (row["steps"] - row["last_step"]) * cost * awaits_training(row)
        return left, total
