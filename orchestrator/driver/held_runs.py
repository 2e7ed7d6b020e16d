"""The runs that a store holds: from runs.parquet, or from their own files if that is lost."""

import math
from collections.abc import Mapping
from typing import Any

from analysis.store.files import Store, concurrently
from analysis.store.layout import METRICS, RunRow, runs_table
from analysis.store.manifest import Manifest
from analysis.store.run_tables import runs_with_files
from analysis.store.status import Status, StoredRun, as_rebuilt
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run, plan_runs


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
    if manifest is None:
        return []
    if not store.has_lost_runs():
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

    def rebuilt(run: Run) -> RunRow:
        stored, checkpoints = StoredRun.read(store, run.run_id), store.checkpoint_steps(run.run_id)
        return as_rebuilt(new_row(run) | run.settings.dotted(), stored, checkpoints, sweep)

    return list(runs_table(concurrently(rebuilt, found.values())).to_pylist())


def prune_as_before(rows: Mapping[str, RunRow]) -> dict[str, PruningThresholds]:
    """Thresholds that stop each run at the step where its row was pruned, if it was."""
    pruned = (run_id for run_id, row in rows.items() if row["status"] == Status.PRUNED)
    return {run_id: {rows[run_id]["last_step"]: math.inf} for run_id in pruned}
