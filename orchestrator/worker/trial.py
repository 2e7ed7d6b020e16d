"""One trial's work on a worker: its pack, tried again when it raises."""

import collections
import contextlib
import functools
import operator
import platform
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh

from analysis.store.status import Status
from orchestrator.errors import WorkerLost, in_full
from orchestrator.worker.ahead import Ahead, Preparation, can_compile_ahead
from orchestrator.worker.cutting import cut_to_fit, seed_of
from orchestrator.worker.job import Assignment, Job, RunReport, TrialReport
from orchestrator.worker.pack_training import PackTraining
from orchestrator.worker.run_files import describe_problem, recorded_seating
from orchestrator.worker.seating import Seating
from search_spaces.errors import SweepError, describe_error
from search_spaces.settings.run import RunSettings
from search_spaces.user_code.importing import UserCode
from trainers import memory, numerics
from trainers.pack import Pack, lower_pack
from trainers.problem import Problem
from trainers.task import Task
from trainers.tasks import task_of

ATTEMPTS = 3

Action = Callable[[Pack], object]
Timer = Callable[[], contextlib.AbstractContextManager[None]]


def pack_opener(
    job: Job, mesh: Mesh | None, kind: Callable[..., Pack] = Pack
) -> Callable[[Sequence[RunSettings], Problem], Pack]:
    return functools.partial(kind, mesh=mesh, plain_kernels=job.plain_kernels)


