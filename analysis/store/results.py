"""A sweep's stored tables, read into memory."""

import os
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.layout import Status, has_ended
from analysis.store.liveness import live_holder
from analysis.store.manifest import Manifest
from analysis.store.missing import require_baselines, unknown_stretches
from analysis.store.run_tables import (
    is_whole,
    read_all,
    scores_heads,
    steps_by_run,
    trained_steps,
    with_heads,
)
from search_spaces.settings.sweep import Schedule

INTERRUPTED = "interrupted"


@dataclass(frozen=True, eq=False)
class Results:
    """What a sweep had stored when it was loaded."""

    manifest: Manifest = field(repr=False)
    runs: pa.Table = field(repr=False)
    metrics: pa.Table = field(repr=False)
    samples: pa.Table = field(repr=False)
    heads: pa.Table = field(repr=False, default_factory=layout.HEADS_SCHEMA.empty_table)
    baselines: pa.Table = field(repr=False, default_factory=layout.BASELINES_SCHEMA.empty_table)
    stretches: pa.Table = field(repr=False, default_factory=layout.STRETCHES_SCHEMA.empty_table)
    location: str = ""
    shots: pa.Table = field(repr=False, default_factory=layout.SHOTS_SCHEMA.empty_table)

    def __repr__(self) -> str:
        sizes = f"{self.runs.num_rows:,} runs, {self.metrics.num_rows:,} metrics rows"
        return f"<Results of {self.manifest.sweep.caption()}: {sizes}>"


def load(out: str | os.PathLike[str]) -> Results:
    """Read the results folder or URI `out`. The sweep may still be running."""
    store = Store.at(out)
    # Runs come before their files, so that a run seen as finished has all its rows.
    manifest, runs = store.require_manifest(), store.read_runs()
    if manifest.format_version > 1:  # whose first release stored none
        require_baselines(store, manifest, runs.to_pylist())
    return read_results(store, manifest, runs)


def read_results(store: Store, manifest: Manifest, runs: pa.Table) -> Results:
    """Of these runs, whatever the store has lost."""
    ids, is_live = set(runs["run_id"].to_pylist()), live_holder(store) is not None
    metrics = read_all(store, layout.METRICS, layout.METRICS_SCHEMA, ids)
    heads = read_all(store, layout.HEADS, layout.HEADS_SCHEMA, ids)
    stretches = read_all(store, layout.STRETCHES, layout.STRETCHES_SCHEMA, ids)
    if manifest.format_version > 1:  # which had none
        unknown = unknown_stretches(runs.to_pylist(), set(stretches["run_id"].to_pylist()))
        stretches = pa.concat_tables([stretches, pa.Table.from_pylist(unknown, stretches.schema)])
    return Results(
        manifest,
        _with_true_status(runs, metrics, heads, manifest.sweep.schedule, is_live),
        metrics,
        samples=store.read_table(layout.SAMPLES) or layout.SAMPLES_SCHEMA.empty_table(),
        heads=heads,
        baselines=read_all(store, layout.BASELINES, layout.BASELINES_SCHEMA, ids),
        stretches=stretches,
        location=store.location,
        shots=read_all(store, layout.SHOTS, layout.SHOTS_SCHEMA, ids),
    )


def _with_true_status(
    runs: pa.Table, metrics: pa.Table, heads: pa.Table, schedule: Schedule, is_live: bool
) -> pa.Table:
    """A run has ended only if its files say so too, and runs only while a driver is alive."""
    rows, scored, of_heads = runs.to_pylist(), trained_steps(metrics), steps_by_run(heads)
    none = np.empty(0, np.int64)
    for row in rows:
        steps = whole = scored.get(row["run_id"], none)
        if scores_heads(schedule, row["model.arch"]):
            diverged_at = row["last_step"] if row["status"] == Status.DIVERGED else None
            whole = with_heads(steps, of_heads.get(row["run_id"], none), diverged_at)
        if has_ended(row) and not is_whole(row, whole, schedule):
            row.update(status=Status.RUNNING, last_step=int(steps.max(initial=0)))
        if row["status"] == Status.RUNNING and not is_live:
            row["status"] = INTERRUPTED
    return pa.Table.from_pylist(rows, runs.schema)
