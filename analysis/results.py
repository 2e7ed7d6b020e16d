"""A sweep's stored tables, read into memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pyarrow as pa

from analysis.liveness import live_holder
from analysis.store import METRICS, METRICS_SCHEMA, SAMPLES, SAMPLES_SCHEMA, Manifest, Status, Store

INTERRUPTED = "interrupted"


@dataclass(frozen=True, eq=False)
class Results:
    """What a sweep had stored when it was loaded."""

    manifest: Manifest = field(repr=False)
    runs: pa.Table = field(repr=False)
    metrics: pa.Table = field(repr=False)
    samples: pa.Table = field(repr=False)

    def __repr__(self) -> str:
        sizes = f"{self.runs.num_rows:,} runs, {self.metrics.num_rows:,} metrics rows"
        return f"<Results of {self.manifest.sweep.caption()}: {sizes}>"


def load(out: str | os.PathLike[str]) -> Results:
    """Read the results folder or URI `out`. The sweep may still be running."""
    store = Store.at(out)
    manifest = store.require_manifest()
    # Runs come before metrics, so that a run seen as finished has all its rows.
    runs = store.read_runs()
    if live_holder(store) is None:
        stored = runs["status"].to_pylist()
        shown = [INTERRUPTED if status == Status.RUNNING else status for status in stored]
        column = runs.schema.get_field_index("status")
        runs = runs.set_column(column, "status", pa.array(shown, pa.string()))

    names = [f"{METRICS}/{name}" for name in store.names(METRICS) if name.endswith(".parquet")]
    with ThreadPoolExecutor() as pool:  # on object storage each file is a round trip
        tables = [table for table in pool.map(store.read_table, names) if table]
    metrics = pa.concat_tables(tables) if tables else METRICS_SCHEMA.empty_table()
    samples = store.read_table(SAMPLES) or SAMPLES_SCHEMA.empty_table()
    return Results(manifest, runs, metrics, samples)
