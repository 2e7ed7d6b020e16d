"""`--local`: the executor that trains in this process, which may be a notebook's."""

import bdb
import contextlib
import functools
import itertools
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import jax

from analysis.store import outages
from orchestrator.errors import blame_runs
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.signals import DeferredStop
from orchestrator.worker.devices import (
    cpus_of_a_worker,
    local_devices,
    mesh_of,
    seconds_worth_caching,
)
from orchestrator.worker.job import Assignment, OwnDevices, TrialReport, Work
from orchestrator.worker.trial import Trainer, pack_opener
from search_spaces.errors import InputError, user_frames
from search_spaces.settings.run import RunSettings
from trainers import numerics
from trainers.cache import compilation_cache
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.scoring.rows import MetricRow
from trainers.task import Probe

T = TypeVar("T")


@contextlib.contextmanager
def local_executor(
    execution: Execution, *, owns_process: bool = False, dry_run: bool = False
) -> Iterator["LocalExecutor"]:
    """Afterwards JAX's settings are as before. Unless it `owns_process`, so is all else."""
    debugging, platforms = numerics.debugging_flags(), jax.config.values["jax_platforms"]
    try:
        with (
            compilation_cache(seconds_worth_caching(dry_run)),
            numerics.pinned(),
            jax.set_mesh(None),  # a caller's would move all work to its devices
        ):
            executor = LocalExecutor(execution, debugging, owns_process)
            with jax.default_device(cpus_of_a_worker(1)[0]):  # for all but training
                yield executor
    except InputError as refusal:
        if _is_from_quitting(refusal):
            raise bdb.BdbQuit from None
        if theirs := next(filter(user_frames, _causes(refusal)), None):
            traceback.print_exception(theirs)  # of which a check's message has only one line
        raise
    finally:
        jax.config.update("jax_platforms", platforms)  # the checks narrow it
        outages.wait_again()


