"""A sweep's progress as its store tells it, once or for as long as it runs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from analysis.stats.confirmation import is_complete
from analysis.stats.scored_runs import cells_of
from analysis.store.files import Store, concurrently
from analysis.store.layout import RunRow, runs_table
from analysis.store.live import Live, read_live
from analysis.store.lock import Holder, live_holder
from analysis.store.manifest import Manifest
from analysis.store.results import read_results
from analysis.store.status import Status, StoredRun, as_found, has_ended, has_trained
from search_spaces.settings.sweep import Sweep

POLL_SECONDS = 2.0


class Snapshot(NamedTuple):
    manifest: Manifest
    holder: Holder | None
    live: Live | None
    rows: Sequence[RunRow]
    icl: Mapping[str, float | None]
    awaits_confirming: bool = False  # all its runs have ended, and yet verdicts are provisional

    @classmethod
    def read(cls, store: Store) -> "Snapshot":
        holder, manifest = live_holder(store), store.require_manifest()
        rows, icl = _read_runs(store, manifest.sweep, store.read_runs().to_pylist(), bool(holder))
        has_stopped = not holder and bool(rows) and all(map(has_ended, rows))
        awaits = has_stopped and _awaits_confirming(store, manifest, rows)
        return cls(manifest, holder, read_live(store), rows, icl, awaits)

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


def follow(store: Store) -> Iterator[Snapshot]:
    """Ends when no sweep runs there any more."""
    while live_holder(store) and store.read_manifest() is None:  # it is about to store its plan
        time.sleep(POLL_SECONDS)
    if not live_holder(store):
        return
    now = Snapshot.read(store)
    while now.holder:
        yield now
        time.sleep(POLL_SECONDS)
        now = now.renewed(store)


def _awaits_confirming(store: Store, manifest: Manifest, rows: Sequence[RunRow]) -> bool:
    """Runs on fresh seeds have no rows until a command has seen the search end."""
    if not manifest.sweep.confirming_seeds:
        return False
    return not is_complete(
        manifest.sweep, cells_of(read_results(store, manifest, runs_table(rows)))
    )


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

    return concurrently(read, rows), icl
