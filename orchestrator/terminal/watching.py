"""What `status` shows."""

import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from rich.console import Console, RenderableType
from rich.console import Group as Stack
from rich.live import Live as Screen
from rich.table import Table

from analysis.store.status import awaits_training
from orchestrator.driver.snapshots import Snapshot
from orchestrator.errors import describe_failure
from orchestrator.terminal.text import (
    cells_table,
    count_done,
    duration,
    field,
    numbers_table,
    run_label,
)

_PLAIN_SECONDS = 30  # between lines in a pipe, unless a run changes its phase
_SILENCE_SECONDS = 120  # after which it is worth saying how old the news is
_PHASES = {"starting": "starting", "training": "running", "reporting": "writing the report"}


def describe(now: Snapshot) -> Iterator[RenderableType]:
    sweep, trained = now.manifest.sweep, sum(row["last_step"] for row in now.rows)
    yield field("Sweep", sweep.caption())
    yield field("State", _state(now))
    yield field("Runs", _progress(now))
    yield field("Steps", f"{trained:,} trained, {now.steps_left:,} left")
    yield ""
    yield cells_table(sweep, now.rows, now.icl, "running" if now.holder else "interrupted")
    if now.live and now.live.runs:
        yield from ("", _running_table(now))
    for row in now.failed:
        yield field("Failed", describe_failure(row))


def show(snapshots: Iterable[Snapshot], console: Console) -> None:
    """Each in the place of the last on a screen. In a pipe, those with news."""
    phases, printed_at = None, 0.0
    with Screen(console=console, auto_refresh=False, transient=True) as screen:
        for now in snapshots:
            before, phases = phases, _phases(now)
            if console.is_interactive:
                screen.update(Stack(*describe(now)), refresh=True)
            elif phases != before or time.monotonic() - printed_at > _PLAIN_SECONDS:
                console.print(f"{_progress(now)}: {_state(now)}")
                if now.live and now.live.runs:
                    console.print(_running_table(now))
                printed_at = time.monotonic()


def _phases(now: Snapshot) -> tuple[str, dict[str, str]]:
    runs = now.live.runs if now.live else {}
    return now.live.phase if now.live else "", {run_id: runs[run_id].phase for run_id in runs}


def state_in_brief(now: Snapshot) -> str:
    if now.holder:
        return _PHASES[now.live.phase] if now.live else "running"
    if not now.rows or count_done(now.rows) < now.total:
        only_failures = now.failed and not any(map(awaits_training, now.rows))
        return "ended with failures" if only_failures else "interrupted"
    return "not yet confirmed" if now.awaits_confirming else "finished"


def _state(now: Snapshot) -> str:
    state = state_in_brief(now)
    if now.holder:
        age = (datetime.now(UTC) - now.live.updated).total_seconds() if now.live else 0
        silence = f", last heard {duration(age)} ago" if age > _SILENCE_SECONDS else ""
        return f"{state}{silence}, by {now.holder}"
    if not now.rows or count_done(now.rows) < now.total:
        return f"{state}; run the sweep again to carry on"
    if now.awaits_confirming:
        seeds = len(now.manifest.sweep.confirming_seeds)
        return (
            f"{state}: the best hyperparameters have yet to train on fresh seeds, so the verdicts "
            f"are provisional; run the sweep again with --confirm {seeds}"
        )
    return state


def _progress(now: Snapshot) -> str:
    left = now.live and now.live.seconds_left
    done = f"{count_done(now.rows):,}/{now.total:,} done"
    return f"{done}, about {duration(left)} left" if left else done


def _running_table(now: Snapshot) -> Table:
    shown = ["loss", *now.manifest.sweep.task.learning]
    table = numbers_table(["run", ""], ["step", "loss", *map(str.upper, shown[1:])])
    for column in table.columns[2:]:
        column.no_wrap = True
    for row in now.rows:
        if now.live and (run := now.live.runs.get(row["run_id"])):
            label = run_label(now.manifest.sweep, row)
            step = run.phase if run.phase != "training" else f"{run.step:,}/{row['steps']:,}"
            values = (getattr(run, name) for name in shown)
            scores = ("" if each is None else f"{each:.3f}" for each in values)
            table.add_row(row["run_id"][:8], label, step, *scores)
    return table
