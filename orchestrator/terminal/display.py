"""The terminal: a live table on a screen, plain lines in a pipe."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.console import Group as Stack
from rich.live import Live as Screen
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from analysis.store.layout import RunRow
from analysis.store.live import LiveRun
from analysis.store.status import Status
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.packing import step_cost
from orchestrator.terminal.progress import (
    Countdown,
    Group,
    cell_label,
    count_done,
    duration,
    group_runs,
)
from orchestrator.worker.job import TrialReport
from search_spaces.printing import printable

_PLAIN_HEARTBEAT_SECONDS = 60


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        """Every string comes this way, in a table's cell too."""
        return super().render_str(printable(text), **options)

    def on_broken_pipe(self) -> None:
        self.quiet = True  # a reader that went away is no reason to stop training


def make_console() -> Console:
    """Users' names and paths are printed as they are, on one line."""
    console = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000
    return console


def field(name: str, value: object) -> str:
    return f"{name:<10} {printable(value)}"


def last_line(error: str) -> str:
    return error.strip().rpartition("\n")[2]


def groups_table(groups: Sequence[Group], running: str = "running") -> Table:
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("done", running, "diverged", "failed", "best ICL now"):
        table.add_column(heading, justify="right")
    for group in groups:
        counts = (str(count or "") for count in (group.running, group.diverged, group.failed))
        best = "" if group.best_icl is None else f"{group.best_icl:.3f}"
        table.add_row(group.label, f"{group.done}/{group.runs}", *counts, best)
    return table


class Display:
    """What the terminal shows of a running sweep, and what it tells those who watch the store."""

    def __init__(self, console: Console, agenda: Agenda) -> None:
        self._console = console
        self._agenda = agenda
        self._countdown = Countdown()
        self._screen = Screen(console=console, auto_refresh=False, transient=True)
        self._started = self._last_printed = time.monotonic()
        self.starting = True  # until a worker is heard
        self.running: dict[str, LiveRun] = {}

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        with self._screen if self._console.is_interactive else contextlib.nullcontext():
            self._note()
            yield

    @property
    def seconds_left(self) -> float | None:
        return None if self._agenda.undrawn else self._countdown.seconds_left

    def refresh(self) -> None:
        agenda = self._agenda
        to_come = sum(
            step_cost(run.settings) * (steps - run.first_step) for run, steps in agenda.to_confirm
        )
        self._countdown.mark(agenda.rows, agenda.costs, to_come)
        if self._console.is_interactive:
            bar = ProgressBar(1, self._countdown.share_done, width=60)
            self._screen.update(Stack("", self.table(), "", bar, "", self._summary()), refresh=True)
        elif time.monotonic() - self._last_printed > _PLAIN_HEARTBEAT_SECONDS:
            self._note()

    def hear(self, report: TrialReport) -> None:
        for run in report.runs:
            self.running.pop(run.run_id, None)
            if run.status == Status.RUNNING:
                self.running[run.run_id] = LiveRun(
                    phase="compiling" if report.compiling else "training",
                    step=run.step or 0,
                    loss=run.loss,
                    icl=run.icl,
                    iwl=run.iwl,
                )
        if self.starting and report.runs:
            self.starting = False
            self._note()

    def run_ended(self, row: RunRow) -> None:
        draw = "" if row["draw"] is None else f", draw {row['draw']}"
        icl = self._agenda.ledger.icl.get(row["run_id"])
        score = f", ICL {icl:.3f}" if icl is not None and row["status"] == Status.FINISHED else ""
        self._note(
            f" | {cell_label(self._agenda.sweep, row)}{draw}, seed {row['seed']}: "
            f"{row['status']} at step {row['last_step']:,}{score}"
        )

    def table(self) -> Table:
        agenda = self._agenda
        return groups_table(group_runs(agenda.sweep, agenda.rows, agenda.ledger.icl))

    def _summary(self) -> str:
        rows, left = self._agenda.rows, self.seconds_left
        compiling = sum(run.phase == "compiling" for run in self.running.values())
        total = len(rows) + self._agenda.undrawn + len(self._agenda.to_confirm)
        parts = [
            f"{count_done(rows)}/{total} runs done",
            "starting Ray and its workers" if self.starting else "",
            f"{compiling} compiling" if compiling else "",
            f"{duration(time.monotonic() - self._started)} so far",
            f"about {duration(left)} left" if left else "",
        ]
        return ", ".join(filter(None, parts))

    def _note(self, event: str = "") -> None:
        """A line in a pipe. A screen has the live table instead."""
        if not self._console.is_interactive:
            self._console.print(self._summary() + event)
            self._last_printed = time.monotonic()
