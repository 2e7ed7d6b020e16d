"""What `drop` deletes, and in which order.

A dropped run keeps its row, as pending. Without it, verdicts would rest on the runs that someone
chose to keep, and look final. Its files go in the reverse of the order in which they were written,
so after a kill it is a run that was interrupted in training.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from analysis.stats.wording import counted
from analysis.store import layout
from analysis.store.files import Store, concurrently
from analysis.store.layout import RunRow, cell_values, first_step, with_condition
from analysis.store.lock import Writer
from analysis.store.run_tables import files_of_runs, later_files, read_file
from analysis.store.status import Status, StoredRun
from orchestrator.driver.inventory import stages_beside
from orchestrator.driver.sound_checkpoints import sound_checkpoints
from search_spaces.errors import InputError
from search_spaces.search.adaptive import wave_of
from search_spaces.settings.sweep import Sweep

_SHORTEST_ID = 4  # so that a slip, such as a seed's number, names no run


@dataclasses.dataclass(frozen=True)
class Drop:
    sweep: Sweep
    rows: Mapping[str, RunRow]  # all the store's
    files: Mapping[str, Mapping[str, int]]  # by run: each name with its size, in the order to go
    forgets: bool  # else only old checkpoints go
    checkpoints: frozenset[tuple[str, int]]  # among the files, by run and step

    @property
    def size(self) -> int:
        return sum(sum(each.values()) for each in self.files.values())


def plan_drop(store: Store, named: Sequence[str], only_checkpoints: bool) -> Drop:
    """Reads, and changes nothing. With `only_checkpoints`, naming no run stands for all."""
    sweep, sizes = store.require_manifest().sweep, store.sizes()
    rows = {row["run_id"]: with_condition(sweep, row) for row in store.read_runs().to_pylist()}
    ids = list(dict.fromkeys(_run_named(store, name, rows) for name in named)) or list(rows)

    def doomed_steps(run_id: str) -> list[int]:
        if only_checkpoints:
            return _old_checkpoints(store, sweep, rows[run_id])
        return store.checkpoint_steps(run_id)

    steps = dict(zip(ids, concurrently(doomed_steps, ids), strict=True))
    tables = {} if only_checkpoints else files_of_runs(store, ids)
    later, files = set(later_files(store, sweep.schedule, tables)), {}
    for run_id in ids:
        added = [name for name in tables.get(run_id, ()) if name in later]
        of_training = [name for name in tables.get(run_id, ()) if name not in later]
        weights = [layout.checkpoint_file(run_id, step) for step in steps[run_id]]
        if weights or not only_checkpoints:
            files[run_id] = {name: sizes.get(name, 0) for name in [*added, *weights, *of_training]}
    checkpoints = frozenset((run_id, step) for run_id in ids for step in steps[run_id])
    return Drop(sweep, rows, files, not only_checkpoints, checkpoints)


def carry_out(drop: Drop, writer: Writer) -> None:
    store = writer.store
    writer.delete_leftovers()
    if drop.forgets:
        writer.delete(layout.REPORT)  # it would show what is gone
        _forget_rows(drop, writer)
    for run_id, names in drop.files.items():
        for name in names:
            is_first = name == layout.metrics_file(run_id)
            if is_first and len(store.names(layout.METRICS)) == 1:  # it has to read as a table
                writer.write_table(name, layout.METRICS_SCHEMA.empty_table())
            else:
                writer.delete(name)
        writer.delete_if_empty(layout.checkpoint_folder(run_id))


def consequences(drop: Drop, store: Store) -> Iterator[str]:
    """What else rests on the files that are to go."""
    for stage, parents in stages_beside(store):
        if lost := parents & drop.checkpoints:
            yield (
                f"The sweep in {stage.location} began from {len(lost):,} of these checkpoints. "
                "Its runs go on from its own copies, but a run that is added to it may need them."
            )
    if drop.forgets:
        yield from _of_searches(drop)
        yield from _of_packs(drop, store)
        later = later_files(store, drop.sweep.schedule, drop.files)
        if any(name in names for names in drop.files.values() for name in later):
            yield (
                "The scores that `evaluate` added are deleted too. Run `evaluate` again after the "
                "training."
            )
    elif asked := [step for _, step in drop.checkpoints if step in drop.sweep.schedule.kept_steps]:
        yield (
            f"keep_checkpoints asked for {len(asked):,} of these. Scores made from them stay, but "
            "`load_model`, `evaluate` and start.step can no longer use those steps."
        )


def _run_named(store: Store, name: str, rows: Mapping[str, RunRow]) -> str:
    found = [run_id for run_id in rows if run_id.startswith(name.strip().lower())]
    if len(name.strip()) < _SHORTEST_ID:
        raise InputError(
            f"{name!r}: is too short. Give at least {_SHORTEST_ID} characters of a run's id."
        )
    if len(found) != 1:
        raise InputError(
            f"{name}: {len(found) or 'no'} runs of {store.location} have an id that begins like "
            f"this. Take a run_id from its {layout.RUNS}."
        )
    return found[0]


def _old_checkpoints(store: Store, sweep: Sweep, row: RunRow) -> list[int]:
    """Those before the one that the run would go on from, which need not be its newest."""
    steps = store.checkpoint_steps(row["run_id"])
    if len(steps) < 2:
        return []
    stored = StoredRun.of_row(store, row, sweep.schedule)
    usable = (step for step in steps if stored.leads_up_to(step, sweep.schedule, first_step(row)))
    last, _ = next(sound_checkpoints(store, row["run_id"], usable), (0, b""))
    return sorted(step for step in steps if step < last)


def _forget_rows(drop: Drop, writer: Writer) -> None:
    def forgotten(row: RunRow) -> RunRow:
        return {**row, "status": Status.PENDING, "last_step": first_step(row), "error": None}

    rows = (forgotten(row) if run_id in drop.files else row for run_id, row in drop.rows.items())
    writer.write_table(layout.RUNS, layout.runs_table(rows))
    # The rest of an unfinished pack goes on as it was, without them.
    packed = writer.store.read_rows(layout.TRIALS)
    if (left := [row for row in packed if row["run_id"] not in drop.files]) != packed:
        writer.write_rows(layout.TRIALS, left, layout.TRIALS_SCHEMA)


def _of_searches(drop: Drop) -> Iterator[str]:
    if (search := drop.sweep.search) is None:
        return
    first_draws: dict[object, int] = {}  # that is dropped, by cell
    for row in (row for row in map(drop.rows.__getitem__, drop.files) if not row["confirms"]):
        cell, own = cell_values(drop.sweep, row), int(row["draw"])
        first_draws[cell] = min(own, first_draws.get(cell, own))
    confirming = later = 0
    for run_id, row in drop.rows.items():
        draw = first_draws.get(cell_values(drop.sweep, row))
        if draw is not None and run_id not in drop.files:
            confirming += row["confirms"]
            later += not row["confirms"] and row["draw"] >= wave_of(search, draw).stop
    if later and search.adaptive:
        yield (
            f"The search chose {counted(later, 'later run')} by these runs' scores. Their "
            "hyperparameters, and its decisions to stop runs early, stay as they are even if the "
            "new scores differ. To search anew, give a new --out."
        )
    if confirming:
        yield (
            "These runs helped to pick the hyperparameters of "
            f"{counted(confirming, 'confirming run')} on fresh seeds. Those are kept, and count "
            "again if the same hyperparameters are picked."
        )


def _of_packs(drop: Drop, store: Store) -> Iterator[str]:
    def was_packed(run_id: str) -> bool:
        try:
            sizes = read_file(store, layout.stretches_file(run_id))["pack_size"].to_pylist()
        except InputError:  # a damaged file is a reason to drop a run
            return False
        return any((size or 1) > 1 for size in sizes)

    if packed := sum(concurrently(was_packed, drop.files)):
        yield (
            f"{packed:,} of these runs trained together with others, in one vectorised "
            "computation. They will now be grouped differently, which changes the rounding, so "
            "the new scores will not be exactly the old ones."
        )
