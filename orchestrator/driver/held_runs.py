"""The runs that a store holds: from runs.parquet, or from their own files if that is lost."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from analysis.store.files import Store
from analysis.store.layout import METRICS, RunRow, Status, runs_table
from analysis.store.manifest import Manifest
from analysis.store.run_tables import runs_with_files
from orchestrator.worker.stored_run import StoredRun
from search_spaces.search.plan import Run, plan_runs
from search_spaces.settings.sweep import Sweep


def new_row(run: Run) -> dict[str, Any]:
    return {
        "run_id": run.run_id,
        "draw": run.draw,
        "confirms": run.confirms,
        "n_params": None,
        "status": None,
        "start_run": run.parent and run.parent.run_id,
        "start_step": run.parent and run.parent.step,
    }


def held_runs(store: Store, manifest: Manifest | None) -> list[RunRow]:
    """`manifest` is the stored one."""
    if manifest is None or not store.has_lost_runs():
        return list(store.read_runs().to_pylist())
    sweep, begun = manifest.sweep, runs_with_files(store, METRICS)
    planned = plan_runs(sweep, manifest.draws, manifest.data_fingerprint, manifest.proposals)
    confirming = [
        manifest.run_of(run.settings.dotted() | {"draw": run.draw, "seed": seed})
        for run in planned
        for seed in sweep.confirming_seeds
    ]
    found: dict[str, Run] = {}
    for run in (run for run in planned + confirming if run.run_id in begun):
        found.setdefault(run.run_id, run)
    with ThreadPoolExecutor() as pool:  # a request to object storage is mostly waiting
        rows = pool.map(lambda run: _from_its_files(store, sweep, run), found.values())
        return list(runs_table(rows).to_pylist())


def _from_its_files(store: Store, sweep: Sweep, run: Run) -> RunRow:
    """A run that stops at a checkpoint was given those steps, unless a pruner may have stopped it.
    That one is left to be pruned again."""
    row = new_row(run) | run.settings.dotted() | {"steps": sweep.schedule.steps}
    stored = StoredRun.read(store, run.run_id)
    if stored.diverged_at is not None:
        return row | {"status": Status.DIVERGED, "last_step": stored.diverged_at}
    last = int(stored.scored.max(initial=run.first_step))
    saved = max(store.checkpoint_steps(run.run_id), default=last)
    may_be_pruned = sweep.search and sweep.search.pruner != "none" and not run.confirms
    if run.first_step < last == saved and not (may_be_pruned and last < row["steps"]):
        return row | {"status": Status.FINISHED, "last_step": last, "steps": last}
    return row | {"status": Status.PENDING, "last_step": run.first_step}
