"""Training a pack in short slices, scoring and saving on schedule."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence

import numpy as np

from analysis.store.status import Status
from orchestrator.worker.job import Assignment, Job, RunReport
from orchestrator.worker.run_files import RunFiles, record_stretch
from orchestrator.worker.seating import Seating
from search_spaces.errors import SweepError
from search_spaces.settings.task_description import ABLATIONS, OF_HEADS, TRAIN_LOSS, TaskDescription
from trainers.pack import Pack

# How often progress is reported and a stop is noticed. Slicing never changes a result.
SLICE_SECONDS = 2.0


@dataclasses.dataclass
class _Member:
    index: int
    assignment: Assignment
    files: RunFiles
    step: int = 0
    status: Status = Status.RUNNING

    def end(self, status: Status) -> None:
        self.files.store_scores()
        self.status = status


class PackTraining:
    def __init__(
        self,
        job: Job,
        task: TaskDescription,
        seating: Seating,
        pack: Pack,
        warn: Callable[[str], None],
    ) -> None:
        self._job = job
        self._task = task
        self._schedule = job.schedule
        self._pack = pack
        self._busy_seconds = 0.0
        self._size = len(seating.places)
        with_heads = not OF_HEADS.isdisjoint(job.schedule.probes) and pack.has_heads
        self._members = [
            _Member(seating.index(each), each, RunFiles(job, each.run, with_heads))
            for each in seating.members
        ]
        self._in_use = set(range(self._size))
        states = self._pack.states
        for member in self._members:
            states[member.index] = member.files.restore(states[member.index], warn)
        self._pack.states = states
        self._steps_per_slice = 1
        for member in self._members:
            member.step = member.files.saved_step
        there = [member for member in self._members if member.step >= member.assignment.steps]
        due = [member for member in self._members if member in there or self._is_due(member)]
        self._evaluate([member for member in due if member.step not in member.files.stored.scored])
        unmoved = [each for each in self._members if each.step == each.assignment.run.first_step]
        self._save([member for member in unmoved if member.step in self._schedule.kept_steps])
        for member in there:
            member.end(Status.FINISHED)
        self._prune(self._active)  # its last worker may have died before it could say so
        kernels = pack.kernels
        for member in self._active:
            run_id = member.assignment.run.run_id
            record_stretch(job, run_id, member.step, seating.places, kernels)

    @property
    def done(self) -> bool:
        return not self._active

    def advance(self) -> float:
        """Train for about one slice, and return the seconds that went on training and scoring."""
        self._busy_seconds = 0.0
        try:
            self._pack.compile()
            deadline = time.monotonic() + SLICE_SECONDS
            while self._active and time.monotonic() < deadline:
                self._train_to_next_stop()
        except Exception:
            with contextlib.suppress(SweepError):  # a failed run keeps its scores
                for member in self._active:
                    member.files.store_scores()
            raise
        for member in self._active:
            member.files.store_scores(if_due=True)
        return self._busy_seconds

    def save(self) -> None:
        """Checkpoint wherever the runs are, so that a stop loses nothing."""
        self._save([member for member in self._active if member.step > member.files.saved_step])

    def reports(self) -> list[RunReport]:
        return [
            RunReport(
                member.assignment.run.run_id,
                member.status,
                member.step,
                member.files.saved_step,
                loss=member.files.latest(TRAIN_LOSS),
                icl=member.files.latest(self._task.icl),
                iwl=member.files.latest(self._task.iwl) if self._task.iwl else None,
            )
            for member in self._members
        ]

    @property
    def _active(self) -> list[_Member]:
        return [member for member in self._members if member.status == Status.RUNNING]

    def _is_due(self, member: _Member) -> bool:
        return self._schedule.is_due(member.step, member.assignment.run.first_step)

    def _rest_empty_places(self) -> None:
        """A state that is marked as diverged takes no step, so no other waits for it."""
        active = {member.index for member in self._active}
        if active != self._in_use:
            states = self._pack.states
            for index in self._in_use - active:
                states[index] = states[index]._replace(diverged=np.True_)  # type: ignore[arg-type]
            self._pack.states, self._in_use = states, active

    def _train_to_next_stop(self) -> None:
        self._rest_empty_places()
        start = min(member.step for member in self._active)
        until = min(
            start + self._steps_per_slice,
            self._schedule.next_due(start),
            self._schedule.next_saved(start),
            *(member.assignment.steps for member in self._active),
        )
        began = time.monotonic()
        self._pack.train_until(until)
        seconds = time.monotonic() - began
        self._busy_seconds += seconds
        self._steps_per_slice = max(1, round((until - start) / seconds * SLICE_SECONDS / 2))

        steps, diverged = self._pack.steps, self._pack.diverged
        moved = [member for member in self._active if member.step < until]
        for member in moved:
            member.step = steps[member.index]
            if diverged[member.index]:
                self._end_as_diverged(member)
        moved = [member for member in moved if member.status == Status.RUNNING]
        finished = [member for member in moved if member.assignment.steps == until]
        # Metrics go first, so that no checkpoint is ever ahead of them.
        self._evaluate(moved if self._schedule.is_due(until) else finished)
        if self._schedule.is_due(until):
            self._pack.restart_train_sums([member.index for member in moved])
        self._save(moved if self._schedule.is_saved(until) else finished)
        for member in finished:
            member.end(Status.FINISHED)
        self._prune([member for member in moved if member.status == Status.RUNNING])

    def _prune(self, members: Sequence[_Member]) -> None:
        for member in members:
            thresholds = self._job.pruning_thresholds.get(member.assignment.run.run_id, {})
            if member.step not in thresholds:
                continue
            stored, first = member.files.stored, member.assignment.run.first_step
            best = stored.performance(self._task, self._job.objective, first).best()
            if best < thresholds[member.step]:
                self._save([member])
                member.end(Status.PRUNED)

    def _evaluate(self, members: Sequence[_Member]) -> None:
        if not members:
            return
        began = time.monotonic()
        since = [0] * self._size
        for each in self._members:
            first = each.assignment.run.first_step
            since[each.index] = self._schedule.last_due(each.step - 1, first)
        rows = self._pack.evaluate(since)
        of_heads = OF_HEADS.intersection(self._schedule.probes)
        heads = self._pack.score_heads(ABLATIONS in of_heads) if of_heads else None
        self._busy_seconds += time.monotonic() - began
        for member in members:
            member.files.add(rows[member.index], heads[member.index] if heads else ())

    def _save(self, members: Sequence[_Member]) -> None:
        states = self._pack.states if members else []
        for member in members:
            member.files.save(states[member.index])

    def _end_as_diverged(self, member: _Member) -> None:
        member.files.add([self._pack.divergence_row(member.step)])
        member.end(Status.DIVERGED)
