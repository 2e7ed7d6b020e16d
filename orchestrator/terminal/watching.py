"""A sweep's progress as its store tells it, once or for as long as it runs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple

from rich import box
from rich.console import Console, RenderableType
from rich.console import Group as Stack
from rich.live import Live as Screen
from rich.table import Table

from analysis.store.files import Store
from analysis.store.layout import RunRow
from analysis.store.live import Live, read_live
from analysis.store.lock import Holder, live_holder
from analysis.store.manifest import Manifest
from analysis.store.status import Status, as_found, awaits_training, has_ended, has_trained
from analysis.store.stored_run import StoredRun
from orchestrator.terminal.display import field, groups_table, last_line
from orchestrator.terminal.progress import cell_label, count_done, duration, group_runs
from search_spaces.settings.sweep import Sweep

POLL_SECONDS = 2.0
_PLAIN_SECONDS = 30  # between lines in a pipe, unless a run changes its phase
_SILENCE_SECONDS = 120  # after which it is worth saying how old the news is
_PHASES = {"starting": "starting", "training": "running", "reporting": "writing the report"}


class Snapshot(NamedTuple):
    manifest: Manifest
    holder: Holder | None
    live: Live | None
    rows: Sequence[RunRow]
    icl: Mapping[str, float | None]

    @classmethod
    def read(cls, store: Store) -> "Snapshot":
        holder, manifest = live_holder(store), store.require_manifest()
        rows, icl = _read_runs(store, manifest.sweep, store.read_runs().to_pylist(), bool(holder))
        return cls(manifest, holder, read_live(store), rows, icl)

    def renewed(self, store: Store) -> "Snapshot":
        """Reads the metrics only of runs that have moved, and that no worker reports on."""
        holder, live, manifest = live_holder(store), read_live(store), store.require_manifest()
        rows, told = store.read_runs().to_pylist(), live.runs if live else {}
        before = {row["run_id"]: row for row in self.rows}
        moved = [r for r in rows if r != before.get(r["run_id"]) and r["run_id"] not in told]
        icl = {**self.icl, **_read_runs(store, manifest.sweep, moved, bool(holder))[1]}
        return Snapshot(manifest, holder, live, rows, icl | {id: told[id].icl for id in told})

    @property
    def failed(self) -> list[RunRow]:
        return [row for row in self.rows if row["status"] == Status.FAILED]

    @property
    def total(self) -> int:
        to_confirm = self.live.to_confirm if self.live else 0
        return len(self.rows) + self.manifest.runs_to_come(self.manifest.sweep) + to_confirm

    @property
    def steps_left(self) -> int:
        return sum(row["steps"] - row["last_step"] for row in self.rows if not has_ended(row))


def _read_runs(
    store: Store, sweep: Sweep, rows: Sequence[RunRow], is_live: bool
) -> tuple[list[RunRow], dict[str, float | None]]:
    """Their rows as their files bear them out, and their latest ICL scores."""
    icl: dict[str, float | None] = {}

    def read(row: RunRow) -> RunRow:
        if row["status"] == Status.PENDING and not has_trained(row):
            return row
        stored = StoredRun.of_row(store, row, sweep.schedule)
        icl[row["run_id"]] = stored.latest(sweep.task.icl)
        return as_found(row, stored.scored, sweep.schedule, is_live)

    with ThreadPoolExecutor() as pool:  # a request to object storage is mostly waiting
        return list(pool.map(read, rows)), icl


def describe(now: Snapshot) -> Iterator[RenderableType]:
    sweep, trained = now.manifest.sweep, sum(row["last_step"] for row in now.rows)
    yield field("Sweep", sweep.caption())
    yield field("State", _state(now))
    yield field("Runs", _progress(now))
    yield field("Steps", f"{trained:,} trained, {now.steps_left:,} left")
    yield ""
    groups = group_runs(sweep, now.rows, now.icl)
    yield groups_table(groups, "running" if now.holder else "interrupted")
    if now.live and now.live.runs:
        yield from ("", _running_table(now))
    for row in now.failed:
        yield field("Failed", f"run {row['run_id']}: {last_line(row['error'])}")


def follow(store: Store, console: Console) -> None:
    """Returns when no sweep runs there any more."""
    while live_holder(store) and store.read_manifest() is None:  # it is about to store its plan
        time.sleep(POLL_SECONDS)
    if not live_holder(store):
        return
    now, phases, printed_at = Snapshot.read(store), None, 0.0
    with Screen(console=console, auto_refresh=False, transient=True) as screen:
        while now.holder:
            before, phases = phases, _phases(now)
            if console.is_interactive:
                screen.update(Stack(*describe(now)), refresh=True)
            elif phases != before or time.monotonic() - printed_at > _PLAIN_SECONDS:
                console.print(f"{_progress(now)}: {_state(now)}")
                if now.live and now.live.runs:
                    console.print(_running_table(now))
                printed_at = time.monotonic()
            time.sleep(POLL_SECONDS)
            now = now.renewed(store)


def _phases(now: Snapshot) -> tuple[str, dict[str, str]]:
    runs = now.live.runs if now.live else {}
    return now.live.phase if now.live else "", {run_id: runs[run_id].phase for run_id in runs}


def _state(now: Snapshot) -> str:
    if now.holder and now.live:
        age = (datetime.now(UTC) - now.live.updated).total_seconds()
        silence = f", last heard {duration(age)} ago" if age > _SILENCE_SECONDS else ""
        return f"{_PHASES[now.live.phase]}{silence}, by {now.holder}"
    if now.holder:
        return f"running, by {now.holder}"
    if not now.rows or count_done(now.rows) < now.total:
        only_failures = now.failed and not any(map(awaits_training, now.rows))
        state = "ended with failures" if only_failures else "interrupted"
        return f"{state}; run the sweep again to carry on"
    return "finished"


def _progress(now: Snapshot) -> str:
    left = now.live and now.live.seconds_left
    done = f"{count_done(now.rows):,}/{now.total:,} done"
    return f"{done}, about {duration(left)} left" if left else done


def _running_table(now: Snapshot) -> Table:
    table = Table("run", "", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("step", "loss", "ICL", "IWL"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in now.rows:
        if now.live and (run := now.live.runs.get(row["run_id"])):
            draw = "" if row["draw"] is None else f", draw {row['draw']}"
            label = f"{cell_label(now.manifest.sweep, row)}{draw}, seed {row['seed']}"
            step = run.phase if run.phase != "training" else f"{run.step:,}/{row['steps']:,}"
            scores = (
                "" if each is None else f"{each:.3f}" for each in (run.loss, run.icl, run.iwl)
            )
            table.add_row(row["run_id"][:8], label, step, *scores)
    return table