class LocalExecutor:
    """Trains one pack after another. An error ends the sweep, and is the caller's to see."""

    def __init__(self, execution: Execution, debugging: set[str], owns_process: bool) -> None:
        if debugging and (size := execution.runs_per_trial or 1) > 1:
            raise InputError(
                f"--runs-per-trial {size}: {min(debugging).upper()} follows one run, and cannot "
                "show the values of runs that train together. Unset it, or leave out "
                "--runs-per-trial."
            )
        self.execution = replace(execution, runs_per_trial=1) if debugging else execution
        self._debugging = debugging
        self._stop = DeferredStop()
        devices = local_devices(execution, owns_process)
        self.own_devices = OwnDevices(
            Placement(devices[0].platform, {}, 1, execution.devices_per_run, local=True),
            mesh_of(devices),
            functools.partial(jax.default_device, devices[0]),
        )

    def check(self, checks: Callable[[], T]) -> T:
        """Compiled, so that no debugging flag decides what passes."""
        try:
            with self._without_breakpoints():
                return checks()
        except InputError as error:
            if not self._debugging or _is_from_quitting(error):
                raise
            refusal = error
        try:
            with numerics.debugging(self._debugging):  # which may show where the fault lies
                checks()
        except (InputError, FloatingPointError) as again:  # perhaps at an earlier, harmless NaN
            raise refusal from again
        raise refusal

    def train(self, work: Work) -> None:
        placement, mesh, _ = self.own_devices
        work.on_event(("Device", placement))
        compiled = numerics.DISABLE_JIT not in self._debugging
        if not compiled:
            rounding = (
                "JAX_DISABLE_JIT is set: steps are slow, and the stored results are rounded "
                "differently from a compiled run's."
            )
            work.on_event(("Warning", rounding))
        kind: Callable[..., Pack] = Pack
        if self._debugging:
            kind = functools.partial(DebuggedPack, flags=self._debugging)
        while job := work.next_job(placement):
            open_pack = pack_opener(job, mesh, kind)
            trainer = Trainer(replace(job, compiled=compiled), mesh, open_pack, retries=False)
            for pack, then in itertools.zip_longest(job.packs, job.packs[1:]):
                trainer.assign(pack, None if self._debugging else then)
                self._train_pack(trainer, pack, work)

    def _train_pack(self, trainer: Trainer, pack: list[Assignment], work: Work) -> None:
        report: TrialReport | None = TrialReport()
        try:
            while report and not report.done:
                with self._stop.block():
                    report = None  # in the middle of a slice, weights may be ahead of the metrics
                    report = self._advance(trainer, pack)
                work.on_event(report)
                work.on_tick()
        except KeyboardInterrupt:
            if report:
                with self.own_devices.as_default():
                    trainer.save()
            raise

    def _advance(self, trainer: Trainer, pack: list[Assignment]) -> TrialReport:
        began = time.monotonic()
        try:
            with self.own_devices.as_default():
                report = trainer.advance()
                jax.effects_barrier()  # so that `jax.debug.print` comes before our own lines
        except Exception as error:
            blame_runs(error, [run.run_id for run, _ in pack])
            raise
        report.worker_seconds = time.monotonic() - began
        return report

    @contextlib.contextmanager
    def _without_breakpoints(self) -> Iterator[None]:
        """Whoever turns jit off wants to stop at values, and the checks have only shapes."""
        theirs = sys.breakpointhook
        if numerics.DISABLE_JIT in self._debugging:
            sys.breakpointhook = lambda *_, **__: None
        try:
            yield
        finally:
            sys.breakpointhook = theirs


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The errors that a refusal puts into words."""
    while error.__context__ is not None:
        error = error.__context__
        if not isinstance(error, InputError):
            yield error


def _is_from_quitting(refusal: InputError) -> bool:
    """Whether the user left a debugger in the middle of a check."""
    return any(isinstance(cause, bdb.BdbQuit) for cause in _causes(refusal))


class DebuggedPack(Pack):
    """What JAX_DISABLE_JIT and JAX_DEBUG_NANS do to a pack, which has one run.

    They reach the model's training and scoring only. Probes and baselines stay compiled, and keep
    the NaNs that stand for "not known".

    JAX would blame a NaN on the whole training loop. So the run trains as usual, to the usual
    values, and only the step that went wrong is taken again, one operation at a time.
    """

    def __init__(
        self, runs: Sequence[RunSettings], problem: Problem, *, flags: set[str], **options: Any
    ) -> None:
        self._usual_flags = flags & {numerics.DISABLE_JIT}
        self._seeks_nans = numerics.DEBUG_NANS in flags
        with self._as_usual():
            super().__init__(runs, problem, **options)

    def compile(self) -> None:
        if not self._usual_flags:
            super().compile()

    def train_until(self, step: int) -> None:
        before = self.states
        with self._as_usual():
            super().train_until(step)
        if self._seeks_nans and any(self.diverged):
            (last,), after = self.steps, self.states
            self.states = before
            with self._as_usual():
                super().train_until(last - 1)
            with self._raising_at_a_nan(f"in training step {last:,}"):
                super().train_until(last)
            self.states = after  # it only overflowed, which is a divergence like any other

    def score(self, name: str, probe: Probe) -> list[list[MetricRow]]:
        with self._as_usual():
            rows = super().score(name, probe)
        if self._seeks_nans and any(math.isnan(row.value) for row in rows[0]):
            with self._raising_at_a_nan(f"on the probe {name}"):
                super().score(name, probe)
        return rows

    def _as_usual(self) -> contextlib.AbstractContextManager[None]:
        return numerics.debugging(self._usual_flags)

    @contextlib.contextmanager
    def _raising_at_a_nan(self, where: str) -> Iterator[None]:
        try:
            with numerics.debugging({numerics.DISABLE_JIT, numerics.DEBUG_NANS}):
                yield
        except FloatingPointError as error:
            error.add_note(f"This was {where}. Without JAX_DEBUG_NANS, a NaN is a stored result.")
            raise
