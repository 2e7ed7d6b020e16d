"""A sweep's stored tables, read into memory."""

import os
from dataclasses import dataclass, field, replace

import pyarrow as pa

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.lock import live_holder
from analysis.store.manifest import Manifest
from analysis.store.missing import require_baselines, unknown_stretches
from analysis.store.run_tables import read_all
from analysis.store.status import as_found, scored_steps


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
    clamped: bool | None = None  # None: each score is of the model as it trained at that step
    published: bool = False  # then no command changes its store

    def with_clamps(self, clamped: bool) -> "Results":
        """The same results with each run's clamps in place at every step, or at none."""
        metrics, heads, shots = (
            layout.with_clamps(table, clamped) for table in (self.metrics, self.heads, self.shots)
        )
        return replace(self, metrics=metrics, heads=heads, shots=shots, clamped=clamped)

    def __repr__(self) -> str:
        sizes = f"{self.runs.num_rows:,} runs, {self.metrics.num_rows:,} metrics rows"
        return f"<Results of {self.manifest.sweep.caption(self.clamped)}: {sizes}>"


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
    rows = [layout.with_condition(manifest.sweep, row) for row in runs.to_pylist()]
    schedule = manifest.sweep.schedule
    ids, is_live = {row["run_id"] for row in rows}, live_holder(store) is not None
    metrics = read_all(store, layout.METRICS, ids)
    heads = read_all(store, layout.HEADS, ids)
    stretches = read_all(store, layout.STRETCHES, ids)
    if manifest.format_version > 1:  # which had none
        unknown = unknown_stretches(rows, set(stretches["run_id"].to_pylist()))
        stretches = pa.concat_tables([stretches, pa.Table.from_pylist(unknown, stretches.schema)])
    scored = zip(rows, scored_steps(rows, metrics, heads, schedule), strict=True)
    found = [as_found(row, steps, schedule, is_live) for row, steps in scored]
    return Results(
        manifest,
        pa.Table.from_pylist(found, runs.schema),
        metrics,
        samples=store.read_table(layout.SAMPLES) or layout.SAMPLES_SCHEMA.empty_table(),
        heads=heads,
        baselines=read_all(store, layout.BASELINES, ids),
        stretches=stretches,
        location=store.location,
        shots=read_all(store, layout.SHOTS, ids),
        published=store.read(layout.PUBLISHED) is not None,
    )
