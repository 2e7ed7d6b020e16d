"""Running a sweep: plan, lock, train what is left, and write the report."""

import contextlib
import time
from datetime import UTC, datetime

from rich.console import Console

from analysis.store import layout, lock
from analysis.store.files import Store
from analysis.store.live import Live, Phase
from analysis.store.status import Status, awaits_training
from analysis.store.writer import Writer
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.checks import check_plan
from orchestrator.driver.early_reports import EarlyReports
from orchestrator.driver.notices import notices
from orchestrator.driver.planning import Planner, check_location
from orchestrator.errors import storage_errors
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.supervision.restarts import Event, supervise
from orchestrator.terminal.display import Display, field, last_line
from orchestrator.terminal.progress import complete_cells, confirmation_plan, duration
from orchestrator.worker.job import Job
from search_spaces.errors import SweepError

# Cloud Storage allows one write a second to an object.
_SAVE_SECONDS = 2.0


def drive(planner: Planner, store: Store, execution: Execution, console: Console) -> int:
    """Run, resume or extend a sweep. Returns how many of its runs failed."""
    with storage_errors(store):
        check_location(store)
        lock.refuse_if_held(store)
        plan = planner(store)
        check_plan(plan, store, execution)
        with lock.hold(store) as token:
            if store.read_manifest() != plan.stored:  # another driver came and went meanwhile
                plan = planner(store)
            return _Driver(Agenda(plan, store), Writer(store, token), execution, console).run()


class _Driver:
    def __init__(
        self, agenda: Agenda, writer: Writer, execution: Execution, console: Console
    ) -> None:
        self._agenda, self._ledger, self._sweep = agenda, agenda.ledger, agenda.sweep
        self._writer, self._store = writer, writer.store
        self._execution = execution
        self._console = console
        self._display = Display(console, agenda)
        self._early = EarlyReports(self._report_so_far, complete_cells(self._sweep, agenda.rows))
        self._worker_seconds = self._busy_seconds = 0.0
        self._unsaved = False
        self._saved_at = time.monotonic()

    def run(self) -> int:
        agenda = self._agenda
        self._say("Sweep", self._sweep.caption())
        self._open_store()
        if data := agenda.plan.data.summary(self._sweep):
            self._say("Data", data)
        self._say("Runs", f"{len(agenda.runs):,}, of which {len(agenda.to_train):,} to train")
        if agenda.to_confirm:
            self._say("Then", confirmation_plan(self._sweep, agenda.to_confirm))
        self._say("Results", self._store.location)
        for notice in notices(agenda):
            self._say("Warning", notice)
        if agenda.to_train:
            self._say("Report", f"{self._store.describe(layout.REPORT)} (as conditions complete)")
            self._train()

        self._publish("reporting")
        verdicts = self._write_report()
        self._writer.delete(layout.LIVE)
        self._console.print("", self._display.table(), "", sep="\n")
        failed = [row for row in agenda.rows if row["status"] == Status.FAILED]
        for row in failed:
            self._say("Failed", f"run {row['run_id']}: {last_line(row['error'])}")
        for verdict in verdicts:
            self._console.print(verdict)
        self._say("Report", self._store.describe(layout.REPORT))
        return len(failed)

    def _say(self, heading: str, fact: object) -> None:
        self._console.print(field(heading, fact))

    def _open_store(self) -> None:
        self._agenda.update(self._writer)
        if not self._store.names(layout.METRICS):  # so that it reads as a table from the start
            first = layout.metrics_file(self._agenda.runs[0].run_id)
            self._writer.write_table(first, layout.METRICS_SCHEMA.empty_table())
        self._writer.delete_leftovers()

    def _train(self) -> None:
        self._publish("starting")
        name, data = self._sweep.caption(), self._agenda.load_data()
        try:
            with self._display.shown(), self._agenda.plan.code.importable():
                handlers = self._next_job, self._on_event, self._on_tick
                supervise(name, data, self._execution, *handlers)
        except BaseException as cause:
            # The first cause is the one to report, and the next driver reconciles anyway.
            with contextlib.suppress(OSError, SweepError):
                self._ledger.reconcile()
                self._ledger.save(self._writer)
                self._writer.delete(layout.LIVE)
                if isinstance(cause, KeyboardInterrupt) and not self._display.starting:
                    self._early.wait()
                    self._report_so_far()
            raise
        self._ledger.save(self._writer)
        self._early.wait()
        if total := self._worker_seconds:
            use = f"{self._busy_seconds / total:.0%} of it training and evaluating"
            self._say("Workers", f"{duration(total)} in all, {use}")

    def _next_job(self, placement: Placement) -> Job | None:
        expected = self._agenda.to_confirm
        self._agenda.update(self._writer)
        if expected and not self._agenda.to_confirm:  # they have rows now, and would count twice
            self._publish("training")
        return self._agenda.next_job(self._writer, placement, self._execution.runs_per_trial)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, tuple):
            self._say(*event)
            return
        self._worker_seconds += event.worker_seconds
        self._busy_seconds += event.busy_seconds
        for warning in event.warnings:
            self._say("Warning", warning)
        self._display.hear(event)
        for report in event.runs:
            was_waiting = awaits_training(self._ledger.rows[report.run_id])
            self._ledger.record(report)
            self._unsaved = True
            if was_waiting and not awaits_training(row := self._ledger.rows[report.run_id]):
                self._display.run_ended(row)
        if event.fatal:
            raise SweepError(event.fatal)

    def _on_tick(self) -> None:
        self._display.refresh()
        if time.monotonic() - self._saved_at < _SAVE_SECONDS:
            return
        if self._unsaved:
            self._ledger.save(self._writer)
            self._publish("training")
            self._unsaved = False
        self._saved_at = time.monotonic()
        if self._agenda.to_train:  # else the final report is next
            complete = complete_cells(self._sweep, self._agenda.rows)
            self._early.consider(complete, self._display.seconds_left)

    def _publish(self, phase: Phase) -> None:
        live = Live(
            token=self._writer.token,
            updated=datetime.now(UTC),
            phase=phase,
            seconds_left=self._display.seconds_left if phase == "training" else None,
            runs=self._display.running,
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
            self._say("Warning", f"The provisional report was not written: {error!r}")
        else:
            self._say("Report", f"{self._store.describe(layout.REPORT)} (provisional)")
