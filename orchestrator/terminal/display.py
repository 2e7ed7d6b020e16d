"""What `run` prints: a dry run's plan, or a live table on a screen and plain lines in a pipe."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.console import Group as Stack
from rich.live import Live as Screen
from rich.progress_bar import ProgressBar
from rich.table import Table

from analysis.stats.wording import counted
from analysis.store.layout import REPORT, RunRow
from analysis.store.status import Status, awaits_training
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.estimate import Estimate
from orchestrator.driver.progress import Progress
from orchestrator.terminal.text import (
    cell_label,
    cells_table,
    confirmation_plan,
    count_done,
    duration,
    field,
    numbers_table,
    run_label,
)
from orchestrator.worker.job import TrialReport
from search_spaces.settings.run import WIDTH
from search_spaces.settings.sweep import as_typed

_PLAIN_HEARTBEAT_SECONDS = 60
_SCORE_SECONDS = 10  # between the scores of a run that trains in this process


class Display:
    """The main loop's `View`. A `local` sweep has plain lines, since a table that is redrawn would
    write over the user's prints and debugger. A scorecard's test has no `answers` of its own."""

    def __init__(
        self, console: Console, progress: Progress, *, local: bool = False, answers: bool = True
    ) -> None:
        self._console, self._progress, self._agenda = console, progress, progress.agenda
        self._local, self._answers = local, answers
        self._screen: Screen | None = None
        if console.is_interactive and not local:
            self._screen = Screen(
                console=console, auto_refresh=False, transient=True, redirect_stdout=False
            )
        self._started = self._last_printed = time.monotonic()
        self._has_heard = local
        self._shown_scores: dict[str, float] = {}

    def say(self, heading: str, fact: object) -> None:
        self._console.print(field(heading, fact))

    def begin(self, warnings: Sequence[str]) -> None:
        agenda = self._agenda
        if data := agenda.plan.data.summary(agenda.sweep):
            self.say("Data", data)
        self.say("Runs", f"{len(agenda.runs):,}, of which {len(agenda.to_train):,} to train")
        if agenda.to_confirm:
            self.say("Then", confirmation_plan(agenda.sweep, agenda.to_confirm))
        self.say("Results", agenda.store.location)
        for warning in warnings:
            self.say("Warning", warning)
        if agenda.to_train:
            self.say("Report", f"{agenda.store.describe(REPORT)} (updated while the sweep runs)")

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        self._started = time.monotonic()
        with self._screen or contextlib.nullcontext():
            if not self._has_heard:
                self._note()
            yield
        if total := self._progress.worker_seconds:
            use = f"{self._progress.busy_seconds / total:.0%} of it training and evaluating"
            self.say("Time" if self._local else "Workers", f"{duration(total)} in all, {use}")

    def hear(self, report: TrialReport) -> None:
        for text in report.printed:
            self._console.print(text)
        for warning in report.warnings:
            self.say("Warning", warning)
        if report.runs and not self._has_heard:
            self._has_heard = True
            self._note()
        for run in report.runs if self._local else ():
            if run.status == Status.RUNNING and run.icl is not None:
                self._show_score(run.run_id, run.step or 0, run.icl)

    def run_ended(self, row: RunRow) -> None:
        icl = self._agenda.ledger.icl.get(row["run_id"])
        score = (
            f", ICL score {icl:.3f}" if icl is not None and row["status"] == Status.FINISHED else ""
        )
        name = run_label(self._agenda.sweep, row)
        self._note(f" | {name}: {row['status']} at step {row['last_step']:,}{score}")

    def refresh(self) -> None:
        if self._screen:
            bar = ProgressBar(1, self._progress.share_done, width=60)
            parts = Stack("", self._table(), "", bar, "", self._summary())
            self._screen.update(parts, refresh=True)
        elif time.monotonic() - self._last_printed > _PLAIN_HEARTBEAT_SECONDS:
            self._note()

    def end(self, failures: Sequence[str], findings: Sequence[str]) -> None:
        self._console.print("", self._table(), "", sep="\n")
        for failure in failures:
            self.say("Failed", failure)
        for line in findings if self._answers else ():
            self._console.print(line)
        self.say("Report", self._agenda.store.describe(REPORT))

    def _show_score(self, run_id: str, step: int, icl: float) -> None:
        """A run's first at once, and then a new one now and then."""
        shown = self._shown_scores.get(run_id)
        is_due = time.monotonic() - self._last_printed > _SCORE_SECONDS
        if shown is None or (is_due and icl != shown):
            self._shown_scores[run_id] = icl
            name = run_label(self._agenda.sweep, self._agenda.ledger.rows[run_id])
            self._note(f" | {name}: at step {step:,}, latest ICL score {icl:.3f}")

    def _table(self) -> Table:
        agenda = self._agenda
        return cells_table(agenda.sweep, agenda.rows, agenda.ledger.icl)

    def _summary(self) -> str:
        rows, left = self._agenda.rows, self._progress.seconds_left
        compiling = sum(run.phase == "compiling" for run in self._progress.running.values())
        total = len(rows) + self._agenda.undrawn + len(self._agenda.to_confirm)
        parts = [
            f"{count_done(rows)}/{total} runs done",
            "" if self._has_heard else "starting Ray and its workers",
            f"{compiling} compiling" if compiling else "",
            f"{duration(time.monotonic() - self._started)} so far",
            f"about {duration(left)} left" if left else "",
        ]
        return ", ".join(filter(None, parts))

    def _note(self, event: str = "") -> None:
        """A plain line, where there is no live table."""
        if not self._screen:
            self._console.print(self._summary() + event)
            self._last_printed = time.monotonic()