class Trainer:
    """Lives as long as its worker, and keeps the last problem on the device for the next pack.

    Without `retries` an error is raised, unless halving the pack may mend it. `briefly` times
    the checks of the device's health.
    """

    def __init__(
        self,
        job: Job,
        mesh: Mesh | None = None,
        open_pack: Callable[[Sequence[RunSettings], Problem], Pack] | None = None,
        retries: bool = True,
        briefly: Timer = contextlib.nullcontext,
    ) -> None:
        self._device_fault = functools.partial(_device_fault, briefly)
        if retries and (fault := self._device_fault()):  # and another process would fare no better
            raise SweepError(
                f"{platform.node()}: its device fails even in a new process: {fault.rstrip('.')}. "
                "Restart or remove that machine, and run the same command again."
            )
        self._job, self._code = job, UserCode(job.sources)
        self._mesh = mesh
        self._retries = retries
        self._open_pack = open_pack or pack_opener(job, mesh)
        self._problems: dict[object, Problem] = {}
        self._queue: collections.deque[list[Assignment]] = collections.deque()
        self._training: PackTraining | None = None
        self._seated: Seating | None = None  # the first in the queue, once it is cut to size
        self._halved: set[str] = set()  # the runs whose recorded places have failed them
        self._failures = 0
        self._has_saved = False
        self._then: list[Assignment] | None = None
        self._ahead, self._expected = Ahead(), list[RunSettings]()

    def assign(self, pack: list[Assignment], then: list[Assignment] | None = None) -> None:
        """`then` is the pack that will probably follow."""
        self._queue, self._then = collections.deque([pack]), then
        self._training, self._seated, self._failures = None, None, 0
        self._halved.clear()

    def advance(self) -> TrialReport:
        report = TrialReport()
        try:
            with self._code.importable():
                self._advance(report)
        except SweepError as error:
            report.fatal = str(error)
            self._training = None
            self._queue.clear()
        except WorkerLost:
            self._training = None
            raise
        except Exception as error:
            if not (self._retries or (len(self._seating.places) > 1 and _is_out_of_memory(error))):
                raise
            # A broken device would fail every queued pack. So a worker that used to get on leaves
            # the verdict to a new one.
            if (self._has_saved and _may_be_the_devices(error)) or self._device_fault():
                self._training = None
                raise WorkerLost(f"its device raised {describe_error(error)}") from error
            self._retry_or_fail(report, error)
        report.done = not self._queue
        return report

    def save(self) -> None:
        if self._training:
            with self._code.importable():
                self._training.save()

    def _advance(self, report: TrialReport) -> None:
        if self._training is None:  # reported on its own, since compiling comes next
            problem = self._problem(self._queue[0][0].run.settings)
            self._seated = seating = self._split_off_first(problem)
            # First, since the report needs them even if this model fails.
            describe_problem(self._job, seating.members[0].run, problem)
            if seating.settings == self._expected:
                self._ahead.wait()
            opened = self._open_pack(seating.settings, problem)
            task, warn = problem.description, report.warnings.append
            self._training = PackTraining(self._job, task, seating, opened, warn)
            report.compiling = True
            self._ahead.prepare(self._programs_of_the_next(problem))
        else:
            self._ahead.advance()  # first, so that it never stands between a slice and a stop
            before = self._saved_steps()
            try:
                report.busy_seconds = self._training.advance()
            finally:
                self._has_saved |= self._saved_steps() != before
        report.runs = self._training.reports()
        if self._training.done:
            self._next_pack()

    def _programs_of_the_next(self, present: Problem) -> Preparation:
        pack = self._queue[1] if len(self._queue) > 1 else self._then
        if not (pack and can_compile_ahead()):
            return
        task = task_of(pack[0].run.settings, self._job.data)
        runs = self._expected = self._first_part(pack, task).settings
        yield None
        if task == present.task:
            arrays, probes = present.arrays, list(present.probes.values())
        else:  # building its probes would keep the device from training
            with numerics.pinned():
                arrays, probes = jax.device_get(task.arrays()), []
        yield from lower_pack(runs, task, arrays, probes, self._mesh, self._job.plain_kernels)

    def _saved_steps(self) -> list[int]:
        return [run.saved_step for run in self._training.reports()] if self._training else []

    @property
    def _seating(self) -> Seating:
        return self._seated or Seating.of(self._queue[0])

    def _split_off_first(self, problem: Problem) -> Seating:
        """The rest stay together, so a worker that takes them over cuts them as this one would."""
        pack = self._queue[0]
        first = self._first_part(pack, problem.task)
        self._queue[0] = first.members
        if rest := [member for member in pack if member not in first.members]:
            self._queue.insert(1, rest)
        return first

    def _first_part(self, pack: list[Assignment], task: Task) -> Seating:
        """A part that has begun is tried as it was, whatever memory seems to be free now."""
        whole = [member for member in pack if member.run.run_id not in self._halved]
        if begun := recorded_seating(self._job, whole):
            return begun
        size = len(pack)
        if self._job.fit_to_memory:
            size = memory.largest_pack(pack[0].run.settings, task, size, self._mesh)
        return Seating.of(cut_to_fit(pack, size, seed_of)[0])

    def _problem(self, run: RunSettings) -> Problem:
        if run.problem not in self._problems:
            self._problems.clear()
            task = task_of(run, self._job.data)
            self._problems[run.problem] = Problem.build(task, self._job.schedule, self._mesh)
        return self._problems[run.problem]

    def _retry_or_fail(self, report: TrialReport, error: Exception) -> None:
        seating, cause = self._seating, describe_error(error)
        pack, size = seating.members, len(seating.places)
        report.runs = self._training.reports() if self._training else []
        ended = {run.run_id for run in report.runs if run.status != Status.RUNNING}
        self._training = None
        self._failures += 1
        if size > 1:  # half may fit in memory, and one run's fault must spare the rest
            report.warnings.append(
                f"Training {size} runs together raised {cause}; trying again in two smaller groups."
            )
            self._next_pack()
            self._halved.update(run.run_id for run, _ in pack)
            self._queue.extend(seating.halves(ended))
        elif self._failures < ATTEMPTS:
            report.warnings.append(f"Run {pack[0].run.run_id} raised {cause}; trying again.")
        else:
            report.runs = [RunReport(pack[0].run.run_id, Status.FAILED, error=in_full(error))]
            self._next_pack()

    def _next_pack(self) -> None:
        self._queue.popleft()
        self._training, self._seated, self._failures = None, None, 0
        self._ahead.prepare(iter(()))  # what is left would keep this problem on the device


def _device_fault(briefly: Timer) -> str | None:
    """What the simplest sum raises on this process's devices, if anything."""
    try:
        for device in jax.local_devices():
            with briefly():
                one = jax.device_put(np.int32(1), device)
                np.asarray(one + one)
    except Exception as error:
        return describe_error(error)
    return None


def _may_be_the_devices(error: Exception) -> bool:
    """Whether it came from running a program, and not from tracing one or from its size."""
    return isinstance(error, jax.errors.JaxRuntimeError) and not _is_out_of_memory(error)


def _is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


def pack_proxy(apply: Callable[[str, Action], Any]) -> Pack:
    """A stand-in for a `Pack`, whose calls go elsewhere or are timed.

    `apply` gets the name of each method or attribute that is used, and the use.
    """

    class Proxy:
        def __getattr__(self, name: str) -> Any:
            if not callable(getattr(Pack, name, None)):
                return apply(name, operator.attrgetter(name))
            return lambda *args, **named: apply(name, operator.methodcaller(name, *args, **named))

        def __setattr__(self, name: str, value: object) -> None:
            apply(f"{name}=", lambda pack: setattr(pack, name, value))

    return cast(Pack, Proxy())
