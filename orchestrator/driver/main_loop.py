"""Running a sweep: plan, lock, have an executor train what is left, and write the report."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from analysis.store import layout, lock
from analysis.store.files import Store
from analysis.store.layout import RunRow
from analysis.store.live import Live, Phase
from analysis.store.lock import Writer
from analysis.store.rewrites import REWRITE_SECONDS
from analysis.store.status import Status, awaits_training
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.checks import check_plan
from orchestrator.driver.notices import notices
from orchestrator.driver.planning import Plan, Planner, check_location
from orchestrator.driver.progress import Progress
from orchestrator.errors import describe_failure, storage_errors
from orchestrator.hosts.placement import Placement
from orchestrator.worker.job import Event, Executor, Job, TrialReport, Work
from search_spaces.errors import SweepError

SHARE_OF_TIME = 0.03  # that early reports may take
_FIRST_GUESS_SECONDS = 3.0  # for one of them


class View(Protocol):
    """What the user is told, as it happens."""

    def say(self, heading: str, fact: object) -> None: ...
    def begin(self, warnings: Sequence[str]) -> None: ...
    def training(self) -> contextlib.AbstractContextManager[None]: ...
    def hear(self, report: TrialReport) -> None: ...
    def run_ended(self, row: RunRow) -> None: ...
    def refresh(self) -> None: ...
    def end(self, failures: Sequence[str], findings: Sequence[str]) -> None: ...


class Outcome(NamedTuple):
    location: str
    failures: list[str]  # a line for each failed run


def drive(
    planner: Planner,
    store: Store,
    executor: Executor,
    view_of: Callable[[Progress], View],
    waiting: Callable[[str], None],
) -> Outcome:
    """Run, resume or extend a sweep. `waiting` hears why, before there is a view."""
    with storage_errors(store):
        check_location(store)
        lock.refuse_if_held(store, waiting)
        plan = _checked_plan(planner, store, executor, dry_run=False)
        with lock.hold(store) as token:
            if store.read_manifest() != plan.stored:  # another driver came and went meanwhile
                plan = planner(store)
            with plan.code.importable():
                progress = Progress(Agenda(plan, store))
                return _Driver(progress, Writer(store, token), executor, view_of(progress)).run()


def rehearse(planner: Planner, store: Store, executor: Executor) -> tuple[Agenda, list[str]]:
    """What `drive` would do, and warn of. Nothing is written."""
    with storage_errors(store):
        plan = _checked_plan(planner, store, executor, dry_run=True)
        agenda = Agenda(plan, store)
    with plan.code.importable():
        agenda.ledger.count_parameters(agenda.runs, plan.data)
    with storage_errors(store):
        agenda.rehearse_copies()
        return agenda, notices(agenda)


def _checked_plan(planner: Planner, store: Store, executor: Executor, *, dry_run: bool) -> Plan:
    def checks() -> Plan:
        plan = planner(store, dry_run=dry_run)
        check_plan(plan, store, executor.execution)
        return plan

    return executor.check(checks)


class _Driver:
    def __init__(self, progress: Progress, writer: Writer, executor: Executor, view: View) -> None:
        self._progress, self._executor, self._view = progress, executor, view
        self._agenda, self._ledger = progress.agenda, progress.agenda.ledger
        self._writer, self._store = writer, writer.store
        self._early = EarlyReports(self._report_so_far, progress.complete_cells)
        self._unsaved = False
        self._saved_at = time.monotonic()

    def run(self) -> Outcome:
        agenda = self._agenda
        self._view.say("Sweep", agenda.sweep.caption())
        self._open_store()
        self._tell_of_reuse()
        self._view.begin(notices(agenda))
        if agenda.to_train:
            self._train()
        self._publish("reporting")
        findings = self._write_report()
        self._writer.delete(layout.LIVE)
        failures = [describe_failure(row) for row in agenda.rows if row["status"] == Status.FAILED]
        self._view.end(failures, findings)
        return Outcome(self._store.location, failures)

    def _open_store(self) -> None:
        self._agenda.update(self._writer)
        if not self._store.names(layout.METRICS):  # so that it reads as a table from the start
            first = layout.metrics_file(self._agenda.runs[0].run_id)
            self._writer.write_table(first, layout.METRICS_SCHEMA.empty_table())
        self._writer.delete_leftovers()

    def _train(self) -> None:
        self._publish("starting")
        name, data_bytes = self._agenda.sweep.caption(), self._agenda.load_data().nbytes
        work = Work(name, data_bytes, self._next_job, self._on_event, self._on_tick)
        try:
            with self._view.training():
                self._executor.train(work)
        except BaseException as cause:
            # The first cause is the one to report, and the next driver reconciles anyway.
            with contextlib.suppress(OSError, SweepError):
                self._ledger.reconcile()
                self._ledger.save(self._writer)
                self._writer.delete(layout.LIVE)
                self._early.wait()
                was_stopped = isinstance(cause, KeyboardInterrupt) and not self._progress.starting
                if was_stopped or self._early.has_written:  # which says that the sweep is running
                    self._report_so_far()
            raise
        self._ledger.save(self._writer)
        self._early.wait()

    def _next_job(self, placement: Placement) -> Job | None:
        expected = self._agenda.to_confirm
        self._agenda.update(self._writer)
        self._tell_of_reuse()
        if expected and not self._agenda.to_confirm:  # they have rows now, and would count twice
            self._publish("training")
        return self._agenda.next_job(self._writer, placement, self._executor.execution)

    def _tell_of_reuse(self) -> None:
        for heading, fact in self._agenda.reuse.news():
            self._view.say(heading, fact)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, tuple):
            self._view.say(*event)
            return
        self._progress.record(event)
        self._view.hear(event)
        for report in event.runs:
            was_waiting = awaits_training(self._ledger.rows[report.run_id])
            self._ledger.record(report)
            self._unsaved = True
            if was_waiting and not awaits_training(row := self._ledger.rows[report.run_id]):
                self._view.run_ended(row)
        if event.fatal:
            raise SweepError(event.fatal)

    def _on_tick(self) -> None:
        self._progress.measure()
        self._view.refresh()
        if time.monotonic() - self._saved_at < REWRITE_SECONDS:
            return
        if self._unsaved:
            self._ledger.save(self._writer)
            self._publish("training")
            self._unsaved = False
        self._saved_at = time.monotonic()
        if self._agenda.to_train:  # else the final report is next
            self._early.consider(self._progress.complete_cells, self._progress.seconds_left)

    def _publish(self, phase: Phase) -> None:
        live = Live(
            token=self._writer.token,
            updated=datetime.now(UTC),
            phase=phase,
            seconds_left=self._progress.seconds_left if phase == "training" else None,
            runs=self._progress.running,
            to_confirm=len(self._agenda.to_confirm),
        )
        self._writer.write(layout.LIVE, live.model_dump_json().encode())

    def _write_report(self) -> list[str]:
        from analysis.report.pages import write_report  # slow to import

        return write_report(self._store)

    def _report_so_far(self) -> None:
        try:
            self._write_report()
        except Exception as error:  # training matters more, and the final report will raise it
            self._view.say("Warning", f"The provisional report was not written: {error!r}")
        else:
            self._view.say("Report", f"{self._store.describe(layout.REPORT)} (provisional)")


class EarlyReports:
    """Rebuilds the report while the sweep runs, each time that a grid cell is complete.

    It writes on a thread of its own, so that the workers are still heard meanwhile.
    """

    def __init__(
        self, write: Callable[[], None], complete: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._write, self._clock = write, clock
        self._shown = complete
        self._began = clock()
        self._spent, self._cost = 0.0, _FIRST_GUESS_SECONDS
        self._thread: threading.Thread | None = None

    def consider(self, complete: int, seconds_left: float | None) -> None:
        """`complete` counts the cells whose runs have all ended, and are stored so."""
        if complete <= self._shown or (self._thread and self._thread.is_alive()):
            return
        # The time left is an estimate, so only half of it is counted on.
        whole = self._clock() - self._began + (seconds_left or 0) / 2
        if self._spent + self._cost <= SHARE_OF_TIME * whole:
            self._shown = complete
            self._thread = threading.Thread(target=self._timed, name="report", daemon=True)
            self._thread.start()

    @property
    def has_written(self) -> bool:
        return self._thread is not None

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _timed(self) -> None:
        began = self._clock()
        self._write()
        self._cost = self._clock() - began
        self._spent += self._cost