def print_plan(agenda: Agenda, warnings: Sequence[str], console: Console) -> None:
    plan, store = agenda.plan, agenda.store
    sweep, to_train = plan.sweep, list(filter(awaits_training, agenda.rows))
    schedule = sweep.schedule
    steps_left = sum(row["steps"] - row["last_step"] for row in to_train)
    swept = [*sweep.condition_keys, *sweep.grid, *(sweep.search.space if sweep.search else ())]
    fixed = [
        f"{key}={','.join(map(as_typed, sweep.values_of(key)))}"
        for key in sweep.setting_keys()
        if key not in swept and (key != WIDTH or sweep.reads_width)
    ]

    def say(heading: str, fact: object) -> None:
        console.print(field(heading, fact))

    say("Sweep", sweep.caption())
    say("Runs", f"{len(agenda.runs):,}, of which {len(to_train):,} to train")
    for heading, fact in agenda.reuse.news(dry_run=True):
        say(heading, fact)
    if plan.reuse and (agenda.undrawn or agenda.to_confirm):
        say("Reused", "runs that the search adds later are also reused, where they exist")
    say("Steps", f"{schedule.steps:,} for each run; {steps_left:,} left to train in all")
    say(
        "Probes",
        f"runs are scored every {schedule.eval_every:,} steps, on fixed sets of "
        f"{schedule.eval_sequences:,} sequences",
    )
    say("Results", store.location)
    if data := plan.data.summary(sweep):
        say("Data", data)
    if sweep.start:
        steps = ", ".join(f"{step:,}" for step in sorted({run.first_step for run in plan.runs}))
        say("Start", f"from step {steps} of {sweep.start.store}")
    if agenda.undrawn:
        say(
            "Search",
            f"adaptive: it will add up to {agenda.undrawn:,} runs, chosen from the scores of "
            "earlier ones",
        )
    if agenda.to_confirm:
        say("Then", confirmation_plan(sweep, agenda.to_confirm))
    say("Settings", " ".join(fixed))
    for name in sweep.conditions:
        part = sweep.under(name)
        keys = (key for key in sweep.condition_keys if key != WIDTH or part.reads_width)
        given = {key: part.values_of(key) for key in keys}
        own = " ".join(f"{key}={','.join(map(as_typed, each))}" for key, each in given.items())
        say("Condition", f"{name}: {own}".removesuffix(": "))
    for warning in warnings:
        say("Warning", warning)

    cells: dict[str, list[RunRow]] = {}
    for row in agenda.rows:
        cells.setdefault(cell_label(sweep, row), []).append(row)
    picked = bool(sweep.widths)  # by model.parameters
    table = numbers_table([""], ["runs", *["width"] * picked, "parameters"])
    for label, rows in cells.items():
        low, high = min(row["n_params"] for row in rows), max(row["n_params"] for row in rows)
        counts = f"{low:,}" + (f" to {high:,}" if high > low else "")
        table.add_row(label, str(len(rows)), *[str(rows[0][WIDTH])] * picked, counts)
    console.print("", table, sep="\n")

    if search := sweep.search:
        table = numbers_table(["draw"], list(search.space))
        for index, values in enumerate(plan.manifest.draws[: search.draws]):
            pinned = values | search.pinned
            table.add_row(str(index), *(as_typed(pinned[key]) for key in search.space))
        console.print("", table, sep="\n")


def print_estimate(agenda: Agenda, estimate: Estimate | None, console: Console) -> None:
    console.print()
    if estimate is None:
        unknown = "not known until the search has chosen its next runs"
        console.print(field("Estimate", unknown if agenda.undrawn else "nothing is left to train"))
        return
    seconds, slots, device, hours = estimate
    pace = f"{counted(slots, 'trial')} at a time (a trial trains one run, or several together)"
    console.print(field("Estimate", f"{duration(seconds)} with {pace}"))
    cost = f"{hours:,.2f} {device} hours, timed on this machine, if no run ends early"
    console.print(field("", cost))
    if agenda.to_confirm:
        console.print(
            field("", "That includes training the best hyperparameters again on fresh seeds.")
        )
